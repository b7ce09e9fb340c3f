"""The entries of `uns` that say what was stored, from where and to where.

`anndata.concat` drops them, keeps one batch's, or keeps what the batches agree on. So a partial record is no record,
and a whole one only says where to look: `safety` checks the data themselves.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from anndata import AnnData, ImplicitModificationWarning

from ..._report import warn

FORMAT = 3
PACKAGE = "sc-wrench"
SIZE_FACTORS = "size_factors"
NORMALIZE = "normalize"  # the tool of an entry that only notes matrices divided by given factors
DEFAULT_KEY = "wrench"
FACTOR_COLUMNS = "depth", "composition_factor", "size_factor"
ENTRIES_OF_FORMAT_1 = {"format", "params", "counts", "normalized", "groups"}
ENTRIES = ENTRIES_OF_FORMAT_1 | {"run", "n_genes"}
OPTIONAL_ENTRIES = {"version", "result", "scale", "common_depth", "obs_keys", "var_keys", "applied"}
OPTIONAL_ENTRIES |= {"errors", "covariates", "model", "log_ratios"}


def tool_of(entry: Any) -> str | None:
    """Name the function that wrote an entry of `uns`, or None if it is not ours."""
    return entry.get("tool") if isinstance(entry, Mapping) and entry.get("package") == PACKAGE else None


def is_record(entry: Any) -> bool:
    """Tell our whole records of size factors from anything else in `uns`."""
    if tool_of(entry) != SIZE_FACTORS:
        return False
    whole = (ENTRIES_OF_FORMAT_1 if entry.get("format") == 1 else ENTRIES) <= entry.keys()
    return whole and "method" in entry["params"] and {"result", "counts"} <= entry["normalized"].keys()


def has_moves(entry: Any) -> bool:
    """Tell whether an entry of `uns` says where the counts of normalized matrices are."""
    if tool_of(entry) == NORMALIZE:
        return {"result", "counts"} <= set(entry.get("normalized", ()))
    return is_record(entry)


def under(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the record under `key`, or an empty one."""
    return adata.uns[key] if is_record(adata.uns.get(key)) else {}


def has_factor_columns(adata: AnnData, key: str) -> bool:
    """Tell whether `obs` has the columns that every run writes, with or without a record."""
    return all(f"{key}_{name}" in adata.obs.columns for name in FACTOR_COLUMNS)


def missing(key: str, tool: str) -> KeyError:
    """Say which call comes first."""
    what, module = ("are no size factors", "pp") if tool == SIZE_FACTORS else ("is no result", "tl")
    return KeyError(
        f"There {what} under {key!r}. Call `sw.{module}.{tool}` first, and again after `anndata.concat`; if it was "
        "given a `key_added`, pass that as `key`."
    )


def check_name(name: Any, argument: str) -> None:
    """Refuse a key or a layer's name that could not be written to disk."""
    if not isinstance(name, str) or not name.strip(".") or {"/", "\\", "\0"} & set(name):
        raise ValueError(
            f"`{argument}` must be a name without '/' or '\\', which h5ad and zarr cannot store; got {name!r}."
        )


def check_key(adata: AnnData, key: str, tool: str) -> None:
    """Refuse a key that could not be written to disk, or whose entry in `uns` is not this tool's."""
    check_name(key, "key_added")
    if key in adata.uns and (owner := tool_of(adata.uns[key])) != tool and not _is_remnant(adata, key, tool):
        cause = "was not written by sc_wrench" if owner is None else f"holds another kind of result, that of `{owner}`"
        raise ValueError(f"`adata.uns[{key!r}]` {cause}. Choose another `key_added`.")


def _is_remnant(adata: AnnData, key: str, tool: str) -> bool:
    """Recognize what `uns_merge="only"` leaves of ours, which is without its header."""
    entry = adata.uns[key]
    if not isinstance(entry, Mapping) or "package" in entry:
        return False
    if tool != SIZE_FACTORS:
        return key == f"{DEFAULT_KEY}_{tool}"
    return entry.keys() <= ENTRIES | OPTIONAL_ENTRIES and (key == DEFAULT_KEY or has_factor_columns(adata, key))


def normalized_slots(adata: AnnData) -> dict[str, str]:
    """Map each matrix that `normalize` wrote, under any key, to where its counts were left."""
    return {slot: counts for entry in adata.uns.values() if has_moves(entry) for slot, counts in moves(entry).items()}


def moves(record: Mapping[str, Any]) -> dict[str, str]:
    """Map each matrix that was normalized under one key to where its counts were left."""
    if not record:
        return {}
    return dict(zip(texts(record["normalized"]["result"]), texts(record["normalized"]["counts"]), strict=True))


def stored_moves(moved: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Invert `moves`."""
    return {"result": np.array(list(moved), dtype=object), "counts": np.array(list(moved.values()), dtype=object)}


def texts(stored: Any) -> list[str]:
    """Read a list of strings, which comes back from disk as an array, and from `read_lazy` as a Dask array."""
    return np.asarray(stored).tolist() if len(stored) else []


def header(tool: str) -> dict[str, Any]:
    """Start an entry of `uns`."""
    return {"package": PACKAGE, "version": version(PACKAGE), "format": FORMAT, "tool": tool}


def storable(params: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the parameters in forms that h5ad and zarr store: None is left out, and sequences become arrays."""
    plain = (str, bool, int, float, np.generic)
    kept = {name: value for name, value in params.items() if value is not None}
    return {name: value if isinstance(value, plain) else np.array(value) for name, value in kept.items()}


def make_actual(adata: AnnData) -> None:
    """Detach a view from its parent before anything is written."""
    if adata.is_view:
        warn("Received a view of an AnnData. Making a copy.")
        with warnings.catch_warnings(action="ignore", category=ImplicitModificationWarning):
            adata.uns = dict(adata.uns)
