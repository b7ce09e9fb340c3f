"""Notice samples that share a donor or site, and would help to predict each other across folds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ._vectors import Floats, Integers

MIN_UNITS = 8  # fewer levels are more often conditions than donors
MIN_EXPLAINED = 0.2  # of the variance in the outcome
MIN_NEAREST = 0.5
MAX_PROBES = 200


def leaking_column(columns: Mapping[str, Integers], proportions: Floats, outcome: Floats) -> str | None:
    """Find labels that give away the outcome, and that most samples share with the one most like them."""
    suspects = {name: units for name, units in columns.items() if _explains(units, outcome)}
    if not suspects:
        return None
    roots = np.sqrt(proportions)
    probes = np.arange(len(roots))[:: -(-len(roots) // MAX_PROBES)]
    likeness = roots[probes] @ roots.T
    likeness[np.arange(len(probes)), probes] = -1
    nearest = likeness.argmax(axis=1)
    scores = {name: _beyond_chance(units, probes, nearest) for name, units in suspects.items()}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= MIN_NEAREST else None


def _explains(units: Integers, outcome: Floats) -> bool:
    sizes = np.bincount(units)
    if not MIN_UNITS <= len(sizes) <= 0.75 * len(units):
        return False
    residuals = outcome - (np.bincount(units, outcome) / sizes)[units]
    return bool(residuals @ residuals / (len(units) - len(sizes)) <= (1 - MIN_EXPLAINED) * outcome.var(ddof=1))


def _beyond_chance(units: Integers, probes: Integers, nearest: Integers) -> float:
    """Chance is taken among half of the samples, since a real signal makes those of one class alike too."""
    chance = np.mean(np.bincount(units)[units] - 1) / (len(units) / 2 - 1)
    return float((np.mean(units[probes] == units[nearest]) - chance) / max(1 - chance, 1e-9))
