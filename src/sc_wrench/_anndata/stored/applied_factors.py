"""Factors that `normalize` applies without estimating: those that `size_factors` stored, or any column of `obs`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._geometric import geometric_mean
from ..._report import warn
from ..columns.positive import check_column_name, positive
from ..matrices import slots
from ..matrices.source import open_counts, why_incomplete
from . import factors, record
from .pending import Changes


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


def waiting_factors(adata: AnnData, source: str, key: str, *, fractional: bool, n_jobs: int | None) -> Given | None:
    """Return the factors that `size_factors` stored under `key`, if they are those of the counts at `source`."""
    entry = record.under(adata, key)
    if not entry or not record.has_factor_columns(adata, key) or ("result" in entry and "applied" not in entry):
        return None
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
        if source == entry["counts"]:
            warn(f"{error} They are estimated afresh here, with default settings.")
        return None
    return _as_recorded(stored, counts)


def column_factors(adata: AnnData, source: str, name: str, key: str, *, fractional: bool, n_jobs: int | None) -> Given:
    """Read a column. One of ours must be of one call, and fit its own counts; other layers may share it."""
    check_column_name(name, "size_factors")
    owner = name.removesuffix("_size_factor")
    stored = factors.stored_factors(adata, owner) if owner != name and record.under(adata, owner) else None
    counts = _open(adata, source, stored, fractional, n_jobs)
    if stored is not None and source == stored.record["counts"]:
        stored.verify(counts)
        return _as_recorded(stored, counts)
    size, filled = positive(adata, counts, name), counts.depth > 0
    if not filled.any():
        raise ValueError(f"{slots.describe(source)} has no counts. {slots.advise(adata, source)}")
    if stored is None and owner != name and record.has_factor_columns(adata, owner):
        factors.check_one_call(adata, owner)
    typical = geometric_mean(counts.depth[filled] / size[filled]) if stored is None else stored.typical_depth
    record.check_key(adata, key := f"{key}_{record.NORMALIZE}", record.NORMALIZE)
    earlier = record.moves(adata.uns[key]) if record.has_moves(adata.uns.get(key)) else {}
    entry = record.header(record.NORMALIZE) | {"size_factors": name, "normalized": record.stored_moves(earlier)}
    return Given(name, counts.depth, size, typical, counts.allow_fractional, key, Changes(uns={key: entry}))


def _as_recorded(stored: factors.Stored, counts: Counts) -> Given:
    changes = Changes(uns={stored.key: {**stored.record, "applied": True}})
    name = f"{stored.key}_size_factor"
    return Given(name, stored.depth, stored.size, stored.typical_depth, counts.allow_fractional, stored.key, changes)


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
