"""Composition factors by group, and against depth and detection rate."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._anndata.genes import only_variable_genes
from .._anndata.safety import Stored, stored_factors
from .._anndata.source import check_anndata, recorded_counts
from .._counts import detected_genes
from .._diagnostics.factors import groups_of, label_columns
from .._diagnostics.trend import correlation
from ._axes import DEPTH_LABEL, FACTOR_LABEL, INK, baseline, excuse, label, log_scale, note, signed, span
from ._canvas import finish
from ._groups import group_colors, label_rows, rows_by, with_group_rows
from ._points import cloud, sample

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes


def size_factors(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    key: str = "wrench",
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Plot composition factors by group, against depth and against detection rate.

    Groups that lie apart in the first panel are those between which total-count normalization is biased: the ratio of
    their factors is the false fold change of every gene. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`~sc_wrench.pp.size_factors` or :func:`~sc_wrench.pp.normalize`.
    groupby
        One or several columns of `obs`. By default the groups that the factors were estimated with.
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
    >>> by_group, by_depth, by_detection = sw.pl.size_factors(adata, show=False)
    """
    check_anndata(adata)
    stored = stored_factors(adata, key)
    cells = np.flatnonzero(stored.depth > 0)
    if not len(cells):
        raise ValueError("Every cell is empty, so there is no factor to plot. Check the filters applied to the cells.")
    depth, factor = stored.depth[cells], stored.composition[cells]
    drawn = np.sort(sample(len(cells)))
    detection = _percent_detected(adata, stored, cells[drawn])
    columns = label_columns(adata, groupby, key)
    groups = groups_of(adata, columns).take(cells)
    low, median, high = np.array([np.quantile(factor[members], (0.25, 0.5, 0.75)) for members in groups.members()]).T
    rows = rows_by(median)
    colors = group_colors(adata, columns, groups.names, rows)
    limits = span(factor, 1)

    axes = by_group, by_depth, by_detection = with_group_rows(ax, len(groups))
    label(by_group, FACTOR_LABEL, title="By group")
    note(by_group, "median, quartiles")
    log_scale(by_group, "x", limits)
    label_rows(by_group, groups.names, rows)
    baseline(by_group, 1, "x")
    jitter = np.random.default_rng(0).triangular(-0.36, 0, 0.36, len(cells)) * (groups.sizes > 1)[groups.codes]
    cloud(by_group, factor, rows[groups.codes] + jitter, colors, codes=groups.codes)
    by_group.hlines(rows, low, high, color=INK, linewidth=1.6)
    size = np.interp(len(groups), (10, 60, 300), (26, 12, 2))
    by_group.scatter(median, rows, s=size, color="white", edgecolors=INK, linewidths=1, zorder=3)

    label(by_depth, DEPTH_LABEL, FACTOR_LABEL, "By depth")
    _against(by_depth, depth, factor, limits, colors, groups.codes)

    if detection is None:
        excuse(by_detection, "The detection rate cannot be shown: this AnnData no longer holds the raw counts.")
    else:
        percent, n_genes = detection
        label(by_detection, f"Detection rate (% of {n_genes:,} genes)", FACTOR_LABEL, "By detection rate")
        _against(by_detection, percent, factor[drawn], limits, colors, groups.codes[drawn])
    return finish(axes, show)


def _against(
    ax: Axes, x: np.ndarray, factor: np.ndarray, limits: tuple[float, float], colors: np.ndarray, codes: np.ndarray
) -> None:
    log_scale(ax, "x", span(x))
    log_scale(ax, "y", limits)
    baseline(ax, 1)
    cloud(ax, x, factor, colors, codes=codes)
    note(ax, f"r = {signed(correlation(np.log(x), np.log(factor)))}")


def _percent_detected(adata: AnnData, stored: Stored, cells: np.ndarray) -> tuple[np.ndarray, int] | None:
    """Count among the genes that are left, even if only the highly variable ones are: nothing is estimated here."""
    mask_var = "highly_variable" if only_variable_genes(adata) else None
    try:
        counts = recorded_counts(adata, None, stored.key, mask_var=mask_var).take(cells)
        rate = detected_genes(counts) / counts.n_genes
    except ValueError:
        return None
    stored.verify(counts)
    return np.where(rate > 0, 100 * rate, np.nan), counts.n_genes
