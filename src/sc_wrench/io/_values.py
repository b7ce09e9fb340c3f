"""The cells that should be counts: words among them, rows that only summarize, and percentages."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._labels import numbers
from .._report import counted, info, some

TOTAL = re.compile(r"(grand |col(umn)? ?|row ?)?(total|sum)s?([ _](reads|counts?))?:?", re.IGNORECASE)
# What HTSeq and STAR append for reads that they gave to no gene.
UNASSIGNED = re.compile(
    r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)|"
    r"N_(unmapped|multimapping|noFeature|ambiguous)"
)
DEPTH_HEADER = re.compile(r".*(depth|reads|read.?count|lib(rary)?.?size).*", re.IGNORECASE)
MIN_DEPTH = 1000  # below it, a column called depth may be in metres
MIN_SUMMED = 100  # with fewer reads, one feature can equal all others by chance


def parse(cells: pd.DataFrame) -> np.ndarray:
    """Read cells as numbers, with NaN for anything else."""
    kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(cells.dtypes)}
    if kinds and kinds <= {"i", "u"}:  # the narrowest type, since fresh memory is most of the cost
        columns = [cell.to_numpy() for _, cell in cells.items()]
        bounds = min(column.min(initial=0) for column in columns), max(column.max(initial=0) for column in columns)
        return np.array(columns, np.result_type(*map(np.min_scalar_type, bounds))).T
    if kinds <= {"i", "u", "f"}:
        return cells.to_numpy(np.float64)
    values = np.empty(cells.shape, order="F")
    for k, (_, cell) in enumerate(cells.items()):
        is_number = pd.api.types.is_numeric_dtype(cell) and not pd.api.types.is_bool_dtype(cell)
        parsed = cell if is_number else pd.to_numeric(cell.astype(str), errors="coerce")
        values[:, k] = parsed.to_numpy(np.float64, na_value=np.nan)
    return values


def check_counts(values: np.ndarray, cells: Callable[[int, int], Any], samples: pd.Index, features: pd.Index) -> None:
    """Name the first cell that is no count. `cells` gives what was written for a sample and a feature."""
    if values.min() >= 0 and values.max() < np.inf:
        return
    bad = np.argwhere(~((values >= 0) & (values < np.inf)))
    sample, feature = bad[0]
    written = cells(sample, feature)
    raise ValueError(
        f"The table has {'no value' if pd.isna(written) else repr(str(written))} for {features[feature]!r} in the "
        f"sample {samples[sample]!r}, which is no count"
        + (f", and {counted(len(bad) - 1, 'more such cell')}" if len(bad) > 1 else "")
        + ". Write plain numbers, without a mark between thousands, and 0 where nothing was seen."
    )


def check_thousands(values: np.ndarray) -> None:
    """Refuse counts in which 1.234 seems to stand for 1234: none reaches 1000, and a few have three decimals."""
    if values.dtype.kind != "f" or values.max() >= 1000:
        return
    broken = values[values != np.rint(values)]
    has_three = np.allclose(broken * 1000, np.rint(broken * 1000), rtol=0, atol=1e-6)
    if 0 < len(broken) < np.count_nonzero(values) / 2 and has_three and 1 < broken.min() < 100 < values.max():
        raise ValueError(
            f"The table has values such as {broken[0]:.3f} among whole numbers, and none of 1000 or more, so points "
            "seem to separate thousands. Remove them or, if they are decimals, pass the table as a DataFrame."
        )


def summaries(values: np.ndarray, features: pd.Index) -> np.ndarray:
    """Mark the features that are totals, by name or by their values, or reads that were given to no feature."""
    marked = np.array([bool(TOTAL.fullmatch(name) or UNASSIGNED.fullmatch(name)) for name in features])
    totals = values.sum(axis=1, dtype=np.float64) - values[:, marked].sum(axis=1, dtype=np.float64)
    largest = np.argmax(np.where(marked, 0, values[totals.argmax()]))
    if len(features) > 3 and totals.sum() > MIN_SUMMED and np.allclose(2.0 * values[:, largest], totals, rtol=1e-6):
        marked[largest] = True
    return marked


def whole_of(totals: np.ndarray, values: np.ndarray, *, is_expected: bool) -> float | None:
    """Return 100 if the samples are percentages, 1 if they are proportions, and None if they are counts."""
    whole = 1.0 if totals.max() <= 1.01 else 100.0
    if totals.max() <= 101:
        is_shares = (totals == 100).all() or (np.median(totals) > whole / 2 and (values != np.rint(values)).any())
        if is_shares or is_expected:
            return whole
    if is_expected:
        raise ValueError(f"`depth` is for percentages or proportions, but a sample sums to {totals.max():,.0f}.")
    return None


def read_depths(obs: pd.DataFrame, depth: str | None) -> np.ndarray:
    """Read each sample's number of reads from the named column, or from the only one that looks like it."""
    if depth is None:
        counts = obs.select_dtypes("number")
        found = [name for name in counts if DEPTH_HEADER.fullmatch(name) and counts[name].median() >= MIN_DEPTH]
        if len(found) != 1:
            raise ValueError(
                "The table holds percentages or proportions, not counts. Name the sample sheet's column of read depths "
                f"as `depth=`; it has {some(obs.columns, 20) or 'none'}."
            )
        depth = found[0]
        info(f"    turning shares into counts with the read depths in {depth!r}")
    depths = numbers(obs, depth)
    if (bad := ~((depths >= 1) & (depths < np.inf))).any():
        raise ValueError(f"The read depth {depth!r} is missing or below 1 for {some(obs.index[bad])}. Fill it in.")
    return depths


def compact(values: np.ndarray) -> Any:
    """Store whole counts as integers, and sparse if most are zero."""
    largest = values.max()
    dtype: Any = np.int32 if largest < 2**31 else np.int64
    if largest >= 2**53 or (values.dtype.kind == "f" and any((row != np.rint(row)).any() for row in values)):
        dtype = np.float64
    if np.count_nonzero(values) >= values.size / 2:
        return np.array(values, dtype, order="C")  # never a view of the caller's DataFrame
    rows = np.ascontiguousarray(values)
    columns = [np.flatnonzero(row != 0).astype(np.int32) for row in rows]
    counts = np.concatenate([row[seen] for row, seen in zip(rows, columns, strict=True)]).astype(dtype)
    return sparse.csr_matrix((counts, np.concatenate(columns), np.cumsum([0, *map(len, columns)])), shape=rows.shape)
