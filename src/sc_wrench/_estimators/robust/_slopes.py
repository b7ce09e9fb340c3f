"""Stage 3: how the unchanged genes' share of the weighted total moves along each principal component."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._shift import find_shift
from ._gene_weights import USUAL_BIAS
from ._pools import Pools, sides

if TYPE_CHECKING:
    from ._components import Components
    from ._sums import Shares

MIN_SIGNAL = 0.05  # a fainter component is not worth a search
MIN_READS = 13  # genes with fewer are left out, but never more than half of all
STABLE = 0.033  # the variance along the components up to which a gene is as good as unchanged
REWEIGHTINGS = 3  # more change little
MAX_SPREAD = 0.437  # where even the stable genes have this standard deviation, the slopes count by half
OTHER_COMPONENTS = 0.4  # of a gene's mean variance along the others joins its error along one
SEARCHED, AVERAGED = 0.71, 0.49  # the parts of two estimates, each of which falls short of the slope
WITHIN_ERROR = 0.14  # a slope whose square is this part of its variance is halved


def find_slopes(
    components: Components, shares: Shares, cell_weight: np.ndarray, gene_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes, shrunk toward zero as far as no genes are stable, and their standard errors."""
    slopes, errors = np.zeros((2, len(components.signal)))
    used = np.flatnonzero(components.signal > MIN_SIGNAL)
    if not len(used):
        return slopes, errors
    signal, scores = components.signal[used], components.scores[:, used]

    # Each gene's log fold change for a unit of score, from the cells above and below the mean of each component.
    weights = sides(scores, cell_weight)
    pools, span = Pools.of(weights, shares), np.einsum("jk,jk->k", np.subtract(*np.hsplit(weights, 2)), scores)
    changes, reads = np.transpose([pools.log_changes(k, k + len(used)) for k in range(len(used))], (1, 2, 0))
    variances = 1 / reads + np.outer(components.dispersion, np.add(*np.split(1 / pools.n_cells, 2)))
    genes = (reads := np.median(reads, axis=1)) >= min(MIN_READS, np.median(reads))
    changes, variances = changes[genes] / span, variances[genes] / span**2

    stable = _stability(changes * np.sqrt(signal), 1 / (variances @ signal + STABLE))
    squares = np.square(changes - stable @ changes) * signal
    trust = 1 / (1 + (stable @ squares.sum(axis=1) / MAX_SPREAD**2) ** 2)

    # A gene that moves along the other components is unlikely to be unchanged along this one.
    elsewhere = (squares.sum(axis=1, keepdims=True) - squares) / np.maximum(signal.sum() - signal, 1)
    gene_errors = np.sqrt(variances + OTHER_COMPONENTS * elsewhere + 1e-6)
    searched, error = np.transpose([find_shift(*each)[:2] for each in zip(changes.T, gene_errors.T, strict=True)])

    # The search is noisy where no peak stands out. This is the slope of the total with stable genes weighted up.
    loadings, parts = components.loadings[genes][:, used] * signal, (gene_weights * components.mean)[genes]
    averaged = (_stability(loadings, parts) - parts / parts.sum()) @ loadings

    found = SEARCHED * signal * searched + AVERAGED * averaged
    slopes[used] = trust * found**3 / (found**2 + WITHIN_ERROR * error**2) / (1 + (error / USUAL_BIAS) ** 2)
    errors[used] = np.sqrt(error**2 + np.maximum(stable @ (squares - variances), 0) / 4)
    return slopes, errors


def _stability(points: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Weigh genes inversely to their squared distance from their weighted mean, as in a Cauchy M-estimate."""
    weights = prior / prior.sum()
    for _ in range(REWEIGHTINGS):
        weights = prior / (np.square(points - weights @ points).sum(axis=1) + STABLE)
        weights /= weights.sum()
    return weights
