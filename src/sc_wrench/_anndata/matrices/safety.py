"""A matrix is replaced only if each of its rows can be had again from a matrix that stays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Row, compare_rows, is_on_disk
from ..._labels import column, numbers
from ..._report import listed
from ..features.kinds import read_kinds
from ..stored import factors, record
from . import slots


def check_replaceable(adata: AnnData, slot: str, source: str, *, fractional: bool, n_jobs: int | None) -> None:
    """Refuse to lose the values of a `slot` that is to take the result of normalizing `source`."""
    rows = compare(adata, slot, slots.get(adata, source), fractional=fractional, n_jobs=n_jobs)
    lost = rows > Row.DERIVED
    if lost.any():
        for other in _other_matrices(adata, slot, source):
            lost &= compare(adata, slot, other, n_jobs=n_jobs) > Row.DERIVED
            if not lost.any():
                return
        raise ValueError(
            split_counts(adata, slot, source, rows)
            or f"The result would replace {slots.describe(slot)}, which for {listed(adata.obs_names[lost])} holds "
            f"values that may be counts and exist nowhere else. Pass `out_layer={slots.free_name(adata)!r}` to keep "
            "them, or copy them to a layer first."
        )


def compare(
    adata: AnnData, slot: str, counts: Any, *, fractional: bool = False, n_jobs: int | None = None
) -> np.ndarray:
    """Say what each row of a slot is beside `counts`, with the divisors that scanpy and we have left to go by."""
    keys = [str(name).removesuffix("_size_factor") for name in adata.obs.columns if str(name).endswith("_size_factor")]
    keys = [key for key in keys if record.has_factor_columns(adata, key)]
    has_std = "std" in adata.var.columns and column(adata.var, "std", "var").dtype.kind == "f"
    std = numbers(adata.var, "std", "var").copy() if has_std else None
    sizes = [(numbers(adata.obs, f"{key}_size_factor"), factors.runs(adata, key)) for key in keys]
    judge = partial(compare_rows, fractional=fractional, cell_divisors=sizes, n_jobs=n_jobs)
    matrix = slots.get(adata, slot)
    rows = judge(matrix, counts, gene_divisors=std)
    if (other := rows == Row.OTHER).any() and not (is_on_disk(matrix) or is_on_disk(counts)):
        modalities = read_kinds(adata).modalities.values()  # each may have had factors of its own
        if len(modalities) > 1:
            parts = [
                judge(matrix[:, genes], counts[:, genes], gene_divisors=None if std is None else std[genes])
                for genes in modalities
            ]
            rows[other] = np.clip(np.max(parts, axis=0), Row.DERIVED, Row.OTHER)[other]
    return rows


def is_normalized(rows: np.ndarray) -> bool:
    """Tell from `compare` whether a matrix is a transformation of some counts. Small rows can seem so by chance."""
    return bool(np.sum(rows == Row.DERIVED) > np.sum(rows == Row.OTHER))


def split_counts(adata: AnnData, slot: str, source: str, rows: np.ndarray) -> str:
    """Describe counts that lie in `source` for some cells and only in `slot` for others, if `compare` found that."""
    if not (unbacked := rows == Row.UNBACKED).any() or np.sum(rows <= Row.DERIVED) < np.sum(rows == Row.OTHER):
        return ""
    here, there = slots.describe(slot), slots.describe(source)
    fix = f"{there.strip('`')} = {here.strip('`')}.copy()".replace("adata.", "batch.")
    fix = "batch.raw = batch.copy()" if source == slots.RAW else fix
    return (
        f"{there} is empty for {listed(adata.obs_names[unbacked])}, whose values in {here} exist nowhere else, as "
        f"after concatenating normalized and raw batches. Give each raw batch its counts with `{fix}`, concatenate "
        f"again, and {slots.choose(source)}."
    )


def check_key_is_free(adata: AnnData, key: str, source: str, replaced: str | None, n_jobs: int | None) -> None:
    """Refuse to let factors that a matrix was divided by give way to those of other counts."""
    present = slots.present(adata)
    for result, origin in record.moves(record.under(adata, key)).items():
        if result in (source, replaced) or origin == source or result not in present or origin not in present:
            continue
        if (compare(adata, origin, slots.get(adata, source), fractional=True, n_jobs=n_jobs) == Row.OTHER).any():
            names = (f"{key}_{slots.layer_of(source) or slots.X}{'_' * n}".replace("/", "_") for n in count())
            raise ValueError(
                f"The factors under {key!r} are those of {slots.describe(origin)}, and {slots.describe(result)} was "
                f"normalized with them. Those of {slots.describe(source)} would replace them: pass another key, such "
                f"as `key_added={next(name for name in names if name not in adata.uns)!r}`."
            )


def _other_matrices(adata: AnnData, *slots_tried: str) -> Iterator[Any]:
    yield from (slots.get(adata, slot) for slot in slots.present(adata) if slot not in slots_tried)
