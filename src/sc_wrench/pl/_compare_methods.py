"""Several methods' composition factors, by group and against depth."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.lines import Line2D

from .._anndata.stored.record import texts
from .._anndata.stored.results import Result
from .._diagnostics.methods import MAX_HALVING_SHIFT
from .._labels import Groups, in_memory, read_groups
from ._axes import (
    DEPTH_LABEL,
    FACTOR_LABEL,
    GREY,
    INK,
    SMALL,
    baseline,
    caption,
    excuse,
    label,
    log_scale,
    note,
    signed,
    span,
)
from ._canvas import PALETTE, finish, wrapped_panels
from ._groups import MAX_ROWS_BESIDE, group_colors, label_rows, rows_by
from ._points import cloud, trend_line

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

MARKERS = "osD^vP*X"


def compare_methods(
    adata: AnnData, *, key: str = "wrench_compare_methods", ax: Sequence[Axes] | None = None, show: bool | None = None
) -> list[Axes] | None:
    """Plot each method's composition factors against depth, on one scale, and all methods' by group.

    Judge a method by what halving the reads does to its factors, which its panel states, and not by its slope: depth
    can truly go with composition. A method that refused the counts shows its reason. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.compare_methods`.
    key
        The `key_added` of that call.
    ax
        Axes to draw on, one for each method, and optionally one more for the groups.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    One axes for each method, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.compare_methods(adata, methods=["robust", "poscounts"])
    >>> robust, poscounts = sw.pl.compare_methods(adata, show=False)
    """
    summary, cells = Result("compare_methods", key).read(adata, needs="depth")
    methods, refusals, table = texts(summary["params"]["methods"]), summary["refusals"], in_memory(summary["methods"])
    cells = cells[cells["depth"].notna()]
    factors = {name: cells[f"{name}_composition_factor"].to_numpy() for name in methods if name not in refusals}
    depth, limits = cells["depth"].to_numpy(), span(1, *factors.values())
    groups = read_groups(cells, "group") if "group" in cells else Groups.one(len(cells))
    rows = np.arange(len(groups))
    if by_group := len(groups) > 1 and bool(factors):
        means = in_memory(summary["groups"]).loc[groups.names]
        rows = rows_by(means[next(iter(factors))].to_numpy())
    colors = group_colors(adata, texts(summary["params"].get("groupby", ())), groups.names, rows)
    n_extra = int(by_group and (ax is None or np.size(np.asarray(ax, dtype=object)) > len(methods)))
    n_panels = len(methods) + n_extra
    axes = wrapped_panels(ax, n_panels, (3.3, 2.8 + (1.2 if n_panels <= 4 else 0.5)))
    for panel, name in zip(axes, methods, strict=False):
        label(panel, DEPTH_LABEL, FACTOR_LABEL, name)
        if name in refusals:
            excuse(panel, f"No factors. {refusals[name]}".replace("`", ""))
            continue
        log_scale(panel, "x", span(depth))
        log_scale(panel, "y", limits)
        baseline(panel, 1)
        cloud(panel, depth, factors[name], colors, codes=groups.codes)
        trend_line(panel, depth, factors[name], table["depth_slope"][name])
        note(panel, f"slope {signed(table['depth_slope'][name])}")
        if np.isfinite(shift := table.loc[name].get("halving_shift", np.nan)):
            fails = abs(shift) > MAX_HALVING_SHIFT
            text = f"Half the reads: ×{2**shift:.2f}{', biased' if fails else ''}"
            style: dict[str, Any] = {"color": PALETTE[3] if fails else INK, "fontsize": SMALL, "va": "top"}
            panel.text(0.03, 0.99, text, transform=panel.transAxes, **style)
    if n_extra:
        _by_group(axes[-1], means, table["halving_shift"], rows, colors)
    if ax is None and "reading" in summary:
        caption(axes[0], summary["reading"])
    return finish(axes[: len(methods)] if ax is None else axes, show)


def _by_group(ax: Axes, means: pd.DataFrame, halving: pd.Series, rows: np.ndarray, colors: np.ndarray) -> None:
    """Mark each method's mean in the rows of the largest groups, hollow if the method is biased."""
    shown = np.argsort(-means["n_cells"].to_numpy(), kind="stable")[:MAX_ROWS_BESIDE]
    label(ax, FACTOR_LABEL, title="By group")
    note(ax, f"largest {len(shown)}" if len(shown) < len(means) else "")
    means, rows, colors = means.iloc[shown], rows_by(-rows[shown]), colors[shown]
    label_rows(ax, means.index, rows)
    log_scale(ax, "x", span(1, means[halving.index]))
    baseline(ax, 1, "x")
    keys = []
    for (name, shift), marker in zip(halving.items(), cycle(MARKERS)):
        biased = abs(shift) > MAX_HALVING_SHIFT
        edge, face = (GREY, "none") if biased else (INK, colors)
        style: dict[str, Any] = {"marker": marker, "edgecolors": edge, "linewidths": 0.7, "s": 26}
        ax.scatter(means[name], rows, facecolors=face, zorder=3 - biased, **style)
        keys.append(Line2D([], [], marker=marker, ls="", ms=4.5, mec=edge, mfc="none" if biased else INK, label=name))
    ax.legend(
        handles=keys,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=SMALL,
        handletextpad=0,
        borderaxespad=0,
    )
