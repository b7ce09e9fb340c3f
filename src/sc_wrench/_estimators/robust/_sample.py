"""Which cells the model is fitted to, and how much each of them counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._counts import detected_genes, filled_cells
from ._constants import CELLS_PER_GROUP, FEW_GENES, FULL_READS, SAMPLE_CELLS, STRETCHES

if TYPE_CHECKING:
    from ..._counts import Block, Counts
    from ..._labels import Groups

MIN_SAMPLE = SAMPLE_CELLS // 6


class Sample(NamedTuple):
    """The positions and the counts of some cells, none empty. The first `n_common` were drawn regardless of labels."""

    cells: np.ndarray
    block: Block
    n_common: int


def cell_weights(depth: np.ndarray) -> np.ndarray:
    """Count a shallow cell for less than a deep one, and a barcode of ambient reads for next to nothing (1)."""
    shallow = np.square(depth).sum() / max(depth.sum(), 1e-300) / 3 + 1e-300
    ambient = 1 / (1 / shallow + 1 / FULL_READS)
    return depth / (depth + shallow) * (1 - 1 / (1 + (depth / ambient) ** 4))


def read_sample(counts: Counts, groups: Groups | None, rng: np.random.Generator) -> Sample:
    """Draw cells by position alone, so that every storage gives the same. Mostly empty ones call for a second read."""
    lottery = _tickets(counts.n_cells, rng)
    for_groups = np.zeros(counts.n_cells, bool)
    if groups is not None:
        for members in groups.members():
            for_groups[members[_lowest(lottery[members], max(MIN_SAMPLE // len(groups), CELLS_PER_GROUP))]] = True

    def load(n_cells: float) -> tuple[np.ndarray, Counts]:
        cells = np.flatnonzero(for_groups | _lowest(lottery, n_cells))
        return cells, counts.take(cells).load()

    def draw(n_cells: float, cells: np.ndarray, loaded: Counts) -> tuple[np.ndarray, np.ndarray, Counts]:
        common = _lowest(lottery[cells], n_cells)
        wanted = np.flatnonzero(common | for_groups[cells])
        return common, wanted, loaded.take(wanted)

    n_loaded = MIN_SAMPLE if counts.in_memory else SAMPLE_CELLS  # on disk, a second read costs more than spare cells
    cells, loaded = load(n_loaded)
    common, wanted, drawn = draw(MIN_SAMPLE, cells, loaded)
    needed, n_drawn = _sample_size(detected_genes(drawn)[common[wanted]], drawn.depth[common[wanted]])
    n_available = min(int(n_drawn), counts.n_cells)
    if n_available > n_loaded:
        cells, loaded = load(n_drawn)
    if n_available > MIN_SAMPLE:
        common, wanted, drawn = draw(n_drawn, cells, loaded)
    depth = drawn.read_depth()
    filled = wanted[filled_cells(drawn)]
    # If the cells with counts were all drawn for their labels, they must serve for the model too.
    weight = cell_weights(depth[depth > 0]) * (common[filled] | ~common[filled].any())
    common = _lowest(-weight / (lottery[cells[filled]] + 1e-300), needed) & (weight > 0)
    kept = np.concatenate([filled[common], filled[~common & for_groups[cells[filled]]]])
    return Sample(cells[kept], loaded.block(kept), int(common.sum()))


def _tickets(n_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Give each cell a uniform number, such that the lowest make one run at a random place in each stretch of rows.

    A store is read in chunks, and scattered cells would touch them all.
    """
    position = np.arange(n_cells) * (STRETCHES / n_cells)
    tickets = position + rng.random(STRETCHES)[position.astype(np.int64)]
    return tickets - np.floor(tickets)


def _sample_size(detected: np.ndarray, depth: np.ndarray) -> tuple[float, float]:
    """Tell from a first draw how many cells the fit needs, and how many must be drawn to find them."""
    weight = cell_weights(depth)
    # Cells that detect few genes give faint axes, and cost little.
    faintness = FEW_GENES * weight.sum() / max(weight @ detected, 1e-300)
    needed = np.clip(SAMPLE_CELLS * faintness**2, MIN_SAMPLE, SAMPLE_CELLS)
    return needed, needed * max(len(weight) / 3 / max(weight.sum(), 1), 1)


def _lowest(values: np.ndarray, number: float) -> np.ndarray:
    at = min(int(number), len(values)) - 1
    return values <= np.partition(values, at)[at]
