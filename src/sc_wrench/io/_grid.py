"""A delimited file or a DataFrame, as a grid of cells under a header."""

from __future__ import annotations

import csv
import re
import warnings
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

SAMPLE_HEADER = re.compile(r"#? ?(sample[ ._-]?(id|name)?|id)", re.IGNORECASE)
FEATURE_HEADER = re.compile(r"#? ?((otu|asv|feature|gene|transcript|clade)[ ._-]?id|otu|asv|gene|clade_name|id)", re.I)
SEPARATORS = "\t", ",", ";"
FIRST_LINES = 20


def read_grid(source: Source, role: str, encoding: str, *, as_text: bool = False) -> pd.DataFrame:
    """Read all rows that have a value. Ids are among the columns, whose names are text and may repeat or be blank."""
    if isinstance(source, pd.DataFrame):
        grid = _from_frame(source)
    elif isinstance(source, str | PathLike):
        try:
            grid = _from_file(Path(source).expanduser(), encoding, as_text)
        except UnicodeError as error:
            raise ValueError(
                f"The {role} {str(source)!r} is not text in {encoding}. Save it as CSV in UTF-8, or pass `encoding=`, "
                "such as 'cp1252' or 'utf-16'. For an Excel file, pass what `pandas.read_excel` returns."
            ) from error
        except (pd.errors.ParserError, csv.Error) as error:
            raise ValueError(
                f"Cannot read the {role} {str(source)!r}: {str(error).strip().rstrip('.')}. "
                "Look for a stray separator or quote."
            ) from None
    else:
        raise TypeError(f"The {role} must be a path or a DataFrame; got {type(source).__name__}.")
    rows = grid.iloc[:, :1].notna().to_numpy().any(axis=1)
    if not rows.all():
        rows[~rows] = grid[~rows].notna().to_numpy().any(axis=1)
    columns = np.array([bool(name) or grid.iloc[:, k].notna().any() for k, name in enumerate(grid.columns)])
    if not rows.any():
        raise ValueError(f"The {role} has no rows.")
    return grid if rows.all() and columns.all() else grid.loc[rows, columns]


def as_ids(values: pd.Series | pd.Index) -> pd.Index:
    """Spell ids as text without surrounding blanks. A gap is empty, and does not turn 101 into 101.0."""
    spelt = (f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value) for value in values)
    return pd.Index([text.strip() for text in spelt], dtype=object).where(~pd.isna(values), "")


def _from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.columns.nlevels > 1:
        raise ValueError("The DataFrame has several rows of column names. Keep one, with `droplevel(..., axis=1)`.")
    has_ids = frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame)))
    grid = frame.rename_axis([name or "" for name in frame.index.names])
    grid = grid.reset_index(drop=not has_ids, allow_duplicates=True)
    return grid.set_axis(as_ids(grid.columns), axis=1)


def _from_file(path: Path, encoding: str, as_text: bool) -> pd.DataFrame:
    with get_handle(path, "r", encoding=encoding, compression="infer") as file:
        lines = _first_lines(file.handle)
    if all(map(_is_comment, lines)):
        return pd.DataFrame()
    separator = _separator([line for line in lines if not _is_comment(line)])
    lines = _without_titles(lines, separator)
    rows = [_cells(line, separator) for line in lines]
    position, names = _header(lines, rows)
    width = max(line.count(separator) + 1 for line in lines[position:])
    names += [""] * (max(width, len(names)) - len(names))
    text = {0, *(k for k, name in enumerate(names) if SAMPLE_HEADER.fullmatch(name) or FEATURE_HEADER.fullmatch(name))}
    text |= {k for row in rows[position + 1 :] for k, cell in enumerate(row) if cell[:1] == "0" and cell[1:2].isdigit()}
    with get_handle(path, "r", encoding=encoding, compression="infer") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # a word among numbers is named later
        for _ in range(position + 1):
            file.handle.readline()
        grid = pd.read_csv(
            file.handle,
            sep=separator,
            names=range(len(names)),
            dtype=object if as_text else dict.fromkeys(text, object),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
        )
    _check_quotes(grid, separator)
    return grid.set_axis(pd.Index(names, dtype=object), axis=1)


def _check_quotes(grid: pd.DataFrame, separator: str) -> None:
    """Refuse a cell that has swallowed rows, as between two stray quotes."""
    texts = (cell for _, cells in grid.select_dtypes(exclude="number").items() for cell in cells.unique().tolist())
    for cell in texts:
        if isinstance(cell, str) and "\n" in cell and cell.count(separator) >= max(grid.shape[1] - 1, 2):
            raise csv.Error(f"the quoted cell that starts with {cell[:30]!r} takes in other rows.")


def _first_lines(file: IO[str]) -> list[str]:
    lines, left = [], FIRST_LINES
    while left and (line := file.readline()):
        lines.append(line.removeprefix("\ufeff").rstrip("\r\n"))
        left -= not _is_comment(lines[-1])
    return lines


def _is_comment(line: str) -> bool:
    return line.lstrip('" \t,;')[:1] in ("#", "")


def _cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separator(lines: list[str]) -> str:
    """Choose the separator that splits the most lines, and most evenly. R's blanks are the last resort."""

    def fit(separator: str) -> int:
        widths = Counter(len(_cells(line, separator)) for line in lines if separator in line)
        del widths[1], widths[0]
        return widths.total() + max(widths.values(), default=0)

    best = max(SEPARATORS, key=lambda separator: fit(separator) * (2 if separator == "\t" else 1))
    return " " if fit(best) < len(lines) and fit(" ") >= 2 * len(lines) - 1 else best


def _without_titles(lines: list[str], separator: str) -> list[str]:
    """Blank out leading lines of prose, which has a space after its commas where the rows have none."""
    is_prose = [f"{separator} " in re.sub(r'"[^"]*"', "", line) and separator in ",;" for line in lines]
    rows = [k for k, line in enumerate(lines) if separator in line and not _is_comment(line) and not is_prose[k]]
    if not rows or sum(is_prose[rows[0] :]) > len(rows) / 2:
        return lines
    is_title = [k < rows[0] and not _names_ids(_cells(line, separator)) for k, line in enumerate(lines)]
    return ["" if title and prose else line for line, title, prose in zip(lines, is_title, is_prose, strict=True)]


def _names_ids(row: list[str]) -> bool:
    return bool(row and (SAMPLE_HEADER.fullmatch(row[0]) or FEATURE_HEADER.fullmatch(row[0])))


def _header(lines: list[str], rows: list[list[str]]) -> tuple[int, list[str]]:
    """Find the header below any titles and comments: by the name of its ids, or as the first line of full width."""
    widths = Counter(len(row) for line, row in zip(lines, rows, strict=True) if not _is_comment(line))
    width = max(widths, key=lambda each: (each > 1, widths[each], each))
    full = [k for k, row in enumerate(rows) if len(row) >= width]
    first = next(k for k in full if not _is_comment(lines[k]))
    for k, row in enumerate(rows[: first + 2]):
        if len(row) >= max(width - 1, min(width, 2)) and _names_ids(row):
            return k, row
    if first and first - 1 in full and re.match(r"#\w", rows[first - 1][0]):
        return first - 1, rows[first - 1]
    above = rows[first - 1] if first and not _is_comment(lines[first - 1]) else []
    if above and len(above) == width - 1 and (width > 2 or '"' in lines[first - 1]):
        return first - 1, ["", *above]  # R writes no name above the ids
    return first, rows[first]
