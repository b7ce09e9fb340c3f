"""The loss of a path on held-out samples, and the choice of power and strength from it."""

from __future__ import annotations

import time
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv

from .._blas import one_blas_thread
from .._report import progress
from .._threads import in_threads
from ._problem import Problem, Task, predict_path
from ._samples import check_power

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import ArrayLike

    from ._samples import Outcome
    from ._vectors import Floats, Integers

T = TypeVar("T")
Folds: TypeAlias = "list[tuple[Integers, Integers]]"
Rule: TypeAlias = Literal["min", "1se"]
Power: TypeAlias = float | Literal["cv"]

POWERS = (1.0, 0.5, 0.25, 0.1)
# On real cohorts this power is seldom far from the best, while the least of four noisy losses often is.
USUAL_POWER = 0.25
# On smaller tables, threads spend longer waiting for the interpreter than they save.
_THREADED_ENTRIES = 200_000
# Solvers wait for their next stretch of the path while their designs fit in this together. Beyond it they start anew.
_WAITING_BYTES = 2**29
# A path goes on until its loss is this many times its least. A plateau is not enough, since rare parts enter late.
_TURNED_UP = 1.05
# It also ends once the training loss is this share of the held-out loss: there is nothing left to fit.
_EXHAUSTED = 0.01


class Curve(NamedTuple):
    """Mean held-out losses, as alphas × folds, and whether each fit behind them converged."""

    losses: Floats
    converged: np.ndarray

    @property
    def least(self) -> Floats:
        """Each fold's loss where their mean is least."""
        return self.losses[self.losses.mean(axis=1).argmin()]

    def choose(self, rule: Rule) -> int:
        """Return the step of least loss or, under "1se", the first within a standard error of it."""
        mean = self.losses.mean(axis=1)
        best = int(mean.argmin())
        slack = _standard_error(self.losses[best]) if rule == "1se" else 0
        return int(np.argmax(mean <= mean[best] + slack))


def check_rule(rule: Rule) -> None:
    """Refuse an unknown rule."""
    if rule not in ("min", "1se"):
        raise ValueError(f"`rule` must be 'min' or '1se'; got {rule!r}.")


def powers_to_try(power: Power) -> tuple[float, ...]:
    """Read the argument `power`."""
    return POWERS if isinstance(power, str) and power.lower() == "cv" else (check_power(power),)


def choose_power(curves: dict[float, Curve]) -> float:
    """Return the power of least loss, after adding to each the standard error of its difference from the usual one."""
    usual = curves[USUAL_POWER].least if USUAL_POWER in curves else 0
    return min(curves, key=lambda power: curves[power].least.mean() + _standard_error(curves[power].least - usual))


def fewest_steps(n_alphas: int, power: float) -> int:
    """Return how far a path goes whatever its loss does: rare parts enter late, the less so the lower the power."""
    return max(round(n_alphas * power), min(n_alphas, 4))


def make_folds(cv: Any, outcome: Outcome, groups: ArrayLike | None, seed: int | None) -> Folds:
    """List the training and test rows. A number means shuffled folds, with groups whole and classes in proportion."""
    if groups is not None:
        if np.any(pd.isna(groups)):
            raise ValueError("`groups` has missing labels. Give every sample one.")
        groups = pd.factorize(np.asarray(groups))[0]
    if isinstance(cv, Integral):
        alone, grouped = (KFold, GroupKFold) if outcome.classes is None else (StratifiedKFold, StratifiedGroupKFold)
        cv = (alone if groups is None else grouped)(cv, shuffle=True, random_state=seed)
    y = outcome.values
    folds = check_cv(cv).split(y[:, None], y, groups)
    return [(train, test) for train, test in (map(np.arange(len(y)).__getitem__, fold) for fold in folds) if len(test)]


def fit_in_threads(task: Task, work: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None) -> list[T]:
    """Run fits side by side, if the table is large enough to gain by it."""
    with one_blas_thread():
        return list(in_threads(work, items, n_jobs if task.samples.proportions.size > _THREADED_ENTRIES else 1))


class _Trial:
    """A path on some training samples, as far as it has been asked for."""

    def __init__(self, task: Task, train: Integers, tested: Integers, grid: Callable[[Problem], Floats]) -> None:
        self._task, self._train, self._tested, self._grid = task, train, tested, grid
        self._problem: Problem | None = None
        self._predicted = np.empty((len(tested), 0))
        self.training_loss, self.converged, self.is_waiting = np.empty(0), np.empty(0, bool), True

    def advance(self, steps: int, room: float) -> None:
        if steps <= len(self.converged):
            return
        problem = self._problem or Problem(self._task, self._train)
        path = problem.solve(self._grid(problem)[len(self.converged) : steps])
        self.is_waiting = problem.n_bytes <= room
        self._problem = problem if self.is_waiting else None
        predicted = predict_path(path, self._task.samples)
        training_loss = self._task.outcome.take(self._train).losses(predicted[self._train]).mean(axis=0)
        self._predicted = np.hstack([self._predicted, predicted[self._tested]])
        self.training_loss = np.append(self.training_loss, training_loss)
        self.converged = np.append(self.converged, path.converged)

    def predicted(self, rows: Integers) -> Floats:
        return self._predicted[np.searchsorted(self._tested, rows)]


