"""Where a normalized matrix goes, and where its counts stay."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

from anndata import AnnData

from ..._counts import Row, is_on_disk
from ..._report import warn
from ..stored import record
from ..stored.pending import Changes
from . import safety, slots
from .centred import are_unrelated
from .source import seems_derived


@dataclass(frozen=True)
class Destination:
    """The slot of the counts now, the slot for the result, and the slot that holds the counts afterwards."""

    source: str
    result: str
    counts: str

    def check(self, adata: AnnData, *, fractional: bool, n_jobs: int | None) -> None:
        """Refuse if any cell would lose its counts. At most one pass, unless it refuses."""
        if self.result != self.source:
            if slots.get(adata, self.result) is not None:
                safety.check_replaceable(adata, self.result, self.source, fractional=fractional, n_jobs=n_jobs)
                self._check_centred_values(adata, n_jobs)
        elif (backup := slots.get(adata, self.counts)) is not None:
            rows = safety.compare(adata, self.source, backup, n_jobs=n_jobs)
            if (rows != Row.SAME).any():
                raise ValueError(
                    f"The counts would move to {slots.describe(self.counts)}, which holds other values. Pass "
                    f"`out_layer={slots.free_name(adata)!r}` to keep both, or rename that layer."
                )

    def _check_centred_values(self, adata: AnnData, n_jobs: int | None) -> None:
        if not are_unrelated(slots.get(adata, self.result), slots.get(adata, self.source)):
            return
        copies = (slots.get(adata, slot) for slot in slots.present(adata) if slot != self.result)
        if not any((safety.compare(adata, self.result, copy, n_jobs=n_jobs) == Row.SAME).all() for copy in copies):
            raise ValueError(
                f"The result would replace {slots.describe(self.result)}, whose values do not follow the counts in "
                f"{slots.describe(self.source)} and exist nowhere else. Pass `out_layer={slots.free_name(adata)!r}` to "
                "keep them, or copy them to a layer first."
            )

    def check_not_logged(self, adata: AnnData) -> None:
        """Refuse values that scanpy has logged, which `allow_fractional` would let pass for counts."""
        if self.source == slots.X and "log1p" in adata.uns and not slots.looks_like_counts(adata.X):
            raise ValueError(
                f"`adata.X` is already logged, as `adata.uns['log1p']` says. {slots.advise(adata, slots.X)} If it "
                "holds fractional counts again, delete that entry."
            )

    def add_to(self, changes: Changes, adata: AnnData, key: str, normalized: Any, scale: Mapping[str, float]) -> None:
        """List what storing the result takes. It is logged if its `scale` is a common depth."""
        if self.counts not in slots.present(adata):
            changes.matrices[self.counts] = slots.get(adata, self.source)
        changes.matrices[self.result] = normalized
        changes.add_move(adata, key, self.result, self.source, self.counts, scale)
        if self.result == slots.X:
            changes.uns["log1p"] = {"base": None} if "common_depth" in scale else None
            if adata.raw is not None and not slots.raw_holds_counts(adata) and not _raw_equals(adata, self.source):
                warn(
                    "`adata.raw` holds an earlier normalization, which scanpy's marker tests and plots will read in "
                    "place of this one. Set `adata.raw = adata` again once it is logged, or `adata.raw = None`."
                )


def choose(adata: AnnData, source: str, out_layer: str | None) -> Destination:
    """Decide where the result and the counts go, and refuse what is plain without reading them."""
    destination = _in_place(adata, source) if out_layer is None else _in_layer(adata, source, out_layer)
    matrix = adata.raw.X if source == slots.RAW else slots.get(adata, source)
    if is_on_disk(matrix) or (adata.isbacked and destination.result == slots.X):
        raise ValueError(
            "A backed AnnData cannot take a normalized matrix. `sw.pp.size_factors` works on it; for a lazy result "
            "open the file with `anndata.experimental.read_lazy`, or load it with `adata.to_memory()`."
        )
    return (
        replace(destination, counts=_layer_for_raw(adata, destination.result)) if source == slots.RAW else destination
    )


def _layer_for_raw(adata: AnnData, result: str) -> str:
    """Find a layer for the counts of `.raw`, which the usual `adata.raw = adata` replaces: a free one, or their own."""
    names = chain(["counts", "raw_counts"], (f"raw_counts_{number}" for number in count(2)))
    free_or_same = (
        slot
        for slot in map(slots.of_layer, names)
        if slots.get(adata, slot) is None
        or (safety.compare(adata, slot, slots.get(adata, slots.RAW)) == Row.SAME).all()
    )
    return next(slot for slot in free_or_same if slot != result)


def _in_layer(adata: AnnData, source: str, out_layer: str) -> Destination:
    record.check_name(out_layer, "out_layer")
    result = slots.of_layer(out_layer)
    instead = f"Choose another name, such as `out_layer={slots.free_name(adata)!r}`"
    if result == source:
        raise ValueError(f"`out_layer={out_layer!r}` would replace the counts. {instead}, or none.")
    if slots.get(adata, result) is not None and result not in record.normalized_slots(adata):
        raise ValueError(f"{slots.describe(result)} exists and was not written by `normalize`. {instead}.")
    return Destination(source, result, source)


def _in_place(adata: AnnData, source: str) -> Destination:
    home = slots.home_of(source)
    if home is not None and (
        home == slots.X
        or record.normalized_slots(adata).get(home) == source
        or (home in slots.present(adata) and seems_derived(slots.get(adata, home), slots.get(adata, source)))
    ):
        return Destination(source, home, source)
    return Destination(source, source, slots.backup_of(source))


def _raw_equals(adata: AnnData, slot: str) -> bool:
    raw = slots.get(adata, slots.RAW)
    return raw is not None and not (slots.peek(raw, first=True) != slots.peek(slots.get(adata, slot), first=True)).nnz
