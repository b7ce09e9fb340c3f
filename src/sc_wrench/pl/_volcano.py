"""Many features' changes, as a volcano or MA plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patheffects import withStroke

from ._axes import DARK_GREY, INK, SMALL, label, log_scale, shortened, span
from ._calls import CALL_COLORS, Panel
from ._canvas import literal
from ._points import cloud

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_NAME_LENGTH = 32


def draw_cloud(ax: Axes, panel: Panel, n_names: int, *, ma: bool) -> None:
    """Draw one contrast in one level."""
    table, change = panel.table, panel.table["log2_fold_change"].to_numpy()
    titles = ("Mean normalized count", panel.change_label) if ma else (panel.change_label, "−log10 p")
    label(ax, *titles, panel.title)
    if ma:
        x, y = table["mean_abundance"].to_numpy(), change
        log_scale(ax, "x", span(x))
    else:
        x, y = change, -np.log10(table["p_value"].to_numpy().clip(1e-300))
    panel.annotate(ax, "y" if ma else "x")
    cloud(ax, x, y, to_rgba_array(list(CALL_COLORS.values())), codes=panel.calls)
    top = np.flatnonzero(panel.is_called)[: max(n_names, 0)]
    _name(ax, x[top], y[top], table["name"].to_numpy()[top])


def _name(panel: Axes, x: np.ndarray, y: np.ndarray, names: np.ndarray) -> None:
    """Write each name beside its point, toward the middle, and lower where it would cover the one above."""
    panel.autoscale_view()
    across, up = (panel.transScale + panel.transLimits).transform(np.column_stack([x, y])).T
    line = 1.5 * SMALL / (panel.bbox.height * 72 / panel.figure.dpi)
    order, steps = np.argsort(-up), line * np.arange(len(up))
    heights = np.minimum.accumulate(np.minimum(up[order], 0.97) + steps) - steps
    for at, height in zip(order, np.maximum(heights, 0.03 + steps[::-1]), strict=True):
        inward = 1 if across[at] < 0.5 else -1
        panel.annotate(
            literal(shortened(str(names[at]), MAX_NAME_LENGTH)),
            (x[at], y[at]),
            (across[at] + 0.04 * inward, height),
            textcoords="axes fraction",
            ha="left" if inward > 0 else "right",
            va="center",
            fontsize=SMALL,
            color=INK,
            path_effects=[withStroke(linewidth=2, foreground="white")],
            arrowprops={"arrowstyle": "-", "color": DARK_GREY, "lw": 0.5, "relpos": (inward < 0, 0.5), "shrinkA": 0},
        ).set_in_layout(False)
