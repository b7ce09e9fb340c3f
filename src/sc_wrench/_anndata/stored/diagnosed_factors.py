"""The size factors and groups that a diagnostic judges: those stored, or else the default method's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._estimators import DEFAULT_METHOD
from ..._labels import Groups, column_names, read_groups
from ..._report import info, warn
from ..matrices import slots
from ..plan import Plan, Seed
from . import factors, record


@dataclass(frozen=True)
class Judged:
    """Size factors, the method that gave them, and the cells' groups with the columns of `obs` that hold them.

    A cell of `typical_depth` has a factor of 1, and `normalize` brings it to `target_sum`.
    """

    method: str
    size: np.ndarray
    typical_depth: float
    target_sum: float
    groups: Groups
    groupby: list[str]


def label_columns(adata: AnnData, groupby: str | Sequence[str] | None, key: str, *, found: bool = True) -> list[str]:
    """Name the columns to group by: the caller's, else those given for the stored factors, else the groups `found`."""
    if groupby is not None:
        return column_names(adata.obs, groupby, "groupby")
    params = record.under(adata, key).get("params", {})
    names = record.texts(params.get("groupby", [f"{key}_group"] if found and params else []))
    if not all(name in adata.obs.columns for name in names):
        return []
    # Each call numbers the groups that it finds from 0.
    return [] if f"{key}_group" in names and _usable(adata, key) is None else names


def groups_of(adata: AnnData, columns: Sequence[str]) -> Groups:
    """Group the cells by some columns of `obs`, or put them all together."""
    return read_groups(adata.obs, columns, allow_missing=True) if columns else Groups.one(adata.n_obs)


def judged_factors(
    adata: AnnData,
    counts: Counts,
    groupby: str | Sequence[str] | None,
    *,
    layer: str | None,
    use_raw: bool,
    key: str,
    rng: Seed,
    unless: Collection[str],
) -> Judged:
    """Take the factors under `key` if they are of these counts, `unless` one of those methods gave them."""
    if key != record.DEFAULT_KEY:
        factors.stored_factors(adata, key)
    entry = record.under(adata, key)
    of_another_layer = entry and (use_raw or layer is not None) and slots.named(layer, use_raw) != entry["counts"]
    stored = None if of_another_layer else _usable(adata, key, counts)
    columns = label_columns(adata, groupby, key, found=bool(stored or of_another_layer))
    groups = groups_of(adata, columns)
    if stored is not None and (method := stored.record["params"]["method"]) not in unless:
        typical = stored.typical_depth
        return Judged(method, stored.size, typical, typical * float(stored.record.get("scale", 1)), groups, columns)
    info(f"    estimating size factors with method {DEFAULT_METHOD.name!r}")
    fresh = Plan(DEFAULT_METHOD, counts, columns or None).run(adata, rng)
    typical = fresh.typical_depth
    return Judged(DEFAULT_METHOD.name, fresh.size, typical, typical, fresh.found_groups or groups, columns)


def _usable(adata: AnnData, key: str, counts: Counts | None = None) -> factors.Stored | None:
    """Return the stored factors, or None if there are none or, with a warning, if they are stale."""
    try:
        stored = factors.stored_factors(adata, key)
        if counts is not None:
            stored.verify(counts)
    except KeyError:
        return None
    except factors.StaleFactorsError as error:
        warn(f"{error} They and their groups are left aside here.")
        return None
    return stored
