"""Columns that are passed as size factors, but are something else."""

from __future__ import annotations

import re

import numpy as np
from anndata import AnnData

from ..._labels import numbers
from ..._report import warn
from . import record

LOAD = r"(?<![a-z])(?:load|cfu|qpcr|ddpcr|copies|biomass|(?:cell|count|bacteria)s?.?per.?(?:g|gram|ml|ul))s?(?![a-z])"
FROM_READS = r"depth|read|size|factor|spike|ercc|(?<![a-z])sf"
MAX_TIMES_DEPTH = 1000  # no library, before any filter, was this much deeper
MIN_DEPTH_SPREAD = 0.1  # a standard deviation of logarithms
MIN_SLOPE = 0.3  # of log factor on log depth


def check_foreign_factors(adata: AnnData, name: str, depth: np.ndarray, *, exact: bool = False) -> None:
    """Refuse a load or a copy of a composition factor. Factors taken as `exact` must also follow depth."""
    values = numbers(adata.obs, name)
    if (known := (values > 0) & (depth > 0)).sum() < 2:
        return
    logs, log_depth = np.log(values[known]), np.log(depth[known])
    about_loads = (
        "A size factor is depth divided by load: call "
        f"`sw.pp.size_factors(adata, method='load', load={name!r})`, and then leave `size_factors` out."
    )
    far_above_depth = (
        np.median(logs - log_depth) > np.log(MAX_TIMES_DEPTH) and (logs - log_depth).std() > logs.std() / 2
    )
    entries = {key: record.under(adata, key) for key in adata.uns if record.under(adata, key)}
    if far_above_depth or any(entry["params"].get("load") == name for entry in entries.values()):
        raise ValueError(f"`obs[{name!r}]` is a load, to go by its size or its earlier use. {about_loads}")
    for key in filter(lambda key: record.has_factor_columns(adata, key), entries):
        composition = np.log(numbers(adata.obs, f"{key}_composition_factor")[known])
        if (logs - composition).std() < 1e-3 * min(composition.std(), log_depth.std()):
            raise ValueError(
                f"`obs[{name!r}]` repeats `obs['{key}_composition_factor']`, which leaves every difference in depth in "
                f"the data. Pass `size_factors='{key}_size_factor'`."
            )
    if re.search(FROM_READS, name.lower()) is None and re.search(LOAD, name.lower()):
        warn(f"`obs[{name!r}]` seems to be a measured load, which leaves depth uncorrected. {about_loads}")
    elif exact and not re.search("spike|ercc", name.lower()) and _ignores_depth(logs, log_depth):
        warn(
            f"`obs[{name!r}]` hardly rises with depth, so it leaves differences in depth in the data. If it is a "
            "correction alone, such as edgeR's `norm.factors`, multiply it by depth. If it is a measured load, use "
            "`sw.pp.size_factors(adata, method='load')`."
        )


def _ignores_depth(logs: np.ndarray, log_depth: np.ndarray) -> bool:
    """Tell whether the slope on depth is low even at the top of its interval."""
    x, y = log_depth - log_depth.mean(), logs - logs.mean()
    if len(x) < 4 or x.std() < MIN_DEPTH_SPREAD:
        return False
    slope = x @ y / (x @ x)
    return bool(slope + 3 * np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 2) / (x @ x)) < MIN_SLOPE)
