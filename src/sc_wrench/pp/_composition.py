"""Count the cells of each type in each sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from .._labels import column, column_names, read_groups
from .._report import counted, info, some, warn
from ..regression._ranks import read_rank, warn_if_reversed

MAX_ENTRIES = 250_000_000
UNLABELLED = "unlabelled"


def composition(adata: AnnData, sample_key: str | Sequence[str], levels: str | Sequence[str]) -> AnnData:
    """Count the cells of each type in each sample.

    Only `adata.obs` is read, so backed and lazy data work.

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
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, got {type(adata).__name__}. For a table, pass `AnnData(obs=table)`.")
    levels = column_names(adata.obs, levels, "levels")
    if not levels or not adata.n_obs:
        raise ValueError("There is nothing to count. Pass cells, and at least one column of `adata.obs` as `levels`.")
    samples = read_groups(adata.obs, sample_key, "sample_key")
    types, var = _cell_types({level: column(adata.obs, level) for level in levels})
    if len(samples) * len(var) > MAX_ENTRIES:
        raise ValueError(
            f"{counted(len(samples), 'sample')} × {counted(len(var), 'cell type')} exceeds the limit of "
            f"{MAX_ENTRIES:,} entries. Check that `sample_key` and `levels` name columns of labels."
        )
    counts = np.bincount(samples.codes * len(var) + types, minlength=len(samples) * len(var)).reshape(-1, len(var))
    obs = _per_sample(adata.obs, samples.codes, [name for name in adata.obs.columns if name not in levels])
    obs.index = samples.names
    if "n_cells" not in obs:
        obs["n_cells"] = samples.sizes
    return AnnData(counts, obs=obs, var=var)


def _cell_types(levels: dict[str, pd.Series]) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each cell's type, and the table of types."""
    for name, labels in levels.items():
        if pd.api.types.is_float_dtype(labels) and (labels % 1 > 0).any():
            raise ValueError(f"`obs[{name!r}]` holds measurements. `levels` takes columns of cell-type labels.")
    ranks = pd.DataFrame({name: read_rank(labels) for name, labels in levels.items()})
    types = np.zeros(len(ranks), np.int64)
    for _, rank in ranks.items():
        width = len(rank.cat.categories) + 1
        types = pd.factorize(types * width + rank.cat.codes.to_numpy(np.int64) % width, sort=True)[0]
    var = ranks.iloc[_one_of_each(types)]
    warn_if_reversed([rank.array for _, rank in var.items()], list(levels))

    lineages = [[label for label in row if pd.notna(label)] for row in var.to_numpy()]
    if not lineages[-1]:
        warn(f"{counted(np.sum(types == len(var) - 1), 'cell')} with no label at any level count as {UNLABELLED!r}.")
        lineages[-1] = [UNLABELLED]
    # "T" beside "CD4" and "CD8" would read as their total.
    above = {tuple(lineage[:depth]) for lineage in lineages for depth in range(len(lineage))}
    suffixes = [" (unspecified)" if tuple(lineage) in above else "" for lineage in lineages]
    short = pd.Index([lineage[-1] + suffix for lineage, suffix in zip(lineages, suffixes, strict=True)], dtype=object)
    full = [", ".join(lineage) + suffix for lineage, suffix in zip(lineages, suffixes, strict=True)]
    return types, var.set_axis(make_index_unique(short.where(~short.duplicated(keep=False), full)))


def _per_sample(obs: Any, codes: np.ndarray, names: list[str]) -> pd.DataFrame:
    """Keep the columns that are constant within each sample."""
    one_cell, kept = _one_of_each(codes), {}
    for name in names:
        values = column(obs, name).array
        of_sample = values.take(one_cell)
        # Most columns that vary are found out in the first cells.
        if all(of_sample.take(codes[:end]).equals(values[:end]) for end in (1000, None)):
            kept[name] = of_sample.remove_unused_categories() if isinstance(values, pd.Categorical) else of_sample
    if varying := [name for name in names if name not in kept]:
        info(f"    leaving out columns that vary within a sample: {some(varying, 10)}")
    return pd.DataFrame(kept, index=range(len(one_cell)))


def _one_of_each(codes: np.ndarray) -> np.ndarray:
    """Return the position of one cell with each code."""
    cell = np.empty(codes.max() + 1, np.int64)
    cell[codes] = np.arange(len(codes))
    return cell
