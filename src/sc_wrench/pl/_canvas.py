"""What every plot shares: where it draws, how it ends, and users' text kept as text."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, TypeVar

import matplotlib.pyplot as plt
import numpy as np

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

T = TypeVar("T")

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#F0E442")
LEFT, RIGHT, BOTTOM, TOP = 0.66, 0.12, 0.46, 0.3  # inches around a panel, for its labels


def panels(
    ax: Axes | Sequence[Axes] | None, rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.0, 3.4)
) -> list[Axes]:
    """Return the caller's axes, or a new grid whose panels measure `size` inches each."""
    if ax is None:
        figsize = (size[0] * columns, size[1] * rows)
        return list(plt.subplots(rows, columns, figsize=figsize, layout="constrained", squeeze=False)[1].flat)
    given = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(given) != rows * columns:
        raise ValueError(f"This plot has {rows * columns} panels, but `ax` holds {len(given)}. Pass one for each.")
    return given


def wrapped_panels(
    ax: Sequence[Axes] | None, n_items: int, size: tuple[float, float], deep: int = 1, footer: float | None = None
) -> list[Axes]:
    """Give each item a stack of `deep` panels, at most four stacks abreast. The top panels of all items come first.

    With a `footer`, of so many inches, the margins are fixed. Measuring the labels takes longer than drawing them.
    """
    if ax is not None:
        return panels(ax, deep, n_items)
    bands = math.ceil(n_items / 4)
    rows, columns = bands * deep, math.ceil(n_items / bands)
    drawn = panels(None, rows, columns, size) if footer is None else _fixed_panels(rows, columns, size, footer)
    levels = np.array(drawn).reshape(bands, deep, columns).swapaxes(0, 1).reshape(deep, -1)
    for spare in levels[:, n_items:].flat:
        spare.remove()
    return list(levels[:, :n_items].flat)


def _fixed_panels(rows: int, columns: int, size: tuple[float, float], footer: float) -> list[Axes]:
    width, height = size[0] * columns, size[1] * rows + footer
    margins = {
        "left": LEFT / width,
        "right": 1 - RIGHT / width,
        "bottom": (BOTTOM + footer) / height,
        "top": 1 - TOP / height,
        "wspace": (LEFT + RIGHT) / (size[0] - LEFT - RIGHT),
        "hspace": (BOTTOM + TOP) / (size[1] - BOTTOM - TOP),
    }
    _, axes = plt.subplots(rows, columns, figsize=(width, height), layout="none", squeeze=False, gridspec_kw=margins)
    return list(axes.flat)


def finish(drawn: T, show: bool | None) -> T | None:
    """Show the figure, or return its axes, as scanpy does."""
    if show is None:  # importing scanpy only to read its default would take longer than drawing
        show = "scanpy" not in sys.modules or sys.modules["scanpy"].settings.autoshow
    if show:
        plt.show()
        return None
    return drawn


def literal(label: object) -> str:
    """Escape a label so that matplotlib does not read it as mathematics."""
    return str(label).replace("$", r"\$")
