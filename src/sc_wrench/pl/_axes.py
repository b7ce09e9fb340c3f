"""The look of the plots: labels, logarithmic scales, notes and captions."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib import ticker

from ._canvas import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, DARK_GREY, GREY = "#222222", "#595959", "#8c8c8c"
SMALL, NORMAL, LARGE = 8.0, 9.0, 10.0  # fixed, since scanpy's settings would crowd panels this size
DEPTH_LABEL = "Depth (counts)"
FACTOR_LABEL = "Composition factor (fold)"
MIN_FOLD_RANGE = 1.5  # the least fold range of an axis, so that noise is not blown up to look like an effect
CHARACTERS_PER_INCH = 13.5
LADDERS = ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7))
MIN_TICKS = 4
MAX_LABEL_LENGTH = 36


def label(ax: Axes, x: str = "", y: str = "", title: str = "", pad: float | None = None) -> None:
    """Name the axes and the panel, and take away all frame that carries nothing."""
    ax.set_xlabel(literal(x), fontsize=NORMAL)
    ax.set_ylabel(literal(y), fontsize=NORMAL)
    ax.set_title(literal(title), fontsize=LARGE, loc="left", fontweight="bold", pad=pad)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=SMALL, length=3)
    ax.grid(False)


def span(*values: Any) -> tuple[float, float]:
    """Find limits for a logarithmic axis that hold all the positive values."""
    ends = np.log([end(np.asarray(part, float)) for part in values for end in (np.nanmin, np.nanmax)])
    middle, reach = (ends.max() + ends.min()) / 2, max(np.ptp(ends), np.log(MIN_FOLD_RANGE)) * 0.55
    return float(np.exp(middle - reach)), float(np.exp(middle + reach))


def log_scale(ax: Axes, which: Literal["x", "y"], limits: tuple[float, float]) -> None:
    """Make an axis logarithmic, with a few ticks in plain numbers whatever its range."""
    ax.set(**{f"{which}scale": "log", f"{which}lim": limits})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(_round_ticks(*limits))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(lambda value, _: _plain(value))


def baseline(ax: Axes, at: float, which: Literal["x", "y"] = "y") -> None:
    """Mark the value that means no effect."""
    (ax.axhline if which == "y" else ax.axvline)(at, color=GREY, linewidth=0.8, linestyle=(0, (4, 3)), zorder=0.5)


def note(ax: Axes, text: str) -> None:
    """Put a panel's figures on the line of its title, where they cover no point."""
    ax.set_title(literal(text), fontsize=SMALL, loc="right", color=INK)


def excuse(ax: Axes, text: str) -> None:
    """Say why a panel is empty."""
    ax.text(0, 0.95, literal(textwrap.fill(text, 40)), transform=ax.transAxes, va="top", fontsize=SMALL, color=INK)
    ax.set_axis_off()


def caption(ax: Axes, text: str) -> None:
    """Write a reading under the figure."""
    figure: Any = ax.figure
    wrapped = textwrap.fill(text, int(figure.get_figwidth() * CHARACTERS_PER_INCH), break_on_hyphens=False)
    figure.supxlabel(literal(wrapped), x=0.01, ha="left", fontsize=NORMAL, color=INK, linespacing=1.4)


def signed(value: float) -> str:
    """Write a correlation or a slope."""
    return f"{value:z.2f}".replace("-", "−") if np.isfinite(value) else "n/a"


def shortened(name: str, longest: int = MAX_LABEL_LENGTH) -> str:
    """Cut the middle out of a name that would leave no room for the plot."""
    half = longest // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[1 - half :]}"


def _round_ticks(low: float, high: float) -> ticker.Locator:
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high))
    for ladder in LADDERS:
        ticks = np.outer(decades, ladder).ravel()
        if np.sum((low <= ticks) & (ticks <= high)) >= MIN_TICKS:
            return ticker.FixedLocator(ticks[(low <= ticks) & (ticks <= high)].tolist(), nbins=7)
    return ticker.MaxNLocator(6, steps=(1, 2, 2.5, 5, 10))


def _plain(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1e3 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"
