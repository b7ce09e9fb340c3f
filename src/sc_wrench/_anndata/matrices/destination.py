"""Where a normalized matrix goes, and where its counts stay."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from anndata import AnnData

from ..._counts import Row, is_on_disk
from ..._report import warn
from ..stored import record
from ..stored.pending import Changes
from . import safety, slots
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
        elif (backup := slots.get(adata, self.counts)) is not None:
            rows = safety.compare(adata, self.source, backup, n_jobs=n_jobs)
            if (rows != Row.SAME).any():
                raise ValueError(
                    f"The counts would move to {slots.describe(self.counts)}, which holds other values. Pass "
                    f"`out_layer={slots.free_name(adata)!r}` to keep both, or rename that layer."
                )

    def add_to(self, changes: Changes, adata: AnnData, key: str, normalized: Any, scale: float) -> None:
        """List what storing the result takes."""
        if self.counts not in slots.present(adata):
            changes.matrices[self.counts] = slots.get(adata, self.source)
        changes.matrices[self.result] = normalized
        changes.add_move(adata, key, self.result, self.counts, scale)
        if self.result == slots.X:
            changes.uns["log1p"] = None
            if adata.raw is not None and not slots.raw_holds_counts(adata) and not _raw_equals(adata, self.source):
                warn(
                    "`adata.raw` holds an earlier normalization, which scanpy's marker tests and plots will read in "
                    "place of this one. Set `adata.raw = adata` again after `log1p`, or `adata.raw = None`."
                )


def check_target_sum(target_sum: float | None) -> None:
    """Refuse what cannot be the scale of a normalized matrix."""
    if target_sum is not None and not (isinstance(target_sum, Real) and 0 < target_sum < math.inf):
        raise ValueError(f"`target_sum` must be a positive number, or None; got {target_sum!r}.")


def choose(adata: AnnData, source: str, out_layer: str | None) -> Destination:
    """Decide where the result and the counts go, and refuse what is plain without reading them."""
    destination = _in_place(adata, source) if out_layer is None else _in_layer(adata, source, out_layer)
    matrix = adata.raw.X if source == slots.RAW else slots.get(adata, source)
    if is_on_disk(matrix) or (adata.isbacked and destination.result == slots.X):
        raise ValueError(
            "A backed AnnData cannot take a normalized matrix. `sw.pp.size_factors` works on it; for a lazy result "
            "open the file with `anndata.experimental.read_lazy`, or load it with `adata.to_memory()`."
        )
    return destination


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
