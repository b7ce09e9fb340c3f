"""Cut a table into its counts and what it says of samples and features."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from .._report import counted, some, warn
from ._grid import as_ids
from ._layout import ANNOTATION, Layout, feature_column
from ._sheet import from_text
from ._values import TOTAL, check_counts, parse

MOTHUR_COLUMNS = "label", "numOtus"


class Parts(NamedTuple):
    """Samples × features, with a table for each side."""

    values: np.ndarray
    obs: pd.DataFrame
    var: pd.DataFrame

    def moved_to_obs(self, marked: np.ndarray) -> Parts:
        """Make columns of `obs` of some features."""
        moved = pd.DataFrame(
            self.values[:, marked].astype(np.float64),
            self.obs.index,
            [name or "total" for name in self.var.index[marked]],
        )
        return Parts(self.values[:, ~marked], joined(self.obs, moved), self.var[~marked])


def joined(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Put two tables side by side. A name that both have is numbered in the second, unless the columns agree."""
    repeats = [name in first and as_ids(first[name]).equals(as_ids(values)) for name, values in second.items()]
    both = pd.concat([first, second.loc[:, ~np.array(repeats, bool)].set_axis(first.index)], axis=1)
    return both.set_axis(make_index_unique(both.columns.astype(object)), axis=1)


def without_comments(grid: pd.DataFrame) -> pd.DataFrame:
    """Take out the rows that start with "#" and are not mostly numbers."""
    marked = np.flatnonzero(as_ids(grid.iloc[:, 0]).str.startswith("#"))
    if not len(marked):
        return grid
    is_number = pd.to_numeric(grid.iloc[marked, 1:].to_numpy(object).ravel(), errors="coerce") >= 0
    rest = grid.drop(grid.index[marked[is_number.reshape(len(marked), -1).mean(axis=1) < 0.5]])
    return rest.loc[:, (rest.columns != "") | rest.notna().any().to_numpy()]


def check_widths(grid: pd.DataFrame) -> None:
    """Refuse rows that reach past the last column name, unless all do."""
    if grid.columns[-1] == "" and not (is_long := grid.iloc[:, -1].notna().to_numpy()).all():
        raise ValueError(
            f"The table's row {some(grid.iloc[is_long, 0].tolist(), 3)} has more cells than there are column names. "
            "Look for a stray separator, as in 1,009."
        )


def cut(grid: pd.DataFrame, layout: Layout, sheet: pd.DataFrame | None, *, skip_unlisted: bool) -> Parts:
    """Keep the samples that the sheet lists or, without one, all that have counts. `obs` is the table's alone."""
    in_rows, labels = layout.id_column is not None, layout.labels
    cells = grid.iloc[:, np.arange(grid.shape[1]) != layout.id_column] if in_rows else grid

    def line(position: int) -> pd.Series:
        return cells.iloc[position] if in_rows else cells.iloc[:, position]

    is_sample, others = layout.found >= 0, np.flatnonzero(layout.found < 0)
    if in_rows:
        features = cells.columns
    else:
        if not len(others):
            raise ValueError("The table has no column of feature ids. Add one, or make them the DataFrame's index.")
        own = others[feature_column(labels[others], line(others[0]))]
        features, others = as_ids(line(own)), others[others != own]
    unlisted = np.zeros(0, bool)
    if len(others):
        unlisted = _with_counts(cells.iloc[others].T if in_rows else cells.iloc[:, others], labels[others])
    if unlisted.any() and is_sample.any() and not _has_fractions(line(int(is_sample.argmax()))):
        unlisted &= [not _has_fractions(line(k)) for k in others.tolist()]  # scores, beside whole counts
    if sheet is None:
        is_sample[others[unlisted]] = True
    else:
        _report_unmatched(labels[others[unlisted]], sheet.index.delete(layout.found[is_sample]), skip_unlisted)
    if len(totals := [name for name in labels[others] if TOTAL.fullmatch(name)]):
        warn(f"The table's {some(totals)} is no sample. It is kept in `var`.")
    samples = labels[is_sample] if sheet is None else sheet.index[layout.found[is_sample]]
    _check_samples(samples)
    var = _described([(labels[k], line(k)) for k in others[~unlisted]], features)

    if not is_sample.all():
        cells = cells.loc[is_sample] if in_rows else cells.loc[:, is_sample]
    values = parse(cells) if in_rows else parse(cells).T

    def feature(position: int) -> pd.Series:
        return cells.iloc[:, position] if in_rows else cells.iloc[position]

    describing = _describing(values, features, feature, None if sheet is None else sheet.loc[samples], in_rows)
    obs = _described([(features[k], feature(k)) for k in np.flatnonzero(describing).tolist()], samples)
    if describing.any():
        values, var = values[:, ~describing], var[~describing]
    if not len(var):
        raise ValueError(f"The table has no counts: {some(features)} hold words.")
    kept = np.flatnonzero(~describing)
    check_counts(values, lambda row, column: feature(kept[column]).iloc[row], samples, var.index)
    return Parts(values, obs, var)


