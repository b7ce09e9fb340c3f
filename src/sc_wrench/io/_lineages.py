"""Lineages such as "k__Bacteria;p__Firmicutes": their ranks, and tables that list every rank."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from .._report import some
from ..regression._ranks import read_rank
from ._grid import as_ids

RANKS = "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain"
BY_PREFIX = {rank[0]: rank for rank in RANKS[:-1]} | {"d": "domain", "t": "strain"}
PIECE = re.compile(r"\s*(?:([a-z])__|D_\d+__|__)?(.*?)(?:\(\d+\))?\s*", re.DOTALL)  # with mothur's confidence
LINEAGE_HEADER = re.compile(r"taxon|lineage|clade|classification", re.IGNORECASE)
ROUNDING = 1e-3


def rank_columns(var: pd.DataFrame) -> pd.DataFrame:
    """Split the first column of lineages, or else ids that are lineages, into a column for each rank."""
    for name, values in [*var.select_dtypes("category").items(), ("", var.index.to_series())]:
        codes, lineages = pd.factorize(as_ids(values))
        is_prefixed = lineages.str.match(r"([a-z]|D_\d+)__")
        is_split = lineages.str.contains("[;|]") & bool(LINEAGE_HEADER.search(str(name)))
        if np.sum(is_prefixed | is_split) >= np.sum(lineages != "") / 2 and lineages.str.contains("[;|]").any():
            table = pd.DataFrame([_ranks(lineage) for lineage in lineages], dtype=object)
            ranks = [rank for rank in ("domain", *RANKS) if rank in table] + sorted({*table} - {"domain", *RANKS})
            return pd.DataFrame({rank: read_rank(table[rank])[codes] for rank in ranks}, var.index)
    return var[[]]


def at_one_rank(ids: pd.Index, values: np.ndarray, rank: str | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Of a table whose clades include the reads of those below, mark the features at `rank` and at the top."""
    parents = [name[: max(name.rfind("|"), name.rfind(";"), 0)] or None for name in ids]
    position = {name: k for k, name in enumerate(ids)}
    above = np.array([position.get(parent, -1) for parent in parents])
    children = np.flatnonzero(above >= 0)
    if not len(children) or np.any(values[:, children] > values[:, above[children]] * (1 + ROUNDING) + ROUNDING):
        if rank is not None:
            raise ValueError("`rank` chooses among the ranks of a table that lists several, but this one lists one.")
        return None
    own = np.array([[*_ranks(name)][-1] for name in ids])
    listed = list(dict.fromkeys(own[np.argsort(ids.str.count("[;|]"), kind="stable")]))
    rank = rank or ("species" if "species" in listed else listed[-1])
    if rank not in listed:
        raise ValueError(f"`rank={rank!r}` is not in the table, which lists {some(listed, 10)}.")
    return own == rank, above < 0


def _ranks(lineage: str) -> dict[str, str]:
    """Name each piece by its prefix, or else by its position."""
    ranks: dict[str, str] = {}
    for position, piece in enumerate(re.split("[;|]", lineage.rstrip(";"))):
        prefix, label = PIECE.fullmatch(piece).groups()  # type: ignore[union-attr]
        by_position = RANKS[position] if position < len(RANKS) else f"rank {position + 1}"
        ranks.setdefault(BY_PREFIX.get(prefix, by_position), label)
    return ranks
