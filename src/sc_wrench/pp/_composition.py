"""Count the cells of each type in each sample, for regression."""

from __future__ import annotations

from collections.abc import Sequence

from anndata import AnnData

from .._anndata.cell_types import count_cells


def composition(adata: AnnData, sample_key: str | Sequence[str], levels: str | Sequence[str]) -> AnnData:
    """Count the cells of each type in each sample.

    Only `adata.obs` is read, so backed and lazy data work, and so does a MuData.

    Parameters
    ----------
    adata
        Cells, with their samples and types in `.obs`.
    sample_key
        The column of `.obs` that names each cell's sample, or several whose combinations do.
    levels
        The columns of `.obs` that hold the annotation, from the coarsest to the finest. Each combination of labels
        is one cell type. Cells with a gap are counted under the labels that they have.

    Returns
    -------
    A new AnnData of samples × cell types. `.X` holds the counts of cells, `.var` the `levels`, and `.obs` every
    column that is constant within each sample, and ``n_cells``. A type is named by its finest label, or by all its
    labels where that is ambiguous.

    Examples
    --------
    >>> import anndata as ad, pandas as pd, sc_wrench as sw
    >>> obs = {"donor": list("aaabb"), "age": [30, 30, 30, 70, 70], "lineage": list("TTBTB")}
    >>> obs["type"] = ["CD4", "CD8", "B", "CD8", "B"]
    >>> cells = ad.AnnData(obs=pd.DataFrame(obs, index=list("12345")))
    >>> samples = sw.pp.composition(cells, "donor", ["lineage", "type"])
    >>> samples.to_df()
       B  CD4  CD8
    a  1    1    1
    b  1    0    1
    >>> samples.obs
      donor  age  n_cells
    a     a   30        3
    b     b   70        2
    """
    return count_cells(adata, sample_key, levels, ("sample_key", "levels"))
