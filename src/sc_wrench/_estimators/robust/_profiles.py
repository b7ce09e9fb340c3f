"""Each group's mean proportions and its genes' overdispersions, by moments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._jit import kernel
from ._linear import unbiased, weighted_sums

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._counts import Block

PRIOR_CELLS = 8.0  # an overdispersion is shrunk toward the next level up, with the weight of this many cells
WELL_COUNTED = 5.0  # the mean count above which a gene says much about the typical overdispersion
LEAST_DISPERSION, UNMEASURED_DISPERSION = 1e-3, 0.1


@dataclass(frozen=True)
class Profile:
    """A weighted sum of cells, scaled so that its sampling variance equals its mean, as that of a count does."""

    counts: np.ndarray
    raw_dispersion: np.ndarray
    size: np.ndarray
    cell_weights: np.ndarray

    @property
    def total(self) -> float:
        """The sum's size factor."""
        return float((self.cell_weights * self.size).sum())

    @property
    def effective_cells(self) -> float:
        """By how much the sum divides biological variance."""
        return self.total**2 / float(np.square(self.cell_weights * self.size).sum())

    @property
    def proportions(self) -> np.ndarray:
        """Expected counts for each unit of size factor."""
        return self.counts / np.float32(self.total)

    @property
    def means(self) -> np.ndarray:
        """Expected counts in a cell of average size."""
        return self.counts * np.float32(self.size.mean() / self.total)


def add_moments(block: Block, moments: np.ndarray, size: np.ndarray, cell_weights: np.ndarray) -> None:
    """Add weighted sums of y and of y(y - 1)/size. A count of 1 says nothing of dispersion, and adds 0 there."""
    _add_moments(block.indptr, block.indices, block.data, np.array(size), np.array(cell_weights), moments)


def from_moments(moments: np.ndarray, size: np.ndarray, cell_weights: np.ndarray) -> Profile:
    """Solve the moments for each gene's overdispersion."""
    profile = Profile(*np.empty((2, len(moments)), np.float32), size, cell_weights)
    _solve_moments(moments, profile.total, profile.effective_cells, profile.counts, profile.raw_dispersion)
    return profile


def summarize(
    block: Block, n_genes: int, size: np.ndarray, cell_weights: np.ndarray, cells: np.ndarray | slice = slice(None)
) -> Profile:
    """Sum some of a block's cells."""
    moments, chosen = np.zeros((n_genes, 2)), np.zeros(len(size))
    chosen[cells] = cell_weights[cells]
    add_moments(block, moments, size, chosen)
    return from_moments(moments, size[cells], cell_weights[cells])


def fit_profile(block: Block, n_genes: int) -> Profile:
    """Take two rounds: a few genes that swing distort depth, and with it every overdispersion of the first."""
    n_cells = len(block.depth)
    first = summarize(block, n_genes, block.depth.copy(), np.ones(n_cells))
    means, proportions = first.means, first.proportions
    weights = 1 / (1 + shrink(first, np.full(n_genes, typical_dispersion([first]), np.float32)) * means)
    size = weighted_sums(block, np.zeros(n_cells), unbiased(weights, proportions)[None], proportions[None])
    size *= np.exp(np.log(block.depth / size).mean())
    # A deep cell counts for more only so far as the noise is from sampling.
    information = means * weights
    sampling_share = (information * weights).sum(dtype=np.float64) / information.sum(dtype=np.float64)
    cell_weights = 1 / (sampling_share * size.mean() + (1 - sampling_share) * size)
    cell_weights *= (cell_weights * size).sum() / (cell_weights**2 * size).sum()
    return summarize(block, n_genes, size, cell_weights)


def typical_dispersion(profiles: Sequence[Profile]) -> float:
    """Take the median overdispersion of the well-counted genes."""
    sums, weights = np.zeros((2, len(profiles[0].counts)), np.float32)
    for profile in profiles:
        means = profile.means
        weight = np.float32(len(profile.size) - 1) * np.square(means / (means + WELL_COUNTED))
        sums += weight * profile.raw_dispersion
        weights += weight
    if not weights.any():
        return UNMEASURED_DISPERSION
    return max(weighted_median(np.maximum(sums, 0) / np.maximum(weights, 1e-30), weights), LEAST_DISPERSION)


def pooled_dispersion(profiles: Sequence[Profile]) -> np.ndarray:
    """Estimate each gene's overdispersion from all groups, shrunk toward the typical gene's."""
    prior = np.full(len(profiles[0].counts), typical_dispersion(profiles), np.float32)
    return _shrink_together(profiles, prior)


def shrink(profile: Profile, prior: np.ndarray) -> np.ndarray:
    """Shrink one group's overdispersions toward `prior`."""
    return _shrink_together([profile], prior)


def _shrink_together(profiles: Sequence[Profile], prior: np.ndarray) -> np.ndarray:
    sums, weights = PRIOR_CELLS * prior.astype(np.float64), np.full(len(prior), PRIOR_CELLS)
    for profile in profiles:
        _add_evidence(profile.raw_dispersion, profile.means, len(profile.size) - 1, prior, sums, weights)
    return np.maximum(sums / weights, 0).astype(np.float32)


@kernel
def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Bisect for the least value with no more than half of the weight above it. Values are not negative."""
    low = high = half = 0.0
    for i in range(len(values)):
        high = max(high, values[i])
        half += weights[i] / 2
    for _ in range(40):
        middle, above = np.float32((low + high) / 2), 0.0
        for i in range(len(values)):
            above += weights[i] if values[i] > middle else np.float32(0)
        low, high = (middle, high) if above > half else (low, middle)
        if high - low <= 1e-3 * high:
            break
    return high


@kernel
def _add_moments(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    size: np.ndarray,
    cell_weights: np.ndarray,
    moments: np.ndarray,
) -> None:
    for row in range(len(size)):
        weight = cell_weights[row]
        if weight == 0 or size[row] == 0:
            continue
        scale = weight / size[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            value = np.float64(data[k])
            moments[indices[k], 0] += weight * value
            moments[indices[k], 1] += scale * value * (value - 1)


@kernel
def _solve_moments(
    moments: np.ndarray, total: float, effective_cells: float, counts: np.ndarray, dispersion: np.ndarray
) -> None:
    freedom = 1 - 1 / effective_cells
    for gene in range(len(counts)):
        count = moments[gene, 0]
        excess = (moments[gene, 1] * total - count * (count - 1)) / (count * count * freedom)
        counts[gene], dispersion[gene] = count, excess if count > 0 and freedom > 1e-9 else 0.0


@kernel
def _add_evidence(
    raw: np.ndarray, means: np.ndarray, freedom: int, prior: np.ndarray, sums: np.ndarray, weights: np.ndarray
) -> None:
    """Count a cell as evidence only so far as overdispersion, not sampling, makes the gene's variance."""
    for gene in range(len(raw)):
        excess = means[gene] * max(raw[gene], prior[gene])
        weight = freedom * (excess / (np.float32(1) + excess)) ** 2
        sums[gene] += weight * raw[gene]
        weights[gene] += weight
