"""What is learnt from a sample of cells without their labels, and how any one cell gets its factor from that."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._blas import one_blas_thread
from . import _lanes as lanes
from ._clusters import Clusters, find_clusters
from ._components import Components, find_components
from ._gene_weights import weigh_genes
from ._offsets import Comparison, group_offsets
from ._pools import Pools
from ._sample import Sample, cell_weights
from ._slopes import find_slopes
from ._sums import Shares, weighted_sums, weighted_total

if TYPE_CHECKING:
    from ..._counts import Block

N_GENES = 2000  # the most abundant; rarer ones add mostly counting noise
WELL_COUNTED = 128  # reads a sample: such genes are all used, since a choice among them would favour those that rose
CLUSTER_CAUTION = 3  # clusters are cut where the counts differ most, which inflates their differences
MIN_CORRECTION = 0.25  # keeps the factor of a cell positive, however far it lies from the fitted ones


class Placed(NamedTuple):
    """Cells under a model."""

    size: np.ndarray
    membership: np.ndarray
    scores: np.ndarray


class Model(NamedTuple):
    """A cell of depth d has the size d × (weighted total × (1 + scores @ slopes) / d)^trust × exp(cluster offset)."""

    weights: np.ndarray  # genes × LANES: in the total, and then in each score
    caps: np.ndarray  # the largest share of a cell's depth that each gene counts for
    origin: np.ndarray  # the scores of the mean composition
    clusters: Clusters
    slopes: np.ndarray
    offsets: np.ndarray  # of each cluster
    trust: float  # the power to which the ratio of size to depth is raised
    reads_per_count: float = 1  # above 1 where the counts lack some of the model's genes
    cap_slack: float = 0  # added to the caps in the total, by stored models of format 2

    def totals_and_scores(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Sum each cell's counts. An empty cell is taken as one typical read."""
        sums = weighted_sums(block, self.weights, self.caps) * block.depth[:, None]
        if self.cap_slack:
            sums[:, 0] = weighted_total(block, self.weights[:, 0], self.caps + self.cap_slack)
        sums[block.depth == 0, : 1 + len(self.origin)] = np.append(1, self.origin)
        return sums[:, 0], sums[:, 1 : 1 + len(self.origin)] / sums[:, :1] - self.origin

    @one_blas_thread()
    def place(self, block: Block) -> Placed:
        """Apply the model to each cell on its own."""
        totals, scores = self.totals_and_scores(block)
        membership, scores = self.clusters.posterior(scores, totals)
        return Placed(self.size(block.depth, totals, membership, scores), membership, scores)

    def size(self, depth: np.ndarray, totals: np.ndarray, membership: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Put the stages together."""
        corrected = totals * np.maximum(1 + scores @ self.slopes, MIN_CORRECTION)
        library_size = np.where(depth > 0, depth * self.reads_per_count, 1)
        return library_size * (corrected / library_size) ** self.trust * np.exp(membership @ self.offsets)


class Fit(NamedTuple):
    """A model, with what it takes to compare further groups of cells under it."""

    model: Model
    components: Components
    genes: np.ndarray  # the mask of those that the components and all comparisons use
    shares: Shares  # of the whole sample
    slope_errors: np.ndarray
    of_clusters: Comparison


@one_blas_thread()
def fit_model(sample: Sample, n_genes: int) -> Fit:
    """Learn the model from the cells that were drawn regardless of labels."""
    block = sample.block.first(sample.n_common)
    weight = cell_weights(block.depth)
    weight /= weight.sum()

    gene_weights, caps, abundance, totals, trust = weigh_genes(block, n_genes, weight)
    least = min(np.sort(abundance)[-N_GENES:][0], WELL_COUNTED / (weight @ totals))
    genes = abundance > least * (1 - 1e-9)  # ties stay together, so that order does not matter
    sampled = Shares.of(sample.block, genes, caps)
    shares = sampled._replace(capped=sampled.capped.first(sample.n_common), size=totals)

    components = find_components(shares, weight)
    slopes, slope_errors = find_slopes(components, shares, weight, gene_weights[genes])
    clusters = find_clusters(components, totals, weight)
    weights = lanes.table(gene_weights[:, None])
    weights[genes, 1 : 1 + len(slopes)] = components.projection
    origin = components.mean @ components.projection
    model = Model(weights, caps, origin, clusters, slopes, np.zeros(len(clusters.centres)), trust)

    membership, scores = clusters.posterior(components.scores, totals)
    corrected = shares._replace(size=model.size(block.depth, totals, membership, scores))
    pools = Pools.of(membership * weight[:, None], corrected)
    comparison = group_offsets(pools, clusters.centres, components, CLUSTER_CAUTION)
    return Fit(model._replace(offsets=comparison.offset), components, genes, sampled, slope_errors, comparison)
