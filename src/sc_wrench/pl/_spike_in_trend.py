"""The spike-ins' share against depth, beside the size factors' own trend."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from .._anndata.stored.results import Result
from .._labels import in_memory, read_groups
from ._axes import GREY, INK, baseline, caption, label, log_scale, note, signed, span
from ._canvas import finish
from ._groups import group_colors, label_rows, rows_by, with_group_rows
from ._points import cloud, trend_line

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

MAX_SLOPES = -4, 4  # the intervals of tiny groups run off the panel rather than squeeze the others


def spike_in_trend(
    adata: AnnData, *, key: str = "wrench_spike_in_trend", ax: Sequence[Axes] | None = None, show: bool | None = None
) -> list[Axes] | None:
    """Plot the slopes on depth by group, and the spike-in share and the size factor against depth.

    Both clouds span the same fold range, so their slopes and scatter compare by eye. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.spike_in_trend`.
    key
        The `key_added` of that call.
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
    >>> adata = sw.datasets.simulate(600, n_spike_ins=20)
    >>> sw.tl.spike_in_trend(adata, "group")
    >>> slopes, spike_ins, factors = sw.pl.spike_in_trend(adata, show=False)
    """
    summary, cells = Result("spike_in_trend", key).read(adata, needs="spike_in_share")
    params, cells = summary["params"], cells[cells["spike_in_share"].notna()]
    groups = read_groups(cells, "group")
    fit, by_group = {name: float(value) for name, value in summary["overall"].items()}, in_memory(summary["groups"])
    by_group = by_group.loc[groups.names]
    rows = rows_by(by_group["slope"].to_numpy())
    colors = group_colors(adata, np.asarray(params.get("groupby", ())).tolist(), groups.names, rows)

    axes = slopes, of_spike_ins, of_factors = with_group_rows(ax, len(groups) + 1, caption_inches=0.7)
    together = pd.DataFrame([fit], index=["all together"])
    if len(groups) == 1:
        _slopes(slopes, together, np.zeros(1), to_rgba_array(INK), params["method"])
    else:
        _slopes(
            slopes,
            pd.concat([together, by_group]),
            np.append(0, rows + 1),
            to_rgba_array([INK, *colors]),
            params["method"],
        )

    depth, share, factor = (cells[name].to_numpy() for name in ("depth", "spike_in_share", "factor"))
    reach = max(high / low for low, high in (span(share), span(factor)))
    unit = "% of counts, at equal amounts" if "amounts" in params else "% of counts"
    for panel, y, prefix, y_label, title in (
        (of_spike_ins, 100 * share, "", f"Spike-in share ({unit})", "Spike-ins"),
        (of_factors, factor, "factor_", "Size factor / depth (fold)", "Size factors"),
    ):
        slope, low, high = (fit[prefix + name] for name in ("slope", "low", "high"))
        top = np.sqrt(y.min() * y.max() * reach)
        top = top if prefix else min(top, 1.1 * max(100, y.max()))  # no ticks for shares that cannot be
        label(panel, "Depth (counts, spike-ins included)", y_label, title)
        note(panel, f"slope {signed(slope)} ({signed(low)} to {signed(high)})")
        log_scale(panel, "x", span(depth))
        log_scale(panel, "y", (top / reach, top))
        cloud(panel, depth, y, colors, codes=groups.codes)
        trend_line(panel, depth, y, slope)
    if ax is None:
        caption(slopes, summary["reading"])
    return finish(axes, show)


def _slopes(ax: Axes, fits: pd.DataFrame, rows: np.ndarray, colors: np.ndarray, method: str) -> None:
    label(ax, "Slope on log depth (95% interval)", title="By group")
    label_rows(ax, fits.index, rows)
    baseline(ax, 0, "x")
    baseline(ax, -1, "x")
    size = np.interp(len(rows), (10, 60, 300), (30, 12, 2))
    for prefix, offset, marker in (("factor_", 0.16, "s"), ("", -0.16, "o")):
        fitted = fits[f"{prefix}slope"].notna().to_numpy()
        slope, low, high = (fits[prefix + name][fitted] for name in ("slope", "low", "high"))
        edge, face = (GREY, "white") if prefix else (colors[fitted], colors[fitted])
        ax.hlines(rows[fitted] + offset, low, high, colors=edge, linewidth=1.3)
        ax.scatter(slope, rows[fitted] + offset, s=size, marker=marker, facecolors=face, edgecolors=edge, zorder=3)
    ends = np.append(fits.filter(regex="slope|low|high").to_numpy(), (-1, 0)).clip(*MAX_SLOPES)
    ax.set_xlim(np.nanmin(ends) - 0.1, np.nanmax(ends) + 0.1)
    note(ax, f"● spike-ins  □ {method}")
