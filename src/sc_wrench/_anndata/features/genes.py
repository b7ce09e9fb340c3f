"""Which genes set the scale."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._labels import column, numbers
from ..._report import counted, info, some
from .kinds import read_kinds

# scanpy's scores of variability, and the value that a typical gene has.
TYPICAL_SCORES = {"dispersions_norm": 0, "variances_norm": 1, "residual_variances": 1}
MIN_SHARE_BELOW_TYPICAL = 0.25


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
    """Apply `mask_var` or, without it, leave out spike-ins, control probes and other modalities."""
    used = _endogenous(adata) if mask_var is None else read_mask(adata, mask_var)
    if not used.any():
        raise ValueError("No gene is left to set the scale. Pass a `mask_var` that is True for some genes.")
    return used


def only_variable_genes(adata: AnnData) -> bool:
    """Tell whether the genes have been cut down to the highly variable ones.

    A panel of fewer genes than `n_top_genes` has them all marked too, but keeps those of low scores.
    """
    if "highly_variable" not in adata.var.columns or not column(adata.var, "highly_variable", "var").eq(True).all():
        return False
    scores = {name: typical for name, typical in TYPICAL_SCORES.items() if name in adata.var.columns}
    below = (np.mean(numbers(adata.var, name, "var") < typical) for name, typical in scores.items())
    return bool(min(below, default=0) < MIN_SHARE_BELOW_TYPICAL)


def _endogenous(adata: AnnData) -> np.ndarray:
    if only_variable_genes(adata):
        raise ValueError(
            "The counts are cut down to highly variable genes, most of which do change, so they cannot set the scale. "
            "Normalize before selecting genes or, to use these all the same, pass `mask_var='highly_variable'`."
        )
    kinds = read_kinds(adata)
    if kinds.controls.any():
        info(f"    leaving {counted(kinds.controls.sum(), 'spike-in or control probe')} out of the estimate")
    if others := list(kinds.modalities)[1:]:
        info(f"    leaving the features of type {some(others)} out of the estimate")
    return kinds.endogenous
