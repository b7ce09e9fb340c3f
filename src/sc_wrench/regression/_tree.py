"""The hierarchy of parts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._jit import kernel
from ._ranks import read_ranks, warn_if_reversed
from ._vectors import Floats, Integers, add_scaled

if TYPE_CHECKING:
    from collections.abc import Sequence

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

        kept = [node for node in upward if children[node] != 1]
        # The new number of each node or, if it is collapsed, of its nearest ancestor that is not.
        number = np.full(size + 1, -1)
        number[kept] = np.arange(len(kept))
        for node in reversed(upward[:-1]):
            if children[node] == 1:
                number[node] = number[above[node]]
        self.parents: Integers = np.append(number[above[kept[:-1]]], -1)
        self.names = np.array([*map(str, range(size) if names is None else names), "all"], dtype=object)[kept]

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
        for rank in columns:
            named, width = rank.codes >= 0, len(rank.categories)
            nodes, node_of_part = np.unique((deepest[named] + 1) * width + rank.codes[named], return_inverse=True)
            above, label = np.divmod(nodes, width)
            deepest[named] = len(names) + node_of_part
            parents.append(above - 1)
            names.extend(rank.categories[label])
        return cls(np.concatenate([deepest, *parents]), names)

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
