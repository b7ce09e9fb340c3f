"""Fit gene weights within each group, and factors between the groups, to a sample of cells."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..._threads import in_threads
from ._clusters import bisect
from ._embedding import Residuals, embed
from ._linear import disagreement, unbiased, weighted_sums
from ._mode import Comparison, Side, compare
from ._offsets import MANY_GROUPS, Offsets, choose_partners, solve
from ._profiles import Profile, fit_profile, pooled_dispersion, shrink, summarize, typical_dispersion, weighted_median

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..._counts import Block, Counts

HIDDEN_DIRECTIONS = 4
LIGHT_MUTING = 0.015  # the share of a gene's overdispersion that counts where genes are not independent
UNMEASURED_DESIGN_EFFECT = 2.0  # without replicates; real data seldom have less
MOST_CAUTION = 0.98  # keeps every weight positive


@dataclass(frozen=True)
class Model:
    """Groups × genes weights that turn a cell's counts into its size factor within its group."""

    weights: np.ndarray
    proportions: np.ndarray
    offsets: Offsets

    def size_factors(self, block: Block, codes: np.ndarray) -> np.ndarray:
        """Apply both levels."""
        return weighted_sums(block, codes, self.weights, self.proportions) * np.exp(self.offsets.log_factor[codes])


@dataclass
class _Group:
    cells: np.ndarray
    profile: Profile
    stable: np.ndarray  # each gene's chance of having changed toward no neighbour, and between no parts of the group

    def exclude(self, unchanged: np.ndarray) -> None:
        np.minimum(self.stable, unchanged, out=self.stable)


def fit_model(sample: Counts, members: Sequence[np.ndarray], blur: float | None = None) -> Model:
    """Fit loaded counts in groups found with this `blur`, or else the user's, which may hide populations."""
    search = blur is None and len(members) <= MANY_GROUPS  # else too few cells of each are sampled

    def read_group(cells: np.ndarray) -> _Group | None:
        if not len(cells):
            return None
        block = sample.block(cells)
        if not block.depth.all():
            return read_group(cells[block.depth > 0])
        group = _Group(cells, fit_profile(block, sample.n_genes), np.ones(sample.n_genes, np.float32))
        if search:
            _exclude_genes_that_split(block, group)
        return group

    read = list(in_threads(read_group, members, sample.n_jobs))
    seen = [code for code, group in enumerate(read) if group is not None]
    model = _depth_alone(len(members), sample.n_genes)
    return _fit(sample, [group for group in read if group is not None], seen, model, blur or 0.0) if seen else model


def _depth_alone(n_groups: int, n_genes: int) -> Model:
    """Start with the model for a group whose sampled cells are all empty."""
    unknown = np.full(n_groups, np.nan)
    offsets = Offsets(np.zeros(n_groups), unknown, unknown, n_groups + np.arange(n_groups), np.zeros(n_groups, bool))
    return Model(np.ones((n_groups, n_genes), np.float32), np.ones((n_groups, n_genes), np.float32), offsets)


def _fit(sample: Counts, groups: list[_Group], codes: list[int], model: Model, blur: float) -> Model:
    profiles = [group.profile for group in groups]
    pooled = pooled_dispersion(profiles)

    def prepare(group: _Group) -> tuple[np.ndarray, Side]:
        dispersion = shrink(group.profile, pooled)
        return dispersion, Side.of(group.profile, np.where(group.stable < 0.5, np.inf, dispersion))

    dispersions, sides = zip(*in_threads(prepare, groups, sample.n_jobs), strict=True)
    pairs, comparisons = _compare_neighbours(groups, sides, sample.n_jobs)

    def run_checks(g: int) -> np.ndarray:
        return _check_assumptions(sample.block(groups[g].cells), groups[g], dispersions[g])

    by_abundance, by_stability = np.stack(list(in_threads(run_checks, range(len(groups)), sample.n_jobs)), axis=1)
    observed, expected = by_abundance.sum(axis=0)
    design_effect = max(observed / expected, 1.0) if expected > 1e-10 else UNMEASURED_DESIGN_EFFECT

    def set_weights(g: int) -> None:
        model.proportions[codes[g]] = profiles[g].proportions
        model.weights[codes[g]] = _weights(groups[g], dispersions[g], design_effect, *by_stability[g])

    list(in_threads(set_weights, range(len(groups)), sample.n_jobs))
    columns = {name: values.copy() for name, values in vars(model.offsets).items()}
    for name, values in vars(solve(sides, pairs, comparisons, design_effect, blur=blur)).items():
        columns[name][codes] = values
    return replace(model, offsets=Offsets(**columns))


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
    table = residuals(block, profile.size)
    parts = bisect(embed(table, residuals.proportions, HIDDEN_DIRECTIONS, n_jobs=1), table)
    if len(parts) < 2:
        return
    profiles = [summarize(block, len(profile.counts), profile.size, profile.cell_weights, part) for part in parts]
    dispersion = pooled_dispersion(profiles)
    sides = [Side.of(part, dispersion) for part in profiles]
    sides.sort(key=lambda side: side.total)
    for side in sides[:-1]:
        group.exclude(compare(sides[-1], side)[1])


def _weights(
    group: _Group, dispersion: np.ndarray, design_effect: float, observed: float, expected: float
) -> np.ndarray:
    """Start from the weights of least variance, and depart from them as far as the checks contradict their premises."""
    proportions, excess = group.profile.proportions, dispersion * group.profile.means
    independence = np.float32(design_effect**-2)
    efficient, near_depth = (
        unbiased(1 / (1 + excess), proportions),
        unbiased(1 / (1 + LIGHT_MUTING * excess), proportions),
    )
    weights = independence * efficient + (1 - independence) * near_depth
    by_chance = expected * design_effect * (1 + 2 * math.sqrt(2 / len(group.cells)))
    if observed <= max(by_chance, 1e-10):
        return weights
    caution = min(1 - by_chance / observed, MOST_CAUTION)
    return (1 - caution) * weights + caution * unbiased(weights * group.stable, proportions)
