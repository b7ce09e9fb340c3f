"""The order of the steps: fit a model to a sample of the cells, then apply it to all of them in one pass."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._labels import Groups
from ..._report import some, warn
from .._estimate import Estimate
from ._clusters import Clusters, find_clusters
from ._model import Model, fit_model

if TYPE_CHECKING:
    from ..._counts import Block, Counts

SAMPLE_CELLS = 8192
SAMPLE_CELLS_PER_GROUP = 24
HANDFUL = 5


def estimate(counts: Counts, groups: Groups | None, rng: np.random.Generator) -> Estimate:
    """Estimate size factors in two passes, or one where any row can be reached in memory."""
    labelled = groups is not None
    groups = groups or _too_few_to_cluster(counts)
    sampled = _sample(groups or Groups.one(counts.n_cells), rng)
    sample = counts.take(sampled).load()
    if groups is not None:
        model = fit_model(sample, Groups(groups.codes[sampled], groups.names).members())
        size = counts.map(model.size_factors, groups.codes)
        fitted = np.arange(len(groups))
    else:
        clusters, members = find_clusters(sample)
        model = fit_model(sample, members, clusters.blur)
        codes, size = counts.map(partial(_assign_and_apply, clusters=clusters, model=model)).T
        fitted, codes = np.unique(codes.astype(np.int64), return_inverse=True)
        groups = Groups.numbered(codes)

    offsets = model.offsets
    if (apart := offsets.shares_no_genes[fitted]).any():
        warn(
            f"Some groups ({some(groups.names[apart])}) share no genes with the others, so their composition cannot be "
            "compared. Depth alone sets the scale between them."
        )
    size = _level_with_depth(size, counts.depth, offsets.component[fitted][groups.codes])
    table = {"standard_error": offsets.standard_error[fitted], "unchanged_share": offsets.unchanged_share[fitted]}
    return Estimate(size, per_group=table, found_groups=None if labelled else groups)


def _too_few_to_cluster(counts: Counts) -> Groups | None:
    """Give each of a handful of samples its own group, since they cannot show what is noise and what is structure."""
    if counts.n_cells > SAMPLE_CELLS_PER_GROUP or np.count_nonzero(counts.depth) > HANDFUL:
        return None
    return Groups.numbered(np.maximum(np.cumsum(counts.depth > 0) - 1, 0))


def _sample(groups: Groups, rng: np.random.Generator) -> np.ndarray:
    """Choose cells by position alone, as many from each group, with the share of small groups going to the rest."""
    sizes = np.sort(groups.sizes)
    taken_at_each_cap = np.cumsum(sizes) + sizes * np.arange(len(sizes))[::-1]
    whole = np.searchsorted(taken_at_each_cap, SAMPLE_CELLS, side="right")
    if whole == len(sizes):
        return np.arange(len(groups.codes))
    cap = max((SAMPLE_CELLS - sizes[:whole].sum()) // (len(sizes) - whole), SAMPLE_CELLS_PER_GROUP)
    lottery = rng.random(len(groups.codes))
    chosen = [cells[np.argpartition(lottery[cells], min(cap, len(cells) - 1))[:cap]] for cells in groups.members()]
    return np.sort(np.concatenate(chosen))


def _assign_and_apply(block: Block, clusters: Clusters, model: Model) -> np.ndarray:
    codes = clusters.assign(block)
    return np.column_stack([codes, model.size_factors(block, codes)])


def _level_with_depth(size: np.ndarray, depth: np.ndarray, component: np.ndarray) -> np.ndarray:
    """Give each set of groups that could be compared a mean composition factor of 1."""
    filled = depth > 0
    log_ratio = np.log(size / np.where(filled, depth, 1), where=filled, out=np.zeros(len(size)))
    level = np.bincount(component, log_ratio) / np.maximum(np.bincount(component, filled), 1)
    return size / np.exp(level)[component]
