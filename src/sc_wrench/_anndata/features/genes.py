"""Which genes set the scale."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._labels import column, numbers
from ..._report import counted, info, some

ERCC_ID = r"ercc[-_. ]\d{5}(?:\D|$)"
# Names of columns and kinds of feature are compared by their letters alone.
KIND_COLUMNS = "featuretypes", "featuretype", "modality"
GENE_KINDS = {"geneexpression", "gex", "rna"}
OTHER_KINDS = {
    *("antibodycapture", "antibody", "antibodies", "adt", "ab", "protein", "prot", "antigencapture"),
    *("crisprguidecapture", "crispr", "guide", "grna", "sgrna", "gdo"),
    *("multiplexingcapture", "hto", "hashtag", "cmo", "custom", "peaks", "atac"),
}
# scanpy's scores of variability, and the value that a typical gene has.
TYPICAL_SCORES = {"dispersions_norm": 0, "variances_norm": 1, "residual_variances": 1}
MIN_SHARE_BELOW_TYPICAL = 0.25


def ercc_mask(adata: AnnData) -> np.ndarray:
    """Find ERCC spike-ins by their five-digit ids. The genes ERCC1 and ercc-1 are not among them."""
    return np.asarray(adata.var_names.astype(str).str.contains(ERCC_ID, case=False), dtype=bool)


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
    """Tell whether the genes have been cut down to the highly variable ones.

    A panel of fewer genes than `n_top_genes` has them all marked too, but keeps those of low scores.
    """
    if "highly_variable" not in adata.var.columns or not column(adata.var, "highly_variable", "var").eq(True).all():
        return False
    scores = {name: typical for name, typical in TYPICAL_SCORES.items() if name in adata.var.columns}
    below = (np.mean(numbers(adata.var, name, "var") < typical) for name, typical in scores.items())
    return bool(min(below, default=0) < MIN_SHARE_BELOW_TYPICAL)


def has_feature_kinds(adata: AnnData) -> bool:
    """Tell whether `var` says what kind of feature each column is."""
    return any(_letters(name) in KIND_COLUMNS for name in adata.var.columns)


def _endogenous(adata: AnnData) -> np.ndarray:
    if only_variable_genes(adata):
        raise ValueError(
            "The counts are cut down to highly variable genes, most of which do change, so they cannot set the scale. "
            "Normalize before selecting genes or, to use these all the same, pass `mask_var='highly_variable'`."
        )
    left_out = ercc_mask(adata)
    if left_out.any():
        info(f"    leaving {counted(left_out.sum(), 'ERCC spike-in')} out of the estimate")
    for name in adata.var.columns:
        if _letters(name) in KIND_COLUMNS:
            left_out = left_out | _other_modalities(column(adata.var, name, "var"))
    return ~left_out


def _other_modalities(labels: pd.Series) -> np.ndarray:
    """Where no kind says "genes", as among CELLxGENE's biotypes, only kinds known to be something else are marked."""
    kinds = {label: _letters(label) for label in labels.dropna().unique()}
    if GENE_KINDS.intersection(kinds.values()):
        others = [label for label, kind in kinds.items() if kind not in GENE_KINDS]
    else:
        others = [label for label, kind in kinds.items() if kind in OTHER_KINDS]
    marked = labels.isin(others).to_numpy(bool)
    if marked.all() and len(set(kinds.values())) == 1:
        return ~marked
    if others:
        info(f"    leaving out {counted(marked.sum(), 'feature')} of type {some(others)}")
    return marked


def _letters(name: object) -> str:
    return re.sub("[^a-z]", "", str(name).lower())
