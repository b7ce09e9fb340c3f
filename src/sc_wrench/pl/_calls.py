"""What the plots of the differential test share: one contrast in one level, and the colours of its calls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._diagnostics.trend import NORMAL_QUANTILE
from ._axes import GREY, INK, SMALL, baseline, note, shortened
from ._canvas import PALETTE

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from .._anndata.stored.comparisons import Comparisons

CALL_COLORS = {
    "Not called": "#b8bec4",
    "Called by library size only": INK,
    "Down": PALETTE[0],
    "Up": PALETTE[3],
    "Differs": PALETTE[4],
}
DOWN, UP, DIFFERS = 2, 3, 4
BAND: dict[str, Any] = {"color": PALETTE[2], "alpha": 0.2, "linewidth": 0}
MAX_TITLE_LENGTH = 24


@dataclass(frozen=True)
class Panel:
    """A row of the stored `groups`, and its features by position, with a `name` and a `call` for each."""

    summary: pd.Series
    title: str
    table: pd.DataFrame

    @classmethod
    def of(cls, stored: Comparisons, name: str, labels: pd.DataFrame, alpha: float) -> Panel:
        """Call the features at a false discovery rate."""
        summary, table = stored.groups.loc[name], stored.table(name)
        called = np.where(np.isnan(summary["shift"]), DIFFERS, DOWN + (table["log2_fold_change"] > 0))
        calls = np.where(table["adjusted_p_value"] < alpha, called, table["adjusted_p_value_total"] < alpha)
        title = shortened(name, MAX_TITLE_LENGTH) if "by" in stored.params or summary["contrast"] else ""
        return cls(summary, title, table.assign(name=labels["name"], call=calls))

    @property
    def is_signed(self) -> bool:
        """Whether the test was of one change, rather than of any difference."""
        return not np.isnan(self.summary["shift"])

    @property
    def calls(self) -> np.ndarray:
        """Each feature's position in `CALL_COLORS`."""
        return self.table["call"].to_numpy()

    @property
    def is_called(self) -> np.ndarray:
        """Mark the features that the test calls."""
        return self.calls >= DOWN

    @property
    def change_label(self) -> str:
        """The title of an axis of changes."""
        return f"log2 {'fold change' if self.is_signed else 'range'}, {shortened(self.summary['title'])}"

    def annotate(self, ax: Axes, which: Literal["x", "y"]) -> None:
        """Count the calls, and mark on an axis of changes where unchanged features may lie."""
        if not self.is_signed:
            note(ax, f"{self.is_called.sum():,} differ")
            return
        note(ax, f"{np.sum(self.calls == UP):,} up, {np.sum(self.calls == DOWN):,} down")
        band = NORMAL_QUANTILE * self.summary["normalization_error"]
        (ax.axhspan if which == "y" else ax.axvspan)(-band, band, zorder=0.5, **BAND)  # type: ignore[arg-type]
        baseline(ax, -self.summary["shift"], which)


def add_legend(ax: Axes, panels: list[Panel]) -> None:
    """Explain the colours under the figure."""
    signed = [panel.is_signed for panel in panels]
    shown = [0, 1, *([DOWN, UP] if any(signed) else []), *([] if all(signed) else [DIFFERS])]
    colors = list(CALL_COLORS.items())
    keys: list[Any] = [
        Line2D([], [], color=colors[at][1], marker="o", ms=4, ls="", label=colors[at][0]) for at in shown
    ]
    if any(signed):
        keys.append(Patch(label="Normalization, 95%", **BAND))
        keys.append(Line2D([], [], color=GREY, lw=0.8, ls=(0, (4, 3)), label="No change by library size"))
    figure: Any = ax.figure
    place = "outside lower center" if figure.get_constrained_layout() else "lower center"
    figure.legend(handles=keys, loc=place, ncols=3 if len(panels) < 3 else 7, frameon=False, fontsize=SMALL)
