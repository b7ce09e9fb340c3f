"""The result of the differential test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from .._anndata.stored.comparisons import Comparisons
from .._labels import column
from .._report import some
from ..get._differential_samples import normalized_samples
from ._calls import Panel, add_legend
from ._canvas import finish, wrapped_panels
from ._change_lists import draw_heatmap, draw_intervals
from ._feature_samples import draw_samples
from ._volcano import draw_cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

Kind = Literal["volcano", "ma", "intervals", "heatmap", "samples"]

MAX_PANELS, MAX_ROWS, USUAL_ROWS = 100, 200, 50


def differential(
    adata: AnnData,
    group: str | int | Sequence[Any] | None = None,
    *,
    contrast: str | Sequence[str] | None = None,
    kind: Kind | None = None,
    features: str | Sequence[str] | None = None,
    alpha: float = 0.1,
    n_names: int = 6,
    names: str | None = None,
    key: str = "wrench_differential",
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Axes | list[Axes] | None:
    """Plot the changes that :func:`sc_wrench.tl.differential` found, or chosen features in each sample.

    The band is the 95% interval of the normalization. The dashed line is where library size would put no change.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.differential`.
    group, contrast
        One or several levels of `by`, and names of a dict of contrasts. By default all that were tested.
    kind
        `"intervals"` lists the changes with their 95% intervals, and is the default for up to 50 features.
        `"volcano"`, the default for more, sets p-values against changes, and `"ma"` changes against abundance.
        `"heatmap"` sets all contrasts and levels side by side. `"samples"`, the default with `features`, shows
        normalized counts by condition, with a subject's samples joined.
    features
        The features to show, by their own names or those of `names`. Lists and heat maps otherwise show the 50 with
        the smallest p-values.
    alpha
        The false discovery rate at which features are called.
    n_names
        How many of the called features to name in a volcano or MA plot, by p-value.
    names
        A column of `var` to name features by, such as gene symbols or genera.
    key
        The `key_added` of that call.
    ax
        The axes to draw on: one for each contrast and level, for each level and feature with `"samples"`, or one for a
        heat map.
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
    if kind is not None and str(kind).lower() not in get_args(Kind):
        raise ValueError(f"`kind` is one of {some(get_args(Kind))}; got {kind!r}.")
    if not 0 < alpha < 1:
        raise ValueError(f"`alpha` is a false discovery rate between 0 and 1; got {alpha!r}.")
    stored = Comparisons.read(adata, key)
    labels, rows = _labels(adata, stored, names), stored.chosen(group, contrast)
    chosen = None if features is None else _chosen(labels, features)
    panels = [Panel.of(stored, name, labels, alpha) for name in rows.index]
    p_values = pd.concat([panel.table["p_value"] for panel in panels]).groupby(level=0).min().sort_values(kind="stable")
    if p_values.empty:
        raise ValueError("No tested feature is left to plot. Check the filters applied to the features.")
    drawn = str(kind or ("samples" if chosen else "intervals" if len(p_values) <= USUAL_ROWS else "volcano")).lower()
    listed = labels.iloc[chosen or p_values.index[: n_names if drawn == "samples" else USUAL_ROWS]]
    n_panels = rows["level"].nunique() * len(listed) if drawn == "samples" else len(panels)
    if n_panels > MAX_PANELS or len(listed) > MAX_ROWS:
        raise ValueError(
            f"{n_panels:,} panels of {len(listed):,} features are over the limit of {MAX_PANELS} panels or {MAX_ROWS} "
            "features. Choose some with `group`, `contrast` or `features`."
        )
    if drawn == "samples":
        axes = draw_samples(normalized_samples(adata, stored, key, listed.index), listed, panels, ax)
    elif drawn == "heatmap":
        axes = [draw_heatmap(panels, listed, alpha, ax)]
    else:
        if drawn == "intervals":
            axes = draw_intervals(panels, listed, ax, in_order=chosen is not None)
        else:
            axes = wrapped_panels(ax, len(panels), (5.6, 3.8) if len(panels) == 1 else (3.8, 3.2), footer=0.45)  # type: ignore[arg-type]
            for each, panel in zip(axes, panels, strict=True):
                draw_cloud(each, panel, n_names, ma=drawn == "ma")
        if ax is None:
            add_legend(axes[0], panels)
    return finish(axes[0] if len(axes) == 1 else axes, show)


def _labels(adata: AnnData, stored: Comparisons, names: str | None) -> pd.DataFrame:
    """Give each feature, by position, its own name and the one to show."""
    own = pd.Series(stored.features.index, dtype=object)
    if names is not None and "taxa" in stored.entry:
        raise ValueError("With `rank`, taxa are named by their lineage. Leave out `names`.")
    other = own if names is None else pd.Series(column(adata.var, names, "var").to_numpy(object))
    return pd.DataFrame({"feature": own, "name": other.where(other.notna(), own).map(str)})


def _chosen(labels: pd.DataFrame, features: Any) -> list[int]:
    positions = []
    for name in np.ravel(np.asarray(features, dtype=object)).tolist() or [""]:
        if not (found := labels.index[labels.eq(str(name)).any(axis=1)].tolist()):
            raise KeyError(f"There is no feature {name!r}. Their names look like {some(labels['name'].array)}.")
        positions += found
    return list(dict.fromkeys(positions))
