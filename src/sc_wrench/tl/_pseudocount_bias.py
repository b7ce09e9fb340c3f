"""What pseudocounts do to CLR and DESeq factors (Kumar et al. 2018, supplement, section 4)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.run import Seed, run_method
from .._anndata.source import recorded_counts
from .._counts import detected_genes
from .._diagnostics.factors import judged_factors, positive_depth
from .._diagnostics.pseudocounts import RIVALS, column_name, percent
from .._diagnostics.results import Result
from .._diagnostics.trend import correlation, slope
from .._geometric import centred

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

MOST_PSEUDOCOUNTS = 6


def pseudocount_bias(
    adata: AnnData,
    pseudocounts: float | Sequence[float] = (1.0, 1e-7),
    *,
    layer: str | None = None,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_pseudocount_bias",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Show what adding a pseudocount would do to the CLR and DESeq factors of these counts.

    Both methods take logarithms, so on sparse counts they are run with a pseudocount. Their factors then follow each
    cell's depth and share of zeros, not its composition. Draw the result with :func:`sc_wrench.pl.pseudocount_bias`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    pseudocounts
        Up to six positive numbers, each added in turn to every count.
    layer
        The layer that holds raw counts. By default they are found where `normalize` left them, else in `X`.
    mask_var, allow_fractional, rng, n_jobs, copy
        As in :func:`~sc_wrench.pp.size_factors`. The first two default to what the stored factors used.
    key
        The `key_added` of the size factors to compare with. If none are stored for these counts, the default method's
        are estimated for the comparison only.
    key_added
        The key of the result in `uns` and `obsm`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each cell's factors in `obsm[key_added]`, and in `uns[key_added]` the
    table `"methods"` of correlations and a `"reading"`. See :doc:`/diagnostics`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.pseudocount_bias(adata)
    >>> adata.uns["wrench_pseudocount_bias"]["methods"].index.tolist()
    ['robust', 'clr_1', 'deseq_1', 'clr_1e-07', 'deseq_1e-07']
    """
    result = Result("pseudocount_bias", key_added)
    result.check(adata, copy=copy)
    added = _read_pseudocounts(pseudocounts)
    counts = recorded_counts(adata, layer, key, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs)
    zero_share = 1 - detected_genes(counts) / counts.n_genes
    judged = judged_factors(adata, counts, None, layer=layer, key=key, rng=rng, unless=RIVALS)
    depth = positive_depth(counts)
    cells = {"depth": depth, "zero_share": zero_share, "composition_factor": centred(judged.size / depth)}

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

    rows = {judged.method: summarize(judged.method, 0.0, judged.size)}
    for pseudocount in added:
        library = depth + pseudocount * counts.n_genes
        cells[column_name("share", pseudocount)] = pseudocount * counts.n_genes / library
        for method in RIVALS:
            size = run_method(adata, counts, None, method, {"pseudocount": pseudocount}, rng).size
            cells[column_name(method, pseudocount)] = centred(size / library)
            rows[column_name(method, pseudocount)] = summarize(method, pseudocount, size)
    table = pd.DataFrame.from_dict(rows, orient="index")
    params = {"pseudocounts": added, "method": judged.method}
    return result.store(adata, cells, params, {"methods": table, "reading": _reading(table, added)}, copy=copy)


def _read_pseudocounts(given: Any) -> list[float]:
    values = np.ravel(given).tolist()
    if not 0 < len(values) <= MOST_PSEUDOCOUNTS or not all(
        isinstance(v, int | float) and 0 < v < math.inf for v in values
    ):
        raise ValueError(f"`pseudocounts` must be 1 to {MOST_PSEUDOCOUNTS} positive numbers; got {given!r}.")
    return list({column_name("", value): float(value) for value in values}.values())


def _reading(table: pd.DataFrame, pseudocounts: Sequence[float]) -> str:
    if table["size_slope"].isna().any():
        return "The cells do not differ in depth, so no trend with depth can be measured."
    growth = (2 ** table["size_slope"]).map("{:.2f}".format)
    sentences = [f"A cell of twice the depth has {growth.iloc[0]} times the size factor by method {table.index[0]!r}."]
    for pseudocount in pseudocounts:
        clr, deseq = (column_name(method, pseudocount) for method in RIVALS)
        sentences.append(
            f"With a pseudocount of {pseudocount:g} ({percent(table['pseudocount_share'][clr])} of the median "
            f"library) it has {growth[clr]} times by CLR and {growth[deseq]} times by DESeq."
        )
    return " ".join([*sentences, "Removing depth takes about 2."])
