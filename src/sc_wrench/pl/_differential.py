"""A volcano or MA plot for each cell type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from .._diagnostics.trend import NORMAL_QUANTILE
from .._labels import column, in_memory
from ..get import differential as table_of
from ._axes import DARK_GREY, GREY, INK, SMALL, baseline, label, log_scale, note, shortened, span
from ._canvas import PALETTE, finish, literal, wrapped_panels
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

CALL_COLORS = {"Not called": "#b8bec4", "Called by library size only": PALETTE[1], "Down": PALETTE[0], "Up": PALETTE[3]}
BAND: dict[str, Any] = {"color": PALETTE[2], "alpha": 0.2, "linewidth": 0}
MAX_PANELS, MAX_NAME_LENGTH = 100, 22


def differential(
    adata: AnnData,
    group: str | int | Sequence[Any] | None = None,
    *,
    kind: Literal["volcano", "ma"] = "volcano",
    alpha: float = 0.1,
    n_names: int = 6,
    names: str | None = None,
    key: str = "wrench_differential",
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Axes | list[Axes] | None:
    """Plot the changes of each cell type, with the band in which an unchanged feature may lie.

    The band is the 95% interval of the normalization. The dashed line is where library size would put no change.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.differential`.
    group
        One or several levels of `by`. By default all that were tested.
    kind
        `"volcano"` sets p-values against changes, and `"ma"` changes against abundance.
    alpha
        The false discovery rate at which features are called.
    n_names
        How many of the called features to name, by p-value.
    names
        A column of `var` to name them by, such as gene symbols or genera.
    key
        The `key_added` of that call.
    ax
        The axes to draw on, one for each level.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The axes, or a list of several, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(12, 500, groups=2, depth=50_000)
    >>> sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"))
    >>> ax = sw.pl.differential(adata, kind="ma", show=False)
    """
    ma = str(kind).lower() == "ma"
    if not ma and str(kind).lower() != "volcano":
        raise ValueError(f"`kind` is 'volcano' or 'ma'; got {kind!r}.")
    if not 0 < alpha < 1:
        raise ValueError(f"`alpha` is a false discovery rate between 0 and 1; got {alpha!r}.")
    table = table_of(adata, group, key=key)
    if table.empty:
        raise ValueError("No tested feature is left to plot. Check the filters applied to the features.")
    if names is not None:
        renamed = dict(zip(adata.var_names, column(adata.var, names, "var").astype(object), strict=True))
        table["feature"] = table["feature"].map(renamed).fillna(table["feature"])
    params, groups = adata.uns[key]["params"], in_memory(adata.uns[key]["groups"])
    parts = dict(list(table.groupby(table.columns[1], observed=True))) if "by" in params else {groups.index[0]: table}
    if len(parts) > MAX_PANELS:
        raise ValueError(f"{len(parts):,} levels are over the limit of {MAX_PANELS} panels. Choose some with `group`.")
    contrast = [shortened(str(part), MAX_NAME_LENGTH) for part in np.ravel(params["contrast"])]
    what = f"per unit of {contrast[0]}" if len(contrast) == 1 else f"{contrast[1]} over {contrast[2]}"

    size = (5.6, 3.8) if len(parts) == 1 else (3.8, 3.2)
    axes = wrapped_panels(ax, len(parts), size, footer=0.45)  # type: ignore[arg-type]
    for panel, (name, part) in zip(axes, parts.items(), strict=True):
        change = f"log2 fold change, {what}"
        titles = ("Mean normalized count", change) if ma else (change, "−log10 p")
        label(panel, *titles, shortened(name, MAX_NAME_LENGTH) if "by" in params else "")
        _draw(panel, part, -groups.loc[name, "shift"], alpha, n_names, ma=ma)
    if ax is None:
        keys: list[Any] = [
            Line2D([], [], color=c, marker="o", ms=4, ls="", label=text) for text, c in CALL_COLORS.items()
        ]
        keys.append(Patch(label="Normalization, 95%", **BAND))
        keys.append(Line2D([], [], color=GREY, lw=0.8, ls=(0, (4, 3)), label="No change by library size"))
        columns = 3 if len(parts) < 3 else 6
        axes[0].figure.legend(handles=keys, loc="lower center", ncols=columns, frameon=False, fontsize=SMALL)
    return finish(axes[0] if len(axes) == 1 else axes, show)


def _draw(panel: Axes, table: pd.DataFrame, by_depth: float, alpha: float, n_names: int, *, ma: bool) -> None:
    change, called = table["log2_fold_change"].to_numpy(), table["adjusted_p_value"].to_numpy() < alpha
    kinds = np.where(called, 2 + (change > 0), table["adjusted_p_value_total"] < alpha)
    band = NORMAL_QUANTILE * table["normalization_error"].iloc[0]
    if ma:
        x, y = table["mean_abundance"].to_numpy(), change
        log_scale(panel, "x", span(x))
    else:
        x, y = change, -np.log10(np.maximum(table["p_value"].to_numpy(), 1e-300))
    (panel.axhspan if ma else panel.axvspan)(-band, band, zorder=0.5, **BAND)  # type: ignore[arg-type]
    baseline(panel, by_depth, "y" if ma else "x")
    cloud(panel, x, y, to_rgba_array(list(CALL_COLORS.values())), codes=kinds)
    note(panel, f"{np.sum(kinds == 3):,} up, {np.sum(kinds == 2):,} down")
    top = np.flatnonzero(called)[: max(n_names, 0)]
    _name(panel, x[top], y[top], table["feature"].to_numpy()[top])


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
