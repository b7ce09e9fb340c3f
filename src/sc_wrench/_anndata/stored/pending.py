"""All that a call of `pp` will write, gathered first and then stored at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._estimators import Factors
from ..._labels import column
from ..matrices import slots
from . import record


@dataclass
class Changes:
    """New columns, entries and matrices by name. None removes one."""

    obs: dict[str, Any] = field(default_factory=dict)
    var: dict[str, Any] = field(default_factory=dict)
    uns: dict[str, Any] = field(default_factory=dict)
    matrices: dict[str, Any] = field(default_factory=dict)

    def add_factors(
        self, adata: AnnData, key: str, factors: Factors, used: np.ndarray, slot: str, params: Mapping[str, Any]
    ) -> None:
        """Put one run's results in place of any earlier ones under `key`."""
        earlier = record.under(adata, key)
        run = factors.details.get("run") or float(np.mean((factors.depth * factors.composition)[factors.depth > 0]))
        obs: dict[str, Any] = {
            "depth": factors.depth,
            "composition_factor": factors.composition,
            "size_factor": factors.size,
            "run": np.full(adata.n_obs, run),
        }
        if factors.found_groups is not None:
            obs["group"] = pd.Categorical.from_codes(factors.found_groups.codes, factors.found_groups.names)
        var = {} if used.all() else {"used": used}
        for name, values in factors.per_gene.items():
            var[name] = np.full(len(used), np.nan)
            var[name][used] = values
        if len(used) > adata.n_vars:
            var = {name: values[slots.columns_in_raw(adata)] for name, values in var.items()}
        entry = self.uns[key] = record.header(record.SIZE_FACTORS) | {
            "params": record.storable(params),
            "counts": slot,
            "n_genes": int(used.sum()),
            "run": run,
            "normalized": record.stored_moves(record.moves(earlier)),
            "groups": factors.per_group,
            **factors.details,
        }
        inputs = {name for value in entry["params"].values() for name in np.ravel(value) if isinstance(name, str)}
        for axis, columns in (("obs", obs), ("var", var)):
            written = {f"{key}_{name}": values for name, values in columns.items()}
            ours = _our_columns(adata, key, axis, written)
            if theirs := [name for name in written if name in getattr(adata, axis).columns and name not in ours]:
                raise ValueError(
                    f"`adata.{axis}[{theirs[0]!r}]` would be overwritten, and was not written by sc_wrench. Choose "
                    "another `key_added`, or rename that column."
                )
            getattr(self, axis).update(dict.fromkeys(ours - inputs) | written)
            if kept := [*written, *sorted((ours & inputs) - written.keys())]:
                entry[f"{axis}_keys"] = kept

    def include(self, other: Changes) -> None:
        """Take on the columns and entries of another modality."""
        self.obs |= other.obs
        self.var |= other.var
        self.uns |= other.uns

    def add_move(
        self, adata: AnnData, key: str, result: str, source: str, counts: str, scale: Mapping[str, float]
    ) -> None:
        """Note that `result` will hold the normalized counts of `source`, which are then at `counts`."""
        for name, entry in {**adata.uns, **self.uns}.items():
            if record.has_moves(entry):
                # Earlier results follow their counts, and those in the place of this one are gone.
                moves = {slot: counts if old == source else old for slot, old in record.moves(entry).items()}
                moves.pop(result, None)
                updates: dict[str, Any] = {"counts": counts} if entry.get("counts") == source else {}
                if name == key:
                    moves[result] = counts
                    updates |= {"result": result, **scale}
                self.uns[name] = {**entry, **updates, "normalized": record.stored_moves(moves)}

    def store(self, adata: AnnData) -> None:
        """Write everything or, after an error or an interrupt, nothing."""
        record.make_actual(adata)
        with undone_on_error(adata):
            for axis in ("obs", "var"):
                if columns := getattr(self, axis):
                    setattr(adata, axis, with_columns(getattr(adata, axis), columns))
            for slot, matrix in self.matrices.items():
                slots.put(adata, slot, matrix)
            adata.uns.update(self.uns)
            for name in [name for name, entry in self.uns.items() if entry is None]:
                del adata.uns[name]


@contextmanager
def undone_on_error(adata: AnnData) -> Iterator[None]:
    """Put back the tables, matrices and entries that were replaced. None of ours is ever changed in place."""
    frames, uns, matrices = {"obs": adata.obs, "var": adata.var}, dict(adata.uns), _own_matrices(adata)
    try:
        yield
    except BaseException:
        for slot, matrix in _own_matrices(adata).items():
            if matrix is not matrices.get(slot):
                slots.put(adata, slot, matrices.get(slot))
        for axis, frame in frames.items():
            if getattr(adata, axis) is not frame:
                setattr(adata, axis, frame)
        adata.uns = uns
        raise


def _own_matrices(adata: AnnData) -> dict[str, Any]:
    layers = [slots.of_layer(name) for name in slots.layer_names(adata)]
    return {slot: slots.get(adata, slot) for slot in (layers if adata.isbacked else [slots.X, *layers])}


def _our_columns(adata: AnnData, key: str, axis: str, written: Mapping[str, Any]) -> set[str]:
    """List the columns of earlier runs: those recorded, and those that `anndata.concat` has parted from a record."""
    present, entry = set(getattr(adata, axis).columns), adata.uns.get(key, {})
    ours = present.intersection(record.texts(entry.get(f"{axis}_keys", ())))
    if record.has_factor_columns(adata, key) or (axis == "var" and key == record.DEFAULT_KEY):
        ours |= present.intersection([*written, f"{key}_used"] if axis == "var" else written) - {f"{key}_group"}
        if axis == "obs" and f"{key}_group" in present and _are_found_groups(adata, key):
            ours.add(f"{key}_group")
    return ours


def _are_found_groups(adata: AnnData, key: str) -> bool:
    labels = column(adata.obs, f"{key}_group").dropna().unique()
    return key == record.DEFAULT_KEY or all(isinstance(label, str) and label.isdigit() for label in labels)


def with_columns(frame: Any, columns: Mapping[str, Any]) -> Any:
    """Make a new table, since those of `read_lazy` cannot lose a column."""
    kept = [name for name in frame.columns if columns.get(name, ...) is not None]
    if isinstance(frame, pd.DataFrame):
        changed = frame.copy(deep=False)
        for name in set(frame.columns).difference(kept):
            del changed[name]
    else:
        changed = frame[kept].copy() if len(kept) < len(frame.columns) else frame.copy()
    for name, values in columns.items():
        if values is not None:
            changed[name] = values
    return changed
