"""The directions along which cells differ by more than noise: principal components of Pearson residuals."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._jit import kernel
from ..._threads import in_threads

if TYPE_CHECKING:
    from ..._counts import Block
    from ._profiles import Profile

N_GENES, LEAST_GENES = 1024, 10
CLIP = 3.0
POWER_STEPS, ROWS_PER_TASK = 4, 512
MARGIN = 1.15  # over the largest eigenvalue that noise would give


@dataclass(frozen=True)
class Residuals:
    """Clipped Pearson residuals of the best-counted genes."""

    column: np.ndarray  # each gene's column, or one past the last
    proportions: np.ndarray
    dispersion: float

    @classmethod
    def of(cls, profile: Profile, dispersion: float) -> Residuals:
        """Choose the genes."""
        genes = best_counted(profile.counts, least=max(len(profile.size) / 10, 5))
        column = np.full(len(profile.counts), len(genes), np.uint32)
        column[genes] = np.arange(len(genes))
        return cls(column, profile.proportions[genes], dispersion)

    def __call__(self, block: Block, size: np.ndarray | None = None) -> np.ndarray:
        """Return the cells' residuals and, in a last column, how much depth magnifies a fold change in them."""
        table = np.zeros((len(block.depth), len(self.proportions) + 1), np.float32)
        size = np.array(block.depth if size is None else size)
        _residuals(block.indptr, block.indices, block.data, size, self.column, self.proportions, self.dispersion, table)
        return table


@dataclass(frozen=True)
class Embedding:
    """A linear map from residuals to scores, and the variance that noise has in each direction."""

    loadings: np.ndarray
    origin: np.ndarray
    noise: float

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        """Score cells, on a scale that does not grow with their depth."""
        scores = np.empty((len(residuals), len(self.loadings)))
        _project(residuals, self.loadings, scores)
        return (scores - self.origin) / np.maximum(residuals[:, -1:], 1e-9)


class Embedded(NamedTuple):
    """An embedding and the cells that it was fitted to, with the precision of each cell's scores."""

    embedding: Embedding
    scores: np.ndarray
    precisions: np.ndarray


def best_counted(totals: np.ndarray, least: float = 0.0) -> np.ndarray:
    """Pick genes by a threshold, so that ties do not bring in the genes' order."""
    rank = len(totals) - N_GENES - 1
    return np.flatnonzero(totals > max(np.partition(totals, rank)[rank] if rank >= 0 else 0, least))


def embed(residuals: np.ndarray, proportions: np.ndarray, most: int, n_jobs: int | None) -> Embedded:
    """Keep up to `most` components of the standardized residuals that stand above the Marchenko–Pastur edge."""
    embedding = _fit_embedding(residuals, proportions, most, n_jobs)
    return Embedded(embedding, embedding(residuals), residuals[:, -1].astype(np.float64) ** 2)


def _fit_embedding(residuals: np.ndarray, proportions: np.ndarray, most: int, n_jobs: int | None) -> Embedding:
    n_cells, n_genes = len(residuals), len(proportions)
    most = min(most, n_cells - 2, n_genes - 1) if n_genes >= LEAST_GENES else 0
    if most < 1:
        return Embedding(np.empty((0, n_genes), np.float32), np.empty(0), 1.0)
    standardized, mean, scale = np.empty((n_cells, n_genes), np.float32), np.zeros(n_genes), np.zeros(n_genes)
    _standardize(residuals, standardized, mean, scale)
    # A start that is a function of the data, and no random draw, makes the result independent of the genes' order.
    phases = np.outer(np.sqrt(np.arange(2, most + 2)), 1e3 * np.log(proportions, dtype=np.float64))
    image, basis = np.cos(phases).astype(np.float32), np.empty((most, n_genes), np.float32)
    chunks = [standardized[start : start + ROWS_PER_TASK] for start in range(0, n_cells, ROWS_PER_TASK)]
    for _ in range(POWER_STEPS):
        _orthonormalize(image, basis)
        image = reduce(np.add, in_threads(lambda rows: _multiply_by_scatter(rows, basis), chunks, n_jobs))
    variances, rotation = np.linalg.eigh(np.einsum("ag,bg->ab", basis, image, dtype=np.float64) / n_cells)
    variances, rotation = variances[::-1], rotation[:, ::-1]

    left = 1 - np.arange(1, most + 1) / min(n_cells - 1, n_genes)
    noise = (n_genes - np.cumsum(variances)) / (n_genes * left)
    kept = int(np.logical_and.accumulate(variances > noise_edge(noise, n_genes, n_cells)).sum())
    loadings = np.einsum("ak,ag->kg", rotation[:, :kept], basis) * scale
    return Embedding(
        np.ascontiguousarray(loadings, np.float32), (loadings * mean).sum(axis=1), float(noise[max(kept - 1, 0)])
    )


