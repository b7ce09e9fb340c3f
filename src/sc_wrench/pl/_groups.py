"""Groups in a plot: a colour and a labelled row for each, from two groups to thousands."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array

from .._labels import Groups, column
from ._axes import INK, SMALL, shortened
from ._canvas import PALETTE, literal, panels
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

MAX_ROWS_BESIDE = 18
MAX_LABELS = 80
ROW_INCHES = 0.135
DISTINCT_COLORS = PALETTE[:6]  # black is kept for lines, and yellow points vanish on white


def with_group_rows(ax: Sequence[Axes] | None, n_rows: int, caption_inches: float = 0, beside: int = 0) -> list[Axes]:
    """Return a panel for rows of groups and two for cells. Many rows get the height of both of these.

    The last panel needs room for rows too if some are `beside` those of the groups.
    """
    if ax is not None or n_rows <= MAX_ROWS_BESIDE or beside:
        return panels(ax, 1, 3, (4.2 if beside else 3.7, max(3.3, 0.9 + ROW_INCHES * beside) + caption_inches))
    height = max(6.0, 0.9 + ROW_INCHES * min(n_rows, MAX_LABELS)) + caption_inches
    _, axes = plt.subplot_mosaic("AB;AC", figsize=(9.5, height), layout="constrained")
    return [axes[name] for name in "ABC"]


def rows_by(values: np.ndarray) -> np.ndarray:
    """Give each group its row, with the highest value on top and NaN at the bottom."""
    return np.argsort(np.argsort(-values, kind="stable"))


def label_rows(ax: Axes, names: pd.Index, rows: np.ndarray) -> None:
    """Name the rows or, of very many, some at even steps."""
    named = np.argsort(rows)[:: math.ceil(len(rows) / MAX_LABELS)]
    ax.set_yticks(rows[named], [literal(shortened(names[group])) for group in named])
    ax.tick_params(axis="y", length=0, labelsize=SMALL if len(rows) <= 40 else SMALL - 1)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.spines["left"].set_visible(False)


def group_colors(adata: AnnData, groupby: Sequence[str], names: pd.Index, rows: np.ndarray) -> np.ndarray:
    """Give each group a row of RGBA: scanpy's for its column, else distinct ones, else a ramp down the rows."""
    if len(groupby) == 1 and groupby[0] in adata.obs.columns:
        chosen = np.asarray(adata.uns.get(f"{groupby[0]}_colors", ())).tolist()
        if chosen:
            categories = pd.Categorical(column(adata.obs, groupby[0])).categories
            by_name = dict(zip(map(str, categories), chosen, strict=False))
            if all(name in by_name for name in names):
                return to_rgba_array([by_name[name] for name in names])
    if len(names) <= len(DISTINCT_COLORS):
        return to_rgba_array(DISTINCT_COLORS[: len(names)])
    return mpl.colormaps["viridis"](0.9 * rows / (len(rows) - 1))


def strips(ax: Axes, values: np.ndarray, groups: Groups, rows: np.ndarray, colors: np.ndarray) -> None:
    """Scatter each group's values along its row."""
    label_rows(ax, groups.names, rows)
    jitter = np.random.default_rng(0).triangular(-0.36, 0, 0.36, len(values)) * (groups.sizes > 1)[groups.codes]
    cloud(ax, values, rows[groups.codes] + jitter, colors, codes=groups.codes)


def mark_rows(ax: Axes, values: np.ndarray, rows: np.ndarray) -> None:
    """Mark one value in each row, on top of all else."""
    size = np.interp(len(rows), (10, 60, 300), (26, 12, 2))
    ax.scatter(values, rows, s=size, color="white", edgecolors=INK, linewidths=1, zorder=3)
