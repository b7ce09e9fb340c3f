"""The error of a path on held-out samples."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, check_cv

from .._threads import in_threads
from ._problem import Problem, one_blas_thread, predict_path

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ._penalties import Penalty
    from ._samples import Samples
    from ._vectors import Floats, Integers

# On smaller tables, threads spend longer waiting for the interpreter than they save.
_THREADED_ENTRIES = 200_000
# A path goes on until its error is this many times its least. A plateau is not enough, since rare parts enter late.
_TURNED_UP = 1.05


class Curve(NamedTuple):
    """Mean squared errors, and whether the fits converged, as alphas × folds."""

    alphas: Floats
    errors: Floats
    converged: NDArray[np.bool_]


def make_folds(cv: Any, y: Floats, groups: ArrayLike | None, seed: int | None) -> list[tuple[Integers, Integers]]:
    """List the training and test rows. A number of folds means shuffled ones, which keep each group whole."""
    if groups is not None:
        if np.any(pd.isna(groups)):
            raise ValueError("`groups` has missing labels. Give every sample one.")
        groups = pd.factorize(np.asarray(groups))[0]
    if isinstance(cv, Integral):
        cv = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=seed)
    return list(check_cv(cv).split(y[:, None], y, groups))


def error_curve(
    samples: Samples,
    y: Floats,
    penalty: Penalty,
    folds: list[tuple[Integers, Integers]],
    alphas: Floats,
    *,
    lengthen: bool,
    tol: float,
    max_iter: int,
    n_jobs: int | None,
) -> Curve:
    """Cross-validate `alphas` and, if asked to `lengthen` them, up to as many again until the error turns up."""

    def evaluate(stretch: Floats) -> Curve:
        def hold_out(fold: tuple[Integers, Integers]) -> tuple[Floats, NDArray[np.bool_]]:
            train, test = fold
            path = Problem(samples.take(train), y[train], penalty).solve(stretch, tol, max_iter)
            return np.mean((predict_path(path, samples.take(test)) - y[test, None]) ** 2, axis=0), path.converged

        with one_blas_thread():
            results = list(in_threads(hold_out, folds, n_jobs if samples.proportions.size > _THREADED_ENTRIES else 1))
        errors, converged = zip(*results, strict=True)
        return Curve(stretch, np.column_stack(errors), np.column_stack(converged))

    curve = evaluate(alphas)
    further = alphas[1:] * (alphas[-1] / alphas[0]) if lengthen and len(alphas) > 3 else alphas[:0]
    while len(further) and (steps := _steps_to_go(curve.errors.mean(axis=1), most=len(alphas) // 3 + 1)):
        stretch, further = np.split(further, [steps])
        curve = Curve._make(map(np.concatenate, zip(curve, evaluate(stretch), strict=True)))
    return curve


def _steps_to_go(error: Floats, most: int) -> int:
    """Extrapolate to where the error has turned up, since the smallest alphas cost by far the most."""
    shortfall, rise = error.min() * _TURNED_UP - error[-1], error[-1] - error[-2]
    if shortfall <= 0:
        return 0
    return most if rise * most <= shortfall else int(shortfall / rise) + 2
