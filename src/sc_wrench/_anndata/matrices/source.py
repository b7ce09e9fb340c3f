"""Find and open the counts of an AnnData."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts, Row, compare_rows
from ..._labels import column
from ..._report import listed, some, warn
from ..._threads import check_n_jobs
from ..features.genes import genes_used
from ..stored import record
from . import lookalikes, safety, slots

FRACTIONS = (
    "Logged or normalized data are no counts; for fractional counts (alevin, kallisto, ambient correction) pass "
    "`allow_fractional=True`."
)


def check_anndata(adata: Any) -> None:
    """Refuse anything but an AnnData with cells and genes."""
    if isinstance(getattr(adata, "mod", None), Mapping):
        raise TypeError(f'Got a MuData, with modalities {some(list(adata.mod))}. Pass one, such as `mdata["rna"]`.')
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, got {type(adata).__name__}. Wrap counts with `anndata.AnnData(counts)`.")
    if 0 in adata.shape:
        raise ValueError(f"The AnnData has no {'genes' if adata.n_obs else 'cells'}. Check the filters applied to it.")


def check_writable(adata: Any, key: str, tool: str, *, copy: bool) -> None:
    """Refuse, before any work is done, if a result of `tool` could not be stored under `key`."""
    check_anndata(adata)
    record.check_key(adata, key, tool)
    if adata.isbacked and (copy or adata.is_view):
        raise ValueError(
            "A result cannot be stored in a copy or a view of a backed AnnData. Pass the whole of it with "
            "`copy=False`, or open the file with `anndata.experimental.read_lazy`."
        )


def open_counts(
    adata: AnnData,
    slot: str,
    *,
    mask_var: Any = None,
    allow_fractional: bool = False,
    n_jobs: int | None = None,
    all_of_raw: bool = False,
) -> Counts:
    """Open one matrix, through the genes used. Its passes refuse fractions; where they must not, it is vetted here.

    Its columns are the AnnData's genes, unless `all_of_raw` admits the further ones of `.raw`: see `genes_of`.
    """
    check_n_jobs(n_jobs)
    genes = adata.raw if all_of_raw and slot == slots.RAW and _raw_offers_more(adata, mask_var) else adata
    matrix = slots.get(adata, slot) if genes is adata else genes.X
    if matrix is None:
        raise ValueError(slots.why_missing(adata, slot))
    origin = record.normalized_slots(adata).get(slot)
    orphaned = origin is not None and slots.get(adata, origin) is None
    counts = Counts(
        matrix,
        genes_used(genes, mask_var),
        allow_fractional=allow_fractional and not orphaned,
        n_jobs=n_jobs,
        names=(adata.obs_names, genes.var_names),
        advice=partial(_advise, adata, slot, n_jobs),
    )
    suspect = allow_fractional or origin is not None
    if suspect and (cause := _why_no_counts(adata, slot, n_jobs, any_layer=slot in (slots.X, slots.RAW))):
        raise ValueError(cause)
    if mask_var is None and genes is adata:
        lookalikes.refuse_lookalikes(adata, counts)
    return counts


def genes_of(adata: AnnData, counts: Counts) -> Any:
    """Return what describes the columns of the counts in its `var`: the AnnData, or its `.raw`."""
    return adata if len(counts.mask) == adata.n_vars else adata.raw


def recorded_counts(
    adata: AnnData,
    layer: str | None,
    key: str = "wrench",
    *,
    use_raw: bool = False,
    mask_var: Any = None,
    allow_fractional: bool = False,
    n_jobs: int | None = None,
) -> Counts:
    """Open `layer`, `.raw` or, by default, the counts and genes that the factors under `key` came from."""
    check_anndata(adata)
    entry = record.under(adata, key)
    slot = slots.named(layer, use_raw) if layer is not None or use_raw else _recorded_slot(adata, key, n_jobs)
    mask_var = recorded_genes(adata, key) if mask_var is None else mask_var
    fractional = allow_fractional or (slot == entry.get("counts") and bool(entry["params"].get("allow_fractional")))
    return open_counts(adata, slot, mask_var=mask_var, allow_fractional=fractional, n_jobs=n_jobs)


def recorded_genes(adata: AnnData, key: str) -> np.ndarray | None:
    """Return the genes that the user chose to set the scale of the factors under `key`, if `var` still tells."""
    entry, name = record.under(adata, key), f"{key}_used"
    if not entry.get("params", {}).get("explicit_genes"):
        return None
    if name in adata.var.columns:
        return column(adata.var, name, "var").isin([True]).to_numpy()
    return None if name in record.texts(entry.get("var_keys", ())) else np.ones(adata.n_vars, bool)


def why_incomplete(adata: AnnData, slot: str, n_jobs: int | None) -> str:
    """Say so if a layer of counts has empty cells whose counts are still where the others' came from."""
    home = slots.home_of(slot)
    if not {home, slot} <= set(slots.present(adata)) or home is None:
        return ""
    rows = safety.compare(adata, home, slots.get(adata, slot), fractional=True, n_jobs=n_jobs)
    return safety.split_counts(adata, home, slot, rows)


