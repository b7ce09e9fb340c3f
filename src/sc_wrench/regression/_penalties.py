"""The five penalties: where each one's path starts, and what solves it."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np

from .._report import some
from ._es import es_dual_norm, solve_es
from ._group_weights import group_dual_norm
from ._l1 import solve_l1
from ._newton import solve_groups
from ._vectors import Floats, Solution

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._tree import Tree

PenaltyName: TypeAlias = Literal["es", "l1", "cl2", "dl2", "ridge"]


class Penalty(NamedTuple):
    """A penalty, bound to its tree if it uses one."""

    name: PenaltyName
    tree: Tree | None
    greatest_strength: Callable[[Floats, Floats], float]
    solve: Callable[[Floats, Floats, Floats, float, int], Solution]
    degree: int = 1  # of homogeneity; strengths span this many times the decades


def choose_penalty(given: PenaltyName | None, tree: Tree | None) -> Penalty:
    """Return the penalty of that name, in any letter case; by default `cl2` with a tree and `es` without."""
    name = cast("PenaltyName", ("es" if tree is None else "cl2") if given is None else str(given).lower())
    if name not in get_args(PenaltyName):
        raise ValueError(f"There is no penalty {given!r}. Choose one of {some(get_args(PenaltyName))}.")
    if name == "es":
        return Penalty(name, None, _es_greatest_strength, solve_es)
    if name == "ridge":
        return Penalty(name, None, _ridge_greatest_strength, _solve_ridge, degree=2)
    if tree is None:
        raise ValueError(f"The penalty {name!r} needs a hierarchy of the parts. Pass `tree`, or use 'es' or 'ridge'.")
    if name == "l1":
        return Penalty(name, tree, lambda design, y: np.abs(design @ y).max(), solve_l1)
    group = tree.parents[:-1] - tree.n_leaves
    enclosing = np.append(group[tree.n_leaves :], -1)
    if name == "cl2":
        enclosing[:] = -1
    solve = partial(solve_groups, group=group, enclosing=enclosing)
    return Penalty(name, tree, lambda design, y: group_dual_norm(design @ y, group, enclosing), solve)


def _es_greatest_strength(design: Floats, y: Floats) -> float:
    correlation = design @ y
    return es_dual_norm(correlation, np.argsort(-correlation))


def _ridge_greatest_strength(design: Floats, y: Floats) -> float:
    """No strength zeroes a ridge fit, so start where it keeps 1% of the leading singular direction."""
    return 100 * np.linalg.eigvalsh(design.T @ design)[-1]


def _solve_ridge(design: Floats, y: Floats, strengths: Floats, tol: float, max_iter: int) -> Solution:
    """Solve in closed form. The design's rows sum to zero, so the coefficients do, and need no centring."""
    variances, axes = np.linalg.eigh(design.T @ design)
    reached = variances > variances[-1] * len(y) * np.finfo(float).eps
    coef = (y @ axes * reached / (variances.clip(0) + strengths[:, None])) @ axes.T @ design.T
    residuals = y - coef @ design
    objective = (np.sum(residuals**2, axis=1) + strengths * np.sum(coef**2, axis=1)) / 2
    gap = np.sum((residuals @ design.T - strengths[:, None] * coef) ** 2, axis=1) / (2 * strengths)
    return Solution(coef, objective, gap, np.ones(len(strengths), np.int64))
