"""W0 to W3: weighted means of a cell's shrunken ratios to a reference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..._counts import Counts, detected_genes, filled_cells
from ..._labels import Groups
from ..._report import warn
from .._estimate import MIN_GENES, Estimate, UnsuitableDataError
from ._means import Formula, Genes, weighted_means
from ._model import fit_model


@dataclass(frozen=True)
class Wrench:
    """One of the four estimators, which differ in their weights."""

    name: Literal["w0", "w1", "w2", "w3"]

    def __call__(
        self,
        counts: Counts,
        groups: Groups | None,
        rng: np.random.Generator,
        *,
        reference: Literal["mean", "pooled"] = "mean",
        shrink: bool = True,
        zero_adjust: bool = False,
        variance_adjust: bool = True,
        detrend: bool = False,
    ) -> Estimate:
        """Set aside cells with a handful of genes, fit the genes, and average each cell's ratios: a pass each."""
        if reference not in ("mean", "pooled"):
            raise ValueError(f"`reference` must be 'mean' or 'pooled'; got {reference!r}.")
        switches = {
            "shrink": shrink,
            "zero_adjust": zero_adjust,
            "variance_adjust": variance_adjust,
            "detrend": detrend,
        }
        for name, value in switches.items():
            if value not in (True, False):
                raise ValueError(f"`{name}` must be True or False; got {value!r}.")

        method, solid = self.name, detected_genes(counts) >= MIN_GENES
        filled = filled_cells(counts)
        if not solid.any():
            raise UnsuitableDataError(
                f"Method {method!r} would rest on a handful of genes or taxa: no cell or sample has {MIN_GENES} "
                "detected. Use `method='robust'`."
            )
        groups = groups or Groups.one(counts.n_cells)
        kept = groups.take(solid)
        formula = Formula(bool(shrink), bool(zero_adjust), by_detection=method == "w1", by_variance=method == "w2")
        fitted = _weighted_mean_ratios(method, counts.take(solid), kept, reference, formula, variance_adjust)
        logs = np.log(fitted.size / counts.depth[solid])
        if detrend:
            logs = _detrended(logs, np.log(counts.depth[solid]), kept)

        if (thin := ~solid & filled).any():
            warn(
                f"{counts.list_cells(thin)} had fewer than {MIN_GENES} detected genes or taxa, too few for method "
                f"{method!r}. They take no part in the fit, and get their group's mean composition factor."
            )
        log_composition = groups.spread(kept.names, np.bincount(kept.codes, logs) / kept.sizes, logs.mean())[
            groups.codes
        ]
        log_composition[solid] = logs
        per_group = {name: groups.spread(kept.names, values) for name, values in fitted.per_group.items()}
        return Estimate(counts.depth * np.exp(log_composition), per_group, fitted.per_gene)


def _weighted_mean_ratios(
    method: str, counts: Counts, groups: Groups, reference: str, formula: Formula, variance_adjust: bool
) -> Estimate:
    model = fit_model(counts, groups, method)
    moments = model.moments
    proportions = moments.proportion if reference == "mean" else moments.group_counts.sum(axis=0)
    proportions = proportions / proportions.sum()
    theta, eta_squared = _group_ratios(moments.group_counts, proportions)

    seen = moments.n_cells > 0
    variance = np.where(seen, model.variance, 1)
    genes = Genes(
        log_reference=np.log(np.where(seen, proportions, 1)),
        variance=variance,
        hurdle_slope=np.where(seen, model.hurdle_slope, 0),
        weight=seen / variance if method == "w3" else seen.astype(float),
        adjustment=np.exp(-variance / 2) if variance_adjust else np.ones(len(seen)),
    )
    # Shrinkage commutes with a factor common to a cell's ratios, so θ cancels and the depth can stay in.
    size = weighted_means(counts, moments.log_depth, groups.codes, eta_squared * formula.shrink, genes, formula)
    return Estimate(size, {"theta": theta, "eta_squared": eta_squared}, {"reference": proportions} | model.per_gene)


def _group_ratios(group_counts: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find θ, the mean of a group's ratios to the reference, and η², the variance of their logarithms."""
    theta, eta_squared = np.zeros((2, len(group_counts)))
    n_genes = np.count_nonzero(reference)
    for group, totals in enumerate(group_counts):
        detected = np.flatnonzero(totals > 0)
        ratios = totals[detected] / (totals.sum() * reference[detected])
        theta[group] = ratios.sum() / n_genes
        eta_squared[group] = np.log(ratios).var(ddof=1)
    return theta, eta_squared


def _detrended(log_composition: np.ndarray, log_depth: np.ndarray, groups: Groups) -> np.ndarray:
    """Move each cell, along its group's line of log composition factor on log depth, to the group's largest depth."""
    codes = groups.codes
    deepest = np.full(len(groups), -np.inf)
    np.maximum.at(deepest, codes, log_depth)
    below = log_depth - deepest[codes]
    centred = below - (np.bincount(codes, below) / groups.sizes)[codes]
    squares, products = np.bincount(codes, centred**2), np.bincount(codes, centred * log_composition)
    slope = np.divide(products, squares, where=squares > 1e-12 * groups.sizes, out=np.zeros(len(groups)))
    return log_composition - slope[codes] * below
