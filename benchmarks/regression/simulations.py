"""The simulated data of Li, Li and Chen (Biometrics 2023), and random trees."""

import numpy as np
from scipy.special import softmax

from sc_wrench.regression import Tree


def logistic_normal(rng, n, p):
    return softmax(np.column_stack([rng.normal(size=(n, p - 1)), np.zeros(n)]), axis=1)


def truncate(X, threshold):
    kept = np.where(threshold > X, 0, X)
    return kept / kept.sum(axis=1, keepdims=True)


def add_noise(rng, signal, snr=1):
    return signal + rng.normal(scale=signal.std() / np.sqrt(snr), size=len(signal))


def study_two_tree(p):
    """Ten equal clades, in pairs, under nodes that hold 40%, 40% and 20% of the leaves."""
    tenth = np.arange(p) // (p // 10)
    return Tree.from_ranks(np.column_stack([tenth // 4, tenth // 2, tenth]))


def study_two_coef(rng, p):
    return np.append(np.repeat([1, -2, 0.5, 2], np.array([2, 1, 1, 4]) * p // 10), rng.normal(size=p // 5))


def taxonomy_like_tree(rng, p):
    """Four ranks, each of which cuts the one above at random into about three times as many clades."""
    cuts = rng.permutation(np.arange(1, p))
    ranks = [np.searchsorted(np.sort(cuts[: max(p // size, 1)]), np.arange(p), "right") for size in (200, 60, 20, 6)]
    return Tree.from_ranks(np.column_stack(ranks))


def study_two(rng, n, p):
    X = logistic_normal(rng, n, p)
    return truncate(X, 0.5 / p), add_noise(rng, X @ study_two_coef(rng, p))


def ancestry(tree):
    """The matrix A of beta = A gamma: leaves × nodes, without the root."""
    A = np.eye(tree.n_leaves, len(tree.parents))
    for node, parent in enumerate(tree.parents[:-1]):
        A[:, parent] += A[:, node]
    return A[:, :-1]
