"""The method, stage by stage: fit a model to a sample, apply it to every cell, then correct by what the user knows."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._counts import Block, Counts
from ..._labels import Groups
from ..._report import some, warn
from .._estimate import Estimate
from ._design import compare_along, compare_groups, contrasts, link_groups
from ._errors import against_all, group_errors, slope_table
from ._model import Fit, Model, fit_model
from ._sample import Sample, read_sample
from ._stored import Terms, pack


class Trend(NamedTuple):
    """The correction along the covariates."""

    means: np.ndarray
    slopes: np.ndarray
    variance: np.ndarray  # of the slopes
    along: np.ndarray  # cells × covariates: each one's term in log size
    directions: np.ndarray


def estimate(
    counts: Counts, groups: Groups | None, rng: np.random.Generator, *, covariates: pd.DataFrame | None = None
) -> Estimate:
    """Read the counts twice: a sample of the cells, and then all of them."""
    if covariates is not None:
        _refuse_dependent(covariates)  # before any pass, and again once the empty cells are known
    sample = read_sample(counts, groups, rng)
    fit = fit_model(sample, counts.n_genes)
    size, clusters = counts.map(partial(_size_and_cluster, model=fit.model)).T
    placed, depth = fit.model.place(sample.block), counts.depth
    filled = depth > 0

    trend = _find_trend(fit, sample, size, covariates, groups, filled)
    size = size * np.exp(trend.along.sum(axis=1))

    if groups is None:  # the model has applied the offsets of its own clusters, on one scale
        present, codes = np.unique(clusters.astype(np.int64), return_inverse=True)
        reported, comparison = Groups.numbered(codes), fit.of_clusters.take(present)
        offsets, linked = np.zeros(len(reported)), np.zeros(len(reported), np.int64)
    else:
        reported, comparison = groups, compare_groups(fit, sample, size, placed, groups)
        offsets, linked = comparison.offset, link_groups(comparison)

    codes = reported.codes[filled]
    log_composition = np.log(size[filled] / depth[filled])
    offsets = _level_unlinked(offsets, linked, log_composition, codes, reported.names)
    size, log_composition = size * np.exp(offsets)[reported.codes], log_composition + offsets[codes]

    errors = group_errors(log_composition, codes, comparison, fit.slope_errors)
    standard_error = against_all(errors, np.bincount(reported.codes, filled))
    errors[linked > 0, 0] = standard_error[linked > 0] = np.inf

    terms = Terms(reported, offsets, trend.means, trend.slopes, trend.along)
    details: dict[str, Any] = {"errors": errors, "model": pack(fit, sample, placed, terms, size[filled], depth[filled])}
    if covariates is not None:
        uncertainty = trend.variance, placed.scores * fit.slope_errors, sample.cells
        details["covariates"] = slope_table(log_composition, covariates, trend.directions, filled, *uncertainty)
    table = {"standard_error": standard_error, "unchanged_share": comparison.unchanged}
    return Estimate(size, per_group=table, found_groups=reported if groups is None else None, details=details)


def _size_and_cluster(block: Block, model: Model) -> np.ndarray:
    placed = model.place(block)
    return np.column_stack([placed.size, placed.membership.argmax(axis=1)])


def _find_trend(
    fit: Fit,
    sample: Sample,
    size: np.ndarray,
    covariates: pd.DataFrame | None,
    groups: Groups | None,
    filled: np.ndarray,
) -> Trend:
    if covariates is None:
        return Trend(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros((len(size), 0)), np.zeros((len(size), 0)))
    _refuse_dependent(covariates[filled])
    values = covariates.to_numpy()
    directions = contrasts(values, groups or Groups.one(len(size)), filled)
    slopes, variance = compare_along(fit, sample, size, values, directions)
    means = values[filled].mean(axis=0)
    return Trend(means, slopes, variance, (values - means) * slopes, directions)


def _refuse_dependent(covariates: pd.DataFrame) -> None:
    if len(constant := covariates.columns[covariates.min() == covariates.max()]):
        raise ValueError(
            f"{some(constant)} is the same in every cell or sample with counts, so it has no slope. Leave it out of "
            "`covariates`."
        )
    if np.linalg.eigvalsh(covariates.corr())[0] < 1e-9:
        raise ValueError(
            f"Among the `covariates` {some(covariates.columns)}, one follows from the others, so their slopes cannot "
            "be told apart. Leave one out."
        )


def _level_unlinked(
    offsets: np.ndarray, linked: np.ndarray, log_composition: np.ndarray, codes: np.ndarray, names: pd.Index
) -> np.ndarray:
    """Shift the offsets so that sets of groups with no gene in common all have a mean log composition factor of 0."""
    if not linked.any():
        return offsets
    warn(
        f"Some groups ({some(names[linked > 0])}) share no genes or taxa with the others, so their composition cannot "
        "be compared. Depth alone sets the scale between them."
    )
    sets = linked[codes]
    levels = np.bincount(sets, log_composition + offsets[codes]) / np.maximum(np.bincount(sets), 1)
    return offsets - levels[linked]
