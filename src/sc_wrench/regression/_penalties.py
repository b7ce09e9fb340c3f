"""The five penalties: what solves each."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, cast, get_args

import numpy as np

from .._report import some
from ._es import EsSolver
from ._l1 import L1Solver
from ._newton import GroupSolver
from ._ridge import RidgeSolver
from ._vectors import Floats, Solver

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._tree import Tree

PenaltyName: TypeAlias = Literal["es", "l1", "cl2", "dl2", "ridge"]


class Penalty(NamedTuple):
    """A penalty, bound to its tree if it uses one."""

    name: PenaltyName
    tree: Tree | None
    solver: Callable[[Floats, Floats], Solver]
    degree: int = 1  # of homogeneity; strengths span this many times the decades


def choose_penalty(given: PenaltyName | None, tree: Tree | None) -> Penalty:
    """Return the penalty of that name, in any letter case; by default `cl2` with a tree and `es` without."""
    name = cast("PenaltyName", ("es" if tree is None else "cl2") if given is None else str(given).lower())
    if name not in get_args(PenaltyName):
        raise ValueError(f"There is no penalty {given!r}. Choose one of {some(get_args(PenaltyName))}.")
    if name == "es":
        return Penalty(name, None, EsSolver)
    if name == "ridge":
        return Penalty(name, None, RidgeSolver, degree=2)
    if tree is None:
        raise ValueError(f"The penalty {name!r} needs a hierarchy of the parts. Pass `tree`, or use 'es' or 'ridge'.")
    if name == "l1":
        return Penalty(name, tree, L1Solver)
    group = tree.parents[:-1] - tree.n_leaves
    enclosing = np.append(group[tree.n_leaves :], -1)
    if name == "cl2":
        enclosing[:] = -1
    return Penalty(name, tree, partial(GroupSolver, group=group, enclosing=enclosing))
