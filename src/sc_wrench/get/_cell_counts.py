"""Count the cells of each type in each sample, to test which types changed in number."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._anndata.cell_types import count_cells

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData


def cell_counts(adata: AnnData, groupby: str | Sequence[str], *, sample: str | Sequence[str]) -> AnnData:
    """Count the cells of each type in each sample, as a table for :func:`sc_wrench.tl.differential`.

    Only `adata.obs` is read, so backed and lazy data work, and so does a MuData.

    Parameters
    ----------
    adata
        Cells, with their samples and types in `obs`.
    groupby
        The column of cell types, or several from the coarsest to the finest.
    sample
        The column that names each cell's sample, or several whose combinations do.

    Returns
    -------
    A new AnnData of samples × cell types. Its `obs` has every column that is constant within each sample, and
    `n_cells`.

    Examples
    --------
    >>> import anndata as ad, pandas as pd, sc_wrench as sw
    >>> obs = pd.DataFrame({"mouse": list("aaabb"), "type": list("TTBTB")}, index=list("12345"))
    >>> sw.get.cell_counts(ad.AnnData(obs=obs), "type", sample="mouse").to_df()
       B  T
    a  1  2
    b  1  1
    """
    return count_cells(adata, sample, groupby, ("sample", "groupby"))
