"""A few named features' changes: with their intervals, or side by side in a heat map."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from ._axes import GREY, INK, SMALL, label, shortened
from ._calls import CALL_COLORS, DOWN, Panel
from ._canvas import literal
from ._canvas import panels as given_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAME_LENGTH = 64
ROW_HEIGHT, CHARACTER_WIDTH = 0.17, 0.06  # inches
ABREAST = 4


def draw_intervals(panels: list[Panel], listed: pd.DataFrame, ax: Any, *, in_order: bool) -> list[Axes]:
    """List the features, by their mean change unless they are to stay `in_order`."""
    if not in_order:
        listed = listed.iloc[np.argsort(-_side_by_side(panels, listed, "log2_fold_change").mean(axis=1).to_numpy())]
    columns = min(len(panels), ABREAST)
    if ax is None:
        rows = math.ceil(len(panels) / columns)
        size = max(3.6 * columns + _name_width(listed), 5.6), rows * (ROW_HEIGHT * len(listed) + 1) + 0.6
        axes = list(plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1].flat)
        for spare in axes[len(panels) :]:
            spare.remove()
    else:
        axes = given_axes(ax, 1, len(panels))
    for number, (each, panel) in enumerate(zip(axes, panels, strict=False)):
        table = panel.table.reindex(listed.index).reset_index(drop=True).dropna(subset="call")
        colors = [list(CALL_COLORS.values())[int(call)] for call in table["call"]]
        label(each, textwrap.fill(panel.change_label, 45), "", panel.title)
        panel.annotate(each, "x")
        each.scatter(table["log2_fold_change"], table.index, s=18, c=colors, linewidths=0, zorder=3)
        each.hlines(table.index, table["low"], table["high"], colors, linewidth=1.3)
        each.axvline(0, color=GREY, linewidth=0.5, zorder=0.6)
        _name_rows(each, listed)
        each.tick_params(labelleft=ax is not None or number % columns == 0)
    return axes[: len(panels)]


def draw_heatmap(panels: list[Panel], listed: pd.DataFrame, alpha: float, ax: Any) -> Axes:
    """Colour each feature's change in each panel, and dot the calls."""
    changes = _side_by_side(panels, listed, "log2_fold_change")
    order = np.argsort(-changes.mean(axis=1).to_numpy(), kind="stable")
    listed, changes = listed.iloc[order], changes.iloc[order]
    size = max(0.4 * len(panels), 1.6) + _name_width(listed) + 1.4, max(ROW_HEIGHT * len(listed), 1.5) + 1.6
    (axes,) = given_axes(ax, size=size)
    reach = float(np.nanmax([*changes.abs().max(axis=1).quantile([0.9]), 0.5]))
    colors = plt.get_cmap("RdBu_r").with_extremes(bad="#d9d9d9")
    image = axes.imshow(changes, cmap=colors, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    rows, columns = np.nonzero(_side_by_side(panels, listed, "call").to_numpy() >= DOWN)
    axes.scatter(columns, rows, s=12, color=INK, edgecolors="white", linewidths=0.5)
    label(axes, f"Dots: called at {alpha:.0%}. Grey: not tested")
    _name_rows(axes, listed)
    titles = [shortened(str(panel.summary.name) if panel.title else panel.summary["title"]) for panel in panels]
    axes.set_xticks(range(len(panels)), list(map(literal, titles)), rotation=40, ha="right", rotation_mode="anchor")
    bar = axes.figure.colorbar(image, ax=axes, shrink=min(2.5 / size[1], 1), aspect=15, extend="both")
    unsigned = "" if all(panel.is_signed for panel in panels) else ", or range"
    bar.set_label(f"log2 fold change{unsigned}", fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    return axes


def _side_by_side(panels: list[Panel], listed: pd.DataFrame, column: str) -> pd.DataFrame:
    return pd.DataFrame({at: panel.table[column].reindex(listed.index) for at, panel in enumerate(panels)})


def _name_width(listed: pd.DataFrame) -> float:
    return CHARACTER_WIDTH * min(listed["name"].str.len().max(), MAX_NAME_LENGTH)


def _name_rows(ax: Axes, listed: pd.DataFrame) -> None:
    ax.set_yticks(range(len(listed)), [literal(shortened(name, MAX_NAME_LENGTH)) for name in listed["name"]])
    ax.set_ylim(len(listed) - 0.5, -0.5)
