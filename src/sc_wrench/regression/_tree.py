"""The hierarchy of parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._jit import kernel
from .._report import counted, info, some
from ._newick import read_newick
from ._ranks import lineage_prefixes, read_ranks, warn_if_reversed
from ._vectors import Floats, Integers, add_scaled

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from numpy.typing import ArrayLike


class Tree:
    """A hierarchy whose leaves are the parts of a composition.

    A node with one child is collapsed into that child, and several roots are joined under a new one. Nodes are then
    numbered with the leaves first, every child before its parent, and the root last.

    Parameters
    ----------
    parents
        The parent of each node, or -1 for a root. The leaves come first, in the order of the parts.
    names
        A name for each node. By default, its position.

    Attributes
    ----------
    parents : numpy.ndarray
        The parent of each node that remains, and -1 for the root.
    names : numpy.ndarray
        The name of each node that remains.
    n_leaves : int
        The number of parts.
    has_names : bool
        Whether the leaves were named. Only those that were not are matched to parts by position.
    places : dict
        The node at which a new part would join, by its lineage or as a tip that was pruned.

    Examples
    --------
    >>> from sc_wrench.regression import Tree
    >>> Tree([3, 3, -1, -1]).parents
    array([ 3,  3,  4,  4, -1])
    """

    def __init__(self, parents: ArrayLike, names: Sequence[str] | None = None) -> None:
        given = np.asarray(parents)
        size = given.size
        if given.ndim != 1 or given.dtype.kind not in "iu" or not size or given.min() < -1 or given.max() >= size:
            raise ValueError("`parents` must hold, for each node, the position of its parent, or -1 for a root.")
        if names is not None and len(names) != size:
            raise ValueError(f"There are {size} nodes but {len(names)} `names`. Give one for each node.")
        above = np.where(given < 0, size, given).astype(np.int64)
        children = np.bincount(above, minlength=size + 1)
        self.n_leaves = int(np.sum(children[:size] == 0))
        if children[: self.n_leaves].any():
            raise ValueError("The leaves must be the first nodes of `parents`, in the order of the parts.")

        upward, waiting = list(range(self.n_leaves)), children.tolist()
        for node in upward:
            if node < size:
                waiting[above[node]] -= 1
                if not waiting[above[node]]:
                    upward.append(above[node])
        if len(upward) <= size:
            raise ValueError("`parents` has a cycle. Every node must lead up to a root, whose parent is -1.")
        if np.all(above > np.arange(size)):
            upward.sort()  # a tree that was stored keeps its numbers

        kept = [node for node in upward if children[node] != 1]
        # The new number of each node or, if it is collapsed, of its nearest ancestor that is not.
        number = np.full(size + 1, -1)
        number[kept] = np.arange(len(kept))
        for node in reversed(upward[:-1]):
            if children[node] == 1:
                number[node] = number[above[node]]
        self.parents: Integers = np.append(number[above[kept[:-1]]], -1)
        self.names = np.array([*map(str, range(size) if names is None else names), "all"], dtype=object)[kept]
        self.has_names = names is not None
        self.places: dict[str, int] = {}
        # For each node given, the one that stands for its clade: itself or, if it is collapsed, a descendant.
        self._standing_for = number.copy()
        for node in upward[:-1]:
            if children[above[node]] == 1:
                self._standing_for[above[node]] = self._standing_for[node]

    @classmethod
    def from_ranks(cls, ranks: pd.DataFrame | ArrayLike) -> Tree:
        """Build the tree from a table of annotations.

        A name under different parents makes different nodes. A gap (a missing value, a blank, or a bare prefix such
        as ``g__``) is skipped, so parts are never joined only because neither has a name.

        Parameters
        ----------
        ranks
            One row for each part, and one column for each rank, from the coarsest to the finest. A column of whole
            lineages, such as ``k__Bacteria; p__Firmicutes``, is split at each ``;`` or ``|``.

        Examples
        --------
        >>> import pandas as pd
        >>> from sc_wrench.regression import Tree
        >>> ranks = pd.DataFrame({"lineage": ["T", "T", None]}, index=["CD4", "CD8", "platelet"])
        >>> Tree.from_ranks(ranks).names.tolist()
        ['CD4', 'CD8', 'platelet', 'T', 'all']
        """
        table = pd.DataFrame(ranks)
        names = list(map(str, table.index))
        parents, deepest = [np.empty(0, np.int64)], np.full(len(table), -1)
        named_ranks = read_ranks(table)
        columns = [rank for _, rank in named_ranks]
        warn_if_reversed(columns, [name for name, _ in named_ranks])
        lineages: list[str] = []
        for rank, prefixes in zip(columns, lineage_prefixes(table), strict=True):
            named, width = rank.codes >= 0, len(rank.categories)
            keys = (deepest[named] + 1) * width + rank.codes[named]
            nodes, one_part, node_of_part = np.unique(keys, return_index=True, return_inverse=True)
            lineages.extend(prefixes[named][one_part])
            above, label = np.divmod(nodes, width)
            deepest[named] = len(names) + node_of_part
            parents.append(above - 1)
            names.extend(rank.categories[label])
        tree = cls(np.concatenate([deepest, *parents]), names)
        tree.has_names = not table.index.equals(pd.RangeIndex(len(table)))
        tree.places = dict(zip(lineages, tree._standing_for[len(table) : -1].tolist(), strict=True))
        return tree

    @classmethod
    def from_newick(cls, source: str | PathLike[str]) -> Tree:
        """Read a phylogeny. Branch lengths and support values are not used.

        Parameters
        ----------
        source
            A Newick file with one tree, or its text.

        Examples
        --------
        >>> from sc_wrench.regression import Tree
        >>> Tree.from_newick("((CD4:0.1,CD8:0.2)T,B)lymphoid;").names.tolist()
        ['CD4', 'CD8', 'B', 'T', 'lymphoid']
        """
        return cls(*read_newick(source))

    def for_parts(self, names: Sequence[str]) -> Tree:
        """Return the tree with these leaves, in this order. Other tips are pruned, and a missing one is an error.

        Leaves that have only their positions for names take the names given.
        """
        parts, tips = pd.Index(names, dtype=object), self.names[: self.n_leaves]
        if np.array_equal(parts, tips):
            return self
        if not self.has_names and len(tips) == len(parts) and not parts.isin(tips).all():
            return Tree(self.parents, [*parts, *self.names[len(parts) :]])
        leaves = find_names(parts, tips, "the tree")
        if (leaves < 0).any():
            raise ValueError(
                f"The tree lacks {np.sum(leaves < 0):,} of the {len(parts):,} parts: {some(parts[leaves < 0])}. "
                f"Its tips are named like {some(tips, 3)}. Name them alike, or drop those parts from the table."
            )
        if len(np.unique(leaves)) < len(leaves):
            raise ValueError(f"Several parts are the same tip: {some(parts[pd.Index(leaves).duplicated()])}. Sum them.")
        if len(tips) > len(parts):
            info(f"    pruning {counted(len(tips) - len(parts), 'tip')} of the tree that the table does not have")
        tree = self.pruned(leaves)[0]
        tree.names[: len(parts)] = parts
        return tree

    def pruned(self, leaves: Integers) -> tuple[Tree, Integers]:
        """Return the tree of some leaves, in their order, and the number that each of its nodes has here."""
        is_kept = np.zeros(len(self.parents), bool)
        is_kept[leaves] = True
        for node, parent in enumerate(self.parents[:-1]):
            is_kept[parent] |= is_kept[node]
        kept = np.append(leaves, self.n_leaves + np.flatnonzero(is_kept[self.n_leaves :]))
        position = np.full(len(self.parents) + 1, -1)
        position[kept] = np.arange(len(kept))
        tree = Tree(position[self.parents[kept]], self.names[kept].tolist())
        place = tree._standing_for[position[:-1]]
        for node in np.flatnonzero(~is_kept)[::-1]:
            place[node] = place[self.parents[node]]
        lost = {self.names[tip]: tip for tip in np.flatnonzero(~is_kept[: self.n_leaves]).tolist()}
        tree.places = {label: int(place[node]) for label, node in (self.places | lost).items()}
        return tree, kept[np.unique(tree._standing_for[:-1], return_index=True)[1]]

    def means(self, values: Floats) -> Floats:
        """Average values of the leaves, along the last axis, over the leaves under each node."""
        totals = np.zeros((len(self.parents), values.size // self.n_leaves + 1))
        totals[: self.n_leaves] = np.column_stack([values.T, np.ones(self.n_leaves)])
        sum_upward(totals, self.parents)
        return (totals[:, :-1] / totals[:, -1:]).T.reshape(*values.shape[:-1], -1)

    def common_ancestors(self, labels: Integers) -> Integers:
        """Return, for each label from 0 up, the lowest node above all the leaves that have it."""
        ancestors = np.full(labels.max() + 1, -1)
        for leaf, label in enumerate(labels):
            a, b = leaf, ancestors[label] if ancestors[label] >= 0 else leaf
            while a != b:
                a, b = self.parents[min(a, b)], max(a, b)
            ancestors[label] = a
        return ancestors

    def __repr__(self) -> str:
        return f"Tree({self.n_leaves} leaves, {len(self.parents) - self.n_leaves} inner nodes)"


def find_names(names: pd.Index, among: np.ndarray, owner: str) -> Integers:
    """Return the position of each name, or -1. Failing that name, it takes blanks for underscores, as Newick does."""
    if np.array_equal(names, among):
        return np.arange(len(names))
    found = np.full(len(names), -1)
    for spell in (str, lambda name: str(name).strip().replace("_", " ")):
        known, wanted = pd.Index(map(spell, among), dtype=object), pd.Index(map(spell, names[found < 0]), dtype=object)
        if len(ambiguous := wanted[wanted.isin(known[known.duplicated()])]):
            raise ValueError(f"In {owner}, several parts have the same name: {some(ambiguous)}. Make the names unique.")
        single = np.flatnonzero(~known.duplicated())
        found[found < 0] = np.append(single, -1)[known[single].get_indexer(wanted)]
    return found


@kernel
def sum_upward(values: Floats, parents: Integers) -> None:
    """Add each node's row to its parent's, from the leaves up. The root may be left out of `values`."""
    for node in range(len(parents) - 1):
        if parents[node] < len(values):
            add_scaled(values[parents[node]], 1.0, values[node])


@kernel
def sum_downward(values: Floats, parents: Integers, n_leaves: int) -> Floats:
    """For each row of `values`, which has a column for each node but the root, sum along the way to each leaf."""
    leaves, total = np.empty((len(values), n_leaves)), np.empty(len(parents))
    total[-1] = 0.0
    for k in range(len(values)):
        for node in range(len(parents) - 2, n_leaves - 1, -1):
            total[node] = total[parents[node]] + values[k, node]
        for leaf in range(n_leaves):
            leaves[k, leaf] = total[parents[leaf]] + values[k, leaf]
    return leaves
