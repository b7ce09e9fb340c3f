"""The two groups that a diagnostic compares."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._labels import Groups, position_of

REST = "rest"
ALL_OTHERS = -1


def named_positions(groups: Groups, group: object, reference: object) -> tuple[int | None, int | None]:
    """Find the groups that the user named. The reference may be `ALL_OTHERS`."""
    if len(groups) < 2:
        raise ValueError("There is only one group. Pass a `groupby` that names a column with two labels or more.")
    top = None if group is None else position_of(groups.names, group)
    if reference == REST and REST not in groups.names:
        return top, ALL_OTHERS
    bottom = None if reference is None else position_of(groups.names, reference)
    if top is not None and top == bottom:
        raise ValueError(f"`group` and `reference` are both {group!r}. Name two different groups.")
    return top, bottom


def largest(groups: Groups, top: int | None, bottom: int | None) -> tuple[int, int]:
    """Complete a pair with the largest groups. Of two, the first in order is the reference."""
    others = [int(at) for at in np.argsort(-groups.sizes, kind="stable")[:3] if at not in (top, bottom)]
    if top is None and bottom is None:
        return max(others[:2]), min(others[:2])
    return others[0] if top is None else top, others[0] if bottom is None else bottom


def pair_of(groups: Groups, top: int, bottom: int) -> tuple[np.ndarray, Groups]:
    """Return the cells to compare, and their groups with the reference first."""
    cells = np.flatnonzero(np.isin(groups.codes, (top, bottom)) | (bottom == ALL_OTHERS))
    names = REST if bottom == ALL_OTHERS else groups.names[bottom], groups.names[top]
    return cells, Groups((groups.codes[cells] == top).astype(np.int64), pd.Index(names, dtype=object))
