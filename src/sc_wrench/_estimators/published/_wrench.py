"""W0 to W3: weighted means of a cell's shrunken ratios to a reference."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..._report import counted, warn
from .._estimate import Estimate
from .._ratios import MIN_GENES, require_genes
from ._means import Formula, Genes, weighted_means
from ._model import fit_model

if TYPE_CHECKING:
    from ..._counts import Counts
    from ..._labels import Groups


def estimate(
    method: Literal["w0", "w1", "w2", "w3"],
    counts: Counts,
    groups: Groups,
    rng: np.random.Generator,
    *,
    reference: Literal["mean", "pooled"] = "mean",
    shrink: bool = True,
    zero_adjust: bool = False,
    variance_adjust: bool = True,
    detrend: bool = False,
) -> Estimate:
    """Fit the model of genes in one pass, and average each cell's ratios in another."""
    if reference not in ("mean", "pooled"):
        raise ValueError(f"`reference` must be 'mean' or 'pooled'; got {reference!r}.")
    switches = {"shrink": shrink, "zero_adjust": zero_adjust, "variance_adjust": variance_adjust, "detrend": detrend}
    for name, value in switches.items():
        if value not in (True, False):
            raise ValueError(f"`{name}` must be True or False; got {value!r}.")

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
    formula = Formula(bool(shrink), bool(zero_adjust), by_detection=method == "w1", by_variance=method == "w2")
    # Shrinkage commutes with a factor common to a cell's ratios, so θ cancels and the depth can stay in.
    size, n_detected = weighted_means(counts, moments.log_depth, groups.codes, eta_squared * shrink, genes, formula)

    log_composition = np.log(size / counts.depth)
    solid = n_detected >= MIN_GENES
    if not solid.any():
        require_genes(counts, n_detected, method)
    if detrend:
        log_composition[solid] = _detrended(log_composition[solid], np.log(counts.depth[solid]), groups.take(solid))
    if not solid.all():
        warn(
            f"{counted((~solid).sum(), 'cell')} ({counts.name_cells(~solid)}) had fewer than {MIN_GENES} detected "
            f"genes, too few for method {method!r}, and got the mean composition factor of their group."
        )
        log_composition[~solid] = _group_means(log_composition, solid, groups)[groups.codes[~solid]]
    return Estimate(
        counts.depth * np.exp(log_composition),
        per_group={"theta": theta, "eta_squared": eta_squared},
        per_gene={"reference": proportions} | model.per_gene,
    )


w0, w1, w2, w3 = partial(estimate, "w0"), partial(estimate, "w1"), partial(estimate, "w2"), partial(estimate, "w3")


def _group_ratios(group_counts: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find θ, the mean of a group's ratios to the reference, and η², the variance of their logarithms."""
    theta, eta_squared = np.zeros((2, len(group_counts)))
    n_genes = np.count_nonzero(reference)
    for group, totals in enumerate(group_counts):
        detected = np.flatnonzero(totals > 0)
        ratios = totals[detected] / (totals.sum() * reference[detected])
        theta[group] = ratios.sum() / n_genes
        if len(ratios) > 1:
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


def _group_means(values: np.ndarray, solid: np.ndarray, groups: Groups) -> np.ndarray:
    """Average over each group's solid cells, or over all solid cells for a group that has none."""
    sums, sizes = np.bincount(groups.codes, values * solid), np.bincount(groups.codes, solid)
    return np.divide(sums, sizes, where=sizes > 0, out=np.full(len(groups), values[solid].mean()))
