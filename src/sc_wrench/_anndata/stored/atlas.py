"""Give new cells the factors that they would have had in an AnnData whose model is stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._counts import Counts
from ..._estimators import DEFAULT_METHOD
from ..._estimators.robust import Applied, StoredModel
from ..._labels import column_names, numbers
from ..._report import info, listed, some
from ..columns.covariates import MAX_DEVIATIONS
from ..matrices.source import genes_of
from ..plan import Plan
from . import factors, record

MIN_COVERED = 0.5
REFIT = "It must be refitted: call `sw.pp.size_factors` on its counts, with the default method."


def gene_names(adata: AnnData, counts: Counts) -> pd.Index:
    """Name the columns of the counts with Python's strings, which pandas matches far faster than Arrow's."""
    return genes_of(adata, counts).var_names.astype(str).astype(object)


@dataclass(frozen=True)
class Atlas:
    """The record of a call of the default method, with its model in memory."""

    record: Mapping[str, Any]
    model: StoredModel
    genes: pd.Index

    @classmethod
    def of(cls, atlas: Any, key: str) -> Atlas:
        """Read the model under `key` or else the default key. No counts are read."""
        if not isinstance(atlas, AnnData):
            raise TypeError(f"`fitted_on` takes an AnnData after `sw.pp.size_factors`, not {type(atlas).__name__}.")
        key = key if record.under(atlas, key) else record.DEFAULT_KEY
        if not (entry := record.under(atlas, key)):
            raise ValueError(
                f"`fitted_on` has no model under {key!r}. Call `sw.pp.size_factors` on it first, and again after "
                "`anndata.concat`; if that call had a `key_added`, pass the same here."
            )
        if entry["params"].get("fitted_on"):
            raise ValueError("`fitted_on` was itself put on the scale of another AnnData. Pass that one.")
        if entry["format"] == 1:
            raise ValueError(f"`fitted_on` was stored by release 0.1, which kept no model. {REFIT}")
        if not {"genes", *StoredModel._fields} <= set(entry.get("model", ())):
            raise ValueError(f"`fitted_on` has factors of method {entry['params']['method']!r}, but no model. {REFIT}")
        if record.has_factor_columns(atlas, key):
            factors.stored_factors(atlas, key)
        return cls(entry, StoredModel.read(entry["model"]), pd.Index(np.asarray(entry["model"]["genes"]), dtype=object))

    def _columns(self, argument: str) -> list[str]:
        """Name the columns that the atlas's call had as `groupby` or `covariates`."""
        return record.texts(np.atleast_1d(np.asarray(self.record["params"].get(argument, []))))

    def plan(self, adata: AnnData, counts: Counts, groupby: str | Sequence[str] | None, *, masked: bool) -> Plan:
        """Apply the model to the genes in common and, where the new cells have them, its labels and covariates."""
        counts, assumed = self._shared_genes(adata, counts, masked), groupby is None
        if assumed and set(names := self._columns("groupby")) <= set(adata.obs.columns):
            groupby = names
        covariates = np.full((adata.n_obs, len(self.model.covariate_slopes)), np.nan)
        for position, name in enumerate(self._columns("covariates")):
            if name in adata.obs.columns:
                covariates[:, position] = self._covariate(adata, name, position)
        genes = self._places(gene_names(adata, counts)[counts.mask])
        applied = Applied(self.model, genes, covariates, float(self.record["run"]), assumed)
        method = replace(DEFAULT_METHOD, estimator=applied)
        labels = column_names(adata.obs, groupby, "groupby") or None
        return Plan(method, counts, labels, params={"fitted_on": True, "explicit_genes": True})

    def _covariate(self, adata: AnnData, name: str, position: int) -> np.ndarray:
        """Read a covariate, within the reach of its slope."""
        values, mean = numbers(adata.obs, name), self.model.covariate_means[position]
        if (deviations := self.record["model"].get("term_deviations")) is not None:
            terms = (values - mean) * self.model.covariate_slopes[position]
            if (far := abs(terms) > MAX_DEVIATIONS * np.asarray(deviations)[position]).any():
                raise ValueError(
                    f"`obs[{name!r}]` is over {MAX_DEVIATIONS} standard deviations from its mean in `fitted_on` "
                    f"({mean:.3g}) for {listed(adata.obs_names[far])}. Use the same unit in both, or drop the column."
                )
        return values

    def _shared_genes(self, adata: AnnData, counts: Counts, masked: bool) -> Counts:
        """View the counts through the genes that the model has too."""
        names = gene_names(adata, counts)
        shared = names.isin(self.genes)
        if masked or not self.record["params"].get("explicit_genes"):
            shared &= counts.mask
        if not self._are_ours(names[shared]):  # a repeated name could be either gene
            shared &= ~names.isin([*names[shared][names[shared].duplicated()], *self.genes[self.genes.duplicated()]])
        covered = self.model.covered(self._places(names[shared]))
        found = f"{shared.sum():,} of the {len(self.genes):,} genes of `fitted_on`, with {covered:.0%} of its scale"
        if covered < MIN_COVERED:
            raise ValueError(
                f"Too few genes in common: the counts have {found}, and {MIN_COVERED:.0%} is needed. Its names look "
                f"like {some(self.genes[:3])}, and these like {some(names[:3])}. Use one kind of name in both, and "
                "counts from before genes were selected; or refit it with a `mask_var` of the genes in common."
            )
        info(f"    found {found}")
        return counts.with_genes(shared)

    def _are_ours(self, names: pd.Index) -> bool:
        return np.array_equal(names.to_numpy(object), self.genes.to_numpy())

    def _places(self, names: pd.Index) -> np.ndarray:
        if self._are_ours(names):
            return np.arange(len(names))
        single = np.flatnonzero(~self.genes.duplicated())
        return single[self.genes[single].get_indexer(names)]
