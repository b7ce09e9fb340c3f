"""Turn a caller's table into proportions and covariates, or say what is wrong with it."""

from __future__ import annotations

from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .._report import counted, some
from ._common_depth import common_depth, expected_powers, read_depths
from ._tree import Tree
from ._vectors import Floats, Integers

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

Matrix: TypeAlias = Any  # an array, a DataFrame, or a SciPy sparse matrix
TreeLike: TypeAlias = "Tree | str | PathLike[str] | pd.DataFrame | ArrayLike | None"
Columns: TypeAlias = "Sequence[int] | Sequence[str] | None"
Loss: TypeAlias = Literal["squared", "logistic"]

MAX_ENTRIES = 250_000_000
# Beyond this, or its reciprocal, the variance of squared errors leaves the range of a float.
MAX_OUTCOME = 1e70


class Samples(NamedTuple):
    """Checked predictors, with one row for each sample."""

    proportions: Floats  # in Fortran order, as the solvers read one part at a time
    covariates: Floats
    totals: Floats | None = None  # of the values as given; None once they say nothing of depth

    def depths(self) -> Floats:
        """Return each sample's reads, or infinity where its values do not tell."""
        if self.totals is None:
            return np.full(len(self.proportions), np.inf)
        return read_depths(self.proportions, self.totals)

    def common_depth(self, power: float) -> float:
        """Return the depth at which a model of these samples takes a power. At power 1, none is needed."""
        return np.inf if power == 1 else common_depth(self.depths())

    def raised(self, power: float, depth: float | None = None) -> Samples:
        """Take the power's expectation at a depth, by default the samples' common one, and make it sum to 1 again."""
        if power == 1:
            return self
        depths = self.depths()
        powered = expected_powers(self.proportions, depths, common_depth(depths) if depth is None else depth, power)
        powered /= powered.sum(axis=1, keepdims=True)
        return Samples(powered, self.covariates)


class Outcome(NamedTuple):
    """A number for each sample. With two classes, it is 0 for the first and 1 for the second."""

    values: Floats
    classes: np.ndarray | None = None

    def take(self, rows: Integers) -> Outcome:
        """Return some of the samples."""
        return Outcome(self.values[rows], self.classes)

    def losses(self, predicted: Floats) -> Floats:
        """Return the squared errors, or the log losses of log odds, of predictions with a row for each sample."""
        if self.classes is None:
            return (predicted.T - self.values).T ** 2
        return np.logaddexp(0, predicted.T * (1 - 2 * self.values)).T


def check_power(power: Any) -> float:
    """Refuse what is no power for proportions."""
    if not (isinstance(power, Real) and 0 < float(power) <= 1):
        raise ValueError(
            "`power` must be above 0 and at most 1, or 'cv' in `RelativeShiftCV` and `tl.relative_shift`; "
            f"got {power!r}."
        )
    return float(power)


def check_size(n_samples: int, n_parts: int) -> None:
    """Refuse a table that is too large to hold dense."""
    if n_samples * n_parts > MAX_ENTRIES:
        raise ValueError(
            f"{n_samples:,} samples × {n_parts:,} parts exceeds the limit of {MAX_ENTRIES:,} entries. Drop or pool the "
            "rarest parts. If the rows are cells, count them by sample with `pp.composition` first."
        )


def plain_table(X: Matrix) -> Matrix:
    """Refuse tables that numpy would choke on, and turn pandas' missing values into NaN."""
    if hasattr(X, "to_df"):
        raise ValueError("X is an annotated matrix. Pass `adata.to_df()`, or use `sw.tl.relative_shift`.")
    if not isinstance(X, pd.DataFrame) or all(isinstance(t, np.dtype) and t.kind in "biuf" for t in set(X.dtypes)):
        return X
    others = X.select_dtypes(exclude=["number", "bool"]).items()
    if labelled := [name for name, values in others if pd.to_numeric(values, errors="coerce").count() < values.count()]:
        raise ValueError(
            f"X has labels in {some(labelled)}. Drop them, or encode covariates with `pandas.get_dummies`."
        )
    return X.astype(np.float64)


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
    table = np.array(X.toarray() if sparse.issparse(X) else X, dtype=np.float64, order="F")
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
    parts /= totals[:, None]
    return Samples(np.asfortranarray(parts), adjusted_for, totals)


def read_outcome(y: ArrayLike, n_samples: int, loss: Loss | None) -> Outcome:
    """Read one number for each sample or, from booleans, labels or under the logistic `loss`, one of two classes."""
    if loss not in (None, "squared", "logistic"):
        raise ValueError(f"`loss` must be 'squared', 'logistic' or None; got {loss!r}.")
    values = np.asarray(y)
    if values.shape != (n_samples,):
        raise ValueError(f"y must hold one number for each of the {n_samples} samples, but has shape {values.shape}.")
    if pd.isna(values).any() or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise ValueError("The outcome y contains NaN or infinity. Drop those samples.")
    kind = pd.api.types.infer_dtype(values)
    is_number = kind in ("integer", "floating", "mixed-integer-float", "decimal")
    is_labelled = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) or not is_number
    if loss == "logistic" or (loss is None and is_labelled):
        codes, classes = pd.factorize(values, sort=True)
        if len(classes) != 2:
            raise ValueError(
                f"The outcome must be a number or have two classes, but has {len(classes)} class(es): {some(classes)}. "
                "Fit one against the rest, or convert numbers that are stored as labels with `.astype(float)`."
            )
        return Outcome(codes.astype(np.float64), classes)
    if not (is_number or kind == "boolean"):
        raise ValueError(f"The squared loss needs numbers, but the outcome holds {some(pd.unique(values))}.")
    outcome = values.astype(np.float64)
    if (size := np.abs(outcome).max()) and not 1 / MAX_OUTCOME <= size <= MAX_OUTCOME:
        raise ValueError(
            f"The outcome reaches {size:.3g}, which is too {'large' if size > 1 else 'small'} for its squared errors "
            f"to be computed. Change its unit, to bring it between {1 / MAX_OUTCOME:g} and {MAX_OUTCOME:g}."
        )
    return Outcome(outcome)


def read_tree(tree: TreeLike, names: Sequence[str] | None, covariates: Integers, n_parts: int) -> Tree | None:
    """Build the tree, matching its leaves to the parts by name where both have names."""
    if tree is None:
        return None
    parts = pd.Index([] if names is None else np.delete(np.asarray(names), covariates))
    if isinstance(tree, str | PathLike):
        if not len(parts):
            raise ValueError("A Newick tree is matched to the parts by name. Pass X as a DataFrame with text columns.")
        return Tree.from_newick(tree).for_parts(parts)
    if isinstance(tree, pd.DataFrame | pd.Series) and len(parts) and tree.index.is_unique:
        tree = tree.loc[parts] if parts.isin(tree.index).all() else tree
    built = tree if isinstance(tree, Tree) else Tree.from_ranks(tree)
    if len(parts) and (built.has_names or parts.isin(built.names[: built.n_leaves]).any()):
        return built.for_parts(parts)
    if built.n_leaves != n_parts:
        raise ValueError(
            f"The tree has {built.n_leaves} leaves, but X has {n_parts} parts. Pass a table with one row for each "
            "part and one column for each rank."
        )
    return built
