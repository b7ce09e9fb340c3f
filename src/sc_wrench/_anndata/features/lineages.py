"""Taxa or cell types, pooled by their whole lineage."""

from __future__ import annotations

import string
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from ..._labels import Groups, column
from ..._report import some
from ...regression._ranks import read_rank, read_ranks
from ..columns.samples import one_of_each

if TYPE_CHECKING:
    from anndata import AnnData

UNLABELLED = "unlabelled"
RANKS = "domain", "kingdom", "phylum", "class", "order", "family", "genus", "species", "strain"
PREFIXES = dict(zip("dkpcofgst", RANKS, strict=True))


def group_by_lineage(ranks: pd.DataFrame, *, mark_every_gap: bool = False) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each row's group and the groups' labels. A group is named by its finest label, or by all if need be."""
    codes = np.zeros(len(ranks), np.int64)
    for _, rank in ranks.items():
        width = len(rank.cat.categories) + 1
        codes = pd.factorize(codes * width + rank.cat.codes.to_numpy(np.int64) % width, sort=True)[0]
    table = ranks.iloc[one_of_each(codes)]
    lineages = [tuple(label for label in row if pd.notna(label)) for row in table.to_numpy()]
    # "T" beside "CD4" and "CD8" would read as their total.
    above = {lineage[:depth] for lineage in lineages for depth in range(len(lineage))}
    partial = np.array([lineage in above for lineage in lineages]) | (table.iloc[:, -1].isna() & mark_every_gap)
    lineages = [
        (*lineage[:-1], lineage[-1] + " (unspecified)" * gap) if lineage else (UNLABELLED,)
        for lineage, gap in zip(lineages, partial, strict=True)
    ]
    short = pd.Index([lineage[-1] for lineage in lineages], dtype=object)
    names = short.where(~short.duplicated(keep=False), list(map(", ".join, lineages)))
    return codes, table.set_axis(make_index_unique(names))


def taxa_at(adata: AnnData, rank: str, features: np.ndarray) -> Groups:
    """Pool the features of a mask by their lineage down to a rank. Those with a gap stay under what is known."""
    if not isinstance(rank, str):
        raise TypeError(f"`rank` takes the name of one rank, such as 'genus'; got {rank!r}.")
    ranks = _ranks_down_to(adata, rank)
    codes, table = group_by_lineage(pd.DataFrame(dict(enumerate(ranks)))[features], mark_every_gap=True)
    return Groups(codes, table.index)


def sum_columns(table: np.ndarray, taxa: Groups) -> np.ndarray:
    """Sum samples × features into samples × taxa."""
    return np.add.reduceat(table[:, np.concatenate(taxa.members())], np.cumsum(taxa.sizes) - taxa.sizes, axis=1)


def _ranks_down_to(adata: AnnData, rank: str) -> list[pd.Categorical]:
    names = {str(name).lower(): name for name in adata.var.columns}
    wanted = rank.lower()
    if wanted in names:
        # Beside the usual names, ranks come numbered: "Rank6", "taxonomy_5".
        stem = wanted.rstrip(string.digits)
        numbered = [f"{stem}{above}" for above in range(min(int(wanted[len(stem) :] or 0), len(names) + 1))]
        above = RANKS[: RANKS.index(wanted)] if wanted in RANKS else numbered
        return [read_rank(column(adata.var, names[name], "var")) for name in (*above, wanted) if name in names]
    candidates = (column(adata.var, name, "var") for name in adata.var.columns)
    texts = [values for values in candidates if not pd.api.types.is_numeric_dtype(values)]
    known = [name for name in RANKS if name in names]
    for values in (*texts, adata.var_names.to_series()):
        if len(ranks := [labels for _, labels in read_ranks(values.to_frame())]) > 1:
            if wanted in (found := _name_ranks(ranks)):
                return ranks[: found.index(wanted) + 1]
            known += found
    raise KeyError(
        f"`adata.var` has no rank {rank!r}. It has {f'the ranks {some(known, 20)}' if known else 'no lineages'}, and "
        f"the columns: {some(list(adata.var.columns), 20)}."
    )


def _name_ranks(ranks: list[pd.Categorical]) -> list[str]:
    """Go by prefixes such as "g__", or else count from the kingdom."""
    names, at = [], 0
    for labels in ranks:
        prefixes = pd.Series(labels.categories, dtype=object).str.extract(r"^([a-z])__", expand=False).map(PREFIXES)
        if prefixes.notna().any():
            at = RANKS.index(prefixes.mode().iloc[0])
        elif list(labels.categories.str.lower()) != ["root"]:
            at += 1
        names.append(RANKS[min(at, len(RANKS) - 1)])
    return names
