"""Columns of annotations, from coarse to fine, as they really come."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._report import warn

# Blanks, a bare prefix of Greengenes, GTDB or SILVA ("g__"), and what `astype(str)` makes of a missing value.
_GAP = r"|(?:[a-zA-Z]|D_\d+)?__|nan|None|<NA>"
# Between the ranks of a lineage, with the confidence that mothur puts after each.
_SEPARATOR = r"(?:\(\d+\))?[;|]"


def read_rank(column: pd.Series) -> pd.Categorical:
    """Return the labels as text without surrounding blanks, and missing at every gap."""
    given = pd.Categorical(column)
    text = pd.Index([str(label).strip() for label in given.categories], dtype=object)
    codes, labels = pd.factorize(text.where(~text.str.fullmatch(_GAP)))
    return pd.Categorical.from_codes(np.append(codes, -1)[given.codes], labels).remove_unused_categories()


def read_ranks(table: pd.DataFrame) -> list[tuple[str, pd.Categorical]]:
    """Return each rank with its name. A column in which most labels are whole lineages gives several."""
    ranks = []
    for name, column in table.items():
        if column.dtype == object:  # BIOM files hold lineages as lists
            column = column.map(lambda label: ";".join(map(str, label)) if isinstance(label, list | tuple) else label)
        rank = read_rank(column)
        labels = pd.Series(rank.categories, dtype=object)
        if labels.str.contains(_SEPARATOR).sum() <= len(labels) / 2:
            ranks.append((str(name), rank))
        else:
            pieces = labels.str.split(_SEPARATOR, regex=True, expand=True).reindex(rank.codes)
            ranks.extend((f"{name} {depth + 1}", read_rank(piece)) for depth, piece in pieces.items())
    return ranks


def lineage_prefixes(table: pd.DataFrame) -> list[np.ndarray]:
    """For each rank, spell out the lineage of each part down to it. That is empty where the part has a gap there."""
    prefixes, above = [], np.full(len(table), "", dtype=object)
    for _, rank in read_ranks(table):
        above = above + np.append(rank.categories.to_numpy(object) + ";", ";")[rank.codes]
        prefixes.append(np.where(rank.codes >= 0, above, ""))
    return prefixes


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
