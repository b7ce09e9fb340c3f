"""Where the unchanged genes lie among the genes' changes along all axes at once."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._constants import INDEPENDENT_GENES, RESOLUTION, SPIKE, USUAL_SHIFT, WELL_COUNTED
from ._pools import Pools, sides

if TYPE_CHECKING:
    from ._axes import Axes
    from ._shares import Shares

REWEIGHTINGS = 12


class Centre(NamedTuple):
    """How the unchanged genes' share moves with the scores, and axes × axes `doubt`, a root of its covariance."""

    slopes: np.ndarray
    doubt: np.ndarray


def find_centre(axes: Axes, shares: Shares, cell_weight: np.ndarray) -> Centre:
    """Find the densest spot among the genes' changes, and move toward it as far as it can be trusted."""
    if not len(axes.strength):
        return Centre(np.zeros(0), np.zeros((0, 0)))
    above, below = np.arange(2 * len(axes.strength)).reshape(2, -1)
    weights = sides(axes.scores, cell_weight)
    span = np.einsum("jk,jk->k", weights[:, above] - weights[:, below], axes.scores)
    pools = Pools.of(weights, shares)
    changes = pools.log_ratios(above, below).T / span
    metric = axes.reality * np.sqrt(axes.strength)
    metric /= metric.max()
    over_axes = np.tile(metric / metric.sum() / span**2, 2)
    sampling = over_axes @ pools.per_read / axes.mean
    noise = sampling + axes.dispersion * (over_axes @ pools.per_cell) + 1e-6
    prior = 1 / (np.square(noise + RESOLUTION) * (1 + WELL_COUNTED * sampling))
    prior /= prior.sum()

    weight = densest(changes * np.sqrt(metric), prior, noise * (metric.sum() + 1))
    gaps = changes - weight @ changes
    turn = np.linalg.eigh((gaps.T * prior) @ gaps * np.sqrt(np.outer(metric, metric)))[1]
    squares = np.square(gaps @ turn)
    slopes, spread, error = weight @ axes.loadings @ turn, majority_spread(squares, prior), weight**2 @ squares
    trust = (  # (7)
        slopes**2
        / (slopes**2 + 2 * INDEPENDENT_GENES * error + 1e-20)
        / (1 + (spread / USUAL_SHIFT**2) ** 4)
        / (1 + (INDEPENDENT_GENES * weight @ weight) ** 2)
    )
    core = weight**2 / prior / (weight @ (weight / prior))
    width = np.maximum(np.minimum(core @ squares, spread) - core @ noise, 0)
    return Centre(turn @ (trust * slopes), turn * np.sqrt(width / 4 + error))


def densest(points: np.ndarray, prior: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Weigh genes by their nearness to their own weighted mean, and more if noise explains the distance (6)."""
    reach, floor = SPIKE
    weight = prior
    for _ in range(REWEIGHTINGS):
        distance = np.square(points - weight @ points).sum(axis=1)
        weight = prior / (distance + RESOLUTION) * (floor + 1 / (1 + (distance / (reach * noise)) ** 4))
        weight /= weight.sum()
    return weight


def majority_spread(squares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a smooth two-fifths quantile of each column: small only if many genes agree with the centre."""
    spread = weight @ squares
    for _ in range(REWEIGHTINGS):
        spread *= np.square(weight @ (squares / (squares + spread + 1e-12)) / 0.6)
    return spread
