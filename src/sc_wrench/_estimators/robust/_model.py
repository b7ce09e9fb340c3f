"""Fit gene weights within each group, and factors between the groups, to a sample of cells."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..._threads import in_threads
from ._clusters import bisect
from ._embedding import Residuals, embed
from ._linear import disagreement, unbiased, weighted_sums
from ._mode import Comparison, Side, compare, compare_parts
from ._offsets import MANY_GROUPS, Offsets, choose_partners, solve
from ._profiles import Profile, fit_profile, pooled_dispersion, shrink, summarize, typical_dispersion, weighted_median
from ._steady import steady_depth

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._counts import Block, Counts

HIDDEN_DIRECTIONS = 4
UNMEASURED_DESIGN_EFFECT = 2.0  # without replicates; real data seldom have less
MOST_CAUTION = 0.98  # keeps every weight positive


@dataclass(frozen=True)
class Model:
    """Groups × genes weights that turn a cell's counts into its size factor within its group."""

    weights: np.ndarray
    proportions: np.ndarray
    offsets: Offsets
    steps: np.ndarray  # the part of each group's log factor that a cell gains all at once by crossing its border

    def size_factors(self, block: Block, codes: np.ndarray) -> np.ndarray:
        """Apply both levels. The code -1 gives a cell its depth."""
        return weighted_sums(block, codes, self.weights, self.proportions) * np.exp(
            np.append(self.offsets.log_factor, 0)[codes]
        )


class Found(NamedTuple):
    """What the search for groups has learnt besides them."""

    blur: float  # 0 where the groups hold all of the cells' differences, 1 where they cut up a continuum
    stable: np.ndarray  # each gene's chance that no hidden condition changed it

    @classmethod
    def nothing(cls, n_genes: int) -> Found:
        """Describe sharp groups without a hidden condition."""
        return cls(0.0, np.ones(n_genes, np.float32))


@dataclass
class _Group:
    cells: np.ndarray
    profile: Profile
    stable: np.ndarray  # each gene's chance of having changed toward no neighbour, and between no parts of the group

    def exclude(self, unchanged: np.ndarray) -> None:
        np.minimum(self.stable, unchanged, out=self.stable)


def fit_model(
    sample: Counts, members: Sequence[np.ndarray], found: Found | None = None
) -> tuple[Model, list[np.ndarray]]:
    """Fit loaded, filled cells in the groups that were `found`, or else in the user's, which may hide populations.

    Returns the model and, for each group, each gene's chance of being stable.
    """
    few = len(members) <= MANY_GROUPS  # else each has too few sampled cells to search, or to be worth a thread
    read, n_jobs = partial(_read_group, sample, search=few and found is None), sample.n_jobs if few else 1
    found = found or Found.nothing(sample.n_genes)
    groups = list(in_threads(read, members, n_jobs))
    profiles = [group.profile for group in groups]
    pooled = pooled_dispersion(profiles)
    dispersions = [shrink(profile, pooled) for profile in profiles]
    sides = [Side.of(g.profile, np.where(g.stable < 0.5, np.inf, d)) for g, d in zip(groups, dispersions, strict=True)]
    pairs, comparisons = _compare_neighbours(groups, sides, sample.n_jobs)

    def run_checks(g: int) -> np.ndarray:
        return _check_assumptions(sample.block(groups[g].cells), groups[g], dispersions[g])

    by_abundance, by_stability = np.stack(list(in_threads(run_checks, range(len(groups)), n_jobs)), axis=1)
    observed, expected = by_abundance.sum(axis=0)
    design_effect = max(observed / expected, 1.0) if expected > 1e-10 else UNMEASURED_DESIGN_EFFECT
    steady = steady_depth(profiles, dispersions, found.stable)
    # The last row sums to the plain depth. It is for groups of which no cell was sampled.
    weights, proportions = np.ones((2, len(groups) + 1, sample.n_genes), np.float32)
    for g, group in enumerate(groups):
        proportions[g] = group.profile.proportions
        weights[g] = _weights(group, dispersions[g], steady.weights, design_effect, *by_stability[g])
    offsets = solve(sides, pairs, comparisons, steady.log_depth, design_effect=design_effect, blur=found.blur)
    steps = (offsets.log_factor - steady.log_depth) * (1 - design_effect**-2)
    return Model(weights, proportions, offsets, steps), [group.stable for group in groups]


def _read_group(sample: Counts, cells: np.ndarray, *, search: bool) -> _Group:
    block = sample.block(cells)
    group = _Group(cells, fit_profile(block, sample.n_genes), np.ones(sample.n_genes, np.float32))
    if search:
        _exclude_genes_that_split(block, group)
    return group


def _compare_neighbours(
    groups: list[_Group], sides: Sequence[Side], n_jobs: int | None
) -> tuple[np.ndarray, list[Comparison]]:
    chosen = {(a, int(b)) for a, partners in enumerate(choose_partners(sides)) for b in partners if a != b}
    pairs = sorted({(min(pair), max(pair)) for pair in chosen})
    comparisons = []
    fits = in_threads(lambda pair: compare(sides[pair[0]], sides[pair[1]]), pairs, n_jobs)
    for (a, b), (comparison, unchanged) in zip(pairs, fits, strict=True):
        comparisons.append(comparison)
        for group, _ in chosen & {(a, b), (b, a)}:
            groups[group].exclude(unchanged)
    return np.array(pairs, np.int64).reshape(-1, 2), comparisons


def _check_assumptions(block: Block, group: _Group, dispersion: np.ndarray) -> np.ndarray:
    """Test whether genes are independent (abundant against rare ones) and the group is one (stable against all)."""
    profile = group.profile
    proportions, efficient = profile.proportions, 1 / (1 + dispersion * profile.means)
    abundant = proportions > weighted_median(proportions, efficient * proportions)
    rivals = (efficient * abundant, efficient * ~abundant), (efficient * group.stable, efficient)
    return np.array([disagreement(block, profile.size, proportions, a, b) for a, b in rivals])


def _exclude_genes_that_split(block: Block, group: _Group) -> None:
    profile = group.profile
    residuals = Residuals.of(profile, typical_dispersion([profile]))
    parts = bisect(embed(residuals(block, profile.size), residuals.proportions, HIDDEN_DIRECTIONS, n_jobs=1))
    if len(parts) < 2:
        return
    profiles = [summarize(block, len(profile.counts), profile.size, profile.cell_weights, part) for part in parts]
    for _, unchanged in compare_parts(profiles):
        group.exclude(unchanged)


def _weights(
    group: _Group, dispersion: np.ndarray, steady: np.ndarray, design_effect: float, observed: float, expected: float
) -> np.ndarray:
    """Start from the weights of least variance, and depart from them as far as the checks contradict their premises."""
    proportions, independence = group.profile.proportions, np.float32(design_effect**-2)
    efficient = unbiased(1 / (1 + dispersion * group.profile.means), proportions)
    weights = independence * efficient + (1 - independence) * unbiased(steady, proportions)
    by_chance = expected * design_effect * (1 + 2 * math.sqrt(2 / len(group.cells)))
    if observed <= max(by_chance, 1e-10):
        return weights
    caution = min(1 - by_chance / observed, MOST_CAUTION)
    return (1 - caution) * weights + caution * unbiased(weights * group.stable, proportions)
