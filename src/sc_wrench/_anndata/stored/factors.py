"""The one rule for stored factors: whether there are any, how they were made, and whether they fit these counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._labels import column, numbers
from ..._report import some, warn
from ..features.kinds import read_kinds
from ..matrices import slots
from . import record

FLOAT32_ROUNDING = 1e-6  # what is left of a number that went through float32
CONCAT = "Concatenate first, with `merge='same'` to keep `var`"
MEASURED_METHODS = "load", "spike_in"  # their factors hold what the counts cannot show
MAX_UNMENTIONED_LOSS = 0.1
AGAIN = f"{CONCAT}, and then call `sw.pp.size_factors` on all cells together."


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

    @property
    def method(self) -> str:
        """The name of the method that gave the factors."""
        return str(self.record["params"]["method"])

    @property
    def has_all_genes(self) -> bool:
        """Whether the AnnData still has every gene that the factors came from, as far as the record tells."""
        return self.used is not None and self.used.sum() >= self.record.get("n_genes", 0)

    def scaled_genes(self, adata: AnnData) -> np.ndarray:
        """Mark the features that the factors are for: all but those of other modalities."""
        kinds = read_kinds(adata)
        return kinds.sharing(self.used if self.used is not None and self.used.any() else kinds.endogenous)

    def share_lost(self, counts: Counts) -> float:
        """Return the share of their reads that the tenth of cells hit hardest have lost to the filtering of genes.

        One pass if any gene is gone, unless one was made over those that are left.
        """
        stored, used = self.depth[counts.rows], counts.mask if self.used is None else self.used
        if self.has_all_genes or not stored.any():
            return 0.0
        left = _depth_over(counts, used) if used.any() else np.zeros_like(stored)
        return float(np.quantile(1 - left[stored > 0] / stored[stored > 0], 0.9))

    def warn_of_lost_reads(self, counts: Counts, *, as_depth: bool = False) -> None:
        """Point out library sizes that count reads which are gone. A correction for composition outlives them."""
        if (as_depth or self.method == "total") and (lost := self.share_lost(counts)) > MAX_UNMENTIONED_LOSS:
            warn(
                f"The library sizes under {self.key!r} rest on reads that are gone: genes were removed since, with "
                f"{lost:.0%} or more of the reads of a tenth of the cells or samples. Values are still shares of the "
                "earlier totals. If those genes should not count, call `sw.pp.size_factors` again."
            )

    def verify(self, counts: Counts) -> None:
        """Demand that the cells of `counts` have their stored depths or, once genes are filtered, no more.

        Free after a pass over the genes used.
        """
        used = counts.mask if self.used is None else self.used
        n_genes = self.record.get("n_genes", np.inf)
        if used.sum() > n_genes or not used.any() or (self.used is None and used.sum() != n_genes):
            return  # no depth over these genes is known
        depth = _depth_over(counts, used)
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
    """Read the factors under `key`, if one call gave them all. `Stored.verify` ties them to counts."""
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


def modality_keys(adata: AnnData, key: str, used: np.ndarray | None) -> dict[str, np.ndarray]:
    """Give each modality that the genes `used` under `key` do not scale the key of its own factors, and its mask."""
    if used is None or not used.any() or used.all():
        return {}
    return {f"{key}_{name}": members for name, members in read_kinds(adata).beside(used).items()}


def holds_choice(entry: Mapping[str, Any]) -> bool:
    """Tell whether a record's scale rests on what the user knew: a measurement, control genes or an atlas."""
    params = entry.get("params", {})
    return params.get("method") in MEASURED_METHODS or bool(params.get("explicit_genes"))


def owner_of(adata: AnnData, name: str) -> str | None:
    """Return the key of the call that wrote a column of `obs`, and refuse one of ours that is no size factor."""
    for kind in (*record.FACTOR_COLUMNS, "run", "group"):
        if (key := name.removesuffix(f"_{kind}")) != name and record.has_factor_columns(adata, key):
            if kind in ("size_factor", "depth"):
                return key
            raise ValueError(
                f"`obs[{name!r}]` is no size factor, and would leave every difference in depth in the data. Pass "
                f"`size_factors='{key}_size_factor'`, which corrects for depth and for composition."
            )
    return None


def check_one_call(adata: AnnData, key: str) -> None:
    """Refuse factors that are on several scales, whether or not they still have a record."""
    recorded = record.under(adata, key).get("run") if f"{key}_run" in adata.obs.columns else None
    if not is_one_run(runs(adata, key)[numbers(adata.obs, f"{key}_depth") > 0], recorded):
        raise StaleFactorsError(
            f"The size factors under {key!r} and their record come from different calls, each on a scale of its own. "
            f"{AGAIN}"
        )


def is_one_run(marks: np.ndarray, recorded: float | None) -> bool:
    """Tell whether all cells bear the mark of one call, which is the `recorded` one if there is any."""
    return not len(marks) or bool(
        np.allclose(marks, marks[0] if recorded is None else recorded, FLOAT32_ROUNDING / 8, 0)
    )


def runs(adata: AnnData, key: str) -> np.ndarray:
    """Mark each cell with a number of its call. Format 1 stored none, but scaled all cells by the call's mean depth."""
    if f"{key}_run" in adata.obs.columns:
        return numbers(adata.obs, f"{key}_run")
    depth, composition, size = (numbers(adata.obs, f"{key}_{name}") for name in record.FACTOR_COLUMNS)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (depth * composition / size).astype(np.float32).astype(np.float64)


def _depth_over(counts: Counts, genes: np.ndarray) -> np.ndarray:
    return (counts if np.array_equal(genes, counts.mask) else counts.with_genes(genes)).read_depth()
