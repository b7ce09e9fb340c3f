"""The shift in composition that a stored model cannot explain, as that of a condition which it never saw."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._counts import Block, frozen
from .._shift import find_shift
from ._estimate import MIN_GENES
from .robust import StoredModel
from .robust._sums import weighted_sums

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
    pairs = [_found_and_expected(pool, model, genes) for pool in (halves.sum(axis=0), *halves)]
    if len(pairs[0][0]) < MIN_GENES:
        return Unexplained(0.0, False)
    whole, first, second = (np.log((found + 0.5) / (expected + 0.5)) for found, expected in pairs)
    counting = 1 / (pairs[0][1] + 0.5)
    scatter = max(np.average((first - second) ** 2 / 4 - counting, weights=1 / (counting + 0.02)), 0)
    shift = find_shift(2 * whole - (first + second) / 2, np.sqrt(2 * counting + scatter))
    error = np.linalg.norm([shift.standard_error, 2 * scatter, MIN_ERROR])
    share = float(1 - (CHANCE * error / max(abs(shift.value), CHANCE * error)) ** 2)
    return Unexplained(share * shift.value, (1 - share) * abs(shift.value) > MAX_UNMENTIONED + 2 * scatter)


def _found_and_expected(pool: np.ndarray, model: StoredModel, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Place a pool on the model's axes, like one deep cell, and return both counts for the genes of those axes."""
    placing, present = model.over(genes), np.flatnonzero(pool)
    row = (
        np.array([0, len(present)]),
        present.astype(np.uint32),
        pool[present].astype(np.float32),
        pool.sum(keepdims=True),
    )
    sums = weighted_sums(Block(*frozen(*row)), placing.weights, placing.caps)[0] * pool.sum()
    steady, scores = sums[0], sums[1 : 1 + len(model.origin)] / (sums[0] or 1) - model.origin
    _, ours, theirs = np.intersect1d(genes, model.axis_genes, return_indices=True)
    ratios = np.maximum(1 + model.loadings[theirs] @ scores, MIN_EXPECTED_RATIO)
    return pool[ours], max(steady, 0) * model.shares[genes[ours]] * ratios
