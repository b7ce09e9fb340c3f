"""The method, stage by stage: fit a model to a sample, apply it to every cell, then correct by what the user knows."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._labels import Groups
from ..._report import some, warn
from .._estimate import Estimate
from ._design import compare_along, compare_groups, contrasts, link_groups
from ._errors import against_all, group_errors, slope_table
from ._model import Model, fit_model
from ._sample import read_sample
from ._stored import Terms, pack

if TYPE_CHECKING:
    from ..._counts import Block, Counts


def estimate(
    counts: Counts, groups: Groups | None, rng: np.random.Generator, *, covariates: pd.DataFrame | None = None
) -> Estimate:
    """Read the counts twice: a sample of the cells, and then all of them."""
    sample = read_sample(counts, groups, rng)
    fit = fit_model(sample.common, counts.n_genes)
    size, kinds = counts.map(partial(_size_and_kind, model=fit.model)).T
    placed = fit.model.place(sample.block)
    filled = counts.depth > 0

    means, slopes, along = np.zeros(0), np.zeros(0), np.zeros((counts.n_cells, 0))
    if covariates is not None:
        values = covariates.to_numpy()
        directions = contrasts(values, groups or Groups.one(counts.n_cells), filled)
        slopes, slope_variance = compare_along(fit, sample, size, values, directions)
        means = values[filled].mean(axis=0)
        along = (values - means) * slopes
        size = size * np.exp(along.sum(axis=1))

    if groups is None:
        present, codes = np.unique(kinds.astype(np.int64), return_inverse=True)
        judged, comparison = Groups.numbered(codes), fit.of_kinds.take(present)
    else:
        judged, comparison = groups, compare_groups(fit, sample, size, placed, groups)
        size = size * np.exp(comparison.offset)[groups.codes]

    log_composition = np.log(size / np.where(filled, counts.depth, 1), where=filled, out=np.zeros(len(size)))
    errors = group_errors(log_composition[filled], judged.codes[filled], comparison, fit.doubt)
    standard_error = against_all(errors, np.bincount(judged.codes, filled))
    linked = link_groups(comparison) if groups is not None else np.zeros(len(judged), np.int64)
    offsets = np.zeros(len(judged)) if groups is None else comparison.offset
    if linked.any():
        warn(
            f"Some groups ({some(judged.names[linked > 0])}) share no genes with the others, so their composition "
            "cannot be compared. Depth alone sets the scale between them."
        )
        sets = linked[judged.codes]
        levels = np.bincount(sets, log_composition) / np.maximum(np.bincount(sets, filled), 1)
        size, offsets = size / np.exp(levels)[sets], offsets - levels[linked]
        errors[linked > 0, 0] = standard_error[linked > 0] = np.inf

    terms = Terms(judged, offsets, means, slopes, along)
    model = pack(fit, sample, placed, terms, size[filled], counts.depth[filled])
    details: dict[str, Any] = {"errors": errors, "model": model}
    if covariates is not None:
        doubt = slope_variance, placed.scores @ fit.doubt, sample.cells
        details["covariates"] = slope_table(
            np.log(size[filled] / counts.depth[filled]), covariates, directions, filled, *doubt
        )
    table = {"standard_error": standard_error, "unchanged_share": comparison.unchanged}
    return Estimate(size, per_group=table, found_groups=judged if groups is None else None, details=details)


def _size_and_kind(block: Block, model: Model) -> np.ndarray:
    placed = model.place(block)
    return np.column_stack([placed.size, placed.membership.argmax(axis=1)])
