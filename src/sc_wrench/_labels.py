"""Columns of `obs` and `var`: labels as integer codes, measurements as floats."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from ._report import counted, some

if TYPE_CHECKING:
    from collections.abc import Sequence

MANY_VALUES = 100


@dataclass(frozen=True)
class Groups:
    """Each cell's position in `names`. Every group has a cell."""

    codes: np.ndarray
    names: pd.Index

    @classmethod
    def one(cls, n_cells: int) -> Groups:
        """Put all cells together."""
        return cls(np.zeros(n_cells, np.int64), pd.Index(["all"], dtype=object))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sizes(self) -> np.ndarray:
        """The number of cells in each group."""
        return np.bincount(self.codes, minlength=len(self))

    def take(self, cells: np.ndarray) -> Groups:
        """Keep some cells, and the groups that they are in."""
        present, codes = np.unique(self.codes[cells], return_inverse=True)
        return Groups(codes, self.names[present])

    def members(self) -> list[np.ndarray]:
        """List each group's cells, in increasing order."""
        narrow = self.codes.astype(np.min_scalar_type(len(self)))  # numpy sorts narrow integers in linear time
        return np.split(np.argsort(narrow, kind="stable"), np.cumsum(self.sizes)[:-1])


def column(frame: Any, name: str, where: str = "obs") -> pd.Series:
    """Read one column of `obs` or `var` into memory."""
    if name not in frame.columns:
        raise KeyError(f"{name!r} is not a column of `adata.{where}`, which has: {some(list(frame.columns), 20)}.")
    if not isinstance(frame, pd.DataFrame):
        frame = frame[[name]].to_memory()
    return frame[name]


def numbers(frame: Any, name: str, where: str = "obs") -> np.ndarray:
    """Read a column of measurements as float64, with NaN for a missing one."""
    values = column(frame, name, where)
    parsed = pd.to_numeric(values, errors="coerce")
    if pd.api.types.is_bool_dtype(parsed) or (parsed.isna() & values.notna()).any():
        raise TypeError(f"The column {name!r} of `adata.{where}` must hold numbers, but its dtype is {values.dtype}.")
    return parsed.to_numpy(np.float64, na_value=np.nan)


def read_groups(obs: Any, groupby: str | Sequence[str]) -> Groups:
    """Group the cells by one column of `obs`, or by the combinations of several."""
    names = [groupby] if isinstance(groupby, str) else list(groupby)
    if not names or (len(names) == len(obs.index) and not any(name in obs.columns for name in names)):
        raise ValueError("`groupby` takes the name of a column of `adata.obs`, or a list of names. Store labels there.")
    columns = [_categorical(column(obs, name)) for name in names]
    codes, labels = columns[0].codes.astype(np.int64), [str(label) for label in columns[0].categories]
    for extra in columns[1:]:
        width = len(extra.categories)
        pairs, codes = np.unique(codes * width + extra.codes, return_inverse=True)
        labels = [f"{labels[pair // width]}, {extra.categories[pair % width]}" for pair in pairs]
    return Groups(codes, make_index_unique(pd.Index(labels, dtype=object)))


def _categorical(labels: pd.Series) -> pd.Categorical:
    categorical = pd.Categorical(labels)
    missing = categorical.codes < 0
    if missing.any():
        raise ValueError(
            f"`obs[{labels.name!r}]` has no label for {counted(missing.sum(), 'cell')} "
            f"({some(labels.index[missing])}). Give them a label, such as 'unknown', or remove them."
        )
    sizes = np.bincount(categorical.codes, minlength=len(categorical.categories))
    if _looks_measured(labels, sizes):
        raise ValueError(
            f"`obs[{labels.name!r}]` looks continuous: it has {counted(len(sizes), 'distinct number')}. Bin it with "
            "`pandas.qcut` or, if the numbers are labels, convert it with `.astype('category')`."
        )
    return categorical if sizes.all() else categorical.remove_unused_categories()


def _looks_measured(labels: pd.Series, sizes: np.ndarray) -> bool:
    if pd.api.types.is_float_dtype(labels):
        return bool((labels % 1 != 0).any()) or len(sizes) > MANY_VALUES
    # Integer ids have all groups of one or few such groups; totals have a long tail of values that occur once.
    return pd.api.types.is_integer_dtype(labels) and len(sizes) > MANY_VALUES and 0.3 < np.mean(sizes == 1) < 1
