"""Whether spike-ins follow depth."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._anndata.features.spike_ins import read_spike_ins
from .._anndata.matrices.source import recorded_counts
from .._anndata.stored.diagnosed_factors import judged_factors
from .._anndata.stored.results import Result
from .._diagnostics.cells import positive_depth
from .._diagnostics.spike_in_trend import overall, reading, shares, trends
from .._report import warn

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np
    from anndata import AnnData

    from .._anndata.plan import Seed


def spike_in_trend(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    spike_ins: str | np.ndarray | None = None,
    amounts: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_spike_in_trend",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure how the spike-ins' share of a library changes with its depth, beside the same trend for size factors.

    At a slope of 0, spike-in counts rise in proportion to depth. At −1 they do not rise at all, and normalizing by them
    would leave every difference in depth in the data. Draw the result with :func:`sc_wrench.pl.spike_in_trend`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    groupby
        One or several columns of `obs`, for a trend in each group. By default the groups of the size factors.
    spike_ins
        A boolean array over the genes, or the name of such a column of `var`, of a column of `obs` with each cell's
        total, or of a matrix of counts in `obsm`. By default the genes with ERCC ids.
    amounts
        The column of `obs` with the amount of spike-in added to each cell, in any unit, if it differs between cells.
    layer, use_raw, mask_var, allow_fractional, key, key_added, rng, n_jobs, copy
        As in :func:`~sc_wrench.tl.pseudocount_bias`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores each cell's shares in `obsm[key_added]`, and in `uns[key_added]` the
    slopes with their 95% intervals, `"overall"` and in `"groups"`, and a `"reading"`. See :doc:`/diagnostics`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600, n_spike_ins=20)
    >>> sw.tl.spike_in_trend(adata, "group")
    >>> abs(adata.uns["wrench_spike_in_trend"]["overall"]["slope"]) < 0.1
    True
    """
    result = Result("spike_in_trend", key_added)
    result.check(adata, copy=copy)
    counts = recorded_counts(
        adata, layer, key, use_raw=use_raw, mask_var=mask_var, allow_fractional=allow_fractional, n_jobs=n_jobs
    )
    found = read_spike_ins(adata, counts, spike_ins, amounts)
    if not (endogenous := counts.mask & ~found.genes).any():
        raise ValueError("Every gene used is a spike-in. Pass a `mask_var` that is True for the other genes.")
    counts = counts.with_genes(endogenous)
    judged = judged_factors(adata, counts, groupby, layer=layer, use_raw=use_raw, key=key, rng=rng, unless=["spike_in"])
    depth = positive_depth(counts) + found.totals
    if (lacking := (found.totals == 0) & (depth > 0)).any():
        warn(
            f"There is no spike-in count in {lacking.sum():,} of the libraries ({counts.name_cells(lacking)}). "
            "They are left out of the trend, and `method='spike_in'` cannot give them a factor."
        )
    cells = shares(found.totals, found.amounts, depth, judged.size) | {
        "group": pd.Categorical.from_codes(judged.groups.codes, judged.groups.names)
    }
    frame = pd.DataFrame(cells)
    fit = overall(frame)
    summary = {"overall": fit, "groups": trends(frame, judged.groups), "reading": reading(fit, judged.method)}
    params = {"groupby": judged.groupby or None, "amounts": amounts, "method": judged.method}
    return result.store(adata, cells, params, summary, copy=copy)
