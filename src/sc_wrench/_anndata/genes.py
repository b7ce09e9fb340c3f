"""Which genes set the scale."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._labels import column
from .._report import counted, info, some

if TYPE_CHECKING:
    from anndata import AnnData


def ercc_mask(adata: AnnData) -> np.ndarray:
    """Find ERCC spike-ins by their ids. The human genes ERCC1, ERCC2, ... are not among them."""
    return np.asarray(adata.var_names.astype(str).str.match(r"ercc[-_.]", case=False), dtype=bool)


def read_mask(adata: AnnData, mask: Any, argument: str = "mask_var") -> np.ndarray:
    """Read a boolean array over the genes, or the column of `var` that a string names."""
    if isinstance(mask, str):
        mask = column(adata.var, mask, "var")
    elif isinstance(mask, pd.Series) and mask.index.is_unique and adata.var_names.isin(mask.index).all():
        mask = mask.loc[adata.var_names]
    values = np.asarray(mask)
    if values.shape != (adata.n_vars,) or pd.isna(values).any() or not np.isin(values, (False, True)).all():
        raise ValueError(
            f"`{argument}` must be True or False for each of the {counted(adata.n_vars, 'gene')}, or name such a "
            "column of `adata.var`. For a list of genes, pass `adata.var_names.isin(genes)`."
        )
    return values.astype(bool)


def genes_used(adata: AnnData, mask_var: Any) -> np.ndarray:
    """Apply `mask_var` or, without it, leave out spike-ins and other modalities."""
    used = _endogenous(adata) if mask_var is None else read_mask(adata, mask_var)
    if not used.any():
        raise ValueError("No gene is left to set the scale. Pass a `mask_var` that is True for some genes.")
    return used


def only_variable_genes(adata: AnnData) -> bool:
    """Tell whether the genes have been cut down to the highly variable ones."""
    return "highly_variable" in adata.var.columns and bool(column(adata.var, "highly_variable", "var").eq(True).all())


def _endogenous(adata: AnnData) -> np.ndarray:
    if only_variable_genes(adata):
        raise ValueError(
            "The counts are cut down to highly variable genes, most of which do change, so they cannot set the scale. "
            "Normalize before selecting genes or, to use these all the same, pass `mask_var='highly_variable'`."
        )
    spike_ins = ercc_mask(adata)
    if spike_ins.any():
        info(f"    leaving {counted(spike_ins.sum(), 'ERCC spike-in')} out of the estimate")
    if "feature_types" not in adata.var.columns:
        return ~spike_ins
    kinds = column(adata.var, "feature_types", "var")
    if kinds.nunique() < 2:
        return ~spike_ins
    other = (kinds.notna() & (kinds.astype(str).str.lower() != "gene expression")).to_numpy()
    info(f"    leaving out {counted(other.sum(), 'feature')} of type {some(list(kinds[other].unique()))}")
    return ~spike_ins & ~other
