"""The order of the steps: fit a model to a sample of the cells, then apply it to all of them in one pass."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._counts import filled_cells
from ..._labels import Groups
from ..._report import some, warn
from .._estimate import Estimate
from ._clusters import Clusters, find_clusters
from ._conditions import stable_genes
from ._libraries import library_corrections
from ._model import Found, Model, fit_model

if TYPE_CHECKING:
    from ..._counts import Block, Counts

SAMPLE_CELLS = 8192
SAMPLE_CELLS_PER_GROUP = 24
MOSTLY_FILLED = 0.75
LARGEST_BLOCK = 2**23  # a block as large as the weights holds several cells of each group, which share a row of them
HANDFUL = 5  # so few samples cannot show what is noise and what is structure, and each becomes a group


def estimate(counts: Counts, groups: Groups | None, rng: np.random.Generator) -> Estimate:
    """Read a sample of the cells, fit the model to it, and apply that to every cell."""
    labelled = groups is not None
    sampled, sample = _read_sample(counts, groups or Groups.one(counts.n_cells), rng)
    if not labelled and len(sampled) <= HANDFUL:
        groups = Groups.numbered(np.searchsorted(sampled[1:], np.arange(counts.n_cells), side="right"))
    if groups is None and (found := find_clusters(sample)) is not None:
        clusters, members, scores = found
        model, stable = fit_model(sample, members, Found(clusters.blur, stable_genes(sample, scores)))
        codes, size = counts.map(partial(_assign_and_apply, clusters=clusters, model=model)).T
        fitted, codes = np.unique(codes.astype(np.int64), return_inverse=True)
        groups = Groups.numbered(codes)
    else:
        groups = groups or Groups.numbered(np.zeros(counts.n_cells, np.int64))
        in_sample = groups.take(sampled)
        members = in_sample.members()
        model, stable = fit_model(sample, members, None if labelled else Found.nothing(counts.n_genes))
        fitted = in_sample.names.get_indexer(groups.names)
        block_entries = min(model.weights.size, LARGEST_BLOCK)
        size = counts.map(model.size_factors, fitted[groups.codes], least_entries=block_entries)

    if len(sampled) == np.count_nonzero(counts.depth):
        size[sampled] *= library_corrections(sample, size[sampled], members, stable)

    def by_group(values: np.ndarray, unsampled: float) -> np.ndarray:
        return np.append(values, unsampled)[fitted]

    offsets = model.offsets
    if (apart := by_group(offsets.shares_no_genes, False)).any():
        warn(
            f"Some groups ({some(groups.names[apart])}) share no genes with the others, so their composition cannot be "
            "compared. Depth alone sets the scale between them."
        )
    size = _level_with_depth(size, counts.depth, by_group(offsets.component + 1, 0)[groups.codes])
    table = {name: by_group(getattr(offsets, name), np.nan) for name in ("standard_error", "unchanged_share")}
    return Estimate(size, per_group=table, found_groups=None if labelled else groups)


def _read_sample(counts: Counts, groups: Groups, rng: np.random.Generator) -> tuple[np.ndarray, Counts]:
    """Return the positions and the loaded counts of cells that are not empty. If many are, it takes a second pass."""
    cells = _choose_cells(groups, SAMPLE_CELLS, rng)
    sample = counts.take(cells).load()
    n_filled = int(np.count_nonzero(sample.depth))
    if len(cells) < counts.n_cells and n_filled < len(cells) * MOSTLY_FILLED:
        cells = _choose_cells(groups, len(cells) ** 2 // max(n_filled, 1), rng)
        sample = counts.take(cells).load()
    filled = filled_cells(sample)
    return cells[filled], sample.take(filled)


def _assign_and_apply(block: Block, clusters: Clusters, model: Model) -> np.ndarray:
    """Give each cell its nearest cluster's factor, with the steps at the borders smoothed away."""
    memberships = clusters.memberships(block)
    codes = memberships.argmax(axis=1)
    smoothing = np.einsum("jc,c->j", memberships, model.steps) - model.steps[codes]
    return np.column_stack([codes, model.size_factors(block, codes) * np.exp(smoothing)])


def _choose_cells(groups: Groups, n_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Choose cells by position alone, as many from each group, with the share of small groups going to the rest."""
    sizes = np.sort(groups.sizes)
    taken_at_each_cap = np.cumsum(sizes) + sizes * np.arange(len(sizes))[::-1]
    whole = np.searchsorted(taken_at_each_cap, n_cells, side="right")
    if whole == len(sizes):
        return np.arange(len(groups.codes))
    cap = max((n_cells - sizes[:whole].sum()) // (len(sizes) - whole), SAMPLE_CELLS_PER_GROUP)
    lottery = rng.random(len(groups.codes))
    chosen = [cells[np.argpartition(lottery[cells], min(cap, len(cells) - 1))[:cap]] for cells in groups.members()]
    return np.sort(np.concatenate(chosen))


def _level_with_depth(size: np.ndarray, depth: np.ndarray, component: np.ndarray) -> np.ndarray:
    """Give each set of groups that could be compared a mean composition factor of 1."""
    filled = depth > 0
    log_ratio = np.log(size / np.where(filled, depth, 1), where=filled, out=np.zeros(len(size)))
    level = np.bincount(component, log_ratio) / np.maximum(np.bincount(component, filled), 1)
    return size / np.exp(level)[component]
