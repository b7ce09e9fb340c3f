"""How several methods' factors follow depth and groups, and what happens to them when only depth changes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._counts import Counts
from .._estimators import UnsuitableDataError, fit, method_named
from .._estimators._estimate import MIN_GENES
from .._labels import Groups
from .._report import some
from .cells import geometric_means
from .trend import correlation, slope

HALVED_CELLS = 500
MAX_HALVING_SHIFT = 0.1  # in log2
UNTRIED = np.nan, np.nan
MEASURED = ["spike_in", "load"]
MIN_CELLS_TO_QUOTE = 10  # a smaller group's factor is noisy under any method


def cells_to_halve(n_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the cells of `halving_shifts`."""
    return np.sort(rng.choice(n_cells, min(n_cells, HALVED_CELLS), replace=False))


def halving_shifts(
    loaded: Counts, groups: Groups | None, options: Mapping[str, Mapping[str, Any]], rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    """Run each method on some cells beside copies with half their reads, which have the same composition.

    Returns the mean and the standard deviation of the log2 ratios of the copies' composition factors to the originals',
    for the methods that give any.
    """
    whole = loaded.block(np.arange(loaded.n_cells)).to_scipy(loaded.n_genes).astype(np.float64)
    half = whole.copy()
    half.data = rng.binomial(np.floor(half.data).astype(np.int64), 0.5) + half.data % 1 / 2
    half.eliminate_zeros()
    cells = np.flatnonzero(np.diff(half.indptr) >= min(MIN_GENES, loaded.n_genes))
    if not len(cells):
        return {}
    both = Counts(sp.vstack([whole[cells], half[cells]], format="csr"), allow_fractional=True, n_jobs=loaded.n_jobs)
    twice = None if groups is None else groups.take(np.tile(cells, 2))
    shifts = {}
    for name, given in options.items():
        try:
            with warnings.catch_warnings(action="ignore"):  # they would name cells that the user does not have
                composition = fit(both, twice, method_named(name), given, rng).composition
        except UnsuitableDataError:
            continue
        ratios = np.log2(composition[len(cells) :] / composition[: len(cells)])
        shifts[name] = float(ratios.mean()), float(ratios.std())
    return shifts


def tables(
    composition: Mapping[str, np.ndarray], depth: np.ndarray, groups: Groups, halving: Mapping[str, tuple[float, float]]
) -> dict[str, pd.DataFrame]:
    """Tabulate the methods, their correlations, and their geometric means by group. Empty cells have a depth of NaN."""
    filled = depth > 0
    logs, x = {name: np.log(values[filled]) for name, values in composition.items()}, np.log(depth[filled])
    names, groups = pd.Index(list(logs), dtype=object), groups.take(filled)
    rows = [
        (y.std() / np.log(2), slope(x, y), correlation(x, y), *halving.get(name, UNTRIED)) for name, y in logs.items()
    ]
    means = {name: geometric_means(values[filled], groups) for name, values in composition.items()}
    columns = ["log2_spread", "depth_slope", "depth_correlation", "halving_shift", "halving_noise"]
    return {
        "methods": pd.DataFrame(rows, names, columns, dtype=float),
        "correlations": pd.DataFrame(
            [[correlation(a, b) for b in logs.values()] for a in logs.values()], names, names, dtype=float
        ),
        "groups": pd.DataFrame({"n_cells": groups.sizes, **means}, index=groups.names),
    }


def reading(methods: pd.DataFrame, groups: pd.DataFrame, refused: list[str]) -> str:
    """Say which methods mistake depth for composition, and whether the choice among the others matters."""
    shift = methods["halving_shift"]
    unmoved, moved = shift.index[shift.abs() <= MAX_HALVING_SHIFT], shift[shift.abs() > MAX_HALVING_SHIFT]
    sentences = ["Halving a library's reads should not change its composition factor."] if shift.notna().any() else []
    if len(moved):
        listed = ", ".join(f"{2**value:.2f} for {name!r}" for name, value in moved.items())
        sentences.append(
            f"The factor is multiplied by {listed}: on these counts, these methods mistake depth for composition. "
            "Do not use them here, however flat their trend with depth."
        )
    if len(unmoved):
        noise = methods["halving_noise"][unmoved].sort_values()
        listed = ", ".join(f"{name!r} (±{2**value - 1:.0%})" for name, value in noise.items())
        sentences.append(f"These keep it on average, with this much noise: {listed}.")
    quoted = np.log(groups[groups["n_cells"] >= min(MIN_CELLS_TO_QUOTE, groups["n_cells"].median())][unmoved])
    if len(unmoved) > 1 and len(quoted) > 1:
        first, second = max(combinations(unmoved, 2), key=lambda two: np.ptp(quoted[two[0]] - quoted[two[1]]))
        gap = quoted[first] - quoted[second]
        sentences.append(
            f"Among them, the choice changes a fold change between groups by up to {np.exp(np.ptp(gap)):.2f}-fold "
            f"({gap.idxmax()!r} over {gap.idxmin()!r}, {first!r} against {second!r})."
        )
    untried = shift.index[shift.isna()]
    if len(measured := untried.intersection(MEASURED)):
        sentences.append(f"Halving does not apply to {some(measured)}, whose factors are measured.")
    if len(refusing := untried.difference(MEASURED)):
        sentences.append(f"With half the reads, the counts are too sparse for {some(refusing, 20)}.")
    if refused:
        sentences.append(f"No factors from {some(refused, 20)}.")
    return " ".join(sentences)
