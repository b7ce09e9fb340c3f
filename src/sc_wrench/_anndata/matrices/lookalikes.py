"""Tables that pass for counts value by value, but not as a whole: shares, features in rows, a row of totals."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ..._counts import Counts, is_lazy
from ..._report import some, warn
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
MIN_SPREAD_OF_TAXA = 1.75
BARCODE = "[ACGT]{8}"
RANKS = {"domain", "superkingdom", "kingdom", "phylum", "class", "order", "family", "genus", "species"}
TOP_RANKS = {"domain", "superkingdom", "kingdom", "phylum"}  # cells have a class and a species too
OF_FEATURES = {"taxonomy", "taxon", "gene_ids", "feature_types"}
FEATURE_NAME = (
    r"(?i)^(?:ens[a-z]*[gt]\d{6,}|(?:z?otu|asv)[-_. ]?\d+|[dkpcofgs]__.*)"
    r"|[a-z]+(?:aceae|bacter|bacterium|coccus|monas|bacillus|vibrio|oides|ella)(?![a-z])"
)
CELL_NAME = r"[ACGT]{14,16}-\d+"
MIN_SHARE_OF_FEATURE_NAMES = 0.3
PEEKED_SAMPLES, MIN_TOTAL = 16, 30
TRANSPOSE = "Pass `adata.T`. If the rows are cells or samples, say so with `mask_var=np.ones(adata.n_vars, bool)`."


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


def refuse_lookalikes(adata: AnnData, counts: Counts) -> None:
    """Refuse features in rows, and a total among the features. Of lazy counts nothing is read."""
    if cause := _why_rows_are_features(adata):
        raise ValueError(f"The table seems to have genes or taxa in its {adata.n_obs:,} rows: {cause}. {TRANSPOSE}")
    if not is_lazy(counts.matrix):
        refuse_genes_in_rows(adata, counts)
        _refuse_total(adata.var_names, counts)


def refuse_genes_in_rows(adata: AnnData, counts: Counts, depth: np.ndarray | None = None) -> None:
    """Genes differ in abundance far more than libraries do in depth, and alike in every library. Taxa do so less alike.

    Depths, where they are known, spare most tables the reading of some rows.
    """
    if depth is not None and np.log(depth[depth > 0]).std() < MIN_SPREAD_OF_GENES:
        return
    if not 2 <= adata.n_vars <= MAX_LIBRARIES or adata.n_obs < 50 or has_feature_kinds(adata):
        return
    step = adata.n_obs // PEEKED_GENES + 1 if counts.in_memory else 1
    table = _checked_rows(counts, np.arange(0, adata.n_obs, step)[:PEEKED_GENES])
    margins = [totals[totals > 0] for totals in (table.sum(axis=1), table.sum(axis=0))]
    if min(map(len, margins)) < 2 or adata.obs_names[:100].astype(str).str.contains(BARCODE).all():
        return
    among_rows, among_columns = (np.log(totals).std() for totals in margins)
    if among_rows < max(MIN_SPREAD_OF_GENES, 2.5 * among_columns):
        return
    logs = np.log1p(table[table.sum(axis=1) > 0][:, :100].toarray())
    message = (
        f"The table seems to have genes or taxa in its {adata.n_obs:,} rows and samples in its {adata.n_vars:,} "
        f"columns: the rows' totals span orders of magnitude, and those of the columns are alike. {TRANSPOSE}"
    )
    if adata.n_obs >= max(100, 5 * adata.n_vars) and logs.mean(axis=1).var() >= 0.8 * logs.var(axis=0).mean():
        raise ValueError(message)
    if among_rows > MIN_SPREAD_OF_TAXA and adata.n_vars > 5:
        warn(message)


def _why_rows_are_features(adata: AnnData) -> str:
    """Go by the names of the rows and of their annotations, unless the columns have such names too."""
    if all(re.fullmatch(CELL_NAME, str(name)) for name in adata.var_names[:100]):
        return f"its columns have the barcodes of cells, such as {str(adata.var_names[0])!r}"
    marks = _marks_of_features(adata.obs.columns, adata.obs_names)
    return "" if not marks or _marks_of_features(adata.var.columns, adata.var_names) else marks


def _marks_of_features(columns: Any, names: pd.Index) -> str:
    ranks = [name for name in columns if str(name).lower() in RANKS]
    ranks = ranks if len(ranks) > 2 and any(name.lower() in TOP_RANKS for name in ranks) else []
    if annotations := ranks or [name for name in columns if str(name).lower() in OF_FEATURES]:
        return f"`obs` has the columns {some(annotations)}"
    sample = names[:: len(names) // 100 + 1]
    words = [found[0] for name in sample if (found := re.search(FEATURE_NAME, str(name)))]
    # Samples may be named for the few species that they come from.
    enough = len(words) > MIN_SHARE_OF_FEATURE_NAMES * len(sample) and len(set(words)) > 5
    return f"they have names such as {some(words, 3)}" if enough else ""


def _refuse_total(names: pd.Index, counts: Counts) -> None:
    """Look for a feature with half of the reads in each of the first rows or, if it is named a total, with more."""
    table = _checked_rows(counts, np.arange(min(counts.n_cells, PEEKED_SAMPLES)))
    table = table[(table.sum(axis=1) >= 2 * MIN_TOTAL) & (np.diff(table.indptr) > 3)]
    if len(depth := table.sum(axis=1)) < 2:
        return
    largest = int(table.sum(axis=0).argmax())
    excess = 2 * table[:, [largest]].toarray().ravel() / depth - 1
    named = re.search(r"(?i)(?<![a-z])(?:total|sum)s?(?![a-z])", str(names[largest]))
    if (excess > -1e-6).all() and (named or (excess < 1e-6).all()):
        raise ValueError(
            f"The feature {str(names[largest])!r} is the sum of the others, so every read would count twice. Remove it "
            f"with `adata = adata[:, adata.var_names != {str(names[largest])!r}].copy()`."
        )


def _checked_rows(counts: Counts, rows: np.ndarray) -> sp.csr_array:
    n_features = len(counts.mask)
    loaded = counts.with_genes(np.ones(n_features, bool)).take(rows).load()
    return loaded.block(np.arange(len(rows))).to_scipy(n_features).astype(np.float64)
