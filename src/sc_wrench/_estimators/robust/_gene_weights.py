"""Stage 1: a weighted total in place of library size, in which abundant and variable genes count for less."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._sums import moments, weighted_total

if TYPE_CHECKING:
    from ..._counts import Block

DOWN_WEIGHTING = 11.5  # times the root of the depth; inverse-variance weights, with the depth itself, are noisier
USUAL_BIAS = 0.146  # of library size, in natural logs: a weighted total with this standard error is trusted by half
GENE_CORRELATION = 0.0026  # between any two genes: it keeps that error from vanishing as genes grow in number
MILDER = 1.77  # sets the error at which weights of 1 / (1 + dispersion) take half of the total
CAP = 6.3  # times its mean share is the most that a gene counts for in one cell, as in a trimmed mean
PRIOR_DF = 4  # of variances, as in limma


class GeneWeights(NamedTuple):
    """A cell of depth d has the total Σ weights × min(counts, caps × d + FREE_COUNTS). `shares` are means over d."""

    weights: np.ndarray
    caps: np.ndarray
    shares: np.ndarray
    totals: np.ndarray
    trust: float  # from 0, where the total is too uncertain to improve on library size, to 1


def weigh_genes(block: Block, n_genes: int, cell_weight: np.ndarray) -> GeneWeights:
    """Weigh each gene inversely to the variance that it adds, as far as the resulting total can be trusted."""
    depth = np.exp(cell_weight @ np.log(block.depth))

    def dispersions(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each gene's mean share q, and its squared biological coefficient of variation φ, as in edgeR."""
        mean, square = moments(block, n_genes, totals, cell_weight, less=1)
        return mean, moderated(np.maximum(square / (mean**2 + 1e-300) - 1, 0), mean, cell_weight)

    def inverse_variance(share: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        weights = 1 / (1 + DOWN_WEIGHTING * np.sqrt(depth) * share * dispersion)
        return weights / (weights @ shares)

    shares, dispersion = dispersions(block.depth)
    mild = 1 / (1 + dispersion)
    # Beside a gene that swings, every other gene's share does. So measure again, against a first weighted total.
    share, dispersion = dispersions(weighted_total(block, inverse_variance(shares, dispersion), np.ones_like(shares)))
    strong = inverse_variance(share, dispersion)

    # With parts p of the total, its log has the variance Σ p² φ + ρ Σ p φ.
    parts = strong * share / (strong @ share)
    doubt = (parts**2 + GENE_CORRELATION * parts) @ dispersion / USUAL_BIAS**2
    # As that grows, abundant genes get their weight back, since the rare ones that stand in for them swing too.
    weights = strong + (MILDER * doubt) ** 2 * mild / (mild @ shares)
    caps = (CAP * (1 + doubt) * shares).astype(np.float32)
    totals = weighted_total(block, weights, caps)
    to_reads = depth / np.exp(cell_weight @ np.log(totals))
    return GeneWeights(weights * to_reads, caps, shares, totals * to_reads, 1 / (1 + doubt**3))


def moderated(dispersion: np.ndarray, shares: np.ndarray, cell_weight: np.ndarray) -> np.ndarray:
    """Squeeze the dispersions toward their median among the genes of above-average abundance."""
    prior = np.median(dispersion[shares >= (1 - 1e-6) * shares[shares > 0].mean()])
    n_cells = 1 / (cell_weight @ cell_weight)
    return (PRIOR_DF * prior + n_cells * dispersion) / (PRIOR_DF + n_cells)
