"""Factors that `normalize` applies without estimating: those that `size_factors` stored, or any column of `obs`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._estimators import method_named
from ..._geometric import geometric_mean
from ..._report import warn
from ..columns.positive import check_column_name, positive
from ..matrices import slots
from ..matrices.source import open_counts, recorded_genes, why_incomplete
from . import factors, record
from .foreign_factors import check_foreign_factors
from .pending import Changes
from .target import Target


@dataclass(frozen=True)
class Given:
    """Factors for checked counts, the sum they give a typical cell, and the entry of `uns` that notes their use."""

    column: str
    depth: np.ndarray
    size: np.ndarray
    typical_depth: float
    fractional: bool
    key: str
    changes: Changes
    used: np.ndarray | None = None  # the features that set the scale, if it is only theirs

    def divisors(self, target: Target) -> tuple[np.ndarray, dict[str, float]]:
        """Return what each cell is divided or thinned by, and the scale to record."""
        return target.divisors(self.depth, self.size, self.typical_depth, self.changes.uns[self.key].get("params", {}))


def waiting_factors(adata: AnnData, source: str, key: str, *, fractional: bool, n_jobs: int | None) -> Given | None:
    """Return the factors that wait under `key`, if they are those of the counts at `source`."""
    if not _are_waiting(adata, key):
        return None
    entry = record.under(adata, key)
    try:
        stored = factors.stored_factors(adata, key)
        if stored.used is None or not stored.used.any():
            raise factors.StaleFactorsError(f"`adata.var` no longer says which genes the factors under {key!r} used.")
        if stored.used.sum() > entry.get("n_genes", np.inf):
            raise factors.StaleFactorsError(f"The size factors under {key!r} are those of fewer genes.")
        if source != entry["counts"] and stored.used.sum() != entry.get("n_genes"):
            return None  # depths cannot tell whether these are the same counts
        stored.verify(counts := _open(adata, source, stored, fractional, n_jobs))
    except factors.StaleFactorsError as error:
        if source == entry["counts"] and not entry["params"].get("fitted_on"):
            warn(f"{error} They are estimated afresh here, by method {entry['params']['method']!r} as before.")
        return None
    return _as_recorded(stored, counts)


def settings_to_repeat(adata: AnnData, source: str, key: str) -> dict[str, Any]:
    """Return how to estimate again, where factors were waiting that do not fit the counts at `source`."""
    entry = record.under(adata, key)
    if not (_are_waiting(adata, key) and (source == entry["counts"] or factors.holds_choice(entry))):
        return {}
    params, genes = entry["params"], recorded_genes(adata, key)
    if params.get("fitted_on") or (params.get("explicit_genes") and (genes is None or not genes.any())):
        lost, argument = ("an atlas", "fitted_on") if params.get("fitted_on") else ("chosen genes", "mask_var")
        raise factors.StaleFactorsError(
            f"The size factors under {key!r} came from {lost}, and do not fit the counts or genes that are here now. "
            f"Pass `{argument}=` again, or `method='robust'` to do without."
        )
    recorded = {name: np.asarray(value).tolist() for name, value in params.items()}
    groupby = [name for name in recorded.get("groupby", ()) if name in adata.obs.columns]
    return {
        "method": params["method"],
        "groupby": groupby or None,
        "mask_var": genes,
        "options": {name: recorded[name] for name in method_named(params["method"]).options({}) if name in recorded},
    } | ({"allow_fractional": True} if params.get("allow_fractional") and source == entry["counts"] else {})


def warn_of_dropped_choice(adata: AnnData, key: str, *, method: Any, mask_var: Any) -> None:
    """Say so if arguments that are about something else replace a measurement, control genes or an atlas."""
    if method is not None or not factors.holds_choice(entry := record.under(adata, key)):
        return
    if (earlier := entry["params"]["method"]) in factors.MEASURED_METHODS:
        choice = f"method={earlier!r}"
    elif mask_var is None:
        choice = "fitted_on=" if entry["params"].get("fitted_on") else "mask_var="
    else:
        return
    warn(
        f"The factors under {key!r} came from `{choice}`, and are replaced by some that do not. Pass it again to keep "
        "that scale, or `method='robust'` to say that you mean this."
    )


def _are_waiting(adata: AnnData, key: str) -> bool:
    """Those that `normalize` estimated for itself are not, unless they hold a choice."""
    entry = record.under(adata, key)
    spent = "result" in entry and "applied" not in entry and not factors.holds_choice(entry)
    return bool(entry) and record.has_factor_columns(adata, key) and not spent


def column_factors(adata: AnnData, source: str, name: str, key: str, *, fractional: bool, n_jobs: int | None) -> Given:
    """Read a column. One of ours must be of one call, and fit its own counts; other layers may share it."""
    check_column_name(name, "size_factors")
    owner = factors.owner_of(adata, name)
    ours = factors.stored_factors(adata, owner) if owner and record.under(adata, owner) else None
    stored = ours if name.endswith("_size_factor") else None
    counts = _open(adata, source, stored, fractional, n_jobs)
    if ours is not None and source == ours.record["counts"]:
        ours.verify(counts)
        if stored is not None:
            return _as_recorded(stored, counts)
        ours.warn_of_lost_reads(counts, as_depth=True)
    size, filled = positive(adata, counts, name), counts.depth > 0
    if not filled.any():
        raise ValueError(f"{slots.describe(source)} has no counts. {slots.advise(adata, source)}")
    if owner is None:
        check_foreign_factors(adata, name, counts.depth)
    elif stored is None and name.endswith("_size_factor"):
        factors.check_one_call(adata, owner)
    typical = geometric_mean(counts.depth[filled] / size[filled]) if stored is None else stored.typical_depth
    record.check_key(adata, key := f"{key}_{record.NORMALIZE}", record.NORMALIZE)
    earlier = record.moves(adata.uns[key]) if record.has_moves(adata.uns.get(key)) else {}
    entry = record.header(record.NORMALIZE) | {"size_factors": name, "normalized": record.stored_moves(earlier)}
    return Given(name, counts.depth, size, typical, counts.allow_fractional, key, Changes(uns={key: entry}))


def _as_recorded(stored: factors.Stored, counts: Counts) -> Given:
    stored.warn_of_lost_reads(counts)
    changes = Changes(uns={stored.key: {**stored.record, "applied": True}})
    name = f"{stored.key}_size_factor"
    numbers = stored.depth, stored.size, stored.typical_depth
    return Given(name, *numbers, counts.allow_fractional, stored.key, changes, stored.used)


def _open(adata: AnnData, source: str, stored: factors.Stored | None, fractional: bool, n_jobs: int | None) -> Counts:
    """Open the counts and check every value, in one pass."""
    used = np.ones(adata.n_vars, bool)
    if stored is not None and source == stored.record["counts"]:
        fractional = fractional or bool(stored.record["params"].get("allow_fractional"))
    if stored is not None and stored.used is not None and stored.used.any():
        used = stored.used
    counts = open_counts(adata, source, mask_var=used, allow_fractional=fractional, n_jobs=n_jobs)
    if (counts.read_depth() == 0).any() and (cause := why_incomplete(adata, source, n_jobs)):
        raise ValueError(cause)
    return counts
