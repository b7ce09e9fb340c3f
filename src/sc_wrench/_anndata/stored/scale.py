"""What sets the scale for a tool that compares cells or samples: the caller's choice, else the one that was stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._labels import numbers
from ..._report import info, some, warn
from ..columns.positive import check_column_name
from ..features.genes import genes_used, only_variable_genes
from ..features.kinds import read_kinds
from ..matrices.lookalikes import refuse_lookalikes
from ..matrices.source import check_anndata, recorded_counts, recorded_genes
from . import record
from .factors import MEASURED_METHODS, StaleFactorsError, Stored, owner_of, stored_factors
from .foreign_factors import check_foreign_factors

MAX_LOSS = 0.5  # of the reads, beyond which the genes that are left no longer set the scale


@dataclass(frozen=True)
class Scale:
    """Counts, seen through the features to test, with the `anchors` among those or else a `size` for each cell."""

    adata: AnnData
    counts: Counts
    anchors: np.ndarray  # over the features to test
    column: str | None = None  # of `obs`, if factors are to be taken as given
    size: np.ndarray | None = None  # 0 for an empty cell of ours, and NaN where the column has no value
    stored: Stored | None = None

    def check(self) -> None:
        """Tie given factors to the counts. Call it after a pass over them, which makes it free as a rule."""
        if self.stored is not None:
            self.stored.verify(self.counts)
            self.stored.warn_of_lost_reads(self.counts, as_depth=self.column == f"{self.stored.key}_depth")
        elif self.column is not None:
            earlier = record.has_factor_columns(self.adata, record.DEFAULT_KEY)  # its depths predate any filter
            depth = numbers(self.adata.obs, f"{record.DEFAULT_KEY}_depth") if earlier else self.counts.read_depth()
            check_foreign_factors(self.adata, self.column, depth, exact=True)


def open_scale(
    adata: AnnData,
    layer: str | None = None,
    *,
    use_raw: bool = False,
    mask_var: Any = None,
    size_factors: str | None = None,
    key: str = record.DEFAULT_KEY,
    allow_fractional: bool = False,
    n_jobs: int | None = None,
) -> Scale:
    """Open the counts, and settle their scale. One pass if genes were removed since factors were stored; else none.

    `size_factors` comes first, then `mask_var`. With neither, the factors under `key` are taken as given if they came
    from a load or spike-ins, or if the genes that are left cannot stand in for those that gave them. Otherwise the
    genes chosen for them, or all endogenous ones, are the anchors.
    """
    check_anndata(adata)
    stored = None
    if size_factors is not None:
        check_column_name(size_factors, "size_factors")
        if (owner := owner_of(adata, size_factors)) is not None:
            key, stored = owner, stored_factors(adata, owner)
    everything = np.ones(adata.n_vars, bool)
    counts = recorded_counts(
        adata, layer, key, use_raw=use_raw, mask_var=everything, allow_fractional=allow_fractional, n_jobs=n_jobs
    )
    if size_factors is None and mask_var is None and (stored := _binding_factors(adata, key, counts)) is not None:
        size_factors = f"{key}_size_factor"

    chosen = recorded_genes(adata, key) if mask_var is None else mask_var
    if size_factors is not None and mask_var is None and (chosen is None or not chosen.any()):
        anchors = tested = read_kinds(adata).endogenous if chosen is None else everything
    else:
        anchors = genes_used(adata, chosen)
        tested = anchors if chosen is None else read_kinds(adata).sharing(anchors)
    if mask_var is None and chosen is None:
        refuse_lookalikes(adata, counts)
    size = None if size_factors is None else _read_factors(adata, size_factors, stored)
    return Scale(adata, counts.with_genes(tested), anchors[tested], size_factors, size, stored)


def _binding_factors(adata: AnnData, key: str, counts: Counts) -> Stored | None:
    """Return the stored factors if an estimate from the counts as they are now would lose what they hold."""
    if not ((entry := record.under(adata, key)) and record.has_factor_columns(adata, key)):
        for other in adata.uns:
            if (method := record.under(adata, other).get("params", {}).get("method")) in MEASURED_METHODS:
                warn(
                    f"The factors of method {method!r} under {other!r} are not used. Pass "
                    f"`size_factors='{other}_size_factor'` or, for a scale from the counts alone, `mask_var`."
                )
        return None
    if (method := entry["params"]["method"]) in MEASURED_METHODS:
        info(f"    using the size factors that method {method!r} stored under {key!r}")
        return stored_factors(adata, key)
    try:
        stored = stored_factors(adata, key)
        lost = stored.share_lost(counts)
        lacks_choice = entry["params"].get("explicit_genes") and stored.used is None
        if not (lost > MAX_LOSS or lacks_choice or (lost > 0 and only_variable_genes(adata))):
            return None
        stored.verify(counts)
    except StaleFactorsError:
        return None  # they say nothing about these counts
    if method == "total":
        warn(
            f"Genes with {lost:.0%} or more of the reads of a tenth of the cells or samples were removed after "
            "`sw.pp.size_factors`, and the scale is estimated from those left. That is wrong if they were selected for "
            f"changing: use all genes, or `size_factors='{key}_size_factor'` for the earlier library sizes."
        )
        return None
    info(f"    genes were removed since, so the size factors under {key!r} set the scale")
    return stored


def _read_factors(adata: AnnData, name: str, stored: Stored | None) -> np.ndarray:
    values = numbers(adata.obs, name)
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(
            f"`obs[{name!r}]` is negative or infinite for {some(adata.obs_names[bad])}. Size factors are positive, and "
            "not logged."
        )
    return values if stored is None else values * (stored.depth > 0)  # an empty cell's factor of 1 is a placeholder
