"""Each cell's weighted mean of adjusted ratios: a pass over the nonzeros, divided by the weight of all genes."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from ..._counts import Block, Counts
from ..._jit import kernel
from .._exp import exp
from .._logs import log_count, log_table

NODE_COUNTS = (16, 32, 64, 128, 256)
INTERPOLATION_TOLERANCE = 1e-10


class Formula(NamedTuple):
    """The parts of a ratio and of its weight that depend on the cell."""

    shrink: bool
    zero_adjust: bool
    by_detection: bool  # weigh by 1 / (1 − π)
    by_variance: bool  # weigh by the inverse of the ratio's variance, zeros included


class Genes(NamedTuple):
    """The model's parameters for each gene."""

    log_reference: np.ndarray
    variance: np.ndarray
    hurdle_slope: np.ndarray
    weight: np.ndarray  # the part that is the same in all cells; 0 leaves a gene out
    adjustment: np.ndarray  # multiplies the ratio


def weighted_means(
    counts: Counts, log_depth: np.ndarray, codes: np.ndarray, spread: np.ndarray, genes: Genes, formula: Formula
) -> np.ndarray:
    """Average count / reference over all genes, zeros included. `spread` is each group's η²."""
    excess = np.expm1(genes.variance)
    columns = genes.log_reference, genes.variance, genes.hurdle_slope, excess, genes.weight * genes.adjustment
    sums = counts.map(partial(_sum_block, np.column_stack(columns), formula), log_depth, spread[codes])
    if formula.by_detection or formula.by_variance:  # other weights have the same total in all cells
        sums /= _total_weights(log_depth, codes, spread, genes, excess, formula)
    return sums


def _sum_block(
    table: np.ndarray, formula: Formula, block: Block, log_depth: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    scratch, sums = np.empty((table.shape[1], block.longest_row)), np.empty(len(spread))
    _sum_rows(*block[:3], log_depth, spread, log_table(0.0), table, *formula, scratch, sums)
    return sums


def _total_weights(
    log_depth: np.ndarray, codes: np.ndarray, spread: np.ndarray, genes: Genes, excess: np.ndarray, formula: Formula
) -> np.ndarray:
    """Sum the weights of all genes at a few depths for each group, and interpolate to the cells."""
    if not formula.by_variance:
        spread, codes = spread[:1], np.zeros_like(codes)
    # Steep hurdles turn at small depths, which this scale stretches.
    scale = np.log(log_depth)
    middle, radius = (scale.max() + scale.min()) / 2, np.ptp(scale) / 2 + 1e-3
    for n_nodes in NODE_COUNTS:
        nodes = chebyshev.chebpts1(n_nodes)
        totals = np.empty((n_nodes, len(spread)))
        at = np.exp(middle + radius * nodes)
        _sum_weights(at, np.expm1(spread), genes.hurdle_slope, excess, genes.weight, *formula[1:], totals)
        coefficients = np.linalg.solve(chebyshev.chebvander(nodes, n_nodes - 1), np.log(totals))
        if np.abs(coefficients[-2:]).max() < INTERPOLATION_TOLERANCE:
            break
    angle = np.arccos((scale - middle) / radius)
    return np.exp(sum(row[codes] * np.cos(degree * angle) for degree, row in enumerate(coefficients)))


@kernel
def _weight(
    odds: float, gene_excess: float, group_excess: float, zero_adjust: bool, by_detection: bool, by_variance: bool
) -> float:
    """Weigh a ratio, given the odds π / (1 − π) of a zero, exp(s²) − 1 and exp(η²) − 1."""
    rarity = 1 + odds
    if not by_variance:
        return rarity if by_detection else 1.0
    excess = gene_excess + group_excess + gene_excess * group_excess
    return (1.0 if zero_adjust else rarity * rarity) / (odds + excess * rarity)


@kernel
def _sum_weights(
    log_depths: np.ndarray,
    group_excess: np.ndarray,
    slope: np.ndarray,
    excess: np.ndarray,
    weight: np.ndarray,
    zero_adjust: bool,
    by_detection: bool,
    by_variance: bool,
    totals: np.ndarray,
) -> None:
    odds = np.empty(len(slope))
    for node in range(len(log_depths)):
        for gene in range(len(slope)):
            odds[gene] = exp(slope[gene] * log_depths[node])
        for group in range(len(group_excess)):
            total, of_group = 0.0, group_excess[group]
            for gene in range(len(slope)):
                total += weight[gene] * _weight(
                    odds[gene], excess[gene], of_group, zero_adjust, by_detection, by_variance
                )
            totals[node, group] = total


@kernel
def _sum_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    log_depth: np.ndarray,
    spread: np.ndarray,
    logs: np.ndarray,
    table: np.ndarray,
    shrink: bool,
    zero_adjust: bool,
    by_detection: bool,
    by_variance: bool,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Copy a row's parameters side by side first, so that the arithmetic runs on vectors."""
    log_ratio, variance, slope, excess, multiplier = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for row in range(len(sums)):
        genes, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        for k in range(len(genes)):
            gene = genes[k]
            log_ratio[k] = log_count(values[k], logs, 0.0) - table[gene, 0]
            variance[k], slope[k] = table[gene, 1], table[gene, 2]
            excess[k], multiplier[k] = table[gene, 3], table[gene, 4]
        x, eta_squared = log_depth[row], spread[row]
        if shrink:
            weighted = precision = 0.0
            for k in range(len(genes)):
                variance[k] = 1 / (variance[k] + eta_squared)
                weighted += variance[k] * log_ratio[k]
                precision += variance[k]
            centre = weighted / precision
            for k in range(len(genes)):
                log_ratio[k] = centre + (log_ratio[k] - centre) * eta_squared * variance[k]
        if zero_adjust or by_detection or by_variance:
            group_excess = np.expm1(eta_squared)
            for k in range(len(genes)):
                odds = exp(slope[k] * x)
                weight = _weight(odds, excess[k], group_excess, zero_adjust, by_detection, by_variance)
                multiplier[k] *= weight * (1 + odds) if zero_adjust else weight
        total = 0.0
        for k in range(len(genes)):
            total += multiplier[k] * exp(log_ratio[k])
        sums[row] = total
