"""The one runner of every method: it checks and centres the factors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._counts import Counts, filled_cells
from .._geometric import geometric_mean
from .._labels import Groups
from .._report import counted
from ._estimate import UnsuitableDataError
from ._table import Method

MAX_GROUPS = 10_000
MAX_GROUPS_TIMES_GENES = 2**29


@dataclass(frozen=True)
class Factors:
    """Centred factors for every cell, 1 where a cell is empty."""

    depth: np.ndarray
    composition: np.ndarray
    size: np.ndarray
    typical_depth: float
    per_group: pd.DataFrame
    per_gene: dict[str, np.ndarray]
    found_groups: Groups | None
    details: dict[str, Any]


def fit(
    counts: Counts, groups: Groups | None, method: Method, options: Mapping[str, Any], rng: np.random.Generator
) -> Factors:
    """Run a method's estimator."""
    _refuse_unreachable(counts, groups, method)
    estimate = method.estimator(counts, groups, rng, **options)
    depth, filled = counts.read_depth(), filled_cells(counts)
    if (bad := filled & ~(np.isfinite(estimate.size) & (estimate.size > 0))).any():
        raise UnsuitableDataError(
            f"Method {method.name!r} gives no positive factor for {counts.list_cells(bad)}, as these counts are too "
            "sparse for it. Use `method='robust'`."
        )

    typical_depth = estimate.typical_depth or geometric_mean(depth[filled])
    log_composition = np.zeros(counts.n_cells)
    log_ratio = np.log(estimate.size[filled] / depth[filled])
    log_composition[filled] = log_ratio + (np.log(typical_depth) if estimate.typical_depth else -log_ratio.mean())
    composition = np.exp(log_composition)
    centred = np.where(filled, depth * composition / typical_depth, 1.0)

    groups = groups or estimate.found_groups or Groups.one(counts.n_cells)
    by_group = np.exp(np.bincount(groups.codes, log_composition) / np.maximum(np.bincount(groups.codes, filled), 1))
    table = pd.DataFrame({"n_cells": groups.sizes, "composition_factor": by_group} | estimate.per_group, groups.names)
    found = estimate.per_gene, estimate.found_groups, estimate.details
    return Factors(depth, composition, centred, typical_depth, table, *found)


def _refuse_unreachable(counts: Counts, groups: Groups | None, method: Method) -> None:
    if not (method.streams or counts.in_memory):
        raise UnsuitableDataError(
            f"Method {method.name!r} needs all counts in memory at once. Use `method='robust'`, which streams, or "
            "load them with `adata.to_memory()`."
        )
    most = min(MAX_GROUPS, MAX_GROUPS_TIMES_GENES // counts.n_genes)
    if groups is not None and len(groups) > most:
        raise ValueError(
            f"`groupby` gives {len(groups):,} groups; the limit with {counted(counts.n_genes, 'gene')} is {most:,}. "
            "Use coarser labels, or none."
        )
