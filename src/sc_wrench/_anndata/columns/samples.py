"""The samples of a study: rows as they are, or cells summed into pseudobulks, with the columns that describe them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ... import _kinds
from ..._labels import Groups, column, column_names, read_groups
from ..._report import counted, some, warn


@dataclass(frozen=True)
class Samples:
    """`members` assigns each row of the AnnData to a sample, and `strata` each sample to a level of `by`."""

    members: Groups
    strata: Groups
    table: pd.DataFrame


def read_samples(obs: Any, sample: str | Sequence[str] | None, by: str | None, columns: Sequence[str]) -> Samples:
    """Combine the rows that share `sample` and `by`. Each of `columns` must be constant within the result."""
    row_names = pd.Index(np.asarray(obs.index), dtype=object)
    strata = Groups.one(len(row_names)) if by is None else read_groups(obs, [by], "by")
    if sample is None:
        members = Groups(np.arange(len(row_names)), row_names)
    else:
        members = read_groups(obs, [*column_names(obs, sample, "sample"), *([by] if by else [])], "sample")
    first = one_of_each(members.codes)
    table = pd.DataFrame(index=members.names)
    for name in columns:
        values = _kinds.typed(column(obs, name))
        codes = pd.factorize(values)[0]
        if (varies := codes != codes[first][members.codes]).any():
            raise ValueError(
                f"`obs[{name!r}]` differs between the cells of a sample, such as "
                f"{members.names[members.codes[varies][0]]!r}. If each of its values is a sample of its own, pass "
                f"`sample={[*column_names(obs, sample, 'sample'), name]}`; else give each sample one value."
            )
        table[name] = values.array[first]
    return Samples(members, Groups(strata.codes[first], strata.names), table)


def constant_columns(obs: Any, samples: Groups, names: Sequence[str]) -> pd.DataFrame:
    """Give each sample its value of those columns that are constant within every sample."""
    one_cell, kept = one_of_each(samples.codes), {}
    for name in names:
        values = column(obs, name).array
        of_sample = values.take(one_cell)
        # Most columns that vary are found out in the first cells.
        if all(of_sample.take(samples.codes[:end]).equals(values[:end]) for end in (1000, None)):
            kept[name] = of_sample.remove_unused_categories() if isinstance(values, pd.Categorical) else of_sample
    return pd.DataFrame(kept, index=samples.names)


def one_of_each(codes: np.ndarray) -> np.ndarray:
    """Return the position of one row with each code."""
    row = np.empty(codes.max() + 1, np.int64)
    row[codes] = np.arange(len(codes))
    return row


def leave_out(kept: np.ndarray, unfit: np.ndarray, names: pd.Index, reason: str) -> np.ndarray:
    """Say which samples are not used, and why. Return those that still are."""
    if (dropped := kept & unfit).any():
        message = f"{counted(dropped.sum(), 'sample')} {reason}: {some(names[dropped])}."
        if dropped.sum() == kept.sum():
            raise ValueError(f"No sample is left, after {message}")
        warn(f"Leaving out {message}")
    return kept & ~unfit
