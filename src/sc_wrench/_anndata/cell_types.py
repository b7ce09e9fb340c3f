"""From cells to a table of samples × cell types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labels import column, column_names, read_groups
from .._report import counted, info, some, warn
from ..regression._ranks import read_rank, warn_if_reversed
from .columns.samples import constant_columns
from .features.lineages import UNLABELLED, group_by_lineage

MAX_ENTRIES = 250_000_000


def count_cells(
    adata: Any, sample: str | Sequence[str], labels: str | Sequence[str], arguments: tuple[str, str]
) -> AnnData:
    """Read only `obs`. The `arguments` are the caller's names for `sample` and `labels`."""
    if not (isinstance(adata, AnnData) or isinstance(getattr(adata, "mod", None), Mapping)):
        raise TypeError(f"Expected an AnnData, got {type(adata).__name__}. For a table, pass `AnnData(obs=table)`.")
    levels = column_names(adata.obs, labels, arguments[1])
    if not levels or not adata.n_obs:
        raise ValueError(
            f"There is nothing to count. Pass cells, and at least one column of `adata.obs` as `{arguments[1]}`."
        )
    samples = read_groups(adata.obs, sample, arguments[0])
    ranks = pd.DataFrame({name: _read_labels(column(adata.obs, name), arguments[1]) for name in levels})
    types, var = group_by_lineage(ranks)
    warn_if_reversed([rank.array for _, rank in var.items()], levels)
    if var.iloc[-1].isna().all():
        warn(f"{counted(np.sum(types == len(var) - 1), 'cell')} with no label at any level count as {UNLABELLED!r}.")
    if len(samples) * len(var) > MAX_ENTRIES:
        raise ValueError(
            f"{counted(len(samples), 'sample')} × {counted(len(var), 'cell type')} exceeds the limit of "
            f"{MAX_ENTRIES:,} entries. Check that `{arguments[0]}` and `{arguments[1]}` name columns of labels."
        )
    counts = np.bincount(samples.codes * len(var) + types, minlength=len(samples) * len(var)).reshape(-1, len(var))
    others = [name for name in adata.obs.columns if name not in levels]
    obs = constant_columns(adata.obs, samples, others)
    if varying := [name for name in others if name not in obs]:
        info(f"    leaving out columns that vary within a sample: {some(varying, 10)}")
    if "n_cells" not in obs:
        obs["n_cells"] = samples.sizes
    return AnnData(counts, obs=obs, var=var)


def _read_labels(labels: pd.Series, argument: str) -> pd.Categorical:
    if pd.api.types.is_float_dtype(labels) and (labels % 1 > 0).any():
        raise ValueError(f"`obs[{labels.name!r}]` holds measurements. `{argument}` takes columns of cell-type labels.")
    return read_rank(labels)
