"""Loops that turn counts into logarithms at a common depth. Small counts are looked up in a table of their row."""

from __future__ import annotations

import numpy as np

from .._jit import kernel
from .._thinning import MAX_KEPT, log_and_slope, thinning

TABULATED = 64
_RECIPROCALS = np.append(0.0, 1 / np.arange(1, TABULATED))


def log_tables(kept: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Tabulate the first whole counts for rows that keep these shares of their reads."""
    tables = np.empty((len(kept), TABULATED), dtype)
    _fill_tables(kept, tables)
    return tables


@kernel
def _fill_tables(kept: np.ndarray, tables: np.ndarray) -> None:
    for row in range(len(kept)):
        share = min(kept[row], MAX_KEPT)
        log, seen = np.log(kept[row] / share) if kept[row] > share else 0.0, 0.0
        tables[row, 0] = 0
        for count in range(1, TABULATED):
            seen = share + (1 - share) * seen
            log += seen * _RECIPROCALS[count]
            tables[row, count] = log


@kernel
def log_lines(edges: np.ndarray, counts: np.ndarray, kept: np.ndarray, tables: np.ndarray, result: np.ndarray) -> None:
    """Transform rows that lie one after the other."""
    last = np.float32(TABULATED - 1)
    for row in range(len(kept)):
        table, sample = tables[row], thinning(np.log(kept[row]))
        for k in range(np.uint64(edges[row]), np.uint64(edges[row + 1])):
            count = counts[k]
            whole = np.uint32(min(count, last))
            result[k] = table[whole] if np.float32(whole) == count else log_and_slope(count, sample)[0]


@kernel
def log_entries(rows: np.ndarray, counts: np.ndarray, kept: np.ndarray, tables: np.ndarray, result: np.ndarray) -> None:
    """Transform entries of any rows."""
    last = np.float32(TABULATED - 1)
    for k in range(len(counts)):
        row, count = np.uint64(rows[k]), counts[k]
        whole = np.uint32(min(count, last))
        if np.float32(whole) == count:
            result[k] = tables[row, whole]
        else:
            result[k] = log_and_slope(count, thinning(np.log(kept[row])))[0]
