"""The one check that new data fit a stored model, on plain arrays.

Features are described by the mean `shares` of the reads that they had in the fit, and by their `totals` in the new
data, in the same order. `model` is what messages call the fit.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..._report import counted, listed, some, warn

MIN_COVERED, MIN_QUIETLY_COVERED = 0.5, 0.95
MIN_AGREEMENT, MIN_QUIET_AGREEMENT = 0.35, 0.55  # 1 for the fit's own data, and 0 for shuffled names
FLOOR = 0.01  # of the mean share, below which features count as equally rare
MIN_EXPECTED = 10  # reads, for a feature's absence to say anything
MIN_TELLING_ZEROS, MIN_SHARE_OF_ZEROS = 20, 0.03
MAX_DEVIATIONS, MAX_TYPICAL_DEVIATIONS = 30, 4  # of a covariate


def unmeasured(shares: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Mark features whose zeros are padding, as from an outer join. `totals` are counts.

    A real absence is the far end of a spread that the features present show too. Padding gives many zeros beyond it.
    """
    absent, nothing = totals == 0, np.zeros(len(totals), bool)
    expected = shares * (totals.sum() / (shares[~absent].sum() or 1))
    if (counted_well := ~absent & (expected >= MIN_EXPECTED)).sum() < MIN_TELLING_ZEROS:
        return nothing
    telling = expected >= MIN_EXPECTED / np.quantile(totals[counted_well] / expected[counted_well], 0.02).clip(max=1)
    n_zeros = np.sum(absent & telling)
    if n_zeros < MIN_TELLING_ZEROS or shares[absent & telling].sum() < MIN_SHARE_OF_ZEROS * shares[telling].sum():
        return nothing
    rate = n_zeros / telling.sum()
    return absent & (rate > (1 - rate) * np.exp(-expected))  # padding is likelier than chance


def check_coverage(covered: float, lacking: Any, model: str, advice: str, *, inferred: bool = False) -> None:
    """Refuse where the features in common carry little of the model. Warn of a loss, unless it is `inferred`."""
    cause = f"the new data lack {counted(len(lacking), 'feature')} ({some(lacking, 3)}) with {1 - covered:.0%}"
    if covered < MIN_COVERED:
        raise ValueError(f"Too few genes or taxa in common: {cause} of the reads of {model}. {advice}")
    if covered < MIN_QUIETLY_COVERED and not inferred:
        warn(f"Results are less certain, since {cause} of the reads of {model}. {advice}")


def check_meaning(shares: np.ndarray, totals: np.ndarray, n_rows: int, model: str) -> None:
    """Demand that the new reads lie in features that were abundant in the fit, as far as a few features can tell.

    A bloom of features that were rare leaves the others in order, so it gets a warning and no refusal.
    """
    if not (totals.any() and shares.any()):
        return
    totals = totals / min(totals[totals > 0].min(), 1)  # the smallest of some proportions stands for one read
    errors = 2 + 3 / n_rows  # a few cells or samples have abundant features of their own
    expected = shares * (totals.sum() / shares.sum())
    log_shares = np.log(shares / shares.mean() + FLOOR)
    if _agreement((totals, log_shares), (shares, log_shares), errors) >= MIN_QUIET_AGREEMENT:
        return
    message = (
        f"The new data are unlike those of {model}: most of their reads are in genes or taxa that were rare there. "
        "Either the names mean something else, as when each study numbers its own, or this is another species, "
        "kind of cell or assay. Name the features alike, or fit these data together or on their own."
    )
    if _agreement((shares, np.log1p(totals)), (shares, np.log1p(expected)), errors) < MIN_AGREEMENT:
        raise ValueError(message)
    warn(message)


def _agreement(found: tuple[np.ndarray, np.ndarray], ideal: tuple[np.ndarray, np.ndarray], errors: float) -> float:
    """Compare how far weights lift a mean of values, for two such pairs. Give the top of the interval."""
    lift, full_lift = (np.average(values, weights=weights) - values.mean() for weights, values in (found, ideal))
    weights, values = found
    error = values.std() * np.linalg.norm(weights) / weights.sum()  # were the names shuffled
    return float((lift + errors * error) / full_lift) if full_lift > 1e-9 else np.inf


def lineages_disagree(fitted: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Tell whether taxa of one name are others, from two tables of ranks that are indexed by those names.

    A revised taxonomy moves some taxa. Another numbering leaves their clades agreeing little more than by chance.
    """
    fitted, new = (table[~table.index.duplicated()] for table in (fitted, new))
    names, above_chance, possible = fitted.index.intersection(new.index), 0.0, 0.0
    for rank in fitted.columns.intersection(new.columns):
        old, now = pd.concat([fitted.loc[names, rank], new.loc[names, rank]], axis=1).dropna().astype(str).to_numpy().T
        comparable = np.isin(old, now) & np.isin(now, old)  # a clade that one side does not know may be renamed
        old, now = pd.Series(old[comparable]), pd.Series(now[comparable])
        chance = (old.value_counts() * now.value_counts()).sum() / max(len(old), 1)
        above_chance, possible = above_chance + (old == now).sum() - chance, possible + len(old) - chance
    return bool(above_chance < possible / 2)


def check_covariate(name: str, values: np.ndarray, mean: float, deviation: float, rows: Any, model: str) -> None:
    """Refuse values far outside those of the fit, and warn where most are well outside. `rows` name them."""
    distance = abs(values - mean)
    if not (deviation > 0 and np.isfinite(distance).any()):
        return
    where = f"standard deviations from its mean in {model} ({mean:.3g})"
    if (far := distance > MAX_DEVIATIONS * deviation).any():
        raise ValueError(
            f"`obs[{name!r}]` is over {MAX_DEVIATIONS} {where} for {listed(rows[far])}. Use the same unit in both."
        )
    if len(values) > 2 and (typical := np.nanmedian(distance) / deviation) > MAX_TYPICAL_DEVIATIONS:
        warn(f"`obs[{name!r}]` is typically {typical:.0f} {where}. Check that both have the same unit.")
