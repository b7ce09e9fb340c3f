"""A fitted model, applied to a table with other parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from .._report import counted, some, warn
from ._ranks import lineage_prefixes
from ._tree import find_names

if TYPE_CHECKING:
    from ._samples import Samples
    from ._tree import Tree
    from ._vectors import Floats, Integers


class Model(NamedTuple):
    """All that a prediction takes."""

    tree: Tree
    coef: Floats  # of each node: for a clade, what a new part in it gets
    covariate_coef: pd.Series
    intercept: float
    power: float
    depth: float  # at which the power is taken
    is_logistic: bool

    def place(self, names: pd.Index, ranks: pd.DataFrame) -> tuple[Integers, np.ndarray]:
        """Return the node whose coefficient each part takes, and whether it was matched by name."""
        tree, root = self.tree, len(self.tree.parents) - 1
        leaf = find_names(names, tree.names[: tree.n_leaves], "the model")
        clade = np.full(len(names), root)
        for labels in (*lineage_prefixes(ranks), names):
            found = np.array([tree.places.get(label, -1) for label in labels])
            clade = np.where(found >= 0, found, clade)
        is_matched = leaf >= 0
        if not is_matched.any() and np.all(clade == root):
            raise ValueError(
                f"No part ({some(names)}) is among the model's ({some(tree.names[: tree.n_leaves])}) or in one of its "
                "clades. Name the parts alike in both, or give both the columns of `.var` that were the `tree`."
            )
        # A revised taxonomy gives a coarser clade that still holds the leaf; another numbering does not.
        elsewhere = is_matched & ~_is_under(tree, np.maximum(leaf, 0), clade)
        if elsewhere.sum() > is_matched.sum() / 2:
            warn(
                f"The model has another lineage for {counted(elsewhere.sum(), 'part')} of the same name "
                f"({some(names[elsewhere])}), so each study seems to have numbered its own. Matching by clade alone."
            )
            is_matched[:] = False
        return np.where(is_matched, leaf, clade), is_matched

    def under(self, nodes: Integers) -> np.ndarray:
        """Mark the leaves that are among some nodes, or under one of them other than the root."""
        marked = np.isin(np.arange(len(self.tree.parents)), nodes)
        marked[-1] = False
        for node in range(len(marked) - 2, -1, -1):
            marked[node] |= marked[self.tree.parents[node]]
        return marked[: self.tree.n_leaves]

    def predict(self, samples: Samples, nodes: Integers) -> Floats:
        """Predict the outcome, or the probability of the second class, given the node of each part."""
        proportions, covariates, _ = samples.raised(self.power, self.depth)
        linear = proportions @ self.coef[nodes] + covariates @ self.covariate_coef.to_numpy() + self.intercept
        return expit(linear) if self.is_logistic else linear


def _is_under(tree: Tree, nodes: Integers, clades: Integers) -> np.ndarray:
    """Tell for each node whether it is in its clade. Every node comes before its parent."""
    while (below := nodes < clades).any():
        nodes = np.where(below, tree.parents[nodes], nodes)
    return nodes == clades
