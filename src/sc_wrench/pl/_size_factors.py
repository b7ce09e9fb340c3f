"""Composition factors by group, with their intervals, and against depth."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._anndata.matrices.source import check_anndata
from .._anndata.stored.diagnosed_factors import groups_of, label_columns
from .._anndata.stored.factors import Stored, stored_factors
from .._diagnostics.cells import geometric_means
from .._diagnostics.samples import FEW_SAMPLES
from .._diagnostics.trend import NORMAL_QUANTILE, correlation
from .._labels import in_memory, numbers
from ._axes import DEPTH_LABEL, FACTOR_LABEL, INK, baseline, label, log_scale, note, signed, span
from ._canvas import finish
from ._groups import group_colors, label_rows, mark_rows, rows_by, strips, with_group_rows
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

    from .._labels import Groups

DETECTED = "n_genes_by_counts", "n_genes", "nFeature_RNA"  # as scanpy and Seurat name it


def size_factors(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    key: str = "wrench",
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Plot composition factors by group, with 95% intervals, and against depth.

    Where a group's interval excludes 1, total-count normalization is biased for it against the rest. The third panel
    names up to 36 samples and shows their log ratios to the median sample. Of more, it shows the factors against
    `obs["n_genes_by_counts"]` or, without such a column, size factors against depth. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`~sc_wrench.pp.size_factors` or :func:`~sc_wrench.pp.normalize`.
    groupby
        One or several columns of `obs`. By default the groups that the factors were estimated with, which alone have
        intervals, and only from the default method.
    key
        The `key_added` of the factors.
    ax
        Three axes to draw on.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The three axes, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.pp.size_factors(adata, "group")
    >>> axes = sw.pl.size_factors(adata, show=False)
    """
    check_anndata(adata)
    stored = stored_factors(adata, key)
    cells = np.flatnonzero(stored.depth > 0)
    if not len(cells):
        raise ValueError("Every cell or sample is empty, so there is no factor to plot. Check the filters applied.")
    depth, factor = stored.depth[cells], stored.composition[cells]
    columns = label_columns(adata, groupby, key)
    groups = groups_of(adata, columns).take(cells)
    intervals = _intervals(stored, groups) if columns == label_columns(adata, None, key) else None
    means = geometric_means(factor, groups) if intervals is None else intervals[1]
    rows = rows_by(means)
    colors = group_colors(adata, columns, groups.names, rows)
    limits = span(factor, 1, means if intervals is None else intervals.clip(means.min() / 4, means.max() * 4))

    few = len(cells) <= FEW_SAMPLES
    axes = by_group, by_depth, third = with_group_rows(ax, len(groups), beside=len(cells) if few else 0)
    label(by_group, FACTOR_LABEL, title="By group")
    note(by_group, "mean; no interval" if intervals is None else "mean, 95% interval")
    log_scale(by_group, "x", limits)
    baseline(by_group, 1, "x")
    strips(by_group, factor, groups, rows, colors)
    if intervals is not None:
        by_group.hlines(rows, *intervals[::2].clip(*limits), color=INK, linewidth=1.6)
    mark_rows(by_group, means, rows)

    label(by_depth, DEPTH_LABEL, FACTOR_LABEL, "By depth")
    _against(by_depth, depth, factor, limits, colors, groups.codes)
    if few:
        _samples(third, stored, cells, pd.Index(adata.obs_names[cells]), rows[groups.codes], colors[groups.codes])
    elif name := next((name for name in DETECTED if name in adata.obs.columns), None):
        detected = numbers(adata.obs, name)[cells]
        label(third, f"Features detected ({name})", FACTOR_LABEL, "By detection")
        _against(third, np.where(detected > 0, detected, np.nan), factor, limits, colors, groups.codes)
    else:
        label(third, DEPTH_LABEL, "Size factor (fold)", "Size factors")
        _against(third, depth, stored.size[cells], span(stored.size[cells]), colors, groups.codes)
    return finish(axes, show)


def _intervals(stored: Stored, groups: Groups) -> np.ndarray | None:
    """Look up the groups' lower ends, factors and upper ends."""
    table = in_memory(stored.record["groups"])
    if "standard_error" not in table or not groups.names.isin(table.index).all():
        return None
    factor, error = table.loc[groups.names, ["composition_factor", "standard_error"]].to_numpy().T
    margin = np.exp(NORMAL_QUANTILE * error)
    return np.array([factor / margin, factor, factor * margin])


def _against(
    ax: Axes, x: np.ndarray, factor: np.ndarray, limits: tuple[float, float], colors: np.ndarray, codes: np.ndarray
) -> None:
    log_scale(ax, "x", span(x))
    log_scale(ax, "y", limits)
    baseline(ax, 1)
    cloud(ax, x, factor, colors, codes=codes)
    note(ax, f"r = {signed(correlation(np.log(x), np.log(factor)))}")


def _samples(
    ax: Axes, stored: Stored, cells: np.ndarray, names: pd.Index, group_rows: np.ndarray, colors: np.ndarray
) -> None:
    """Draw the genes' log ratios where they were stored, and otherwise the factors' own."""
    rows = rows_by(-group_rows)
    table = in_memory(stored.record.get("log_ratios", pd.DataFrame()))
    if names.isin(table.index).all():
        low, lower, middle, upper, high = table.loc[names].to_numpy().T
        label(ax, "Normalized counts over the median sample's (log2)", title="By sample")
        note(ax, "middle 50% and 90%")
        ax.hlines(rows, low, high, color=colors, linewidth=1)
        ax.hlines(rows, lower, upper, color=colors, linewidth=5)
    else:
        middle = np.log2(stored.composition[cells] / np.median(stored.composition[cells]))
        label(ax, "Composition factor over the median sample's (log2)", title="By sample")
        ax.hlines(rows, 0, middle, color=colors, linewidth=3)
    label_rows(ax, names, rows)
    baseline(ax, 0, "x")
    mark_rows(ax, middle, rows)
