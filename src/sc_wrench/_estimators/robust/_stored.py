"""A fitted model as plain arrays, and the factors that it gives to new cells, which may lack some of its genes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ..._blas import one_blas_thread
from ..._counts import Block, Counts
from ..._geometric import geometric_mean
from ..._labels import Groups, as_integers
from ..._report import some, warn
from .._estimate import Estimate
from . import _lanes as lanes
from ._clusters import Clusters
from ._model import Fit, Model, Placed
from ._pools import averaging
from ._sample import Sample, cell_weights

TRUSTED_LOADING = 0.9  # under 1, so that a component whose genes are all missing stays at its mean
RIDGE = 1  # in cells
MAX_GUESSED_LABELS = 128
MIN_VARIANCE = 0.01  # of the scores within a label
MIN_LABEL_ODDS = 0.01  # against the likeliest label; with less, a cell contradicts its own
NUMBERED = r"(?:^|, )\d+(?:, |$)"  # a label, or one of its columns


class Terms(NamedTuple):
    """What labels and covariates added to log size: an offset by label, and `(values - means) @ slopes`."""

    groups: Groups
    offsets: np.ndarray
    means: np.ndarray
    slopes: np.ndarray
    along: np.ndarray  # cells × covariates: each one's term


class StoredModel(NamedTuple):
    """All that new cells need. In these stored names, an axis is a component, and a kind a cluster."""

    steady_weights: np.ndarray
    caps: np.ndarray
    shares: np.ndarray  # each gene's mean share of the weighted total
    axis_genes: np.ndarray
    projection: np.ndarray
    loadings: np.ndarray
    origin: np.ndarray
    score_slopes: np.ndarray
    kind_centres: np.ndarray
    kind_frequencies: np.ndarray
    kind_variances: np.ndarray  # within, gene noise and read noise
    kind_offsets: np.ndarray
    labels: np.ndarray
    label_offsets: np.ndarray
    covariate_means: np.ndarray
    covariate_slopes: np.ndarray
    guessed_labels: np.ndarray  # the positions of those that a cell without a label may have
    label_support: np.ndarray  # (a constant, then components) × those labels: their log odds
    expected_terms: np.ndarray  # (clusters, then components) × covariates, for cells that lack one
    unit: np.ndarray  # the size that is a factor of 1
    typical_depth: np.ndarray
    trust: np.ndarray = np.array([1.0])  # the defaults are what format 2 left unsaid
    cap_slack: np.ndarray = np.array([0.02])

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> StoredModel:
        """Load the arrays, which may be on disk."""
        return cls(**{name: np.asarray(stored[name]) for name in cls._fields if name in stored})

    def covered(self, genes: np.ndarray) -> float:
        """Return the part of a typical cell's weighted total that lies in some genes."""
        parts = self.steady_weights * self.shares
        return float(parts[genes].sum() / parts.sum())

    @one_blas_thread()
    def over(self, genes: np.ndarray) -> Model:
        """Build the model for counts of these genes, in this order.

        A missing gene is expected to have `shares * (t + loadings @ (t z))` counts. That is linear in a cell's sums,
        so solving for the whole sums only changes the weights of the genes that are there.
        """
        n_sums = 1 + len(self.origin)
        weights = np.zeros((len(self.caps), n_sums))
        weights[:, 0], weights[self.axis_genes, 1:] = self.steady_weights, self.projection
        expected = np.zeros_like(weights)
        expected[self.axis_genes, 1:] = TRUSTED_LOADING * self.loadings
        expected[:, 0] = 1 - expected[:, 1:] @ self.origin
        expected *= self.shares[:, None]
        expected[genes] = 0
        completed = lanes.table(weights[genes] @ np.linalg.inv(np.eye(n_sums) - expected.T @ weights))
        reads_per_count = float(self.shares.sum() / self.shares[genes].sum())
        caps = (self.caps[genes] * reads_per_count).astype(np.float32)
        clusters = Clusters(self.kind_centres, self.kind_frequencies, *self.kind_variances)
        stages = self.origin, clusters, self.score_slopes, self.kind_offsets
        return Model(completed, caps, *stages, self.trust[0], reads_per_count, self.cap_slack[0])


@one_blas_thread()
def pack(fit: Fit, sample: Sample, placed: Placed, terms: Terms, size: np.ndarray, depth: np.ndarray) -> dict[str, Any]:
    """Lay out a model, with the final sizes and the depths of the cells that have counts."""
    model, axis_genes = fit.model, np.flatnonzero(fit.genes)
    shares = model.caps / (model.caps.astype(np.float64) @ model.weights[:, 0])
    shares[axis_genes] = fit.components.mean
    guessed, support = _discriminate(terms, sample, placed)
    stored = StoredModel(
        steady_weights=model.weights[:, 0].copy(),
        caps=model.caps,
        shares=shares.astype(np.float32),
        axis_genes=axis_genes,
        projection=model.weights[axis_genes, 1 : 1 + len(model.origin)],
        loadings=(fit.components.loadings * fit.components.signal).astype(np.float32),
        origin=model.origin,
        score_slopes=model.slopes,
        kind_centres=model.clusters.centres,
        kind_frequencies=model.clusters.frequencies,
        kind_variances=np.array([model.clusters.within, model.clusters.gene_noise, model.clusters.read_noise]),
        kind_offsets=model.offsets,
        labels=terms.groups.names.to_numpy(object),
        label_offsets=terms.offsets,
        covariate_means=terms.means,
        covariate_slopes=terms.slopes,
        guessed_labels=guessed,
        label_support=support,
        expected_terms=_regress(terms.along, sample, placed),
        unit=np.array([geometric_mean(size)]),
        typical_depth=np.array([geometric_mean(depth)]),
        trust=np.array([model.trust]),
        cap_slack=np.zeros(1),
    )
    return stored._asdict() | {"term_deviations": terms.along.std(axis=0)}  # which earlier models lack


