"""What pseudocounts do to CLR and DESeq factors (Kumar et al. 2018, supplement, section 4)."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._counts import detected_genes
from .._counts._shared import share_passes
from .._estimators import fit, method_named
from .._geometric import centred
from .trend import correlation, slope

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .._counts import Counts

RIVALS = {"clr": "CLR", "deseq": "DESeq"}


def column_name(quantity: str, pseudocount: float) -> str:
    """Name a column of the table of cells, such as "clr_1e-07"."""
    return f"{quantity}_{pseudocount:g}"


def percent(share: float | np.floating) -> str:
    """Write a share, without rounding one that is nearly none or all to that."""
    return "under 0.1%" if share < 0.001 else f"{share:.0%}" if 0.1 <= share < 0.99 else f"{share:.1%}"


def compare(
    counts: Counts, depth: np.ndarray, judged: str, size: np.ndarray, pseudocounts: Sequence[float]
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Return columns for the cells, and a row for the `judged` method and for each rival with each pseudocount."""
    settings = [(method, pseudocount) for pseudocount in pseudocounts for method in RIVALS]
    steps: list[Callable[[Counts], np.ndarray]] = [partial(_size, *setting) for setting in settings]
    detected, *sizes = share_passes(counts, [detected_genes, *steps], quick=True)
    zero_share = 1 - detected / counts.n_genes
    cells = {"depth": depth, "zero_share": zero_share, "composition_factor": centred(size / depth)}

    def summarize(method: str, pseudocount: float, size: np.ndarray) -> dict[str, Any]:
        library = depth + pseudocount * counts.n_genes
        return {
            "method": method,
            "pseudocount": pseudocount,
            "pseudocount_share": np.nanmedian(pseudocount * counts.n_genes / library),
            "depth_correlation": correlation(np.log(depth), np.log(size / library)),
            "zeros_correlation": correlation(zero_share, np.log(size / library)),
            "size_slope": slope(np.log(depth), np.log(size)),
        }

    rows = {judged: summarize(judged, 0.0, size)}
    for (method, pseudocount), padded_size in zip(settings, sizes, strict=True):
        library = depth + pseudocount * counts.n_genes
        cells[column_name("share", pseudocount)] = pseudocount * counts.n_genes / library
        cells[column_name(method, pseudocount)] = centred(padded_size / library)
        rows[column_name(method, pseudocount)] = summarize(method, pseudocount, padded_size)
    return cells, pd.DataFrame.from_dict(rows, orient="index")


def reading(table: pd.DataFrame, pseudocounts: Sequence[float]) -> str:
    """Say how much of a difference in depth each method removes."""
    if table["size_slope"].isna().any():
        return "The libraries do not differ in depth, so no trend with depth can be measured."
    growth = (2 ** table["size_slope"]).map("{:.2f}".format)
    sentences = [f"Twice the depth gives {growth.iloc[0]} times the size factor by method {table.index[0]!r}."]
    for pseudocount in pseudocounts:
        clr, deseq = (column_name(method, pseudocount) for method in RIVALS)
        sentences.append(
            f"With a pseudocount of {pseudocount:g} ({percent(table['pseudocount_share'][clr])} of the median "
            f"library) it gives {growth[clr]} times by CLR and {growth[deseq]} times by DESeq."
        )
    return " ".join([*sentences, "Removing depth takes about 2."])


def _size(method: str, pseudocount: float, counts: Counts) -> np.ndarray:
    return fit(counts, None, method_named(method), {"pseudocount": pseudocount}, np.random.default_rng(0)).size