class CrossValidations:
    """Several sets of folds, walked down their paths together. Folds with the same training samples share a fit.

    `grid` gives a problem's `n_steps` alphas. Where a curve ends depends on its own folds alone.
    """

    def __init__(
        self, task: Task, splits: list[Folds], grid: Callable[[Problem], Floats], n_steps: int, n_jobs: int | None
    ) -> None:
        self._task, self._splits, self._n_steps, self._n_jobs = task, splits, n_steps, n_jobs
        sharing: dict[bytes, Folds] = {}
        for folds in splits:
            for fold in folds:
                sharing.setdefault(fold[0].tobytes(), []).append(fold)
        self._trials = {
            key: _Trial(task, folds[0][0], np.unique(np.concatenate([test for _, test in folds])), grid)
            for key, folds in sharing.items()
        }

    def curves(self, fewest: int, description: str | None = None) -> list[Curve]:
        """Return a curve for each set of folds. A `description` gets a progress bar if this takes long."""
        curves: dict[int, Curve] = {}
        steps, stretch = range(self._n_steps), self._n_steps // 10 + 1
        wanted = min(max(fewest, 2 * stretch), self._n_steps)
        for step in steps if description is None else progress(steps, len(steps), description, time.monotonic()):
            if step + 1 < wanted:
                continue
            going = {k: folds for k, folds in enumerate(self._splits) if k not in curves}
            self._advance({train.tobytes(): wanted for folds in going.values() for train, _ in folds})
            further = []
            for k, folds in going.items():
                trials = [self._trials[train.tobytes()] for train, _ in folds]
                losses = np.column_stack([self._losses(*fold) for fold in folds])
                shortfall = _shortfall(losses)
                training_loss = np.mean([trial.training_loss for trial in trials], axis=0)
                ended = (shortfall < 0) | (training_loss < _EXHAUSTED * losses.mean(axis=1))
                ended[: fewest - 1], ended[self._n_steps - 1 :] = False, True
                if ended.any():
                    end = ended.argmax() + 1
                    curves[k] = Curve(losses[:end], np.ravel([trial.converged[:end] for trial in trials]))
                else:
                    further.append(_steps_to_go(shortfall, stretch) if trials[0].is_waiting else stretch)
            if not further:
                break
            wanted = min(wanted + min(further), self._n_steps)
        return [curves[k] for k in range(len(self._splits))]

    def predict(self, folds: Folds, steps: list[int]) -> tuple[Floats, np.ndarray]:
        """Predict each fold's test samples at its step; also tell whether those fits converged."""
        self._advance({train.tobytes(): step + 1 for (train, _), step in zip(folds, steps, strict=True)})
        predicted, converged = np.empty(len(self._task.outcome.values)), []
        for (train, test), step in zip(folds, steps, strict=True):
            trial = self._trials[train.tobytes()]
            predicted[test] = trial.predicted(test)[:, step]
            converged.append(trial.converged[step])
        return predicted, np.array(converged)

    def _advance(self, steps: dict[bytes, int]) -> None:
        room = _WAITING_BYTES / len(self._trials)
        calls = [partial(self._trials[key].advance, wanted, room) for key, wanted in steps.items()]
        fit_in_threads(self._task, lambda call: call(), calls, self._n_jobs)

    def _losses(self, train: Integers, test: Integers) -> Floats:
        return self._task.outcome.take(test).losses(self._trials[train.tobytes()].predicted(test)).mean(axis=0)


def _standard_error(by_fold: Floats) -> Floats:
    return by_fold.std(axis=-1) / np.sqrt(max(by_fold.shape[-1] - 1, 1))


def _shortfall(losses: Floats) -> Floats:
    """Return how far the loss at each step is from having turned up, by more than one odd fold could cause."""
    mean = losses.mean(axis=1)
    least = np.minimum.accumulate(mean)
    best = np.maximum.accumulate(np.where(mean == least, np.arange(len(mean)), 0))
    return least * _TURNED_UP + _standard_error(losses - losses[best]) - mean


def _steps_to_go(shortfall: Floats, most: int) -> int:
    """Extrapolate to where the loss has turned up, since the smallest alphas cost by far the most."""
    left, rise = shortfall[-1], shortfall[-2] - shortfall[-1]
    return most if rise * most <= left else int(left / rise) + 1
