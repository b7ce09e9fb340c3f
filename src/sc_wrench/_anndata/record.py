"""What a run stores: columns of `obs` and `var`, and a record in `uns` of how, from where and to where."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import ImplicitModificationWarning

from .._report import warn

if TYPE_CHECKING:
    from anndata import AnnData

    from .._estimators import Factors

FORMAT = 1
PACKAGE = "sc-wrench"
SIZE_FACTORS = "size_factors"


def tool_of(entry: Any) -> str | None:
    """Name the function that wrote an entry of `uns`, or None if it is not ours."""
    return entry.get("tool") if isinstance(entry, Mapping) and entry.get("package") == PACKAGE else None


def is_record(entry: Any) -> bool:
    """Tell our records of size factors from anything else in `uns`."""
    return tool_of(entry) == SIZE_FACTORS


def stored_factors(adata: AnnData, key: str) -> Any:
    """Return the record of the factors under `key`, or None if they are not there."""
    entry = adata.uns.get(key)
    return entry if is_record(entry) and f"{key}_size_factor" in adata.obs.columns else None


def require_factors(adata: AnnData, key: str) -> None:
    """Refuse an AnnData that has no factors under `key`."""
    if stored_factors(adata, key) is None:
        raise missing(key, SIZE_FACTORS)


def missing(key: str, tool: str) -> KeyError:
    """Say which call comes first."""
    what, module = ("are no size factors", "pp") if tool == SIZE_FACTORS else ("is no result", "tl")
    return KeyError(
        f"There {what} under {key!r}. Call `sw.{module}.{tool}` first; if it was given a `key_added`, pass that as "
        "`key`."
    )


def check_key(adata: AnnData, key: str, tool: str) -> None:
    """Refuse a key that could not be written to disk, or whose entry in `uns` is not this tool's."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"`key_added` must be a name without '/', which h5ad and zarr cannot store; got {key!r}.")
    if key in adata.uns and (owner := tool_of(adata.uns[key])) != tool:
        cause = "was not written by sc_wrench" if owner is None else f"holds another kind of result, that of `{owner}`"
        raise ValueError(f"`adata.uns[{key!r}]` {cause}. Choose another `key_added`.")


def normalized_slots(adata: AnnData) -> dict[str, str]:
    """Map each matrix that `normalize` wrote, under any key, to where its counts were left."""
    return {slot: counts for entry in adata.uns.values() if is_record(entry) for slot, counts in _moves(entry).items()}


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


def store(adata: AnnData, key: str, factors: Factors, used: np.ndarray, slot: str, params: Mapping[str, Any]) -> None:
    """Write one run's results in place of any earlier ones under `key`."""
    make_actual(adata)
    earlier = adata.uns.get(key, {})
    obs: dict[str, Any] = {
        "depth": factors.depth,
        "composition_factor": factors.composition,
        "size_factor": factors.size,
    }
    if factors.found_groups is not None:
        obs["group"] = pd.Categorical.from_codes(factors.found_groups.codes, factors.found_groups.names)
    var = {} if used.all() else {"used": used}
    for name, values in factors.per_gene.items():
        var[name] = np.full(adata.n_vars, np.nan)
        var[name][used] = values
    record: dict[str, Any] = header(SIZE_FACTORS) | {
        "params": storable(params),
        "counts": slot,
        "normalized": _table(_moves(earlier) if earlier else {}),
        "groups": factors.per_group,
    }
    groupby = record["params"].get("groupby", ())
    for axis, frame, columns in (("obs", adata.obs, obs), ("var", adata.var, var)):
        written = {f"{key}_{name}": values for name, values in columns.items()}
        written_earlier = set(_texts(earlier.get(f"{axis}_keys", ()))).intersection(frame.columns)
        for stale in written_earlier.difference(written, groupby):
            del frame[stale]
        for name, values in written.items():
            frame[name] = values
        if written:
            record[f"{axis}_keys"] = list(written)
    adata.uns[key] = record


def store_move(adata: AnnData, key: str, result: str, counts: str, scale: float) -> None:
    """Note that `result` now holds the matrix at `counts`, divided by the size factors and multiplied by `scale`."""
    for name, entry in list(adata.uns.items()):
        if is_record(entry):
            # Counts that stood where the result now does have moved, and earlier results in that place are gone.
            moves = {slot: counts if source == result else source for slot, source in _moves(entry).items()}
            moves.pop(result, None)
            changes: dict[str, Any] = {"counts": counts} if entry["counts"] == result else {}
            if name == key:
                moves[result] = counts
                changes |= {"result": result, "scale": scale}
            adata.uns[name] = {**entry, **changes, "normalized": _table(moves)}


def _moves(record: Mapping[str, Any]) -> dict[str, str]:
    return dict(zip(_texts(record["normalized"]["result"]), _texts(record["normalized"]["counts"]), strict=True))


def _texts(stored: Any) -> list[str]:
    """Read a list of strings, which comes back from disk as an array, and from `read_lazy` as a Dask array."""
    return np.asarray(stored).tolist() if len(stored) else []


def _table(moves: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {"result": np.array(list(moves), dtype=object), "counts": np.array(list(moves.values()), dtype=object)}
