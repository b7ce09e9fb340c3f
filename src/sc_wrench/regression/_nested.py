"""Choose a model, test the whole procedure on samples that had no part in it, and see what recurs in resamples."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._report import counted
from ._cross_validation import (
    USUAL_POWER,
    CrossValidations,
    Curve,
    Folds,
    Rule,
    choose_power,
    fewest_steps,
    fit_in_threads,
    make_folds,
)
from ._penalties import choose_penalty
from ._problem import Problem, RelativeShiftPath, Task, predict_path, warn_unless_converged
from ._samples import Samples

if TYPE_CHECKING:
    from ._samples import Outcome
    from ._vectors import Floats, Integers

# Fifty alphas to a thousandth of the first, and at most as far again.
_ALPHAS = 50
_SHARES = 1e-3 ** (np.arange(2 * _ALPHAS - 1) / (_ALPHAS - 1))
# With fewer folds than this, leaving two out leaves too little to tune on.
_MIN_SHARED_FOLDS = 4
# The inner folds only choose a step for each outer one, so they try every second alpha, and less exactly.
_INNER_STRIDE, _INNER_TOL = 2, 1e-4
_RARE = 0.01


class Tested(NamedTuple):
    """The fit to all samples, and how the procedure behind it did on held-out ones."""

    power: float
    path: RelativeShiftPath
    step: int
    curves: dict[float, Curve]  # for each power tried
    fold: Integers
    predicted: Floats  # for two classes, as log odds
    baseline: Floats  # the same, without the parts
    with_rare_parts: Floats | None  # the same, by a quick model that sees rare parts, if this one does not
    resampled: Floats  # a row for each half: the nodes' coefficients under a tree penalty, else the parts'
    converged: bool


def fit_and_test(
    task: Task,
    groups: Integers | None,
    *,
    powers: tuple[float, ...],
    rule: Rule,
    n_folds: int,
    n_resamples: int,
    seed: int,
    n_jobs: int | None,
    tries_rare_parts: bool = False,
) -> Tested:
    """Run a nested cross-validation, in which the folds that tune for a held-out one are the other outer folds.

    The fit without folds i and j then serves both, and the fit without fold i also tunes the final model: five folds
    take 16 paths, not 36. Paths are aligned by the share of each one's own first alpha, so that no fit learns
    anything from samples outside it.
    """
    _check_folds(task.outcome, groups, n_folds)
    if not (isinstance(n_resamples, int | np.integer) and n_resamples >= 0):
        raise ValueError(f"`n_resamples` must be a whole number, or 0 for none; got {n_resamples!r}.")
    problem, outer = task.checked_problem(), make_folds(n_folds, task.outcome, groups, seed)
    splits = [_inner_folds(outer, k, task.outcome, groups, seed) for k in range(len(outer))]
    curves, tuning, candidates, converged = {}, {}, {}, []
    for power in powers:
        raised, description = task.raised(power), f"Cross-validating at power {power:g}"
        tuning[power] = inner = _tune(raised, splits, power, n_jobs, description)
        validations = CrossValidations(raised, [outer], _grid, len(_SHARES), n_jobs)
        (curves[power],) = validations.curves(fewest_steps(_ALPHAS, power), description)
        candidates[power], refitted = validations.predict(outer, [each.choose(rule) * _INNER_STRIDE for each in inner])
        del validations
        converged += [refitted, *(curve.converged for curve in (curves[power], *inner))]
    fold, predicted = np.empty(len(task.outcome.values), np.int64), np.empty(len(task.outcome.values))
    for k, (_, test) in enumerate(outer):
        fold[test], predicted[test] = k, candidates[choose_power({power: tuning[power][k] for power in powers})][test]

    power = choose_power(curves)
    final, step = task.raised(power), curves[power].choose(rule)
    halves = [half for k in range(-(-n_resamples // 2)) for half in _halves(task.outcome, groups, seed + 1 + k)]

    def fit(rows: Integers | None) -> RelativeShiftPath:
        if rows is None:
            whole = problem if power == 1 else Problem(final)
            return whole.solve(_grid(whole)[: len(curves[power].losses)])
        half = Problem(final, rows)
        return half.solve(_grid(half)[step : step + 1])

    path, *refits = fit_in_threads(task, fit, [None, *halves[:n_resamples]], n_jobs)
    resampled = np.array([(refit.coef if refit.node_coef is None else refit.node_coef)[0] for refit in refits])
    everywhere = np.concatenate([*converged, *(each.converged for each in (path, *refits))])
    warn_unless_converged(everywhere)
    rivals = _baseline(task, outer), _with_rare_parts(task, outer, n_jobs) if tries_rare_parts else None
    return Tested(power, path, step, curves, fold, predicted, *rivals, resampled, bool(everywhere.all()))


def _grid(problem: Problem) -> Floats:
    return problem.alpha_max * _SHARES**problem.degree


def _tune(task: Task, splits: list[Folds], power: float, n_jobs: int | None, description: str) -> list[Curve]:
    rough, n_steps = task._replace(tol=_INNER_TOL), len(_SHARES[::_INNER_STRIDE])
    validations = CrossValidations(rough, splits, lambda problem: _grid(problem)[::_INNER_STRIDE], n_steps, n_jobs)
    return validations.curves(fewest_steps(_ALPHAS // _INNER_STRIDE, power), description)


def _check_folds(outcome: Outcome, groups: Integers | None, n_folds: int) -> None:
    n_units = len(outcome.values) if groups is None else len(np.unique(groups))
    if not 2 <= n_folds <= n_units or n_units - -(-n_units // n_folds) < 2:
        raise ValueError(
            f"{counted(n_units, 'sample' if groups is None else 'group')} cannot be split into {n_folds} folds "
            "that each leave two to train on. Set `n_folds` between 2 and their number, or add more."
        )
    if outcome.classes is not None:
        sizes = np.bincount(outcome.values.astype(int))
        if sizes.min() < max(n_folds, 4):
            raise ValueError(
                f"The class {str(outcome.classes[sizes.argmin()])!r} has {counted(int(sizes.min()), 'sample')}, but "
                f"each needs at least 4, and one for each of the {n_folds} folds. Lower `n_folds`, or add samples."
            )
        for code, name in enumerate(outcome.classes):
            if groups is not None and len(np.unique(groups[outcome.values == code])) < 2:
                raise ValueError(
                    f"All samples of the class {str(name)!r} are in one of the `groups`, so it cannot be both learnt "
                    "and tested. Add another group that has it."
                )


def _inner_folds(outer: Folds, k: int, outcome: Outcome, groups: Integers | None, seed: int) -> Folds:
    rows = outer[k][0]
    if len(outer) >= _MIN_SHARED_FOLDS:
        return [(np.setdiff1d(rows, test), test) for other, (_, test) in enumerate(outer) if other != k]
    kept = None if groups is None else groups[rows]
    n_folds = min(len(outer), len(rows if kept is None else np.unique(kept)))
    return [(rows[train], rows[test]) for train, test in make_folds(n_folds, outcome.take(rows), kept, seed)]


def _halves(outcome: Outcome, groups: Integers | None, seed: int) -> list[Integers]:
    """Deal the groups out in turn, class by class. scikit-learn would split a few alike for any seed."""
    units = np.arange(len(outcome.values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(units.max() + 1)
    if outcome.classes is not None:
        share = np.bincount(units, outcome.values) / np.bincount(units)
        order = order[np.argsort((np.floor(share) + np.ceil(share))[order], kind="stable")]
    return [np.flatnonzero(np.isin(units, order[start::2])) for start in (0, 1)]


def _with_rare_parts(task: Task, folds: Folds, n_jobs: int | None) -> Floats | None:
    """Predict each fold by ridge at the usual power, if most parts are rare."""
    if np.median(task.samples.proportions.mean(axis=0)) >= _RARE:
        return None
    rival = task.raised(USUAL_POWER)._replace(penalty=choose_penalty("ridge", None), tol=_INNER_TOL)
    stride = 2 * _INNER_STRIDE
    validations = CrossValidations(rival, [folds], lambda each: _grid(each)[::stride], len(_SHARES[::stride]), n_jobs)
    (curve,) = validations.curves(fewest_steps(_ALPHAS // stride, USUAL_POWER))
    return validations.predict(folds, [curve.choose("min")] * len(folds))[0]


def _baseline(task: Task, folds: Folds) -> Floats:
    """Predict each fold from the covariates: with the same composition in every sample, only they are left."""
    flat = Samples(np.full((2, len(task.outcome.values)), 0.5).T, task.samples.covariates)
    null, predicted = Task(flat, task.outcome, choose_penalty("ridge", None)), np.empty(len(task.outcome.values))
    for train, test in folds:
        predicted[test] = predict_path(Problem(null, train).solve(np.ones(1)), flat)[test, 0]
    return predicted
