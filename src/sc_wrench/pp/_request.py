"""The steps that `size_factors` and `normalize` share."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.features.kinds import read_kinds
from .._anndata.matrices import lookalikes, safety, slots
from .._anndata.matrices.source import open_counts, why_incomplete
from .._anndata.plan import Plan, Seed
from .._anndata.stored import record
from .._anndata.stored.applied_factors import Given, waiting_factors
from .._anndata.stored.atlas import Atlas, gene_names
from .._anndata.stored.factors import MEASURED_METHODS, modality_keys
from .._anndata.stored.pending import Changes
from .._anndata.stored.target import inherited_scale
from .._counts import describe_gap, is_lazy
from .._diagnostics.samples import log_ratios
from .._estimators import DEFAULT_METHOD, Factors, UnsuitableDataError, method_named
from .._labels import column_names
from .._report import counted, info, some, warn

OF_NORMALIZE_TOTAL = "exclude_highly_expressed", "max_fraction", "inplace", "obsm", "use", "out"


@dataclass(frozen=True)
class Request:
    """What the caller asked to be estimated. Only `store` changes the AnnData."""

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
    suffix: str = ""  # of the key, for another modality than the one that the caller's arguments are about

    def __post_init__(self) -> None:
        if theirs := [name for name in OF_NORMALIZE_TOTAL if name in self.options]:
            raise TypeError(
                f'{some(theirs)} belongs to `scanpy.pp.normalize_total`. The table "From normalize_total" in the '
                "manual (docs/inputs.md) gives what to pass here in place of each of its arguments."
            )

    @property
    def atlas_key(self) -> str:
        """The key of the model in `fitted_on`: this call's if there is such, else the default one."""
        key = self.key.removesuffix(self.suffix)
        is_there = isinstance(self.fitted_on, AnnData) and record.under(self.fitted_on, key)
        return (key if is_there else record.DEFAULT_KEY) + self.suffix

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
        return Atlas.of(self.fitted_on, self.atlas_key).plan(
            adata, counts, self.groupby, masked=self.mask_var is not None
        )

    def estimate(self, adata: AnnData, plan: Plan) -> Factors:
        """Run the plan, and check what only the depths can show."""
        started = time.perf_counter()
        counts, factors = plan.counts, plan.run(adata, self.rng)
        if is_lazy(counts.matrix) and self.mask_var is None and len(counts.mask) == adata.n_vars:
            lookalikes.refuse_genes_in_rows(adata, counts, factors.depth)
        if (empty := factors.depth == 0).any() and not self.suffix:  # many a cell has no guide or hashtag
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

    def given(
        self, adata: AnnData, plan: Plan, factors: Factors, replaced: str | None = None, **more_params: Any
    ) -> Given:
        """Return the factors with the columns and the record to write, beside a matrix that is to be `replaced`."""
        safety.check_key_is_free(adata, self.key, self.source, replaced, self.n_jobs)
        method, counts = plan.method, plan.counts
        params: dict[str, Any] = {
            "method": method.name,
            "groupby": column_names(adata.obs, plan.groupby, "groupby") or None,
            "explicit_genes": self.mask_var is not None,
            "allow_fractional": self.allow_fractional,
            "rng": self.rng if isinstance(self.rng, Integral) else None,
        }
        params |= {**method.options(plan.options), **plan.params, **inherited_scale(self.fitted_on, self.atlas_key)}
        params |= more_params
        if "model" in factors.details:
            genes = gene_names(adata, counts).to_numpy()[counts.mask]
            factors = replace(factors, details=factors.details | {"model": factors.details["model"] | {"genes": genes}})
        if counts.in_memory and (ratios := log_ratios(counts, factors.size, adata.obs_names)) is not None:
            factors = replace(factors, details=factors.details | {"log_ratios": ratios})
        changes = Changes()
        changes.add_factors(adata, self.key, factors, counts.mask, self.source, params)
        used = counts.mask if len(counts.mask) == adata.n_vars else counts.mask[slots.columns_in_raw(adata)]
        numbers = factors.depth, factors.size, factors.typical_depth
        return Given(f"{self.key}_size_factor", *numbers, self.allow_fractional, self.key, changes, used)

    def other_modalities(
        self, adata: AnnData, main: Given, replaced: str | None = None, *, reuse: bool = False
    ) -> list[Given]:
        """Give factors of their own to the modalities that the `main` ones are not for, if they have counts."""
        found = []
        for key, members in modality_keys(adata, main.key, main.used).items():
            record.check_key(adata, key, record.SIZE_FACTORS)
            request = self._beside(adata, key, members, main)
            given = (
                waiting_factors(adata, self.source, key, fractional=main.fractional, n_jobs=self.n_jobs)
                if reuse
                else None
            )
            if given is None and (plan := request.plan(adata)).counts.read_depth().any():
                try:
                    factors = request.estimate(adata, plan)
                except UnsuitableDataError:  # the caller's method was chosen for the genes
                    plan = replace(plan, method=DEFAULT_METHOD, options={})
                    factors = request.estimate(adata, plan)
                given = request.given(adata, plan, factors, replaced)
            if given is not None:
                found.append(replace(given, used=members))
        return found

    def _beside(self, adata: AnnData, key: str, members: np.ndarray, main: Given) -> Request:
        """Ask the same of another modality, but for a load or spike-ins, which are about the genes."""
        mask = members & ~read_kinds(adata).controls
        request = replace(
            self, key=key, mask_var=mask, allow_fractional=main.fractional, suffix=key.removeprefix(main.key)
        )
        if self.fitted_on is not None and not record.under(self.fitted_on, request.atlas_key):
            warn(f"`fitted_on` has no model under {request.atlas_key!r}, so that modality is not on its scale.")
            return replace(request, fitted_on=None)
        measured = method_named(self.method).name in MEASURED_METHODS
        return replace(request, method=DEFAULT_METHOD.name, options={}) if measured else request

    def store(self, adata: AnnData, changes: Changes) -> None:
        """Write everything."""
        changes.store(adata)
        info(f"    added {self.key + '_size_factor'!r} to adata.obs and {self.key!r} to adata.uns")
