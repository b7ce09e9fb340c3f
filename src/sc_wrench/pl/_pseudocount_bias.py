"""CLR and DESeq factors under pseudocounts, against depth and zeros."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.lines import Line2D

from .._diagnostics.pseudocounts import RIVALS, column_name, percent
from .._diagnostics.results import Result
from .._diagnostics.trend import correlation
from ._axes import DEPTH_LABEL, FACTOR_LABEL, SMALL, baseline, caption, label, log_scale, signed, span
from ._canvas import PALETTE, finish, panels
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

OURS = PALETTE[0], "o"
STYLES = tuple(zip((PALETTE[at] for at in (6, 1, 2, 4, 5, 3)), "^vsDP*", strict=True))


def pseudocount_bias(
    adata: AnnData, *, key: str = "wrench_pseudocount_bias", ax: Sequence[Axes] | None = None, show: bool | None = None
) -> list[Axes] | None:
    """Plot composition factors with and without pseudocounts, against depth and against the share of zeros.

    Factors that fall on a narrow curve can be predicted from depth or zeros alone, and so measure no composition. The
    last column shows how much of each library is pseudocount. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.pseudocount_bias`.
    key
        The `key_added` of that call.
    ax
        Two rows of four axes to draw on.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The eight axes, row by row, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.pseudocount_bias(adata)
    >>> axes = sw.pl.pseudocount_bias(adata, show=False)
    """
    summary, table = Result("pseudocount_bias", key).read(adata, needs="depth")
    cells = {name: table[name].to_numpy() for name in table}
    styles = dict(zip(np.asarray(summary["params"]["pseudocounts"]).tolist(), STYLES, strict=False))
    columns = {f"{summary['params']['method']}, no pseudocount": [("", cells["composition_factor"], OURS)]} | {
        title: [(f"+{p:g}: ", cells[column_name(method, p)], style) for p, style in styles.items()]
        for method, title in RIVALS.items()
    }
    low, high = span(1, *(factor for series in columns.values() for _, factor, _ in series))
    headroom = 0.11 * len(styles)  # for the legend

    axes = panels(ax, 2, 4, (2.85, 2.85))
    for row, by_depth in ((axes[:4], True), (axes[4:], False)):
        x, x_label = (cells["depth"], DEPTH_LABEL) if by_depth else (100 * cells["zero_share"], "Zeros (% of genes)")
        for panel in row if by_depth else ():
            log_scale(panel, "x", span(x))
        for panel, (title, series) in zip(row, columns.items(), strict=False):
            label(panel, x_label, FACTOR_LABEL if panel is row[0] else "", title if by_depth else "")
            log_scale(panel, "y", (low, high * (high / low) ** headroom))
            baseline(panel, 1)
            along = np.log(x) if by_depth else x
            _draw(panel, x, [(f"{n}r = {signed(correlation(along, np.log(y)))}", y, style) for n, y, style in series])
        label(row[3], x_label, "Pseudocounts (% of library)", "Share of pseudocounts" if by_depth else "")
        row[3].set(ylim=(-4, 104 * (1 + headroom)), yticks=range(0, 101, 25))
        shares = {p: cells[column_name("share", p)] for p in styles}
        _draw(
            row[3], x, [(f"+{p:g}: median {percent(np.nanmedian(s))}", 100 * s, styles[p]) for p, s in shares.items()]
        )
    if ax is None:
        caption(axes[0], summary["reading"])
    return finish(axes, show)


def _draw(ax: Axes, x: np.ndarray, series: Sequence[tuple[str, np.ndarray, tuple[str, str]]]) -> None:
    for _, y, (color, marker) in reversed(series):
        cloud(ax, x, y, color, marker)
    keys = [
        Line2D([], [], color=color, marker=marker, ms=4.5, ls="", label=text) for text, _, (color, marker) in series
    ]
    ax.legend(handles=keys, loc="upper left", frameon=False, fontsize=SMALL, handletextpad=0, borderaxespad=0)