@dataclass(frozen=True)
class Applied:
    """The estimator that gives new cells the factors of a stored model."""

    stored: StoredModel
    genes: np.ndarray  # the places of the counts' columns in the model
    covariates: np.ndarray
    run: float  # the mark of the model's call, with which these cells may be concatenated to its own
    labels_assumed: bool  # they were taken from columns that have the atlas's names, and may mean something else

    def __call__(self, counts: Counts, groups: Groups | None, rng: np.random.Generator) -> Estimate:
        """Make one pass. A label that the model lacks, or a NaN covariate, is predicted."""
        stored = self.stored
        guess = stored.label_support, stored.label_offsets[stored.guessed_labels], stored.expected_terms
        labels = as_integers(stored.labels)
        given = Groups.one(counts.n_cells) if groups is None else Groups(groups.codes, as_integers(groups.names))
        checked = given.names.str.contains(NUMBERED) & self.labels_assumed
        claimed = np.where(checked, labels[stored.guessed_labels].get_indexer(given.names), -1)
        placed = counts.map(partial(_size_and_terms, stored.over(self.genes), *guess), claimed[given.codes])
        unknown = _contradicted(given, placed[:, 1]) | (groups is None)
        offsets = np.where(unknown, np.nan, given.spread(labels, stored.label_offsets))[given.codes]
        known = np.column_stack([offsets, (self.covariates - stored.covariate_means) * stored.covariate_slopes])
        size = placed[:, 0] * np.exp(np.where(np.isfinite(known), known, placed[:, 2:]).sum(axis=1)) / stored.unit[0]
        return Estimate(size, details={"run": self.run}, typical_depth=float(stored.typical_depth[0]))


def _contradicted(groups: Groups, contradicts: np.ndarray) -> np.ndarray:
    """Mark the labels that most of their cells contradict. One or two cells may do so by chance."""
    if (marked := np.bincount(groups.codes, contradicts) > groups.sizes / 2 + 1).any():
        warn(
            f"The cells or samples labelled {some(groups.names[marked])} are unlike those with the same labels in "
            "`fitted_on`, as when clusters are numbered separately. Their labels are predicted from the counts "
            "instead. To use them all the same, name their columns as `groupby`."
        )
    return marked


def _discriminate(terms: Terms, sample: Sample, placed: Placed) -> tuple[np.ndarray, np.ndarray]:
    """Tell the commonest labels apart by their scores, as normals with one covariance."""
    if not terms.offsets.any():
        return np.zeros(1, np.int64), np.zeros((1 + placed.scores.shape[1], 1))
    present, codes = np.unique(terms.groups.codes[sample.cells], return_inverse=True)
    weight = cell_weights(sample.block.depth) + 1e-30
    means = averaging(codes, weight) @ placed.scores
    residuals = placed.scores - means[codes]
    within = (residuals.T * weight) @ residuals / weight.sum() + MIN_VARIANCE * np.eye(means.shape[1])
    sizes = terms.groups.sizes[present]
    kept = np.argsort(-sizes, kind="stable")[:MAX_GUESSED_LABELS]
    slopes = np.linalg.solve(within, means[kept].T)
    return present[kept], np.vstack([np.log(sizes[kept]) - (means[kept].T * slopes).sum(axis=0) / 2, slopes])


def _regress(terms: np.ndarray, sample: Sample, placed: Placed) -> np.ndarray:
    """Predict the covariates' terms from a cell's cluster and scores, by ridge regression."""
    if not terms.any():
        return np.zeros((placed.membership.shape[1] + placed.scores.shape[1], terms.shape[1]))
    common = slice(sample.n_common)
    features, weight = _features(placed)[common], cell_weights(sample.block.depth[common])
    weighted = features.T * (weight / weight.mean())
    system = weighted @ features + RIDGE * np.eye(features.shape[1])
    return np.linalg.solve(system, weighted @ terms[sample.cells[common]])


def _features(placed: Placed) -> np.ndarray:
    return np.column_stack([placed.membership, placed.scores])


def _size_and_terms(
    model: Model, support: np.ndarray, offsets: np.ndarray, expected: np.ndarray, block: Block, claimed: np.ndarray
) -> np.ndarray:
    """Give each cell its size, whether it contradicts the label `claimed` (-1 for none), and its predicted terms."""
    placed = model.place(block)
    chances = softmax(support[0] + placed.scores @ support[1:], axis=1)
    unlikely = chances[np.arange(len(claimed)), claimed] < MIN_LABEL_ODDS * chances.max(axis=1)
    contradicts = unlikely & (claimed >= 0) & (block.depth > 0)
    return np.column_stack([placed.size, contradicts, chances @ offsets, _features(placed) @ expected])
