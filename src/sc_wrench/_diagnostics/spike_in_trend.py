"""Trends of the spike-ins' share with depth, and what they mean (Kumar et al. 2018, supplement, section 9)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._geometric import centred
from .._labels import Groups
from .trend import lines

if TYPE_CHECKING:
    from collections.abc import Mapping

NEAR = 0.25  # a slope this close to 0 or -1 is read as that
MAX_INTERVAL = 1.0  # one that is wider cannot tell these two apart


def shares(totals: np.ndarray, amounts: np.ndarray, depth: np.ndarray, size: np.ndarray) -> dict[str, Any]:
    """List each cell's share of spike-ins, at equal amounts, beside its size factor over the same depth."""
    share = np.where(totals > 0, totals / amounts / depth, np.nan)
    return {"depth": depth, "spike_in_counts": totals, "spike_in_share": share, "factor": centred(size / depth)}


def trends(cells: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Fit both shares against depth in each group, over the cells that have spike-in counts."""
    log_depth = np.log(cells["depth"].where(cells["spike_in_share"].notna()).to_numpy())
    spike_ins, factors = (lines(log_depth, np.log(cells[y].to_numpy()), groups) for y in ("spike_in_share", "factor"))
    return spike_ins.join(factors.drop(columns="n_cells").add_prefix("factor_"))


def overall(cells: pd.DataFrame) -> dict[str, float]:
    """Fit all cells together, and measure how far apart the two kinds of factor lie, in fold."""
    fit = trends(cells, Groups.one(len(cells))).iloc[0].to_dict()
    counted = cells["spike_in_share"].notna()
    return fit | {
        "n_cells": int(counted.sum()),
        "disagreement": float(np.exp(np.log(cells["spike_in_share"] / cells["factor"]).std())),
        "counting_noise": float(np.exp(np.sqrt((1 / cells["spike_in_counts"][counted]).mean()))),
    }


def reading(fit: Mapping[str, float], method: str) -> str:
    """Say in plain words what the overall fit means."""
    if not np.isfinite(fit["high"]):
        return "Too few libraries of different depths have spike-in counts for a trend to be measured."
    return (
        f"The slope of the spike-in share on depth is {fit['slope']:z.2f} (95% interval {fit['low']:z.2f} to "
        f"{fit['high']:z.2f}), against {fit['factor_slope']:z.2f} for method {method!r}. {_meaning(fit)} One by one, "
        f"the two kinds of factor differ {fit['disagreement']:.2f}-fold (one standard deviation); noise in counting "
        f"the spike-ins alone would give {fit['counting_noise']:.2f}-fold."
    )


def _meaning(fit: Mapping[str, float]) -> str:
    slope = fit["slope"]
    if fit["high"] - fit["low"] > MAX_INTERVAL and fit["low"] <= 0:
        return "The interval is too wide to tell whether spike-in counts follow depth."
    if slope > NEAR:
        return (
            "Spike-ins take a larger share of deeper libraries, which suggests that unequal amounts were added. Give "
            "the amounts if they are known; otherwise do not normalize by these spike-ins."
        )
    if slope >= -NEAR:
        return "Spike-in counts rise about in proportion to depth, so they treat differences in depth as technical."
    extent, left = ("hardly rise", "nearly all") if slope <= NEAR - 1 else ("rise only in part", "part")
    extent = "fall" if slope < -1 - NEAR else extent
    return (
        f"Spike-in counts {extent} with depth, so dividing by them leaves {left} of the depth differences in the data. "
        "That is right only if deeper libraries came from more material."
    )
