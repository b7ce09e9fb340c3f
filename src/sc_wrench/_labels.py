"""Read columns of `obs` and `var`: labels as integer codes, measurements as floats. `_kinds` tells them apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from . import _kinds
from ._report import counted, listed, some, warn

MANY_VALUES = 100
NO_LABEL = "no label"


@dataclass(frozen=True)
class Groups:
    """Each cell's position in `names`. Every group has a cell."""

    codes: np.ndarray
    names: pd.Index

    @classmethod
    def one(cls, n_cells: int) -> Groups:
        """Put all cells together."""
        return cls(np.zeros(n_cells, np.int64), pd.Index(["all"], dtype=object))

    @classmethod
    def numbered(cls, codes: np.ndarray) -> Groups:
        """Name groups by their codes."""
        return cls(codes, pd.Index([str(code) for code in range(codes.max() + 1)], dtype=object))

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

    def spread(self, names: pd.Index, values: np.ndarray, missing: float = np.nan) -> np.ndarray:
        """Give each group the value that its name has in `names`."""
        return np.append(values, missing)[names.get_indexer(self.names)]

    def members(self) -> list[np.ndarray]:
        """List each group's cells, in increasing order."""
        narrow = self.codes.astype(np.min_scalar_type(len(self)))  # numpy sorts narrow integers in linear time
        return np.split(np.argsort(narrow, kind="stable"), np.cumsum(self.sizes)[:-1])


def column_names(frame: Any, given: str | Sequence[str] | None, argument: str, where: str = "obs") -> list[str]:
    """Read an argument that names one column, several or none, and refuse the column's values in place of its name."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    named = np.ndim(names) == 1 and all(isinstance(name, str) for name in names)
    if not named or (1 < len(names) == len(frame.index) and not any(name in frame.columns for name in names)):
        raise ValueError(
            f"`{argument}` takes the name of a column of `adata.{where}`, or a list of names. Store the values there."
        )
    return list(dict.fromkeys(map(str, names)))


def in_memory(frame: Any) -> pd.DataFrame:
    """Load a table that `read_lazy` left on disk."""
    return frame if isinstance(frame, pd.DataFrame) else frame.to_memory()


def column(frame: Any, name: str, where: str = "obs") -> pd.Series:
    """Read one column of `obs` or `var` into memory."""
    if name not in frame.columns:
        raise KeyError(f"{name!r} is not a column of `adata.{where}`, which has: {some(list(frame.columns), 20)}.")
    values = frame[name] if isinstance(frame, pd.DataFrame) else in_memory(frame[[name]])[name]
    if isinstance(values, pd.DataFrame):
        raise ValueError(f"`adata.{where}` has {values.shape[1]} columns named {name!r}. Rename or drop all but one.")
    if isinstance(dtype := values.dtype, np.dtype) and (dtype == np.float16 or not dtype.isnative):
        return values.astype(np.float32 if dtype == np.float16 else dtype.newbyteorder())  # pandas cannot hash them
    return values


def numbers(frame: Any, name: str, where: str = "obs") -> np.ndarray:
    """Read a column of measurements as float64, with NaN for a missing one. True is 1, and text may spell numbers."""
    values = _kinds.typed(column(frame, name, where))
    _kinds.refuse_times(values, where)
    if _kinds.kind(values) == "labels":
        _kinds.refuse_times(_kinds.typed(pd.Series(values.cat.categories, name=name)), where)
        parsed = pd.to_numeric(values.cat.categories, errors="coerce")
        if len(words := values.cat.categories[parsed.isna()]):
            raise TypeError(f"The column {name!r} of `adata.{where}` must hold numbers, but has {some(words, 3)}.")
        return np.append(parsed.to_numpy(np.float64), np.nan)[values.cat.codes]
    return values.to_numpy(np.float64, na_value=np.nan)


def read_groups(
    obs: Any, groupby: str | Sequence[str], argument: str = "groupby", *, allow_missing: bool = False
) -> Groups:
    """Group the cells by one column of `obs`, or by the combinations of several. Missing labels may form a group."""
    if not (names := column_names(obs, groupby, argument)):
        raise ValueError(f"`{argument}` is empty. Name a column of `adata.obs`.")
    columns = [_categorical(column(obs, name), allow_missing) for name in names]
    codes, labels = columns[0].codes.astype(np.int64), [str(label) for label in columns[0].categories]
    for extra in columns[1:]:
        width = len(extra.categories)
        pairs, codes = np.unique(codes * width + extra.codes, return_inverse=True)
        labels = [f"{labels[pair // width]}, {extra.categories[pair % width]}" for pair in pairs]
    return Groups(codes, make_index_unique(pd.Index(labels, dtype=object)))


def position_of(names: pd.Index, label: object) -> int:
    """Find a group by its label, or by a tuple of labels if it was formed from several columns."""
    name = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    if name not in names:
        raise KeyError(f"There is no group {label!r}. The groups are {some(names, 20)}.")
    return names.tolist().index(name)


def as_integers(labels: Any) -> pd.Index:
    """Spell "1.0" as "1", since one missing value turns a column of numbered labels into floats."""
    return make_index_unique(pd.Index(labels, dtype=object).str.replace(r"(?<=\d)\.0(?=, |$)", "", regex=True))


def _categorical(labels: pd.Series, allow_missing: bool) -> pd.Categorical:
    labels = _kinds.typed(labels)
    categorical = pd.Categorical(labels)
    missing = categorical.codes < 0
    if missing.any() and not allow_missing:
        raise ValueError(
            f"`obs[{labels.name!r}]` has no label for {listed(labels.index[missing])}. "
            "Give them a label, such as 'unknown', or remove them."
        )
    sizes = np.bincount(categorical.codes[~missing], minlength=len(categorical.categories))
    if _looks_measured(labels[~missing] if missing.any() else labels, sizes):
        raise ValueError(
            f"`obs[{labels.name!r}]` looks continuous: it has {counted(len(sizes), 'distinct number')}. Pass it to "
            "`sw.pp.size_factors` as `covariates=`, bin it with `pandas.qcut` or, if the numbers are labels, convert "
            "it with `.astype('category')`."
        )
    if message := _kinds.respelt(labels):
        warn(message)
    if missing.any():
        names = make_index_unique(pd.Index([*map(str, categorical.categories), NO_LABEL], dtype=object))
        codes = np.where(missing, np.int64(len(sizes)), categorical.codes)
        return pd.Categorical.from_codes(codes, names)
    return categorical


def _looks_measured(labels: pd.Series, sizes: np.ndarray) -> bool:
    if pd.api.types.is_float_dtype(labels):
        return bool((labels % 1 != 0).any()) or len(sizes) > MANY_VALUES
    # Integer ids have all groups of one or few such groups; totals have a long tail of values that occur once.
    return pd.api.types.is_integer_dtype(labels) and len(sizes) > MANY_VALUES and 0.3 < np.mean(sizes == 1) < 1
