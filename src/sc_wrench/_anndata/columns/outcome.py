"""Read what a regression predicts: numbers, or one class against the rest."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from natsort import natsorted

from ... import _kinds
from ..._report import some, warn
from ...regression._samples import Outcome, read_outcome

REFERENCES = re.compile(
    r"\b(controls?|ctrls?|ctr|ctl|con|hc|hd|healthy|well|normal|wt|wild ?type|placebo|vehicle|mock|sham|baseline|"
    r"benign|negative|neg|false|absent|never|none|no|not|non|without|free|"
    r"un(treated|affected|infected|exposed|stim(ulated)?|vaccinated))\b"
)


def read_target(values: pd.Series, positive: object) -> Outcome:
    """Read a typed column without gaps. Of two classes, the second is the one whose probability is modelled."""
    is_boolean = pd.api.types.is_bool_dtype(values)
    if _kinds.kind(values) == "numbers" and not is_boolean and positive is None:
        return read_outcome(values.to_numpy(np.float64), len(values), "squared")
    labels = _kinds.typed(values.astype("category"))
    _kinds.refuse_respelt(labels)
    levels = list(map(str, labels.cat.categories))
    if positive is not None:
        event = _find(labels, positive)
    elif len(levels) > 2:
        raise ValueError(
            f"The outcome `obs[{values.name!r}]` is categorical, with {len(levels)} levels ({some(levels)}). Name one "
            f"to fit against the rest, as in `positive={levels[0]!r}`, or convert numbers that are stored as text with "
            "`.astype(float)`."
        )
    else:
        event = 1 if labels.cat.ordered else _guess_event(levels, str(values.name))
    rest = levels[1 - event] if len(levels) == 2 else f"not {levels[event]}"
    return Outcome((labels.cat.codes == event).to_numpy(np.float64), np.array([rest, levels[event]], dtype=object))


def _find(labels: pd.Series, positive: object) -> int:
    for position, level in enumerate(labels.cat.categories):
        if np.ndim(positive) == 0 and (level == positive or str(level) == str(positive)):  # type: ignore[arg-type]
            return position
    raise KeyError(
        f"`positive={positive!r}` is no level of `obs[{labels.name!r}]`, which has {some(labels.cat.categories, 20)}."
    )


def _guess_event(levels: list[str], name: str) -> int:
    first, second = (_reference_words(level, other) for level, other in (levels, levels[::-1]))
    if first != second:
        return int(first > second)
    is_numbered = len({re.sub(r"\d+", "", level) for level in levels}) == 1
    if not is_numbered and levels == natsorted(levels):  # any other order is the user's own
        warn(
            f"Neither level of `obs[{name!r}]` is plainly the control, so the model gives the probability of "
            f"{levels[1]!r}, not of {levels[0]!r}. Pass `positive=` to choose."
        )
    return 1


def _reference_words(level: str, other: str) -> int:
    """Score how plainly a level is the control. Denying the other level settles it, unless that is itself a control."""
    words, others = (re.sub(r"[\W\d_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", x)).lower() for x in (level, other))
    if re.fullmatch(f"(no[nt]?|un){re.escape(others.replace(' ', ''))}", words.replace(" ", "")):
        return -1 if REFERENCES.search(others) else 1
    return int(bool(REFERENCES.search(words)))
