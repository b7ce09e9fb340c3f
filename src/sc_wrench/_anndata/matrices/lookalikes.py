"""Tables that pass for counts value by value, but not as a whole: shares, and genes in rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from anndata import AnnData

from ..features.kinds import has_feature_kinds
from . import slots

ABOUT_SHARES = (
    "These are shares or normalized values, not counts: the rows add up to one total, as percentages do. Shares "
    "do not say how many reads lie behind them, so the factors would depend on their unit. Use the read counts, such "
    "as those of MetaPhlAn's `-t rel_ab_w_read_stats` or salmon's `NumReads`."
)
USUAL_UNITS = np.array([100, 1e4, 1e6])
MAX_LIBRARIES = 1000  # in a table that is checked for genes in rows
PEEKED_GENES = 2048
MIN_SPREAD_OF_GENES = 1.25  # a standard deviation of log totals
BARCODE = "[ACGT]{8}"


def are_shares(matrix: Any) -> bool:
    """Tell fractions whose row totals press against a ceiling, as depths never do. Some parts may be filtered out."""
    rows = slots.peek(matrix)
    totals = rows.sum(axis=1)
    totals = totals[totals > 0]
    if len(totals) < 2 or not (rows.data >= 0).all() or (rows.data == np.floor(rows.data)).all():
        return False
    lowest, median, highest = np.quantile(totals, (0, 0.5, 1))
    in_a_usual_unit = highest < 1.001 or ((highest > USUAL_UNITS * 0.99) & (highest < USUAL_UNITS * 1.001)).any()
    gap = highest - median
    piled_up = len(totals) >= 20 and gap < min(0.03 * highest, 0.1 * (median - lowest))
    return bool(piled_up or gap < 1e-4 * highest or (in_a_usual_unit and (len(totals) >= 20 or gap < 0.1 * highest)))


def refuse_genes_in_rows(adata: AnnData, matrix: Any, depth: np.ndarray | None = None) -> None:
    """Genes differ in abundance far more than libraries do in depth, and alike in every library.

    Depths, where they are known, spare most tables the reading of some rows.
    """
    if depth is not None and np.log(depth[depth > 0]).std() < MIN_SPREAD_OF_GENES:
        return
    if not 2 <= adata.n_vars <= min(adata.n_obs // 5, MAX_LIBRARIES) or adata.n_obs < 100 or has_feature_kinds(adata):
        return
    table = slots.peek(matrix, PEEKED_GENES)[:, :100].toarray()
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2 or not (np.isfinite(table) & (table >= 0)).all():
        return
    among_rows, among_columns = (np.log(table.sum(axis=axis)).std() for axis in (1, 0))
    logs = np.log1p(table)
    common_variance, variance = logs.mean(axis=1).var(), logs.var(axis=0).mean()
    if among_rows < max(MIN_SPREAD_OF_GENES, 2.5 * among_columns) or common_variance < 0.8 * variance:
        return
    if not adata.obs_names[:100].astype(str).str.contains(BARCODE).all():
        raise ValueError(
            f"The table seems to have genes in its {adata.n_obs:,} rows and samples in its {adata.n_vars:,} columns: "
            "the rows' totals span orders of magnitude, and the columns are alike. Pass `adata.T`. If the rows are "
            "cells or samples, say so with `mask_var=np.ones(adata.n_vars, bool)`."
        )
