"""One group against its reference, from their sums."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._jit import kernel
from .._thinning import log_and_slope, thinning
from ._sums import COUNT, LOG, LOG_OF_MANY, LOG_SQUARED, MANY, SEEN, SQUARE_OF_MANY, TWO_OR_MORE, Sums


class Comparison(NamedTuple):
    """The genes in `order`, from the highest score down, with their statistics. The shares are not reordered."""

    order: np.ndarray
    scores: np.ndarray
    p_values: np.ndarray
    adjusted: np.ndarray
    log2_changes: np.ndarray
    aucs: np.ndarray
    shares: np.ndarray
    reference_shares: np.ndarray


def compare(sums: Sums, group: int, reference: int | None, total: np.ndarray) -> Comparison:
    """Compare a group with another, or for None with the rest of the `total` over all groups."""
    own = sums.genes[group]
    theirs, overlap = (total, 1.0) if reference is None else (sums.genes[reference], 0.0)
    n_cells, kept = (
        (float(each[group]), float(each.sum() - each[group] if reference is None else each[reference]))
        for each in (sums.n_cells, sums.kept)
    )
    table = np.empty((6, len(own)))
    _compare_genes(own, theirs, overlap, n_cells, kept, table)
    order = np.argsort(-table[0].astype(np.float32))
    scores, p_values, changes, aucs = table[:4].take(order, axis=1)
    return Comparison(order, scores, p_values, _adjusted(p_values, table[4] + table[5]), changes, aucs, *table[4:])


@kernel
def _compare_genes(
    own: np.ndarray,
    theirs: np.ndarray,
    overlap: float,
    n_cells: tuple[float, float],
    kept: tuple[float, float],
    table: np.ndarray,
) -> None:
    # A group's mean count is as precise as a total over this many cells of the common depth.
    exposures = n_cells[0] ** 2 / kept[0], n_cells[1] ** 2 / kept[1]
    to_least = thinning(math.log(min(exposures) / exposures[0])), thinning(math.log(min(exposures) / exposures[1]))
    a, b = np.empty(own.shape[1]), np.empty(own.shape[1])
    for gene in range(len(own)):
        for which in range(len(a)):
            a[which] = own[gene, which] / n_cells[0]
            b[which] = max(theirs[gene, which] - overlap * own[gene, which], 0.0) / n_cells[1]
        score, p_value, change, auc = 0.0, 1.0, 0.0, 0.5
        if a[COUNT] + b[COUNT] > 0:
            score = _score(a, b, n_cells, kept)
            p_value = _two_sided(score, min(n_cells) - 1)
            change = log_and_slope(a[COUNT] * exposures[0], to_least[0])[0]
            change -= log_and_slope(b[COUNT] * exposures[1], to_least[1])[0]
            auc = _auc(a, b)
        table[0, gene], table[1, gene], table[2, gene], table[3, gene] = score, p_value, change / math.log(2), auc
        table[4, gene], table[5, gene] = min(a[SEEN], 1.0), min(b[SEEN], 1.0)


@kernel
def _score(a: np.ndarray, b: np.ndarray, n_cells: tuple[float, float], kept: tuple[float, float]) -> float:
    """Return Welch's t, with no variance below what that side would have if the two differed only in depth.

    A side with few reads of a gene, or without the few cells that are rich in it, would else seem very precise.
    """
    (n_a, n_b), n = n_cells, n_cells[0] + n_cells[1]
    squares_a, squares_b = n_a * (a[LOG_SQUARED] - a[LOG] ** 2), n_b * (b[LOG_SQUARED] - b[LOG] ** 2)
    counting = (n_a * a[SEEN] + n_b * b[SEEN]) ** 2 / (n * (n_a * a[COUNT] + n_b * b[COUNT]))  # for each unit of p
    biological = max((squares_a + squares_b) / (n - 2) - counting * (kept[0] + kept[1]) / n, 0.0)
    variance_a = max(squares_a / (n_a - 1), biological + counting * kept[0] / n_a)
    variance_b = max(squares_b / (n_b - 1), biological + counting * kept[1] / n_b)
    return (a[LOG] - b[LOG]) / math.sqrt(variance_a / n_a + variance_b / n_b)


@kernel
def _two_sided(t: float, freedom: float) -> float:
    """Return Student's tails, through Hill's (1970) normal deviate. scipy's would take longer than the pass."""
    if freedom == 1:
        return math.atan2(1, abs(t)) * 2 / math.pi
    y, b = (freedom - 0.5) * math.log1p(t * t / freedom), 48 * (freedom - 0.5) ** 2
    correction = ((((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3) / b
    return math.erfc((1 + correction) * math.sqrt(y / 2))


@kernel
def _auc(a: np.ndarray, b: np.ndarray) -> float:
    """Return the chance that a count of `a` exceeds one of `b`, ties halved. The logs of many reads count as normal."""
    lead = a[SEEN] - b[SEEN]
    lead += a[TWO_OR_MORE] * b[SEEN] - b[TWO_OR_MORE] * a[SEEN] + a[MANY] * b[TWO_OR_MORE] - b[MANY] * a[TWO_OR_MORE]
    both = a[MANY] * b[MANY]
    if both > 1e-6:
        mean_a, mean_b = a[LOG_OF_MANY] / a[MANY], b[LOG_OF_MANY] / b[MANY]
        variance = a[SQUARE_OF_MANY] / a[MANY] - mean_a**2 + b[SQUARE_OF_MANY] / b[MANY] - mean_b**2
        lead += both * math.erf((mean_a - mean_b) / math.sqrt(2 * max(variance, 1e-12)))
    return min(max(0.5 + lead / 2, 0.0), 1.0)


@kernel
def _adjusted(p_values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Take Benjamini and Hochberg's steps over the genes seen. The p-values rise from both ends, so none is sorted."""
    n_genes, n_tests = len(p_values), np.count_nonzero(seen)
    order, first, last = np.empty(n_genes, np.int64), 0, n_genes - 1
    for rank in range(n_genes):
        if p_values[first] <= p_values[last]:
            order[rank], first = first, first + 1
        else:
            order[rank], last = last, last - 1
    adjusted, least = np.ones(n_genes), 1.0
    for rank in range(n_tests, 0, -1):
        gene = order[rank - 1]
        least = min(least, p_values[gene] * n_tests / rank)
        adjusted[gene] = max(least, p_values[gene])
    return adjusted
