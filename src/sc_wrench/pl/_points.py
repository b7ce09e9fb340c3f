"""Clouds of cells or genes that stay legible, and quick to draw, at any size."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._geometric import geometric_mean
from ._axes import INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 10_000
MAX_VECTOR_POINTS = 2_000
SQUARES_ACROSS = 40


def sample(n_points: int) -> np.ndarray:
    """Pick the points that show the density, shuffled so that no group covers another."""
    return np.random.default_rng(0).choice(n_points, min(n_points, MAX_POINTS), replace=False)


def cloud(
    ax: Axes, x: np.ndarray, y: np.ndarray, color: Any, marker: str = "o", *, codes: np.ndarray | None = None
) -> None:
    """Scatter the points without NaN on axes whose scales are set. `codes` index a `color` that is rows of RGBA."""
    shown = np.flatnonzero(np.isfinite(x + y))
    picked = sample(len(shown))
    if len(picked) < len(shown):
        scaled = ax.xaxis.get_transform().transform(x[shown]), ax.yaxis.get_transform().transform(y[shown])
        picked = np.append(picked, _outliers(*scaled, picked))
    shown = shown[picked]
    crowding = np.log10(max(len(shown), 1))
    style: dict[str, Any] = {
        "s": np.interp(crowding, (1, 2, 3, 4), (30, 15, 7, 3)),
        "alpha": np.interp(crowding, (2, 3, 4), (0.8, 0.6, 0.4)),
        "facecolors": color if codes is None else color[codes[shown]],
    }
    ax.scatter(x[shown], y[shown], marker=marker, linewidths=0, rasterized=len(shown) > MAX_VECTOR_POINTS, **style)


def trend_line(ax: Axes, x: np.ndarray, y: np.ndarray, slope: float) -> None:
    """Draw a least-squares line on logarithmic axes. It passes through the geometric means."""
    ends = np.array([np.nanmin(x), np.nanmax(x)])
    middle_x, middle_y = geometric_mean(x), geometric_mean(y)
    ax.plot(ends, middle_y * (ends / middle_x) ** slope, color=INK, linewidth=1.4)


def _outliers(x: np.ndarray, y: np.ndarray, picked: np.ndarray) -> np.ndarray:
    """Pick one point in each square of a grid that has points but none picked, so that a sample hides no outlier."""
    column, row = (((v - v.min()) * ((SQUARES_ACROSS - 1) / (np.ptp(v) or 1))).astype(np.intp) for v in (x, y))
    square = column * SQUARES_ACROSS + row
    tenant = np.full(SQUARES_ACROSS**2, -1)
    tenant[square] = np.arange(len(square))
    tenant[square[picked]] = -1
    return tenant[tenant >= 0]
