"""Which rows or columns of a table are samples, and what the others are."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._report import some
from ._grid import FEATURE_HEADER, SAMPLE_HEADER, as_ids
from ._sheet import find_ids, id_columns

ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|strand|((gene|transcript|effective|exon)[ ._]?)?length|width|confidence|consensus|"
    r"(ncbi|clade)?[ ._]?tax(on(omy)?)?[ ._]?id|entrez.*|gene[ ._]?(id|name|symbol)",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """Where a table has its samples, and the sheet its ids."""

    id_column: int | None  # of the table, if its rows are samples
    sheet_column: int
    labels: pd.Index  # of the table's rows or columns, whichever are samples
    found: np.ndarray  # for each label, its row of the sheet, or -1


def locate(grid: pd.DataFrame, sheet: pd.DataFrame) -> Layout:
    """Find the sheet's ids among the table's column names, or in one of its columns."""
    is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in grid.dtypes]
    columns = [k for k in range(grid.shape[1]) if not k or is_text[k] or SAMPLE_HEADER.fullmatch(grid.columns[k])]
    sides = {None: grid.columns} | {k: as_ids(grid.iloc[:, k]) for k in [*columns[:4], *columns[4:][-1:]]}
    layouts = []
    for sheet_column in id_columns(sheet):
        ids = as_ids(sheet.iloc[:, sheet_column])
        layouts += [Layout(k, sheet_column, labels, find_ids(ids, labels)) for k, labels in sides.items()]
        if max(map(_n_matched, layouts)) > len(ids) / 2:
            break
    best = max(layouts, key=_fit)
    if not _n_matched(best):
        raise ValueError(
            f"No id of the sample sheet ({some(as_ids(sheet.iloc[:, id_columns(sheet)[0]]), 3)}) is among the table's "
            f"columns ({some(grid.columns, 4)}) or rows ({some(sides[0], 3)}). Spell them alike, under one line of "
            "column names. In a DataFrame, read ids with `dtype=str`."
        )
    across = max((each for each in layouts if (each.id_column is None) != (best.id_column is None)), key=_fit)
    if 2 * _n_matched(across) <= _n_matched(best):
        return best
    # Numbered samples are also found among numbered features.
    in_columns, in_rows = (best, across) if best.id_column is None else (across, best)
    if (named := names_samples(grid.columns[in_rows.id_column])) is not None:
        return in_rows if named else in_columns
    if _fit(across) > 0.75 * _fit(best):
        raise ValueError(
            "The sample sheet's ids name both the rows and the columns of the table. Put 'sample' or 'feature_id' "
            "above its first column, to say what the rows are."
        )
    return best


def locate_alone(grid: pd.DataFrame) -> Layout:
    """Without a sheet, go by the name above the ids."""
    named = [(k, is_sample) for k, name in enumerate(grid.columns) if (is_sample := names_samples(name)) is not None]
    if not named:
        raise ValueError(
            f"Nothing says whether the table's rows ({some(as_ids(grid.iloc[:3, 0]))}) or its columns "
            f"({some(grid.columns[1:4])}) are samples. Pass a sample sheet as `metadata=`."
        )
    id_column, is_sample = named[0]
    labels = as_ids(grid.iloc[:, id_column]) if is_sample else grid.columns
    return Layout(id_column if is_sample else None, 0, labels, np.full(len(labels), -1))


def names_samples(header: str) -> bool | None:
    """Tell whether a column's name says that it lists samples or features. None if it says neither."""
    is_sample, is_feature = (bool(pattern.fullmatch(header)) for pattern in (SAMPLE_HEADER, FEATURE_HEADER))
    return None if is_sample == is_feature else is_sample


def feature_column(names: pd.Index, first: pd.Series) -> int:
    """Choose the ids among the columns that are no samples: one so named, unless the `first` has unnamed ids."""
    named = [k for k, name in enumerate(names) if FEATURE_HEADER.fullmatch(name)]
    return named[0] if named and (names[0] or as_ids(first).str.isdigit().all()) else 0


def _n_matched(layout: Layout) -> int:
    return len(np.unique(layout.found[layout.found >= 0]))


def _fit(layout: Layout) -> float:
    """Count the samples found, and discount them by the rows or columns left over."""
    return _n_matched(layout) ** 2 / max(len(layout.labels) - (layout.id_column is None), 1)