def _with_counts(lines: pd.DataFrame, names: pd.Index) -> np.ndarray:
    """Mark the columns that could be samples: mostly numbers, and not named as annotation or totals."""
    is_annotation = np.array([bool(ANNOTATION.fullmatch(name) or TOTAL.fullmatch(name)) for name in names], bool)
    return ~is_annotation & (np.mean(parse(lines) >= 0, axis=0) > 0.5)


def _has_fractions(line: pd.Series) -> bool:
    return bool((parse(line.to_frame()) % 1 > 0).any())


def _report_unmatched(unlisted: pd.Index, absent: pd.Index, skip_unlisted: bool) -> None:
    lacking = (
        f"The table lacks {counted(len(absent), 'sample')} of the sheet: {some(absent, 10)}." if len(absent) else ""
    )
    if len(unlisted):
        cause = f"The sample sheet has no row for {some(unlisted, 10)} of the table"
        if not skip_unlisted:
            raise ValueError(
                f"{cause}. Add each sample to it, or pass `skip_unlisted=True` to leave these out. {lacking}".strip()
            )
        warn(f"{cause}. Leaving {'it' if len(unlisted) == 1 else 'them'} out.")
    if lacking:
        warn(lacking)


def _check_samples(samples: pd.Index) -> None:
    if not len(samples):
        raise ValueError("The table has no sample with counts.")
    if samples.has_duplicates:
        raise ValueError(f"The table has {some(samples[samples.duplicated()].unique())} twice. Sum or rename them.")


def _described(lines: list[tuple[str, pd.Series]], index: pd.Index) -> pd.DataFrame:
    names = make_index_unique(pd.Index([name or "unnamed" for name, _ in lines], dtype=object))
    return pd.DataFrame({name: from_text(line).array for name, (_, line) in zip(names, lines, strict=True)}, index)


def _describing(
    values: np.ndarray, names: pd.Index, feature: Callable[[int], pd.Series], sheet: pd.DataFrame | None, in_rows: bool
) -> np.ndarray:
    """Mark the rows or columns that describe the samples, in place of counting a feature."""
    is_known = names.isin(MOTHUR_COLUMNS)
    for k in np.flatnonzero(names.isin([] if sheet is None else sheet.columns)).tolist():  # or a gene of that name
        is_known[k] = as_ids(from_text(feature(k))).equals(as_ids(from_text(sheet[names[k]])))  # type: ignore[index]
    is_wordy = np.zeros(len(names), bool)
    if values.dtype.kind == "f":
        for k in np.flatnonzero(np.isnan(values).mean(axis=0) > 0.5).tolist():
            is_wordy[k] = from_text(feature(k)).dtype.kind in "bO"
    if not in_rows:  # such rows come first, and some may be numbers
        is_mostly = np.cumsum(is_wordy) > np.arange(1, len(names) + 1) / 2
        is_wordy = np.arange(len(names)) <= np.flatnonzero(is_wordy & is_mostly).max(initial=-1)
    if (unexpected := is_wordy & ~is_known).any():
        warn(f"The table's {some(names[unexpected], 10)} hold words, not counts. They are kept in `obs`.")
    return is_wordy | is_known
