"""Give new cells the factors that they would have had in an AnnData whose model is stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._counts import Counts, Pooling, gene_totals
from ..._estimators import DEFAULT_METHOD, Estimate
from ..._estimators._unexplained import unexplained_shift
from ..._estimators.robust import Applied, StoredModel
from ..._labels import Groups, as_integers, column_names, numbers
from ..._report import counted, info, some, warn
from ..matrices.source import genes_of
from ..plan import Plan
from . import factors, new_data, record

NAME = "`fitted_on`"
END_CELLS, MAX_LACKING = 50, 0.2
MAX_POOLS, MAX_POOLED_CELLS = 64, 2048
FIRST_FORMAT_WITH_SHIFT = 3  # earlier atlases go on giving the factors that they gave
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
    adata: AnnData
    key: str

    @classmethod
    def of(cls, atlas: Any, key: str) -> Atlas:
        """Read the model under `key`. No counts are read."""
        if not isinstance(atlas, AnnData):
            raise TypeError(f"`fitted_on` takes an AnnData after `sw.pp.size_factors`, not {type(atlas).__name__}.")
        if not (entry := record.under(atlas, key)):
            raise ValueError(
                f"`fitted_on` has no model under {key!r}. Call `sw.pp.size_factors` on it first, and again after "
                "`anndata.concat`; if that call had a `key_added`, pass the same here."
            )
        if entry["params"].get("fitted_on"):
            raise ValueError("`fitted_on` was itself put on the scale of another AnnData. Pass that one.")
        if entry["format"] == 1:
            raise ValueError(f"`fitted_on` was stored by release 0.1, which kept no model. {REFIT}")
        if not {"genes", *StoredModel._fields} <= {*entry.get("model", ()), *StoredModel._field_defaults}:
            raise ValueError(f"`fitted_on` has factors of method {entry['params']['method']!r}, but no model. {REFIT}")
        if record.has_factor_columns(atlas, key):
            factors.stored_factors(atlas, key)
        genes = pd.Index(np.asarray(entry["model"]["genes"]), dtype=object)
        return cls(entry, StoredModel.read(entry["model"]), genes, atlas, key)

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
        method = replace(DEFAULT_METHOD, estimator=_Checked(self, applied, self._own_depths(adata.obs_names)))
        labels = column_names(adata.obs, groupby, "groupby") or None
        return Plan(method, counts, labels, params={"fitted_on": True, "explicit_genes": True})

    def _covariate(self, adata: AnnData, name: str, position: int) -> np.ndarray:
        """Read a covariate, within the reach of its slope."""
        values, slope = numbers(adata.obs, name), abs(self.model.covariate_slopes[position])
        if slope and (deviations := self.record["model"].get("term_deviations")) is not None:
            mean, deviation = self.model.covariate_means[position], np.asarray(deviations)[position] / slope
            new_data.check_covariate(name, values, mean, deviation, adata.obs_names, NAME)
        return values

    def _own_depths(self, names: pd.Index) -> np.ndarray:
        """Return the depths of the atlas's cells of these names, and NaN for the other names."""
        if not record.has_factor_columns(self.adata, self.key):
            return np.full(len(names), np.nan)
        depths = pd.Series(numbers(self.adata.obs, f"{self.key}_depth"), self.adata.obs_names)
        return (depths if depths.index.is_unique else depths[~depths.index.duplicated()]).reindex(names).to_numpy()

    def _shared_genes(self, adata: AnnData, counts: Counts, masked: bool) -> Counts:
        """View the counts through the genes that the model has too."""
        names = gene_names(adata, counts)
        shared = names.isin(self.genes)
        if masked or not self.record["params"].get("explicit_genes"):
            shared &= counts.mask
        if not self._are_ours(names[shared]):  # a repeated name could be either gene
            shared &= ~names.isin([*names[shared][names[shared].duplicated()], *self.genes[self.genes.duplicated()]])
        self.check_coverage(
            self._places(names[shared]),
            f"Its names look like {some(self.genes[:3])}, and these like {some(names[:3])}. Use one kind of name in "
            "both, and counts from before genes were selected; or refit it with a `mask_var` of the genes in common.",
        )
        return counts.with_genes(shared)

    def check_coverage(self, places: np.ndarray, advice: str) -> None:
        """Refuse too few of the model's genes. The others are inferred from them."""
        covered = self.model.covered(places)
        found = f"{len(places):,} of the {len(self.genes):,} genes of {NAME}, with {covered:.0%} of its scale"
        if covered < new_data.MIN_COVERED:
            needed = f"{new_data.MIN_COVERED:.0%} is needed"
            raise ValueError(f"Too few genes in common: the counts have {found}, and {needed}. {advice}")
        info(f"    found {found}")

    def _are_ours(self, names: pd.Index) -> bool:
        return np.array_equal(names.to_numpy(object), self.genes.to_numpy())

    def _places(self, names: pd.Index) -> np.ndarray:
        if self._are_ours(names):
            return np.arange(len(names))
        single = np.flatnonzero(~self.genes.duplicated())
        return single[self.genes[single].get_indexer(names)]


