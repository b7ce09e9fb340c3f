"""Counts and their size factors, as a PyDESeq2 data set."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.matrices.source import check_anndata, recorded_counts
from .._anndata.stored.factors import stored_factors
from .._labels import column, in_memory
from .._report import counted, some, warn

if TYPE_CHECKING:
    from anndata import AnnData
    from pydeseq2.dds import DeseqDataSet

    from .._counts import Block

MAX_ENTRIES = 2**29
OVERRULED_OPTIONS = ("size_factors_fit_type", "control_genes")


def deseq_dataset(
    adata: AnnData,
    design: str | pd.DataFrame = "~condition",
    *,
    layer: str | None = None,
    use_raw: bool = False,
    key: str = "wrench",
    **options: Any,
) -> DeseqDataSet:
    """Build a PyDESeq2 data set that uses the size factors stored in `adata`.

    A plain `DeseqDataSet` silently replaces any factors that it is given when `deseq2()` or `vst()` runs. This one
    keeps them. It holds its own dense copy of the raw counts, so `adata` is never changed. Samples without counts are
    left out, with a warning, as are modalities that the factors are not for. Fractional counts are rounded. Needs the
    extra `deseq2`. See :doc:`/bulk`.

    Parameters
    ----------
    adata
        Samples × genes, such as pseudobulk, after :func:`~sc_wrench.pp.size_factors` or
        :func:`~sc_wrench.pp.normalize`. It may have been cut down to some samples or genes since.
    design
        A formula over the columns of `obs`, or a design matrix with a row for each sample.
    layer
        The layer that holds raw counts. By default the counts that the factors came from, wherever they are now.
    use_raw
        Read the counts from `.raw`, for the genes that `adata` has.
    key
        The `key_added` under which the factors were stored.
    **options
        Passed to :class:`pydeseq2.dds.DeseqDataSet`, such as `refit_cooks`, `n_cpus` or `quiet`.

    Returns
    -------
    A data set, not yet fitted, with the factors in `obs["size_factors"]`. For new samples, its `vst_transform` takes
    their `size_factors=`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> samples = sw.datasets.simulate(8, 100, groups=2, depth=50_000)
    >>> sw.pp.size_factors(samples, "group")
    >>> dds = sw.get.deseq_dataset(samples, "~group", quiet=True, n_cpus=1, fit_type="mean")
    >>> dds.deseq2()
    >>> dds.obs["size_factors"].equals(samples.obs["wrench_size_factor"])
    True
    """
    _check(adata, options)
    stored = stored_factors(adata, key)
    # An empty sample's factor of 1 is a placeholder: its zeros would pass for measurements at a typical depth.
    kept = stored.depth > 0
    design = _read_design(adata, design, kept)
    counts = recorded_counts(adata, layer, key, use_raw=use_raw, mask_var=np.ones(adata.n_vars, bool))
    stored.verify(counts)
    stored.warn_of_lost_reads(counts)
    genes = stored.scaled_genes(adata)
    if not kept.any():
        raise ValueError("None of these samples has counts. Check the filters applied to them.")
    dense = counts.with_genes(genes).take(kept).map(partial(_whole_counts, n_genes=int(genes.sum())))
    if not kept.all():
        warn(f"Leaving out {counted(int((~kept).sum()), 'sample')} without counts ({counts.name_cells(~kept)}).")
    obs = in_memory(adata.obs)[kept].copy()
    obs.index = obs.index.astype(object)  # anndata 0.12 finds the names of a file from pandas 3 unequal to themselves
    for name in obs.select_dtypes("category"):
        obs[name] = obs[name].cat.remove_unused_categories()
    obs["size_factors"] = stored.size[kept]

    try:
        from ._fixed_factors import FixedFactorsDataSet
    except ModuleNotFoundError as error:
        error.add_note("Install PyDESeq2 with `pip install pydeseq2`.")
        raise
    design = design[kept].copy() if isinstance(design, pd.DataFrame) else design
    # Built from `adata=`, a data set shares that object's parts, and cannot be pickled or copied.
    table = pd.DataFrame(dense, obs.index, adata.var_names[genes], copy=False)
    dataset = FixedFactorsDataSet(counts=table, metadata=obs, design=design, **options)
    dataset.X, dataset.var = dense, in_memory(adata.var)[genes].copy()  # pandas hands out read-only arrays
    dataset.fit_size_factors()
    return dataset


def _check(adata: AnnData, options: dict[str, Any]) -> None:
    check_anndata(adata)
    if overruled := [name for name in OVERRULED_OPTIONS if name in options]:
        raise TypeError(
            f"{some(overruled)} would have no effect, since the size factors are fixed. Choose them with `method` and "
            "`mask_var` of `sw.pp.size_factors`."
        )
    if adata.n_obs * adata.n_vars > MAX_ENTRIES:
        raise ValueError(
            f"PyDESeq2 needs dense counts, and {adata.n_obs:,} × {adata.n_vars:,} is over the limit of "
            f"{MAX_ENTRIES:,} entries. Sum the cells of each sample with `scanpy.get.aggregate` first."
        )
    for axis, names in (("obs", adata.obs_names), ("var", adata.var_names)):
        if not names.is_unique:
            raise ValueError(
                f"PyDESeq2 needs unique names, but `adata.{axis}_names` repeats "
                f"{some(names[names.duplicated()].unique())}. Call `adata.{axis}_names_make_unique()`."
            )


def _read_design(adata: AnnData, design: str | pd.DataFrame, kept: np.ndarray) -> str | pd.DataFrame:
    """Check a formula's columns, or put a matrix in the order of the samples."""
    if not isinstance(design, pd.DataFrame):
        from .._anndata.columns import formula

        for name in formula.variables(formula.parse(design), adata.obs.columns):
            if (missing := column(adata.obs, name).isna().to_numpy() & kept).any():
                raise ValueError(
                    f"`obs[{name!r}]`, which `design` reads, is missing for {some(adata.obs_names[missing])}. Fill in "
                    "the values, or remove those samples."
                )
        return design
    if design.index.equals(pd.RangeIndex(adata.n_obs)):
        return design.set_axis(adata.obs_names)
    if len(lacking := adata.obs_names.difference(design.index)):
        raise ValueError(f"`design` has no row for {some(lacking)}. Index it by `adata.obs_names`.")
    return design.loc[adata.obs_names]


def _whole_counts(block: Block, n_genes: int) -> np.ndarray:
    return np.rint(block.to_scipy(n_genes).toarray()).astype(np.int64)
