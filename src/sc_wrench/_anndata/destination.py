"""Where a normalized matrix goes, so that no call loses raw counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._counts import is_on_disk
from . import record, slots

if TYPE_CHECKING:
    from anndata import AnnData

BACKUP_OF_X = slots.of_layer("counts")


@dataclass(frozen=True)
class Destination:
    """The slot for the result, and the slot that holds the counts afterwards."""

    result: str
    counts: str


def plan(adata: AnnData, source: str, matrix: Any, out_layer: str | None) -> Destination:
    """Decide where the result and the counts go, or refuse. Nothing is changed."""
    destination = _choose(adata, source, out_layer)
    if is_on_disk(matrix) or (adata.isbacked and destination.result == slots.X):
        raise ValueError(
            "A backed AnnData cannot take a normalized matrix. `sw.pp.size_factors` works on it; for a lazy result "
            "open the file with `anndata.experimental.read_lazy`, or load it with `adata.to_memory()`."
        )
    if destination.counts != source:
        backup = slots.get(adata, destination.counts)
        if backup is not None and not slots.same_values(matrix, backup):
            name = slots.layer_of(destination.counts)
            raise ValueError(
                f"The counts would move to {slots.describe(destination.counts)}, which holds other values. Pass "
                f"`out_layer='normalized'` to keep both, `layer={name!r}` to normalize that layer, or rename it."
            )
    elif (present := slots.get(adata, destination.result)) is not None:
        origin = record.normalized_slots(adata).get(destination.result)
        if out_layer is not None and origin is None:
            raise ValueError(
                f"{slots.describe(destination.result)} exists and was not written by `normalize`. Choose another "
                "`out_layer`, or delete that layer."
            )
        if _holds_only_copy_of_counts(adata, destination.result, present, matrix, origin):
            raise ValueError(
                f"The result would replace {slots.describe(destination.result)}, which holds counts that exist nowhere "
                "else. Pass another `out_layer=`, or copy them to a layer first."
            )
    return destination


def _choose(adata: AnnData, source: str, out_layer: str | None) -> Destination:
    if out_layer is not None:
        if slots.of_layer(out_layer) == source:
            raise ValueError(f"`out_layer={out_layer!r}` would replace the counts. Choose another name, or none.")
        return Destination(slots.of_layer(out_layer), source)
    if source == slots.X:
        return Destination(source, BACKUP_OF_X)
    if source == BACKUP_OF_X:
        return Destination(slots.X, source)
    first_home = source.removesuffix("_counts")
    if record.normalized_slots(adata).get(first_home) == source:
        return Destination(first_home, source)
    return Destination(source, f"{source}_counts")


def _holds_only_copy_of_counts(adata: AnnData, slot: str, present: Any, counts: Any, origin: str | None) -> bool:
    """Tell counts from a transformation of them. Corrected counts, whole or not, are no function of the raw ones."""
    recorded = None if origin is None else slots.get(adata, origin)
    sources = (recorded,) if slots.looks_like_counts(present) else (recorded, counts)
    transformed = (slots.peek(present) < 0).any() or any(s is not None and slots.derives(present, s) for s in sources)
    others = (other for other in (slots.X, *map(slots.of_layer, slots.layer_names(adata))) if other != slot)
    copies = (slots.get(adata, other) for other in others)
    return not transformed and not any(copy is not None and slots.same_values(present, copy) for copy in copies)
