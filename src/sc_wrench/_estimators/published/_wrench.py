"""W0 to W3: weighted means of a cell's shrunken ratios to a reference."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..._report import some
from .._estimate import Estimate, UnsuitableDataError
from ._hurdle import hurdle_slopes
from ._means import Formula, Genes, weighted_means
from ._moments import gather_moments
from ._variance import gene_variances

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
        raise ValueError(f"`reference` must be 'mean' or 'pooled', not {reference!r}.")
    switches = {"shrink": shrink, "zero_adjust": zero_adjust, "variance_adjust": variance_adjust, "detrend": detrend}
    for name, value in switches.items():
        if value not in (True, False):
            raise ValueError(f"`{name}` must be True or False, not {value!r}.")

    moments = gather_moments(counts, groups)
    _refuse_unlinked(moments.group_counts > 0, groups)
    variance, slope = gene_variances(moments), hurdle_slopes(moments)
    proportions = moments.proportion if reference == "mean" else moments.group_counts.sum(axis=0)
    proportions = proportions / proportions.sum()
    theta, eta_squared = _group_ratios(moments.group_counts, proportions)

    seen = proportions > 0
    s2 = np.where(seen, variance, 1)
    genes = Genes(
        log_reference=np.log(np.where(seen, proportions, 1)),
        variance=s2,
        hurdle_slope=np.where(seen, slope, 0),
        weight=seen / s2 if method == "w3" else seen.astype(float),
        adjustment=np.exp(-s2 / 2) if variance_adjust else np.ones(len(s2)),
    )
    formula = Formula(bool(shrink), bool(zero_adjust), by_detection=method == "w1", by_variance=method == "w2")
    # θ and the depth divide every ratio before shrinkage and multiply it afterwards, so neither needs to enter.
    size = weighted_means(counts, moments.log_depth, groups.codes, eta_squared * shrink, genes, formula)
    return Estimate(
        _detrended(size, counts.depth, groups) if detrend else size,
        per_group={"theta": theta, "eta_squared": eta_squared},
        per_gene={"reference": proportions, "variance": variance, "hurdle_slope": np.where(seen, slope, np.nan)},
    )


w0, w1, w2, w3 = partial(estimate, "w0"), partial(estimate, "w1"), partial(estimate, "w2"), partial(estimate, "w3")


def _refuse_unlinked(detected: np.ndarray, groups: Groups) -> None:
    """Refuse groups that no chain of shared genes joins to the largest, as their ratios reflect only group sizes."""
    linked = reached = np.arange(len(groups)) == groups.sizes.argmax()
    while reached.any() and not linked.all():
        reached = ~linked & (detected & detected[reached].any(axis=0)).any(axis=1)
        linked = linked | reached
    if not linked.all():
        raise UnsuitableDataError(
            f"The groups {some(groups.names[~linked])} share no gene with {some(groups.names[linked])}, so this method "
            "cannot compare them. Use `method='robust'`, or normalize them apart."
        )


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


def _detrended(size: np.ndarray, depth: np.ndarray, groups: Groups) -> np.ndarray:
    """Move each cell, along its group's line of log composition factor on log depth, to the group's largest depth."""
    codes, log_depth = groups.codes, np.log(depth)
    deepest = np.full(len(groups), -np.inf)
    np.maximum.at(deepest, codes, log_depth)
    below = log_depth - deepest[codes]
    centred = below - (np.bincount(codes, below) / groups.sizes)[codes]
    squares, products = np.bincount(codes, centred**2), np.bincount(codes, centred * np.log(size / depth))
    slope = np.divide(products, squares, where=squares > 1e-12 * groups.sizes, out=np.zeros(len(groups)))
    return size * np.exp(-slope[codes] * below)
