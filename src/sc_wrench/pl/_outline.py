"""Cut a fitted tree down to the few rows that a plot can show."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..regression._tree import Tree
    from ..regression._vectors import Floats, Integers


@dataclass
class Branch:
    """A node that is shown or, if `is_rest`, all the children of that node that are not."""

    node: int
    leaves: Integers
    is_rest: bool = False
    children: list[Branch] = field(default_factory=list)

    def rows(self) -> list[Branch]:
        """List the branches that end here or below, from top to bottom."""
        return [row for child in self.children for row in child.rows()] or [self]

    def depth(self) -> int:
        """Count the forks on the longest way to a row."""
        return max((1 + child.depth() for child in self.children), default=0)


def outline(tree: Tree, coef: Floats, shares: Floats, max_rows: int) -> Branch:
    """Show every leaf if they fit, and otherwise the nodes that differ most from their parents, weighted by share."""
    parents, p, size = tree.parents, tree.n_leaves, len(tree.parents)
    weight, total = np.zeros(size), np.zeros(size)
    weight[:p] = shares + 1e-12
    total[:p] = weight[:p] * coef
    children: list[list[int]] = [[] for _ in range(size)]
    for node, parent in enumerate(parents[:-1]):
        weight[parent] += weight[node]
        total[parent] += total[node]
        children[parent].append(node)
    mean = total / weight
    contrast = np.abs(mean - mean[parents])

    shown, hidden_children, rows = {size - 1}, [len(below) for below in children], 1
    for candidate in np.argsort(-(weight * contrast**2)[:-1], kind="stable"):
        if p > max_rows and contrast[candidate] <= 1e-9 * np.ptp(coef):
            continue
        chain = [candidate]
        while chain[-1] not in shown:
            chain.append(parents[chain[-1]])
        # Each node brings a row, and its parent keeps one for as long as it has a hidden child.
        added = sum(hidden_children[parent] > 1 for parent in chain[1:])
        if rows + added <= max_rows:
            rows += added
            shown.update(chain)
            for parent in chain[1:]:
                hidden_children[parent] -= 1

    def leaves_under(nodes: list[int]) -> Integers:
        found = list(nodes)
        for node in found:
            found.extend(children[node])
        return np.array([node for node in found if node < p])

    def grow(node: int) -> Branch:
        hidden = [child for child in children[node] if child not in shown]
        branch = Branch(node, leaves_under([node]))
        if len(hidden) < len(children[node]):
            branch.children = [grow(child) for child in children[node] if child in shown or len(hidden) == 1]
            branch.children.sort(key=lambda child: -mean[child.node])
            if len(hidden) > 1:
                branch.children.append(Branch(node, leaves_under(hidden), is_rest=True))
        return branch

    return grow(size - 1)
