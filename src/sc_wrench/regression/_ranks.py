"""Columns of annotations, from coarse to fine, as they really come."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._report import warn

# Blanks, a bare prefix of Greengenes or GTDB ("g__"), and what `astype(str)` makes of a missing value.
_GAP = r"|[a-zA-Z]__|nan|None|<NA>"


def read_rank(column: pd.Series) -> pd.Categorical:
    """Return the labels as text without surrounding blanks, and missing at every gap."""
    given = pd.Categorical(column)
    text = pd.Index([str(label).strip() for label in given.categories], dtype=object)
    codes, labels = pd.factorize(text.where(~text.str.fullmatch(_GAP)))
    return pd.Categorical.from_codes(np.append(codes, -1)[given.codes], labels).remove_unused_categories()


def warn_if_reversed(ranks: list[pd.Categorical], names: list[str]) -> None:
    """Warn if the last rank pools the first, allowing for a few names, such as "uncultured", that recur."""
    if len(ranks) < 2:
        return
    first, last = ranks[0], ranks[-1]
    pairs = np.unique(np.stack([first.codes, last.codes])[:, first.codes >= 0], axis=1)
    if len(last.categories) < len(first.categories) >= pairs.shape[1] / 1.1 and (pairs >= 0).all():
        warn(
            f"The rank {names[-1]!r} is coarser than {names[0]!r}, so it adds nothing below it. "
            "List the ranks from the coarsest to the finest."
        )
