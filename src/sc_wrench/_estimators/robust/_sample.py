"""Which cells the model is fitted to, and how much each of them counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._counts import filled_cells

if TYPE_CHECKING:
    from ..._counts import Block, Counts
    from ..._labels import Groups

SAMPLE_CELLS = 4096  # enough that another draw moves the factors by about 1%
MIN_CELLS_PER_LABEL = 24  # enough for a pool, and few enough for 10,000 labels
STRETCHES = 256  # a store is read in chunks, and scattered cells would touch them all
SHALLOW = 1 / 3  # of the depth of the typical read's cell: a cell this deep counts by half
REAL_CELL_READS = 1000  # no barcode of ambient reads has so many


class Sample(NamedTuple):
    """The positions and the counts of some cells, none empty. The first `n_common` were drawn regardless of labels."""

    cells: np.ndarray
    block: Block
    n_common: int


def cell_weights(depth: np.ndarray) -> np.ndarray:
    """Count a shallow cell for less than a deep one, and a barcode of ambient reads for next to nothing."""
    shallow = SHALLOW * np.square(depth).sum() / max(depth.sum(), 1e-300) + 1e-300
    ambient = 1 / (1 / shallow + 1 / REAL_CELL_READS)
    return depth / (depth + shallow) * (1 - 1 / (1 + (depth / ambient) ** 4))


def read_sample(counts: Counts, groups: Groups | None, rng: np.random.Generator) -> Sample:
    """Draw cells by position alone, so that every storage gives the same. Mostly empty ones call for a second read."""
    tickets = _tickets(counts.n_cells, rng)
    for_labels = np.zeros(counts.n_cells, bool)
    if groups is not None:
        for members in groups.members():
            for_labels[members[_lowest(tickets[members], max(SAMPLE_CELLS // len(groups), MIN_CELLS_PER_LABEL))]] = True

    def read(n_cells: float) -> tuple[np.ndarray, np.ndarray, Counts]:
        common = _lowest(tickets, n_cells)
        cells = np.flatnonzero(common | for_labels)
        return cells, common[cells], counts.take(cells).load()

    cells, common, drawn = read(SAMPLE_CELLS)
    n_needed = SAMPLE_CELLS**2 * SHALLOW / max(cell_weights(drawn.read_depth()[common]).sum(), 1)
    if min(n_needed, counts.n_cells) > SAMPLE_CELLS:
        cells, common, drawn = read(n_needed)
        drawn.read_depth()
    filled = np.flatnonzero(filled_cells(drawn))
    # If the cells with counts were all drawn for their labels, they must serve for the model too.
    weight = cell_weights(drawn.depth[filled]) * (common[filled] | ~common[filled].any())
    common = _lowest(-weight / (tickets[cells[filled]] + 1e-300), SAMPLE_CELLS) & (weight > 0)
    kept = np.concatenate([filled[common], filled[~common & for_labels[cells[filled]]]])
    return Sample(cells[kept], drawn.block(kept), int(common.sum()))


def _tickets(n_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Give each cell a uniform number, such that the lowest make one run at a random place in each stretch of rows."""
    position = np.arange(n_cells) * (STRETCHES / n_cells)
    tickets = position + rng.random(STRETCHES)[position.astype(np.int64)]
    return tickets - np.floor(tickets)


def _lowest(values: np.ndarray, number: float) -> np.ndarray:
    at = min(int(number), len(values)) - 1
    return values <= np.partition(values, at)[at]