@dataclass(frozen=True)
class _Checked:
    """The estimator for new cells: the model's factors, if it fits them, times the shift that it cannot explain."""

    atlas: Atlas
    applied: Applied
    own_depths: np.ndarray

    def __call__(self, counts: Counts, groups: Groups | None, rng: np.random.Generator) -> Estimate:
        """Make one pass, and another if some genes turn out not to have been measured."""
        pools, named = self._pools(groups, counts.n_cells), np.isfinite(self.own_depths)
        pooling = Pooling(counts, _sampled_halves(named * len(pools) + pools.codes), 4 * len(pools))
        applied, estimate = self.applied, self.applied(pooling, groups, rng)
        totals = pooling.totals.reshape(2, len(pools), 2, -1)
        # A name can recur by chance, but not with its depth.
        is_new = ~named | (not np.array_equal(self.own_depths[named], counts.depth[named]))
        model, overall = self.atlas.model, totals.sum(axis=(0, 1, 2))
        totals = totals.sum(axis=0) if is_new.all() else totals[0]
        measured = ~(new_data.unmeasured(model.shares[applied.genes], overall) & is_new.all())
        genes = applied.genes[measured]
        new_data.check_meaning(model.shares[genes], overall[measured], counts.n_cells, NAME)
        if not measured.all():
            self.atlas.check_coverage(
                genes, "The others are zero in every cell, as after `anndata.concat(join='outer')`."
            )
            warn(
                f"{counted(np.sum(~measured), 'gene')} of {NAME} are zero in every cell, as after an outer join, and "
                "are taken as not measured. Remove them to say so."
            )
            mask = counts.mask.copy()
            mask[mask] = measured
            estimate = replace(applied, genes=genes)(counts.with_genes(mask), groups, rng)
        if is_new.any():
            self._check_ends(counts, measured)
        shifts = self._shifts(totals[..., measured], genes)
        return replace(estimate, size=estimate.size * np.exp(shifts[pools.codes] * is_new))

    def _check_ends(self, counts: Counts, measured: np.ndarray) -> None:
        """Look for padding in the first and the last batch, where others have the genes that these lack."""
        if not counts.in_memory or counts.n_cells < 2 * END_CELLS:
            return
        model, genes = self.atlas.model, self.applied.genes[measured]
        ends = np.r_[:END_CELLS, counts.n_cells - END_CELLS : counts.n_cells]
        totals = gene_totals(counts.take(ends), Groups.numbered(np.repeat([0, 1], END_CELLS)))[:, measured]
        for end, pool in zip(("first", "last"), totals, strict=True):
            if (lacking := model.covered(genes[new_data.unmeasured(model.shares[genes], pool)])) > MAX_LACKING:
                warn(
                    f"The {end} cells have only zeros for genes with {lacking:.0%} of the scale of {NAME}. If an outer "
                    "join padded them, their factors are too low: pass each batch on its own, and join them afterwards."
                )

    def _pools(self, groups: Groups | None, n_cells: int) -> Groups:
        """Set apart each label that the atlas lacks, since it may be a condition with a shift of its own."""
        if groups is None:
            return Groups.one(n_cells)
        is_unknown = ~as_integers(groups.names).isin(as_integers(self.atlas.model.labels))
        is_unknown &= is_unknown.sum() <= MAX_POOLS
        return Groups.numbered(np.unique((is_unknown * is_unknown.cumsum())[groups.codes], return_inverse=True)[1])

    def _shifts(self, totals: np.ndarray, genes: np.ndarray) -> np.ndarray:
        found = [unexplained_shift(halves, self.atlas.model, genes) for halves in totals]
        shifts = np.array([each.shift for each in found])
        too_old = self.atlas.record["format"] < FIRST_FORMAT_WITH_SHIFT and shifts.any()
        if too_old or any(each.is_unsettled for each in found):
            why = "a model stored before release 0.3 cannot correct" if too_old else "the counts do not settle"
            warn(f"These cells or samples differ from {NAME} by a shift that {why}. Fit them together with it.")
        if too_old:
            return np.zeros_like(shifts)
        if shifts.any():
            info(f"    the atlas does not explain a log2 shift of {', '.join(f'{x:.2f}' for x in shifts / np.log(2))}")
        return shifts


def _sampled_halves(codes: np.ndarray) -> np.ndarray:
    """Deal evenly spaced cells of each pool into its two halves, and mark the others with -1."""
    steps = (np.bincount(codes) // MAX_POOLED_CELLS + 1)[codes]
    turns, skipped = np.divmod(pd.Series(codes).groupby(codes).cumcount().to_numpy(), steps)
    return np.where(skipped, -1, 2 * codes + turns % 2)
