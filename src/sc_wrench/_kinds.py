"""The one rule for a column: whether it holds labels, numbers or times, its levels, and what is missing.

anndata turns text into categories on writing, so text and its categories are always treated alike.
"""

from __future__ import annotations

import re
from typing import Literal

import numpy as np
import pandas as pd
from natsort import natsorted
from pandas.api.types import infer_dtype, is_numeric_dtype

from ._report import some

Kind = Literal["labels", "numbers", "times"]

MISSING_TEXT = "", "nan", "NaN", "NaT", "<NA>"  # blanks, and what `.astype(str)` makes of a gap; "NA" may be a label
NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"
TIMES = "datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"
DATE = r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3})[-/. ]\d{1,4}([ T]\d.*)?"
GENOTYPE = re.compile(r"(([a-z])/?\2\W?)+")  # AA, Aa and aa do differ
FEW_LEVELS = 10

# Five doses and five donors can be the same numbers. Only the column's name tells them apart.
UNITS = re.compile(
    r"id|donor|patient|subject|participant|individual|person|animal|mouse|mice|rat|litter|cage|family|pair|block|"
    r"sample|replicate|rep|batch|plate|lane|run|chip|pool|library|site|cent(er|re)|cohort|study|cluster|group"
)
MEASURES = re.compile(
    r"age|time(point)?|t|minute|min|hour|hr|h|day|week|month|year|[hdw]pi|dose|dosage|conc(entration)?|temp(erature)?|"
    r"ph|bmi|weight|height|size|length|depth|rin|score|grade|passage|count|read|n|pct|percent"
)


def typed(values: pd.Series) -> pd.Series:
    """Give a column the dtype of what it holds, with pandas' own mark for what is missing.

    Labels become categorical, without unused levels. Categories keep their order, and text is ordered as anndata
    orders it on writing. Numbers become bool, int64 or float64, or a nullable dtype where that has gaps.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _without_blanks(values)
    if values.dtype == object and infer_dtype(values) != "string":
        values = values.mask(values.isna() | values.isin(MISSING_TEXT), None)
    holds = infer_dtype(values)
    if holds == "boolean":
        return values.astype("boolean" if values.hasnans else bool)
    if holds == "integer" and values.dtype != np.uint64:
        return values.astype("Int64" if values.hasnans else np.int64)
    if holds in NUMBERS:
        return values if values.dtype == np.uint64 else values.astype(np.float64)
    if holds in TIMES:
        return values
    labels = (values if holds == "string" else values.map(str, na_action="ignore")).astype("category")
    return _without_blanks(labels.cat.reorder_categories(natsorted(labels.cat.categories)))


def kind(values: pd.Series) -> Kind:
    """Say what a typed column holds. Booleans are the numbers 0 and 1."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "labels"
    return "numbers" if is_numeric_dtype(values) else "times"


def check_variable(values: pd.Series, as_labels: str) -> None:
    """Refuse a typed column that a model would misread. `as_labels` tells the user how to declare labels."""
    refuse_times(values, as_labels=as_labels)
    refuse_respelt(values)
    if _are_spelt_measurements(values):
        raise ValueError(
            f"`obs[{values.name!r}]` is text with {values.nunique():,} levels that look like numbers or dates "
            f"({some(values.cat.categories, 3)}), and each would get a coefficient. Convert measurements with "
            f"`pandas.to_numeric`, and dates to days. If they are labels, {as_labels}."
        )


def refuse_times(values: pd.Series, where: str = "obs", as_labels: str = "") -> None:
    """Refuse dates and durations, which have no unit of their own."""
    if kind(values) == "times":
        raise TypeError(
            f"`{where}[{values.name!r}]` holds times. Convert them to numbers, such as days from the first."
            + (as_labels and f" If they are labels, {as_labels}.")
        )


def refuse_respelt(values: pd.Series) -> None:
    """Refuse levels that differ only in case or blanks."""
    if message := respelt(values):
        raise ValueError(message)


def respelt(values: pd.Series) -> str | None:
    """Describe the levels of a typed column that differ only in case or blanks, if there are any."""
    if not _is_text(values):
        return None
    spellings: dict[str, list[str]] = {}
    for level in values.cat.categories.tolist():
        spellings.setdefault(folded(level), []).append(level)
    if not (alike := [level for levels in spellings.values() if len(levels) > 1 for level in levels]):
        return None
    return (
        f"`obs[{values.name!r}]` has levels that differ only in case or blanks: {some(alike, 6)}. Spell each one way, "
        "as with `.str.strip().str.upper()`, or rename those that do differ."
    )


def folded(label: str) -> str:
    """Spell a label without its blanks and its case."""
    packed = "".join(label.split())
    return packed if GENOTYPE.fullmatch(packed.casefold()) else packed.casefold()


def are_numbered_labels(values: pd.Series) -> bool:
    """Tell whether a typed column of numbers seems to name donors or batches. Two values fit alike either way."""
    if kind(values) != "numbers" or not 2 < values.nunique() < values.count():
        return False
    return bool((values.dropna() % 1 == 0).all()) and _names_units(values)


def _are_spelt_measurements(values: pd.Series) -> bool:
    if not _is_text(values) or values.cat.ordered:
        return False
    levels = values.cat.categories.str.strip()
    if len(levels) <= max(2, min(FEW_LEVELS, len(values) // 2)):
        return False
    is_number = pd.to_numeric(levels.str.replace(",", "."), errors="coerce").notna()
    return bool(np.mean(is_number | levels.str.fullmatch(DATE)) > 2 / 3) and not _names_units(values)


def _names_units(values: pd.Series) -> bool:
    """Go by the column's name, or else by its values: units recur, and many units recur equally often."""
    words = [word.lower().removesuffix("s") for word in re.findall(r"pH|[A-Z]?[a-z]+|[A-Z]+", str(values.name))]
    if any(map(MEASURES.fullmatch, words)):
        return False
    if any(map(UNITS.fullmatch, words)):
        return True
    sizes = values.value_counts()
    recur = np.mean(sizes > 1) >= 0.8
    return bool(recur and (len(sizes) <= FEW_LEVELS or sizes.value_counts(normalize=True).max() >= 2 / 3))


def _is_text(values: pd.Series) -> bool:
    return kind(values) == "labels" and infer_dtype(values.cat.categories) == "string"


def _without_blanks(labels: pd.Series) -> pd.Series:
    levels = labels.cat.categories
    kept = np.bincount(labels.cat.codes.to_numpy(np.int64) + 1, minlength=len(levels) + 1)[1:] > 0
    if _is_text(labels):
        kept &= ~levels.str.strip().isin(MISSING_TEXT)
    return labels if kept.all() else labels.cat.set_categories(levels[kept])
