"""The size factors and groups that a diagnostic judges: those stored, or else the default method's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._anndata import record, slots
from .._anndata.run import Seed, run_method
from .._counts import filled_cells
from .._labels import Groups, column_names, numbers, read_groups
from .._report import info

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from anndata import AnnData

    from .._counts import Counts

DEFAULT = "robust"


@dataclass(frozen=True)
class Judged:
    """Size factors, the method that gave them, and the cells' groups with the columns of `obs` that hold them."""

    method: str
    size: np.ndarray
    groups: Groups
    groupby: list[str]


def label_columns(adata: AnnData, groupby: str | Sequence[str] | None, key: str, *, found: bool = True) -> list[str]:
    """Name the columns to group by: the caller's, else those given for the stored factors, else the groups `found`."""
    if groupby is not None:
        return column_names(adata.obs, groupby, "groupby")
    if (entry := record.stored_factors(adata, key)) is None:
        return []
    names = np.asarray(entry["params"].get("groupby", [f"{key}_group"] if found else [])).tolist()
    return names if all(name in adata.obs.columns for name in names) else []


def groups_of(adata: AnnData, columns: Sequence[str]) -> Groups:
    """Group the cells by some columns of `obs`, or put them all together."""
    return read_groups(adata.obs, columns) if columns else Groups.one(adata.n_obs)


def judged_factors(
    adata: AnnData,
    counts: Counts,
    groupby: str | Sequence[str] | None,
    *,
    layer: str | None,
    key: str,
    rng: Seed,
    unless: Collection[str],
) -> Judged:
    """Take the factors under `key` if they are of these counts, `unless` one of those methods gave them."""
    columns = label_columns(adata, groupby, key)
    groups = groups_of(adata, columns)
    if key != "wrench":
        record.require_factors(adata, key)
    entry = record.stored_factors(adata, key)
    of_these_counts = entry is not None and (layer is None or slots.of_layer(layer) == entry["counts"])
    if of_these_counts and entry["params"]["method"] not in unless:
        return Judged(entry["params"]["method"], numbers(adata.obs, f"{key}_size_factor"), groups, columns)
    info(f"    estimating size factors with method {DEFAULT!r}")
    factors = run_method(adata, counts, columns or None, DEFAULT, {}, rng)
    return Judged(DEFAULT, factors.size, groups if columns else factors.found_groups or groups, columns)


def positive_depth(counts: Counts) -> np.ndarray:
    """Return the depths, with NaN for the empty cells, which have no composition to diagnose."""
    return np.where(filled_cells(counts), counts.depth, np.nan)
