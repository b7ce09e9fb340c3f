"""What is learnt from a sample of cells without their labels, and how any one cell gets its factor from that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._blas import one_blas_thread
from ._axes import Axes, find_axes
from ._centre import find_centre
from ._constants import CAP, N_GENES, SAMPLE_CELLS, WELL_COUNTED
from ._kinds import Kinds, find_kinds
from ._lanes import blank
from ._offsets import Comparison, group_offsets
from ._pools import Pools
from ._sample import Sample, cell_weights
from ._shares import Shares
from ._steady import abundant, steady_depth
from ._sums import weighted_sums

if TYPE_CHECKING:
    from ..._counts import Block

MIN_CORRECTION = 0.25  # keeps the factor of a cell positive, however far it lies from the fitted ones


class Placed(NamedTuple):
    """Cells under a model."""

    size: np.ndarray
    membership: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Model:
    """Each gene's weight in the steady depth and in each score, and the corrections that follow from the scores."""

    weights: np.ndarray  # genes × LANES
    caps: np.ndarray  # the largest share of a cell's depth that each gene counts for
    origin: np.ndarray  # the scores of the mean composition
    kinds: Kinds
    slopes: np.ndarray
    offsets: np.ndarray  # of each kind

    def place(self, block: Block) -> Placed:
        """Apply the model to each cell on its own (11). An empty cell is placed as if it had one typical read."""
        sums = weighted_sums(block, self.weights, self.caps).astype(np.float64)
        filled = block.depth > 0
        relative = np.where(filled, sums[:, 0], 1)
        steady = relative * np.where(filled, block.depth, 1)
        scores = (sums[:, 1 : 1 + len(self.origin)] / relative[:, None] - self.origin) * filled[:, None]
        membership, scores = self.kinds.place(scores, steady)
        return Placed(steady * self.correction(membership, scores), membership, scores)

    def correction(self, membership: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return what the steady depth is multiplied by."""
        return np.maximum(1 + scores @ self.slopes, MIN_CORRECTION) * np.exp(membership @ self.offsets)


@dataclass(frozen=True)
class Fit:
    """A model, with what it takes to compare further groups of cells under it."""

    model: Model
    axes: Axes
    genes: np.ndarray  # the mask of those that the axes and all comparisons use
    shares: Shares  # of the whole sample
    doubt: np.ndarray
    of_kinds: Comparison


@one_blas_thread()
def fit_model(sample: Sample, n_genes: int, n_jobs: int | None = None) -> Fit:
    """Learn the model from the cells that were drawn regardless of labels."""
    block = sample.block.first(sample.n_common)
    weight = cell_weights(block.depth)
    weight /= weight.sum()
    steady = steady_depth(block, n_genes, weight, n_jobs)
    caps = (CAP[0] * steady.shares * (weight @ (steady.size / block.depth))).astype(np.float32)
    # Picking the top few among genes that are all well counted would pick those that rose.
    well_counted = int(np.count_nonzero(steady.shares * (weight @ steady.size) > WELL_COUNTED))
    genes = abundant(steady.shares, max(N_GENES, min(well_counted, N_GENES * SAMPLE_CELLS // len(weight))))
    size = steady.size
    sampled = Shares.of(sample.block, genes, caps, sample.block.depth, n_jobs)
    shares = sampled._replace(capped=sampled.capped.first(sample.n_common), size=size)

    axes = find_axes(shares, weight)
    kinds = find_kinds(axes, size, weight)
    centre = find_centre(axes, shares, weight)
    weights = blank(n_genes)
    weights[:, 0], weights[genes, 1 : 1 + len(axes.strength)] = steady.weights, axes.projection
    model = Model(weights, caps, axes.mean @ axes.projection, kinds, centre.slopes, np.zeros(len(kinds.centres)))

    membership, scores = kinds.place(axes.scores, size)
    pools = Pools.of(membership * weight[:, None], shares._replace(size=size * model.correction(membership, scores)))
    offsets = group_offsets(pools, kinds.centres, axes)
    return Fit(replace(model, offsets=offsets.offset), axes, genes, sampled, centre.doubt, offsets)