def noise_edge(noise: np.ndarray | float, n_genes: int, n_cells: int, extra: float = 0.0) -> np.ndarray | float:
    """Give the variance that a direction must pass to be taken for signal."""
    return MARGIN * np.maximum(noise, 1e-6) * (1 + math.sqrt(n_genes / (n_cells - 1)) + extra) ** 2


@kernel
def _residuals(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    size: np.ndarray,
    column: np.ndarray,
    proportions: np.ndarray,
    dispersion: float,
    table: np.ndarray,
) -> None:
    one, clip, overdispersion = np.float32(1), np.float32(CLIP), np.float32(dispersion)
    for row in range(len(size)):
        line, scale, information = table[row], np.float32(max(size[row], 1e-9)), np.float32(0)
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            line[column[indices[k]]] = data[k]
        for gene in range(len(proportions)):
            mean = scale * proportions[gene]
            precision = one / (mean * (one + overdispersion * mean))
            residual = (line[gene] - mean) * np.sqrt(precision)
            line[gene] = clip if residual > clip else -clip if residual < -clip else residual
            information += mean * mean * precision
        line[-1] = math.sqrt(information)


@kernel
def _standardize(residuals: np.ndarray, result: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> None:
    n_cells, n_genes = result.shape
    for row in range(n_cells):
        for gene in range(n_genes):
            mean[gene] += residuals[row, gene]
            scale[gene] += np.float64(residuals[row, gene]) ** 2
    for gene in range(n_genes):
        mean[gene] /= n_cells
        variance = scale[gene] / n_cells - mean[gene] ** 2
        scale[gene] = 1 / math.sqrt(variance) if variance > 1e-6 else 0.0
    for row in range(n_cells):
        for gene in range(n_genes):
            result[row, gene] = (residuals[row, gene] - mean[gene]) * scale[gene]


@kernel
def _project(rows: np.ndarray, basis: np.ndarray, scores: np.ndarray) -> None:
    """Multiply by hand, since BLAS would start threads of its own beside ours. Four rows share each load."""
    last = len(rows) - 1
    for first in range(0, len(rows), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for k in range(len(basis)):
            a = b = c = d = np.float32(0)
            for gene in range(basis.shape[1]):
                loading = basis[k, gene]
                a += rows[first, gene] * loading
                b += rows[second, gene] * loading
                c += rows[third, gene] * loading
                d += rows[fourth, gene] * loading
            scores[first, k], scores[second, k], scores[third, k], scores[fourth, k] = a, b, c, d


@kernel
def _multiply_by_scatter(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    image, scores = np.zeros(basis.shape, np.float32), np.empty((len(rows), len(basis)))
    _project(rows, basis, scores)
    for first in range(0, len(rows), 2):
        second = min(first + 1, len(rows) - 1)
        for k in range(len(basis)):
            a, b = np.float32(scores[first, k]), np.float32(scores[second, k] * (second > first))
            for gene in range(basis.shape[1]):
                image[k, gene] += a * rows[first, gene] + b * rows[second, gene]
    return image


@kernel
def _orthonormalize(vectors: np.ndarray, basis: np.ndarray) -> None:
    """Run Gram–Schmidt. A vector that adds no direction becomes zero."""
    rest = np.empty(vectors.shape[1])
    for k in range(len(vectors)):
        before = after = 0.0
        for gene in range(len(rest)):
            rest[gene] = vectors[k, gene]
            before += rest[gene] ** 2
        for earlier in range(k):
            overlap = 0.0
            for gene in range(len(rest)):
                overlap += rest[gene] * basis[earlier, gene]
            for gene in range(len(rest)):
                rest[gene] -= overlap * basis[earlier, gene]
        for gene in range(len(rest)):
            after += rest[gene] ** 2
        scale = 1 / math.sqrt(after) if after > 1e-8 * before else 0.0
        for gene in range(len(rest)):
            basis[k, gene] = rest[gene] * scale
