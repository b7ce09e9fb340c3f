"""The shift in composition that a stored model cannot explain, as that of a condition which it never saw."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._counts import Block, frozen
from .._shift import find_shift
from ._estimate import MIN_GENES
from .robust import StoredModel

MIN_ERROR = 0.01
MIN_EXPECTED_RATIO = 0.05  # to a gene's mean share; the axes are straight, and would cross zero
CHANCE = 2  # standard errors; a shift within them is left alone, and a larger one is shrunk
MAX_UNMENTIONED = 0.35  # half a log2


class Unexplained(NamedTuple):
    """What to add to the log sizes, and whether a large shift may remain."""

    shift: float
    is_unsettled: bool


def unexplained_shift(halves: np.ndarray, model: StoredModel, genes: np.ndarray) -> Unexplained:
    """Find the unchanged genes among the ratios of pooled to expected counts, given the pools of two halves.

    `genes` are the places of their columns in the model. The halves show how noisy the ratios are, and how far that
    noise drags their logarithms down.
    """
    if not halves.any(axis=1).all():
        return Unexplained(0.0, False)
    found, expected = _found_and_expected(np.vstack([halves.sum(axis=0), halves]), model, genes)
    if found.shape[1] < MIN_GENES:
        return Unexplained(0.0, False)
    whole, first, second = np.log((found + 0.5) / (expected + 0.5))
    counting = 1 / (expected[0] + 0.5)
    scatter = max(np.average((first - second) ** 2 / 4 - counting, weights=1 / (counting + 0.02)), 0)
    shift = find_shift(2 * whole - (first + second) / 2, np.sqrt(2 * counting + scatter))
    error = np.linalg.norm([shift.standard_error, 2 * scatter, MIN_ERROR])
    share = float(1 - (CHANCE * error / max(abs(shift.value), CHANCE * error)) ** 2)
    return Unexplained(share * shift.value, (1 - share) * abs(shift.value) > MAX_UNMENTIONED + 2 * scatter)


def _found_and_expected(pools: np.ndarray, model: StoredModel, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Place pools on the model's components, like deep cells, and return both counts for the genes of those."""
    rows = sp.csr_array(pools.astype(np.float32))
    block = Block(*frozen(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data, pools.sum(axis=1)))
    with np.errstate(invalid="ignore", divide="ignore"):  # a pool may have no gene with a weight
        totals, scores = map(np.nan_to_num, model.over(genes).totals_and_scores(block))
    _, ours, theirs = np.intersect1d(genes, model.axis_genes, assume_unique=True, return_indices=True)
    ratios = np.maximum(1 + scores @ model.loadings[theirs].T, MIN_EXPECTED_RATIO)
    return pools[:, ours], np.maximum(totals, 1e-9)[:, None] * model.shares[genes[ours]] * ratios
