"""A sample sheet: match its ids to a table's, and give its columns their types."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from .._kinds import typed
from .._report import some
from ._grid import SAMPLE_HEADER, as_ids

MISSING = "NA", "N/A", "n/a", "#N/A"  # as R and spreadsheets write it
TYPES_LINE = "#q2:types"
# What aligners and MetaPhlAn put around a sample's name when they name a column after its file.
FILE_PARTS = re.compile(r".*[/\\]|[._]?(aligned.*|(sorted|dedup|markdup)\.)*\.?(bam|sam|cram)$|_profile$")


def find_ids(ids: pd.Index, labels: pd.Index) -> np.ndarray:
    """Give the position in `ids` of each label, or -1. Failing its spelling, plainer forms are tried."""
    found = _positions(ids, labels)
    if (found < 0).any() and len(left := np.setdiff1d(np.arange(len(ids)), found)):
        plain_ids, plain_labels = (
            pd.Index(list(map(_plain, names)), dtype=object) for names in (ids[left], labels[found < 0])
        )
        plain_ids = plain_ids.where(~plain_ids.duplicated(keep=False), "")
        found[found < 0] = np.append(left, -1)[_positions(plain_ids, plain_labels)]
    return found


def _plain(name: str) -> str:
    """Undo what naming a column after a file does to an id, and R's `make.names`."""
    return re.sub(r"[- ]", ".", re.sub(r"^x(?=\d)", "", FILE_PARTS.sub("", name.casefold())))


def _positions(ids: pd.Index, labels: pd.Index) -> np.ndarray:
    position = {name: k for k, name in enumerate(ids) if name}
    return np.array([position.get(label, -1) for label in labels], np.int64)


def id_columns(sheet: pd.DataFrame) -> list[int]:
    """List the columns that could hold ids, the likeliest first: those so named, the first, and any without repeats."""
    named = [k for k, name in enumerate(sheet.columns) if SAMPLE_HEADER.fullmatch(name)]
    unique = [k for k in range(sheet.shape[1]) if sheet.iloc[:, k].is_unique]
    return list(dict.fromkeys([*named, 0, *unique]))


def without_comments(sheet: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Take out the rows that start with "#". Also return the types that QIIME 2's line declares."""
    first = as_ids(sheet.iloc[:, 0]).str.lower()
    declared = sheet[first == TYPES_LINE]
    types = dict(zip(sheet.columns, as_ids(declared.iloc[0]).str.lower(), strict=True)) if len(declared) else {}
    return sheet[~first.str.startswith("#")], types


def indexed(sheet: pd.DataFrame, id_column: int) -> pd.DataFrame:
    """Index a sheet by its ids."""
    ids = as_ids(sheet.iloc[:, id_column])
    if len(repeated := ids[ids.duplicated() & (ids != "")].unique()):
        raise ValueError(f"The sample sheet has several rows for {some(repeated)}. Keep one for each sample.")
    if (ids == "").any():
        row = as_ids(sheet[ids == ""].iloc[0])
        raise ValueError(f"A row of the sample sheet has no id: {some(row[row != ''])}. Name the sample, or delete it.")
    columns = sheet.iloc[:, np.arange(sheet.shape[1]) != id_column].set_axis(ids)
    names = pd.Index([name or f"column {k + 1}" for k, name in enumerate(columns.columns)], dtype=object)
    if names.has_duplicates:
        raise ValueError(f"The sample sheet has several columns named {some(names[names.duplicated()])}. Rename them.")
    return columns.set_axis(names, axis=1)


def with_types(sheet: pd.DataFrame, types: dict[str, str], *, is_text: bool) -> pd.DataFrame:
    """Give types to the columns of a file. A DataFrame keeps its own, but for objects, which anndata may not write."""
    if is_text or types:
        return pd.DataFrame({name: from_text(values, types.get(name)) for name, values in sheet.items()}, sheet.index)
    return pd.DataFrame(
        {name: typed(each) if each.dtype == object else each for name, each in sheet.items()}, sheet.index
    )


def from_text(values: pd.Series, declared: str | None = None) -> pd.Series:
    """Read a column as numbers or booleans if all of it is, and else as labels. 007 is a label."""
    text = pd.Series(as_ids(values), values.index, name=values.name)
    labels = typed(text if declared == "categorical" else text.mask(text.isin(MISSING), ""))
    levels = labels.cat.categories.astype(object)
    if declared == "categorical":
        return labels.cat.as_ordered() if _are_numbers(levels) else labels  # so that they are never refused as numbers
    if _are_numbers(levels) and (declared == "numeric" or not levels.str.match(r"0\d|\d{16}").any()):
        return pd.to_numeric(labels.astype(object))
    if declared == "numeric":
        words = levels[pd.to_numeric(levels, errors="coerce").isna()]
        raise ValueError(f"`{TYPES_LINE}` calls {values.name!r} numeric, but it has {some(words)}. Leave gaps empty.")
    if levels.str.lower().isin(["true", "false"]).all():
        return typed(text.str.lower().map({"true": True, "false": False}))
    return labels


def _are_numbers(levels: pd.Index) -> bool:
    return bool(pd.to_numeric(levels, errors="coerce").notna().all())
