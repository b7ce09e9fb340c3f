"""Each group's mean proportions and its genes' overdispersions, by moments."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..._jit import kernel
from ._linear import unbiased, weighted_sums

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._counts import Block

PRIOR_CELLS = 8.0  # an overdispersion is shrunk toward the next level up, with the weight of this many cells
WELL_COUNTED = 5.0  # the mean count above which a gene says much about the typical overdispersion
LEAST_DISPERSION, UNMEASURED_DISPERSION = 1e-3, 0.01


@dataclass(frozen=True)
class Profile:
    """A weighted sum of cells, scaled so that its sampling variance equals its mean, as that of a count does."""

    counts: np.ndarray
    raw_dispersion: np.ndarray
    size: np.ndarray
    cell_weights: np.ndarray

    @cached_property
    def total(self) -> float:
        """The sum's size factor."""
        return float((self.cell_weights * self.size).sum())

    @cached_property
    def effective_cells(self) -> float:
        """By how much the sum divides biological variance."""
        return self.total**2 / float(np.square(self.cell_weights * self.size).sum())

    @property
    def proportions(self) -> np.ndarray:
        """Expected counts for each unit of size factor."""
        return self.counts / np.float32(self.total)

    @cached_property
    def to_means(self) -> np.float32:
        """The factor from `counts` to the expected counts in a cell of average size."""
        return np.float32(self.size.mean() / self.total)

    @property
    def means(self) -> np.ndarray:
        """Expected counts in a cell of average size."""
        return self.counts * self.to_means


def add_moments(block: Block, moments: np.ndarray, size: np.ndarray, cell_weights: np.ndarray) -> None:
    """Add weighted sums of y and of y(y - 1)/size. A count of 1 says nothing of dispersion, and adds 0 there."""
    _add_moments(block.indptr, block.indices, block.data, np.array(size), np.array(cell_weights), moments)


def from_moments(moments: np.ndarray, size: np.ndarray, cell_weights: np.ndarray) -> Profile:
    """Solve the moments for each gene's overdispersion."""
    profile = Profile(np.empty(len(moments), np.float32), np.empty(len(moments), np.float32), size, cell_weights)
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
    means, weights = np.zeros((2, len(profiles[0].counts)), np.float32)
    for p in profiles:
        _average_well_counted(p.raw_dispersion, p.counts, p.to_means, len(p.size) - 1, means, weights)
    if not weights.any():
        return UNMEASURED_DISPERSION
    return max(weighted_median(means, weights), LEAST_DISPERSION)


def pooled_dispersion(profiles: Sequence[Profile]) -> np.ndarray:
    """Estimate each gene's overdispersion from all groups, shrunk toward the typical gene's."""
    typical, n_genes = np.float32(typical_dispersion(profiles)), len(profiles[0].counts)
    sums, weights = np.full(n_genes, PRIOR_CELLS * float(typical)), np.full(n_genes, PRIOR_CELLS)
    for p in profiles:
        _add_evidence(p.raw_dispersion, p.counts, p.to_means, len(p.size) - 1, typical, sums, weights)
    return np.maximum(sums / weights, 0).astype(np.float32)


def shrink(profile: Profile, prior: np.ndarray) -> np.ndarray:
    """Shrink one group's overdispersions toward `prior`."""
    shrunk = np.empty_like(prior)
    _shrink(profile.raw_dispersion, profile.counts, profile.to_means, len(profile.size) - 1, prior, shrunk)
    return shrunk


@kernel
def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Bisect, to 0.1%, for the least positive value with no more than half of the weight above it."""
    low, high, half = 1e-12, 1e6, 0.0
    for i in range(len(values)):
        half += weights[i] / 2
    for _ in range(16):
        middle, above = math.sqrt(low * high), 0.0
        for i in range(len(values)):
            above += weights[i] if values[i] > np.float32(middle) else 0.0
        low, high = (middle, high) if above > half else (low, middle)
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
def _average_well_counted(
    raw: np.ndarray, counts: np.ndarray, to_means: np.float32, freedom: int, means: np.ndarray, weights: np.ndarray
) -> None:
    for gene in range(len(raw)):
        mean = counts[gene] * to_means
        weight = np.float32(freedom) * (mean / (mean + np.float32(WELL_COUNTED))) ** 2
        weights[gene] += weight
        means[gene] += (raw[gene] - means[gene]) * weight / (weights[gene] + np.float32(1e-30))


@kernel
def _evidence(raw: np.float32, mean: np.float32, freedom: int, prior: np.float32) -> np.float32:
    """Count a cell as evidence only so far as overdispersion, not sampling, makes the gene's variance."""
    excess = mean * (raw if raw > prior else prior)
    return np.float32(freedom) * (excess / (np.float32(1) + excess)) ** 2


@kernel
def _add_evidence(
    raw: np.ndarray,
    counts: np.ndarray,
    to_means: np.float32,
    freedom: int,
    prior: np.float32,
    sums: np.ndarray,
    weights: np.ndarray,
) -> None:
    for gene in range(len(raw)):
        weight = _evidence(raw[gene], counts[gene] * to_means, freedom, prior)
        sums[gene] += weight * raw[gene]
        weights[gene] += weight


@kernel
def _shrink(
    raw: np.ndarray, counts: np.ndarray, to_means: np.float32, freedom: int, prior: np.ndarray, shrunk: np.ndarray
) -> None:
    for gene in range(len(raw)):
        weight = _evidence(raw[gene], counts[gene] * to_means, freedom, prior[gene])
        value = prior[gene] + (raw[gene] - prior[gene]) * weight / (weight + np.float32(PRIOR_CELLS))
        shrunk[gene] = value if value > 0 else np.float32(0)
