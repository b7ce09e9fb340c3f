"""The forest plot of `pl.fold_change_bias`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._diagnostics.fold_changes import is_clear
from .._labels import in_memory
from ._axes import GREY, SMALL, baseline, caption, label, note, shortened
from ._canvas import PALETTE, panels
from ._groups import MAX_LABELS, label_rows, rows_by

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_shifts(summary: Any, ax: Axes | None) -> Axes:
    """Draw each level's shift with its interval, hollow where it is a guess."""
    table, params = in_memory(summary["by"]), summary["params"]
    measured, clear = np.isfinite(table["high"].to_numpy()), is_clear(table).to_numpy()
    rows = rows_by(table["shift"].where(measured).to_numpy())
    (panel,) = panels(ax, size=(7.5, 2.4 + 0.2 * min(len(table), MAX_LABELS)))
    title = " over ".join(shortened(params[side], 20) for side in ("group", "reference"))
    label(
        panel,
        "Shift of every log2 fold change by total-count normalization (95% interval)",
        title=f"{title} (n of each)",
    )
    note(panel, "○ a guess: no unchanged set" if (measured & ~clear).any() else "")
    sizes = zip(table.index, table["n_group"], table["n_reference"], strict=True)
    label_rows(panel, pd.Index([f"{shortened(name, 20)} ({a:,} | {b:,})" for name, a, b in sizes]), rows)
    baseline(panel, 0, "x")
    for shown, edge, face in ((clear, PALETTE[0], PALETTE[0]), (measured & ~clear, GREY, "white")):
        panel.hlines(rows[shown], table["low"][shown], table["high"][shown], color=edge, linewidth=1.6)
        panel.scatter(table["shift"][shown], rows[shown], s=30, facecolors=face, edgecolors=edge, zorder=3)
    for row in rows[~measured]:
        panel.text(0.01, row, "not compared", transform=panel.get_yaxis_transform(), va="center", fontsize=SMALL)
    if ax is None:
        caption(panel, summary["reading"])
    return panel
