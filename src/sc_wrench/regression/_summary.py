"""What a tested fit says: its scores, its effects, and tables of its groups and nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, stdtrit
from sklearn.metrics import roc_auc_score

from .._labels import Groups
from ._problem import merged_groups
from ._samples import Samples

if TYPE_CHECKING:
    from ._nested import Tested
    from ._samples import Outcome
    from ._tree import Tree
    from ._vectors import Floats, Integers

_POINT = 0.01
_CONFIDENCE = 0.95
_RIVAL_CONFIDENCE = 0.99  # higher, since the rival's strength is chosen on the folds that test it


class Summary(NamedTuple):
    """A fit, described for its reader."""

    parts: dict[str, Any]  # columns with a value for each part
    groups: pd.DataFrame
    nodes: pd.DataFrame
    prediction: Floats
    scores: dict[str, float]
    beats_baseline: bool
    misses_rare_parts: bool


def summarize(tested: Tested, samples: Samples, outcome: Outcome, groups: Integers | None, tree: Tree) -> Summary:
    """Describe a fit. `tree` is flat if there was none."""
    coef, shares = tested.path.coef[tested.step], samples.proportions.mean(axis=0)
    nodes, labels = _node_table(tested, tree, shares), merged_groups(coef)
    sizes = np.bincount(labels)
    merged = {
        "coef": np.bincount(labels, coef) / sizes,
        "n_parts": sizes,
        "share": np.bincount(labels, shares),
        "within": nodes["name"].to_numpy(object)[tree.common_ancestors(labels)],
    }
    names = Groups.numbered(labels).names
    parts = {
        "coef": coef,
        "effect": point_effects(_at_common_depth(samples, tested.power), coef, tested.power),
        "group": pd.Categorical.from_codes(labels, names),
        "share": shares,
        "node": np.arange(len(coef)),
    }
    loss, baseline_loss = outcome.losses(tested.predicted), outcome.losses(tested.baseline)
    prediction, baseline = (v if outcome.classes is None else expit(v) for v in (tested.predicted, tested.baseline))
    scores: dict[str, Any]
    if outcome.classes is None:
        scores = {
            "mse": loss.mean(),
            "baseline_mse": baseline_loss.mean(),
            "r2": 1 - loss.mean() / outcome.values.var(),
        }
    else:
        scores = {"log_loss": loss.mean(), "baseline_log_loss": baseline_loss.mean()}
        scores["auc"] = roc_auc_score(outcome.values, prediction)
        scores["baseline_auc"] = roc_auc_score(outcome.values, baseline) if samples.covariates.size else 0.5
    # Squared errors for two classes too: one confident miss would swamp a test of log losses.
    errors, baseline_errors = (outcome.values - prediction) ** 2, (outcome.values - baseline) ** 2
    is_clear, misses_rare_parts = _is_clear_gain(errors, baseline_errors, groups, _CONFIDENCE), False
    if tested.with_rare_parts is not None:
        rival = tested.with_rare_parts if outcome.classes is None else expit(tested.with_rare_parts)
        misses_rare_parts = all(
            _is_clear_gain((outcome.values - rival) ** 2, worse, groups, _RIVAL_CONFIDENCE)
            for worse in (errors, baseline_errors)
        )
    return Summary(
        parts,
        pd.DataFrame(merged, index=names),
        nodes,
        prediction,
        {name: float(score) for name, score in scores.items()},
        is_clear and bool(loss.mean() < baseline_loss.mean()),
        misses_rare_parts,
    )


def _at_common_depth(samples: Samples, power: float) -> Floats:
    """Return the proportions whose plain power is what the model sees."""
    if power == 1:
        return samples.proportions
    raised = samples.raised(power).proportions
    return Samples(raised / raised.max(axis=1, keepdims=True), samples.covariates).raised(1 / power).proportions


def point_effects(proportions: Floats, coef: Floats, power: float) -> Floats:
    """Return, for each part, the mean change in prediction when it replaces a hundredth of each sample."""
    if power == 1:
        return _POINT * (coef - proportions.mean(axis=0) @ coef)
    kept = ((1 - _POINT) * proportions) ** power
    total, gained = kept.sum(axis=1), ((1 - _POINT) * proportions + _POINT) ** power - kept
    gained /= total[:, None] + gained
    return gained.mean(axis=0) * coef - (kept @ coef / total) @ gained / len(total)


def _is_clear_gain(loss: Floats, baseline_loss: Floats, groups: Integers | None, confidence: float) -> bool:
    """Test, one-sidedly, whether the independent units have a lower loss than under the baseline."""
    gain = (baseline_loss - loss) / baseline_loss.mean()
    gain = gain if groups is None else np.bincount(groups, gain)
    return bool(gain.mean() > 1e-9 + stdtrit(len(gain) - 1, confidence) * gain.std(ddof=1) / np.sqrt(len(gain)))


def _node_table(tested: Tested, tree: Tree, shares: Floats) -> pd.DataFrame:
    path, step, size = tested.path, tested.step, len(tree.parents)
    if path.node_coef is None:
        # Without node coefficients, a node stands out by how far its parts are from the median part.
        fits = np.vstack([path.coef[step], *tested.resampled])
        coef, shifts = tree.means(fits[0]), tree.means(fits - np.median(fits, axis=1, keepdims=True))
        shifts[:, -1] = 0
    else:
        shifts = np.pad(np.vstack([path.node_coef[step], *tested.resampled]), [(0, 0), (0, 1)])
        coef = shifts[0].copy()
        for node in range(size - 2, -1, -1):
            coef[node] += coef[tree.parents[node]]
        coef += path.coef[step, 0] - coef[0]
    coef[: tree.n_leaves] = path.coef[step]
    shifts[np.abs(shifts) <= 1e-10 * np.abs(shifts).max(axis=1, keepdims=True)] = 0
    signs = np.sign(shifts)
    direction = np.where(signs[0] != 0, signs[0], np.where(signs[1:].sum(axis=0) < 0, -1, 1))
    frequency = np.mean(signs[1:] == direction, axis=0) if len(tested.resampled) else np.nan
    table = {"name": _names(tree, shares), "parent": tree.parents, "coef": coef, "shift": shifts[0]}
    return pd.DataFrame(table | {"frequency": frequency}, index=Groups.numbered(np.arange(size)).names)


def _names(tree: Tree, shares: Floats) -> np.ndarray:
    """Name a clade that has no name after the largest part in each of its two largest branches."""
    names, largest = tree.names.copy(), [[(-share, str(name))] for share, name in zip(shares, tree.names, strict=False)]
    largest += [[] for _ in range(len(names) - tree.n_leaves)]
    for node, parent in enumerate(tree.parents):
        if not names[node]:
            names[node] = " + ".join(name for _, name in sorted(largest[node])[:2]) if parent >= 0 else "all"
        if parent >= 0:
            largest[parent].append(min(largest[node]))
    return names
