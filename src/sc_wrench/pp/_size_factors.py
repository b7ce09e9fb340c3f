"""Estimate size factors and store them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.matrices import slots
from .._anndata.matrices.source import check_writable
from .._anndata.mudata import is_mudata, on_each_modality
from .._anndata.plan import Seed
from .._anndata.stored import record
from .._estimators import MethodName
from ._request import Request


def size_factors(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    covariates: str | Sequence[str] | None = None,
    method: MethodName = "robust",
    fitted_on: AnnData | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key_added: str = "wrench",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Estimate a size factor for each cell that corrects for depth and for composition.

    No matrix is changed. To divide the counts as well, call :func:`~sc_wrench.pp.normalize`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa: dense, CSR or CSC; in memory, backed or on Dask. Of a MuData, each
        modality gets its own factors.
    groupby
        One or several columns of `obs` with labels such as cell types or conditions. Without it the default method
        finds groups itself. Only the default method admits missing labels.
    covariates
        One or several numeric columns of `obs`, such as age, dose or pseudotime, along which the default method
        corrects composition. The slopes are stored in `uns["wrench"]["covariates"]`.
    method
        `"robust"`, this project's estimator; the published `"w0"` to `"w3"`, `"variance_median"`, `"hurdle_median"`
        and `"hurdle_matching"`; `"spike_in"` or `"load"`; or the rivals `"total"`, `"tmm"`, `"deseq"`,
        `"poscounts"`, `"css"`, `"clr"` and `"pooling"`. See :doc:`/choosing`.
    fitted_on
        An AnnData on which the default method was run. Its model is applied, so that these cells get the factors they
        would have had there, and a new condition the shift that the model cannot explain. It needs no counts, and may
        be backed or lazy. See :doc:`/single-cells`.
    layer
        The layer that holds raw counts, if `X` does not.
    use_raw
        Read the counts from `.raw`, as in files from CELLxGENE and Seurat. All its genes set the scale, even those
        that `X` no longer has.
    mask_var
        The genes that set the scale: a boolean array, or the name of such a column of `var`. By default all but ERCC
        spike-ins, the control probes of imaging, and the antibodies, guides or peaks that `var["feature_types"]` or
        their names mark. A modality with none of these features gets factors of its own, under a key such as
        `"wrench_antibody_capture"`.
    allow_fractional
        Admit counts that are not integers, as from alevin, kallisto or ambient correction.
    key_added
        The prefix of all that is stored.
    rng
        The seed for sampling cells of large data sets.
    n_jobs
        The number of threads. By default numba's, which `NUMBA_NUM_THREADS` sets.
    copy
        Return a changed copy and leave `adata` as it is.
    **options
        The method's own options, such as `load=`, the column of `obs` with each sample's measured load. They are
        listed, with their defaults, under :ref:`method-options`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores `obs["wrench_size_factor"]`, `obs["wrench_depth"]`,
    `obs["wrench_composition_factor"]`, `obs["wrench_group"]` where groups were found, and in `uns["wrench"]` the
    parameters and a table of the groups. See :doc:`/storage`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.pp.size_factors(adata, "group")
    >>> adata.uns["wrench"]["groups"].columns.tolist()
    ['n_cells', 'composition_factor', 'standard_error', 'unchanged_share']
    """
    options |= {} if covariates is None else {"covariates": covariates}
    if is_mudata(adata):
        arguments = {"groupby": groupby, "method": method, "fitted_on": fitted_on, "layer": layer, "use_raw": use_raw}
        arguments |= {"mask_var": mask_var, "allow_fractional": allow_fractional, "key_added": key_added}
        return on_each_modality(size_factors, adata, {**arguments, "rng": rng, "n_jobs": n_jobs, **options}, copy=copy)
    source = slots.named(layer, use_raw)
    request = Request(groupby, method, fitted_on, source, mask_var, allow_fractional, key_added, rng, n_jobs, options)
    check_writable(adata, key_added, record.SIZE_FACTORS, copy=copy)
    adata = adata.copy() if copy else adata
    plan = request.plan(adata)
    given = request.given(adata, plan, request.estimate(adata, plan))
    for other in request.other_modalities(adata, given):
        given.changes.include(other.changes)
    request.store(adata, given.changes)
    return adata if copy else None
