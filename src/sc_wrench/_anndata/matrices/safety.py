"""The two rules that keep counts, and keep them with their factors. Both look at every cell.

1. `check_replaceable`: a matrix is replaced only if each of its rows can be had again from a matrix that stays.
2. `stored_factors` and `Stored.verify`: factors are read only if one call gave them all, for these counts.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts, Row, compare_rows
from ..._labels import column, numbers
from ..._report import listed, some
from ..stored import record
from . import slots

FLOAT32_ROUNDING = 1e-6  # what is left of a number that went through float32
CONCAT = "Concatenate first, with `merge='same'` to keep `var`"
AGAIN = f"{CONCAT}, and then call `sw.pp.size_factors` on all cells together."


def check_replaceable(adata: AnnData, slot: str, source: str, *, fractional: bool, n_jobs: int | None) -> None:
    """Rule 1, for a `slot` that is to take the result of normalizing `source`."""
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
    return compare_rows(
        slots.get(adata, slot),
        counts,
        fractional=fractional,
        gene_divisors=numbers(adata.var, "std", "var").copy() if has_std else None,
        cell_divisors=[(numbers(adata.obs, f"{key}_size_factor"), _runs(adata, key)) for key in keys],
        n_jobs=n_jobs,
    )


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
    """Rule 2, for a writer: factors that a matrix was divided by must not give way to those of other counts."""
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


class StaleFactorsError(ValueError):
    """Stored factors that are not those of one call on these counts."""


@dataclass(frozen=True)
class Stored:
    """The factors of one call, and its record."""

    key: str
    record: Mapping[str, Any]
    depth: np.ndarray
    composition: np.ndarray
    size: np.ndarray
    used: np.ndarray | None  # None if `var` has lost its note of the genes used
    matrix: Any  # what is now where the record has the counts, if anything

    @property
    def typical_depth(self) -> float:
        """The depth at which a cell with a composition factor of 1 has a size factor of 1."""
        return float((self.depth * self.composition / self.size).max()) or 1.0

    def verify(self, counts: Counts) -> None:
        """Rule 2: the cells of `counts` must have their stored depths or, once genes are filtered, no more.

        Free after a pass over the genes used.
        """
        used = counts.mask if self.used is None else self.used
        n_genes = self.record.get("n_genes", np.inf)
        if used.sum() > n_genes or not used.any() or (self.used is None and used.sum() != n_genes):
            return  # no depth over these genes is known
        depth = (counts if np.array_equal(used, counts.mask) else counts.with_genes(used)).read_depth()
        stored = self.depth[counts.rows]
        least = stored if used.sum() == n_genes else 0
        elsewhere = self.matrix is not None and self.matrix is not counts.matrix
        if used.sum() < n_genes and elsewhere and slots.looks_like_counts(self.matrix):
            recorded = Counts(self.matrix, used, allow_fractional=True, n_jobs=counts.n_jobs)
            least = recorded.take(counts.rows).read_depth()
            stored = np.minimum(stored, least)
        if (changed := (depth > stored * (1 + FLOAT32_ROUNDING)) | (depth < least * (1 - FLOAT32_ROUNDING))).any():
            raise StaleFactorsError(
                f"The size factors under {self.key!r} belong to other counts: {counts.list_cells(changed)} had "
                "another depth when they were estimated. Call `sw.pp.size_factors` on these counts."
            )


def stored_factors(adata: AnnData, key: str) -> Stored:
    """Rule 2: read the factors under `key`, if one call gave them all. `Stored.verify` ties them to counts."""
    if not record.has_factor_columns(adata, key):
        raise record.missing(key, record.SIZE_FACTORS)
    depth, composition, size = (numbers(adata.obs, f"{key}_{name}") for name in record.FACTOR_COLUMNS)
    if (bad := ~(np.isfinite(size) & (size > 0))).any():
        raise StaleFactorsError(
            f"`adata.obs['{key}_size_factor']` is not a positive number for {some(adata.obs_names[bad])}. {AGAIN}"
        )
    check_one_call(adata, key)
    if not (entry := record.under(adata, key)):
        raise record.missing(key, record.SIZE_FACTORS)
    used: np.ndarray | None = np.ones(adata.n_vars, bool)
    if (name := f"{key}_used") in record.texts(entry.get("var_keys", ())):
        used = column(adata.var, name, "var").isin([True]).to_numpy() if name in adata.var.columns else None
    return Stored(key, entry, depth, composition, size, used, slots.get(adata, entry["counts"]))


def check_one_call(adata: AnnData, key: str) -> None:
    """Refuse factors that are on several scales, whether or not they still have a record."""
    recorded = record.under(adata, key).get("run") if f"{key}_run" in adata.obs.columns else None
    if not is_one_run(_runs(adata, key)[numbers(adata.obs, f"{key}_depth") > 0], recorded):
        raise StaleFactorsError(
            f"The size factors under {key!r} and their record come from different calls, each on a scale of its own. "
            f"{AGAIN}"
        )


def is_one_run(runs: np.ndarray, recorded: float | None) -> bool:
    """Tell whether all cells bear the mark of one call, which is the `recorded` one if there is any."""
    return not len(runs) or bool(np.allclose(runs, runs[0] if recorded is None else recorded, FLOAT32_ROUNDING / 8, 0))


def _runs(adata: AnnData, key: str) -> np.ndarray:
    """Mark each cell with a number of its call. Format 1 stored none, but scaled all cells by the call's mean depth."""
    if f"{key}_run" in adata.obs.columns:
        return numbers(adata.obs, f"{key}_run")
    depth, composition, size = (numbers(adata.obs, f"{key}_{name}") for name in record.FACTOR_COLUMNS)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (depth * composition / size).astype(np.float32).astype(np.float64)


def _other_matrices(adata: AnnData, *slots_tried: str) -> Iterator[Any]:
    yield from (slots.get(adata, slot) for slot in slots.present(adata) if slot not in slots_tried)
