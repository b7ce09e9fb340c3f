"""An MA plot with the baselines of total-count and of corrected normalization."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._anndata.stored.results import Result
from .._diagnostics.fold_changes import is_clear
from ._axes import INK, NORMAL, SMALL, caption, label, log_scale, shortened, signed, span
from ._canvas import PALETTE, finish, literal, panels
from ._points import cloud
from ._shifts import draw_shifts

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

GENES, CORRECTED, REVERSED = "#7d8791", PALETTE[0], PALETTE[1]
TAIL = 0.02
NAMED = 8
MIN_COUNTS = 10  # with fewer, a gene's fold change is counting noise


def fold_change_bias(
    adata: AnnData, *, key: str = "wrench_fold_change_bias", ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Plot each gene's fold change against its abundance, with the level that each normalization calls unchanged.

    Unchanged genes form the band that narrows to the right. Genes between the two baselines seem to go one way after
    total-count normalization, and go the other way once it is corrected; the main ones are named. After
    `by=`, a forest plot shows the shift in each level instead. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.fold_change_bias`.
    key
        The `key_added` of that call.
    ax
        The axes to draw on.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The axes, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(600, groups=2)
    >>> sw.tl.fold_change_bias(adata, "group")
    >>> ax = sw.pl.fold_change_bias(adata, show=False)
    """
    result = Result("fold_change_bias", key, "var")
    if "by" in result.summary(adata):
        return finish(draw_shifts(result.summary(adata), ax), show)
    summary, genes = result.read(adata, needs="log2_fold_change")
    genes = genes.set_axis(adata.var_names).dropna()
    genes = genes[genes["counts"] >= min(MIN_COUNTS, genes["counts"].median())]
    abundance, change = genes["counts_per_million"].to_numpy(), genes["log2_fold_change_total"].to_numpy()
    shift, low, high = (float(summary[name]) for name in ("shift", "low", "high"))
    reversed_ = change * (change - shift) < 0
    group, reference = (_side(summary["params"][side], summary[f"n_{side}"]) for side in ("group", "reference"))

    (panel,) = panels(ax, size=(7.0, 4.9))
    label(
        panel,
        "Abundance (counts per million)",
        "log2 fold change, total-count normalization",
        f"{group} over {reference}",
    )
    log_scale(panel, "x", span(abundance))
    # The gap between the baselines is the point, and a few huge changes would shrink it to nothing.
    bottom, top = np.quantile(change, (TAIL, 1 - TAIL))
    bottom, top = min(bottom, min(shift, 0) - 1), max(top, max(shift, 0) + 1)
    inside = np.where((bottom <= change) & (change <= top), change, np.nan)
    cloud(panel, abundance, inside, to_rgba_array([GENES, REVERSED]), codes=reversed_.astype(int))
    for beyond, edge, marker in ((change < bottom, bottom, "v"), (change > top, top, "^")):
        cloud(panel, abundance, np.where(beyond, edge, np.nan), GENES, marker)
    panel.set_ylim(bottom - 0.04 * (top - bottom), top + 0.2 * (top - bottom))  # room for the legend
    panel.axhspan(max(low, bottom), min(high, top), color=CORRECTED, alpha=0.15, linewidth=0, zorder=0.5)
    verdict = "corrected" if is_clear(summary) else "best guess"
    corrected = f"Unchanged, {verdict}: {signed(shift)} ({signed(low)} to {signed(high)})"
    keys = [
        panel.axhline(0, color=INK, linewidth=1.1, linestyle=(0, (4, 3)), label="Unchanged by total counts: 0"),
        panel.axhline(shift, color=CORRECTED, linewidth=1.6, label=corrected),
        Line2D(
            [],
            [],
            color=REVERSED,
            marker="o",
            ms=4,
            ls="",
            label=f"Opposite signs: {reversed_.sum():,} of {len(genes):,}",
        ),
    ]
    panel.legend(handles=keys, loc="upper right", frameon=False, fontsize=SMALL, borderaxespad=0.2)
    _name(panel, genes[reversed_])
    right = panel.secondary_yaxis("right", functions=(lambda y: np.subtract(y, shift), lambda y: np.add(y, shift)))
    right.set_ylabel(f"log2 fold change, {verdict}", fontsize=NORMAL, color=CORRECTED)
    right.tick_params(labelsize=SMALL, length=3, colors=CORRECTED)
    if ax is None:
        caption(panel, summary["reading"])
    return finish(panel, show)


def _name(ax: Axes, genes: pd.DataFrame) -> None:
    """List the genes that change sign most surely in the lower right corner, where an MA plot has few points."""
    clearance = np.minimum(genes["log2_fold_change_total"].abs(), genes["log2_fold_change"].abs())
    main = genes.iloc[np.argsort(-(clearance * np.sqrt(genes["counts"])).to_numpy(), kind="stable")[:NAMED]]
    main = main.sort_values("counts_per_million", ascending=False)
    line = {"arrowstyle": "-", "color": REVERSED, "linewidth": 0.5, "shrinkA": 1, "shrinkB": 1, "relpos": (0.5, 1)}
    for at, (name, x, y) in enumerate(main[["counts_per_million", "log2_fold_change_total"]].itertuples()):
        text = literal(shortened(str(name), 22))
        style: dict[str, Any] = {
            "textcoords": "axes fraction",
            "rotation": 90,
            "ha": "center",
            "va": "bottom",
            "fontsize": SMALL - 1,
        }
        ax.annotate(text, (x, y), (0.97 - 0.03 * at, 0.015), arrowprops=line, **style)


def _side(name: str, n_cells: int) -> str:
    return f"{'group ' if name.isdigit() else ''}{shortened(name)} (n = {n_cells:,})"
