"""The shift that total-count normalization adds to every log fold change (Kumar et al. 2018, supplement, section 1)."""

from __future__ import annotations

import copy
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._counts import gene_totals
from .._counts._shared import share_passes
from .._estimators import fit, method_named
from .._estimators.robust import between
from .._labels import Groups
from .._report import some
from .._threads import in_threads, thread_count
from .trend import NORMAL_QUANTILE

if TYPE_CHECKING:
    from collections.abc import Mapping

    from .._counts import Counts

UNEQUAL_DEPTH = 1.25  # in fold
ABOUT_LOG1P = ", which biases means of log1p values under any size factors: see sw.tl.pseudocount_bias with groupby."
BLANK = dict.fromkeys(("shift", "low", "high", "unchanged_share", "depth_ratio"), np.nan)


def compare(counts: Counts, pair: Groups, rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the shift of a group over its reference, and columns for the genes, of which none if a side is empty."""
    sums = gene_totals(counts, pair)
    totals, filled = sums.sum(axis=1), counts.depth > 0
    n_cells = np.bincount(pair.codes[filled], minlength=2)
    support = {"n_reference": int(n_cells[0]), "n_group": int(n_cells[1])}
    if not totals.all():
        return BLANK | support, {}
    factors = fit(counts, pair, method_named("robust"), {}, copy.deepcopy(rng))
    # Fold changes of pooled counts differ between any two normalizations by one constant, whatever the gene.
    composition = np.bincount(pair.codes, factors.size * filled) / totals
    shift = float(np.log2(composition[1] / composition[0]))
    margin = float(NORMAL_QUANTILE * between(factors.details["errors"], 0, 1) / np.log(2))
    log_depth = np.bincount(pair.codes[filled], np.log(counts.depth[filled])) / n_cells
    shares = np.where(sums.all(axis=0), sums / totals[:, None], np.nan)
    apparent = np.log2(shares[1] / shares[0])
    summary = {
        "shift": shift,
        "low": shift - margin,
        "high": shift + margin,
        "unchanged_share": float(factors.per_group["unchanged_share"].mean(skipna=False)),
        "depth_ratio": float(np.exp(log_depth[1] - log_depth[0])),
    }
    return summary | support, {
        "counts": sums.sum(axis=0),
        "counts_per_million": 1e6 * np.sqrt(shares.prod(axis=0)),
        "log2_fold_change_total": apparent,
        "log2_fold_change": apparent - shift,
    }


def compare_within(counts: Counts, pair: Groups, levels: Groups, rng: np.random.Generator) -> pd.DataFrame:
    """Tabulate the shift in each level."""

    def row(cells: np.ndarray, counts: Counts) -> dict[str, Any]:
        return compare(counts.take(cells), Groups(pair.codes[cells], pair.names), rng)[0]

    def row_beside_others(cells: np.ndarray) -> dict[str, Any]:
        view = copy.copy(counts)
        view.n_jobs = math.ceil(thread_count(counts.n_jobs) * len(cells) / counts.n_cells)
        return row(cells, view)

    if counts.in_memory:
        rows = list(in_threads(row_beside_others, levels.members(), counts.n_jobs))
    else:
        rows = share_passes(counts, [partial(row, cells) for cells in levels.members()])
    return pd.DataFrame(rows, index=levels.names)


def is_clear(summary: Any) -> Any:
    """Tell whether a set of unchanged genes stood out, for one shift or a table of them."""
    return np.isfinite(summary["unchanged_share"]) & np.isfinite(summary["high"])


def reading(summary: Mapping[str, float], pair: Groups) -> str:
    """Say how large the shift is, and how sure."""
    reference, group = map(repr, pair.names)
    shift, low, high, depth_ratio = (summary[name] for name in ("shift", "low", "high", "depth_ratio"))
    if not np.isfinite(high):
        return f"{group} and {reference} share too few genes or taxa for the shift between them to be estimated."
    amount = f"{shift:+z.2f} (95% interval {low:+z.2f} to {high:+z.2f})"
    found = f"Total-count normalization shifts every log2 fold change of {group} over {reference} by {amount}"
    if not is_clear(summary):
        verdict = (
            f"No set of features stands out as unchanged between {group} and {reference}, so the counts cannot tell "
            f"how far total-count normalization shifts log2 fold changes. The best guess is {amount}. Trust no fold "
            "change in that range, under any normalization."
        )
    elif low <= 0 <= high:
        verdict = f"{found}, which cannot be told from no shift."
    else:
        direction = "higher" if shift > 0 else "lower"
        verdict = f"{found}: an unchanged feature appears {2 ** abs(shift):.2f} times {direction} in {group}."
    if not _is_unequal(depth_ratio):
        return verdict
    return (
        f"{verdict} The libraries of {group} are {depth_ratio:.2f} times as deep as those of {reference}{ABOUT_LOG1P}"
    )


def reading_within(table: pd.DataFrame, pair: Groups) -> str:
    """Sort the levels by what can be said of them."""
    reference, group = map(repr, pair.names)
    measured, clear = np.isfinite(table["high"]), is_clear(table)
    shifted = clear & ((table["low"] > 0) | (table["high"] < 0))
    shifts = table["shift"][shifted]
    amount = " to ".join(dict.fromkeys(f"{end:+.2f}" for end in (shifts.min(), shifts.max())))
    verdicts = (
        (
            shifted,
            f"Total-count normalization shifts log2 fold changes of {group} over {reference} by {amount} in {{}}.",
        ),
        (clear & ~shifted, "The shift cannot be told from none in {}."),
        (measured & ~clear, "No set of features stands out as unchanged in {}, so there the shift is only a guess."),
        (~measured, "The two groups cannot be compared in {}."),
        (_is_unequal(table["depth_ratio"]), f"Depth differs over {UNEQUAL_DEPTH}-fold in {{}}{ABOUT_LOG1P}"),
    )
    return " ".join(some(table.index[rows]).join(text.rsplit("{}", 1)) for rows, text in verdicts if rows.any())


def _is_unequal(depth_ratio: Any) -> Any:
    return np.abs(np.log(depth_ratio)) > np.log(UNEQUAL_DEPTH)