def seems_derived(matrix: Any, counts: Any) -> bool:
    """Tell from the first rows whether a matrix is a transformation of some whole counts."""
    rows = compare_rows(slots.peek(matrix, first=True), slots.peek(counts, first=True), n_jobs=1)
    return safety.is_normalized(rows)


def _raw_offers_more(adata: AnnData, mask_var: Any) -> bool:
    """Tell whether `.raw` has further genes, which a mask over the AnnData's own does not rule out."""
    if slots.columns_in_raw(adata) is None or adata.raw.n_vars <= adata.n_vars:
        return False
    if isinstance(mask_var, str):
        return mask_var in adata.raw.var.columns
    return np.shape(mask_var) != (adata.n_vars,)


def _recorded_slot(adata: AnnData, key: str, n_jobs: int | None) -> str:
    """Follow the record to the counts, unless `X`, which the caller may have meant, now holds others."""
    candidates = record.under(adata, key).get("counts"), record.normalized_slots(adata).get(slots.X)
    slot = next((slot for slot in candidates if slot in slots.present(adata)), slots.X)
    stands_for_x = slots.home_of(slot) == slots.X
    if slot == slots.X or not (stands_for_x or key == record.DEFAULT_KEY) or (x := slots.get(adata, slots.X)) is None:
        return slot
    if not slots.looks_like_counts(x):
        return slot
    rows = compare_rows(x, slots.get(adata, slot), n_jobs=n_jobs)
    if (differ := (rows != Row.SAME) & (rows != Row.EMPTY)).any():
        message = (
            f"The factors under {key!r} came from {slots.describe(slot)}, but `adata.X` holds other counts for "
            f"{listed(adata.obs_names[differ])}. If you mean those of `X`, call `sw.pp.size_factors(adata)` again; "
            f"otherwise {slots.choose(slot)}."
        )
        if stands_for_x:
            raise ValueError(message)
        warn(message)
    return slot


def _why_no_counts(adata: AnnData, slot: str, n_jobs: int | None, *, any_layer: bool = False) -> str:
    """Say what a matrix is and what to do, if it is known to be normalized or to hold shares."""
    matrix, present = slots.get(adata, slot), slots.present(adata)
    if matrix is None:  # `.raw` on disk, with genes that no other matrix has
        matrix, present = adata.raw.X, []
    normalized = f"{slots.describe(slot)} is already normalized."
    usual = [record.normalized_slots(adata).get(slot), slots.backup_of(slot)]
    for other in dict.fromkeys(other for other in (*usual, *present) if other in present and other != slot):
        if other in usual or any_layer or (slot, other) == (slots.X, slots.RAW):
            counts = slots.get(adata, other)
            if other not in usual and not seems_derived(matrix, counts):
                continue
            rows = safety.compare(adata, slot, counts, fractional=other in usual, n_jobs=n_jobs)
            if safety.is_normalized(rows):
                start = f"Its counts are in {slots.describe(other)}: {slots.choose(other)} to start from them."
                return f"{normalized} {safety.split_counts(adata, slot, other, rows) or start}"
    return f"{lookalikes.ABOUT_SHARES} {slots.advise(adata, slot)}" if lookalikes.are_shares(matrix) else ""


def _advise(adata: AnnData, slot: str, n_jobs: int | None, is_fraction: bool) -> str:
    """Say what to do about a value that is no count."""
    if cause := why_incomplete(adata, slot, n_jobs):
        return cause
    elsewhere = slots.advise(adata, slot)
    origin = record.normalized_slots(adata).get(slot)
    if origin is not None and slots.get(adata, origin) is None:
        return (
            f"{slots.describe(slot)} is already normalized, and its counts are gone from {slots.describe(origin)}. "
            f"{elsewhere} If it holds fractional counts again, delete the record of that call from `adata.uns`."
        )
    if cause := _why_no_counts(adata, slot, n_jobs):
        return cause
    return f"{FRACTIONS} {elsewhere}" if is_fraction and elsewhere != slots.START_FROM_RAW else elsewhere
