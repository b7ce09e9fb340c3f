"""The bias of log1p by abundance, and CLR and DESeq factors under pseudocounts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib.lines import Line2D

from .._anndata.stored.results import Result
from .._diagnostics.pseudocounts import RIVALS, column_name, percent
from .._labels import in_memory
from ._axes import DEPTH_LABEL, FACTOR_LABEL, SMALL, baseline, caption, label, log_scale, signed, span
from ._canvas import PALETTE, finish, panels
from ._log1p_bias import draw_log1p_bias
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

OURS = PALETTE[0], "o"
STYLES = tuple(zip((PALETTE[at] for at in (6, 1, 2, 4, 5, 3)), "^vsDP*", strict=True))


def pseudocount_bias(
    adata: AnnData,
    *,
    kind: Literal["log1p", "factors"] | None = None,
    key: str = "wrench_pseudocount_bias",
    ax: Sequence[Axes] | None = None,
    show: bool | None = None,
) -> list[Axes] | None:
    """Plot the false differences that `log1p` causes, or what pseudocounts do to CLR and DESeq factors.

    See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.pseudocount_bias`.
    kind
        `"log1p"`: the groups' size factors, and each gene's false difference against its abundance, at the current
        `target_sum` and at a smaller one, beside what `normalize(log=True)` leaves. `"factors"`: composition factors
        against depth and zeros; those on a narrow curve measure no composition. By default the first if the tool was
        given a `groupby`.
    key
        The `key_added` of that call.
    ax
        Axes to draw on: three for `"log1p"`, two rows of four for `"factors"`.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The axes, row by row, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.pseudocount_bias(adata)
    >>> axes = sw.pl.pseudocount_bias(adata, show=False)
    """
    summary, table = Result("pseudocount_bias", key).read(adata, needs="depth")
    if kind not in (None, "log1p", "factors"):
        raise ValueError(f"`kind` must be 'log1p' or 'factors'; got {kind!r}.")
    if kind == "log1p" and "log1p" not in summary:
        raise ValueError("The bias of log1p was not measured. Call `sw.tl.pseudocount_bias` with `groupby`.")
    if kind == "factors" or "log1p" not in summary:
        return finish(_draw_factors(summary, table, ax), show)
    _, genes = Result("pseudocount_bias", key, "var").read(adata, needs="false_difference")
    return finish(draw_log1p_bias(adata, summary, table, genes, ax), show)


def _draw_factors(summary: Any, table: pd.DataFrame, ax: Sequence[Axes] | None) -> list[Axes]:
    methods, judged = in_memory(summary["methods"]), summary["params"]["method"]
    cells = {name: table[name].to_numpy() for name in table}
    cells[judged] = cells["composition_factor"]
    styles = dict(zip(np.asarray(summary["params"]["pseudocounts"]).tolist(), STYLES, strict=False))
    columns = {f"{judged}, no pseudocount": [("", judged, OURS)]} | {
        title: [(f"+{p:g}: ", column_name(method, p), style) for p, style in styles.items()]
        for method, title in RIVALS.items()
    }
    low, high = span(1, *(cells[name] for name in methods.index))
    headroom = 0.11 * len(styles)  # for the legend

    axes = panels(ax, 2, 4, (2.85, 2.85))
    for row, by_depth in ((axes[:4], True), (axes[4:], False)):
        x, x_label = (cells["depth"], DEPTH_LABEL) if by_depth else (100 * cells["zero_share"], "Zeros (% of features)")
        for panel in row if by_depth else ():
            log_scale(panel, "x", span(x))
        for panel, (title, series) in zip(row, columns.items(), strict=False):
            label(panel, x_label, FACTOR_LABEL if panel is row[0] else "", title if by_depth else "")
            log_scale(panel, "y", (low, high * (high / low) ** headroom))
            baseline(panel, 1)
            r = methods["depth_correlation" if by_depth else "zeros_correlation"]
            _draw(panel, x, [(f"{added}r = {signed(r[name])}", cells[name], style) for added, name, style in series])
        label(row[3], x_label, "Pseudocounts (% of library)", "Share of pseudocounts" if by_depth else "")
        row[3].set(ylim=(-4, 104 * (1 + headroom)), yticks=range(0, 101, 25))
        medians = {p: percent(methods["pseudocount_share"][column_name("clr", p)]) for p in styles}
        shares = [(f"+{p:g}: median {medians[p]}", 100 * cells[column_name("share", p)], styles[p]) for p in styles]
        _draw(row[3], x, shares)
    if ax is None:
        caption(axes[0], summary.get("methods_reading", summary["reading"]))
    return axes


def _draw(ax: Axes, x: np.ndarray, series: Sequence[tuple[str, np.ndarray, tuple[str, str]]]) -> None:
    for _, y, (color, marker) in reversed(series):
        cloud(ax, x, y, color, marker)
    keys = [
        Line2D([], [], color=color, marker=marker, ms=4.5, ls="", label=text) for text, _, (color, marker) in series
    ]
    ax.legend(handles=keys, loc="upper left", frameon=False, fontsize=SMALL, handletextpad=0, borderaxespad=0)
