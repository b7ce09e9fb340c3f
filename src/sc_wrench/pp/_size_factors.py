"""Estimate size factors and store them."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.matrices import lookalikes, safety, slots
from .._anndata.matrices.source import check_writable, open_counts, why_incomplete
from .._anndata.plan import Plan, Seed
from .._anndata.stored import record
from .._anndata.stored.atlas import Atlas, gene_names
from .._anndata.stored.pending import Changes
from .._counts import describe_gap, is_lazy
from .._diagnostics.samples import log_ratios
from .._estimators import DEFAULT_METHOD, Factors, MethodName, method_named
from .._labels import column_names
from .._report import counted, info, some, warn

OF_NORMALIZE_TOTAL = "exclude_highly_expressed", "max_fraction", "inplace", "obsm", "use", "out"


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
        Cells or samples × genes or taxa: dense, CSR or CSC; in memory, backed or on Dask.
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
        would have had there. It needs no counts, and may be backed or lazy. See :doc:`/single-cells`.
    layer
        The layer that holds raw counts, if `X` does not.
    use_raw
        Read the counts from `.raw`, as in files from CELLxGENE and Seurat. All its genes set the scale, even those
        that `X` no longer has.
    mask_var
        The genes that set the scale: a boolean array, or the name of such a column of `var`. By default all but ERCC
        spike-ins and the antibodies, guides or peaks that `var["feature_types"]` or `var["feature_type"]` marks.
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
    source = slots.named(layer, use_raw)
    request = Request(groupby, method, fitted_on, source, mask_var, allow_fractional, key_added, rng, n_jobs, options)
    check_writable(adata, key_added, record.SIZE_FACTORS, copy=copy)
    adata = adata.copy() if copy else adata
    plan = request.plan(adata)
    request.store(adata, request.changes(adata, plan, request.estimate(adata, plan)))
    return adata if copy else None


@dataclass(frozen=True)
class Request:
    """The steps that `size_factors` and `normalize` share. Only `store` changes the AnnData."""

    groupby: str | Sequence[str] | None
    method: str
    fitted_on: AnnData | None
    source: str  # the slot of the counts
    mask_var: str | np.ndarray | None
    allow_fractional: bool
    key: str
    rng: Seed
    n_jobs: int | None
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if theirs := [name for name in OF_NORMALIZE_TOTAL if name in self.options]:
            raise TypeError(
                f'{some(theirs)} belongs to `scanpy.pp.normalize_total`. The table "From normalize_total" in the '
                "manual (docs/inputs.md) gives what to pass here in place of each of its arguments."
            )

    def plan(self, adata: AnnData) -> Plan:
        """Open the counts, for a method or for a stored model."""
        method = method_named(self.method)
        info(f"computing size factors with method {method.name!r}")
        counts = open_counts(
            adata,
            self.source,
            mask_var=self.mask_var,
            allow_fractional=self.allow_fractional,
            n_jobs=self.n_jobs,
            all_of_raw=True,
        )
        if self.fitted_on is None:
            return Plan(method, counts, self.groupby, self.options)
        if self.options or method is not DEFAULT_METHOD:
            raise TypeError(
                f"`fitted_on` applies a model as it was fitted. Leave out {some(list(self.options) or ['method'])}."
            )
        return Atlas.of(self.fitted_on, self.key).plan(adata, counts, self.groupby, masked=self.mask_var is not None)

    def estimate(self, adata: AnnData, plan: Plan) -> Factors:
        """Run the plan, and check what only the depths can show."""
        started = time.perf_counter()
        counts, factors = plan.counts, plan.run(adata, self.rng)
        if is_lazy(counts.matrix) and self.mask_var is None and len(counts.mask) == adata.n_vars:
            lookalikes.refuse_genes_in_rows(adata, counts, factors.depth)
        if (empty := factors.depth == 0).any():
            if cause := why_incomplete(adata, self.source, self.n_jobs):
                raise ValueError(cause)
            warn(
                f"{counts.list_cells(empty)} had no counts in the genes or taxa used, took no part in the estimate and "
                f"got factors of 1. {'' if counts.in_memory else describe_gap(empty, adata.obs_names)}".strip()
            )
        info(
            f"    finished ({time.perf_counter() - started:.2f} s): {counted(len(factors.per_group), 'group')}, "
            f"composition factors from {factors.composition.min():.2f} to {factors.composition.max():.2f}"
        )
        return factors

    def changes(
        self, adata: AnnData, plan: Plan, factors: Factors, replaced: str | None = None, **more_params: Any
    ) -> Changes:
        """List the columns and the record to write, beside a matrix that is to be `replaced`."""
        safety.check_key_is_free(adata, self.key, self.source, replaced, self.n_jobs)
        method, counts = plan.method, plan.counts
        params = {
            "method": method.name,
            "groupby": column_names(adata.obs, plan.groupby, "groupby") or None,
            "explicit_genes": self.mask_var is not None,
            "allow_fractional": self.allow_fractional,
            "rng": self.rng if isinstance(self.rng, Integral) else None,
        }
        params |= {**method.options(plan.options), **plan.params, **more_params}
        if "model" in factors.details:
            genes = gene_names(adata, counts).to_numpy()[counts.mask]
            factors = replace(factors, details=factors.details | {"model": factors.details["model"] | {"genes": genes}})
        if counts.in_memory and (ratios := log_ratios(counts, factors.size, adata.obs_names)) is not None:
            factors = replace(factors, details=factors.details | {"log_ratios": ratios})
        changes = Changes()
        changes.add_factors(adata, self.key, factors, counts.mask, self.source, params)
        return changes

    def store(self, adata: AnnData, changes: Changes) -> None:
        """Write everything."""
        changes.store(adata)
        info(f"    added {self.key + '_size_factor'!r} to adata.obs and {self.key!r} to adata.uns")
