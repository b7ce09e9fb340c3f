"""Turn a caller's table into proportions and covariates, or say what is wrong with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .._report import counted
from ._tree import Tree
from ._vectors import Floats, Integers

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

Matrix: TypeAlias = Any  # an array, a DataFrame, or a SciPy sparse matrix
TreeLike: TypeAlias = "Tree | pd.DataFrame | ArrayLike | None"
Columns: TypeAlias = "Sequence[int] | Sequence[str] | None"

MAX_ENTRIES = 250_000_000
# Beyond this, or its reciprocal, squared errors leave the range of a float.
LARGEST_OUTCOME = 1e100


class Samples(NamedTuple):
    """Checked predictors, with one row for each sample."""

    proportions: Floats
    covariates: Floats

    def take(self, rows: Integers) -> Samples:
        """Return some of the samples."""
        return Samples(self.proportions[rows], self.covariates[rows])


def check_size(n_samples: int, n_parts: int) -> None:
    """Refuse a table that is too large to hold dense."""
    if n_samples * n_parts > MAX_ENTRIES:
        raise ValueError(
            f"{n_samples:,} samples × {n_parts:,} parts exceeds the limit of {MAX_ENTRIES:,} entries. Drop or pool the "
            "rarest parts. If the rows are cells, count them by sample with `pp.composition` first."
        )


def covariate_positions(covariates: Columns, names: Sequence[str] | None, n_columns: int) -> Integers:
    """Find the covariates among the columns, by name or by position."""
    if covariates is None:
        return np.empty(0, np.int64)
    positions = []
    for column in np.atleast_1d(np.asarray(covariates, dtype=object)):
        if isinstance(column, str) and names is not None and column in names:
            positions.append(list(names).index(column))
        elif np.issubdtype(type(column), np.integer) and -n_columns <= column < n_columns:
            positions.append(column % n_columns)
        else:
            raise ValueError(
                f"`covariates` must list columns of X, by position or by their names in a DataFrame; {column!r} is "
                f"not one of its {n_columns} columns. Append the covariates to X."
            )
    return np.array(positions, np.int64)


def read_samples(X: Matrix, covariates: Integers) -> Samples:
    """Set the covariates aside, and divide the rest of each row by its total."""
    check_size(*X.shape)
    table = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
    parts = np.delete(table, covariates, axis=1) if len(covariates) else table
    if parts.shape[1] < 2:
        raise ValueError(f"A composition has at least two parts, but X has {parts.shape[1]} feature(s) to use as such.")
    totals, adjusted_for = parts.sum(axis=1), table[:, covariates]
    if not (np.isfinite(totals).all() and np.isfinite(adjusted_for).all()):
        raise ValueError("X contains NaN or infinity. Write 0 for a part that was not seen, or drop those samples.")
    if parts.min() < 0:
        raise ValueError(
            "Negative values in data: the parts must be counts or proportions, neither scaled nor log-ratios. "
            "A column that is not a part belongs in `covariates`."
        )
    if not totals.all():
        empty = np.flatnonzero(totals == 0)
        raise ValueError(
            f"X has {counted(len(empty), 'empty sample')}, the first in row {empty[0]}, with no proportions. Drop them."
        )
    return Samples(parts / totals[:, None], adjusted_for)


def read_outcome(y: ArrayLike, n_samples: int) -> Floats:
    """Check that the outcome is one finite number for each sample."""
    values = np.asarray(y)
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) or values.dtype.kind not in "biufO":
        raise ValueError("The outcome is categorical, but must be a number. Code two classes as 0 and 1.")
    try:
        outcome = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except ValueError:
        raise ValueError("The outcome is text, but must be a number. Code two classes as 0 and 1.") from None
    if outcome.shape != (n_samples,):
        raise ValueError(f"y must hold one number for each of the {n_samples} samples, but has shape {outcome.shape}.")
    if not np.isfinite(outcome).all():
        raise ValueError("The outcome y contains NaN or infinity. Drop those samples.")
    if (size := np.abs(outcome).max()) and not 1 / LARGEST_OUTCOME <= size <= LARGEST_OUTCOME:
        raise ValueError(
            f"The outcome reaches {size:.3g}, which is too {'large' if size > 1 else 'small'} for its squared errors "
            f"to be computed. Change its unit, to bring it between {1 / LARGEST_OUTCOME:g} and {LARGEST_OUTCOME:g}."
        )
    return outcome


def read_tree(tree: TreeLike, names: Sequence[str] | None, covariates: Integers, n_parts: int) -> Tree | None:
    """Build the tree, matching its leaves to the parts by name where both have the same names."""
    if tree is None:
        return None
    parts = pd.Index([] if names is None else np.delete(np.asarray(names), covariates))
    if isinstance(tree, pd.DataFrame | pd.Series) and len(parts) and tree.index.is_unique:
        tree = tree.loc[parts] if parts.isin(tree.index).all() else tree
    built = tree if isinstance(tree, Tree) else Tree.from_ranks(tree)
    if built.n_leaves != n_parts:
        raise ValueError(
            f"The tree has {built.n_leaves} leaves, but X has {n_parts} parts. Pass a table with one row for each "
            "part and one column for each rank."
        )
    if len(parts) and parts.isin(leaves := built.names[:n_parts]).all() and not parts.equals(pd.Index(leaves)):
        raise ValueError("The tree's leaves are in another order than the columns of X. Reorder the columns.")
    return built
