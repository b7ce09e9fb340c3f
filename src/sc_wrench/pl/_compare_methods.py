"""Several methods' composition factors against depth."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._diagnostics.results import Result
from .._diagnostics.trend import correlation, slope
from ._axes import DEPTH_LABEL, FACTOR_LABEL, baseline, excuse, label, log_scale, note, signed, span
from ._canvas import PALETTE, finish, wrapped_panels
from ._points import cloud, trend_line

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes


def compare_methods(
    adata: AnnData, *, key: str = "wrench_compare_methods", ax: Sequence[Axes] | None = None, show: bool | None = None
) -> list[Axes] | None:
    """Plot each method's composition factors against depth, on one scale.

    A slope near −1 means that the method's size factors ignore depth. The panel of a method that refused the counts
    gives its reason. See :doc:`/diagnostics`.

    Parameters
    ----------
    adata
        An AnnData after :func:`sc_wrench.tl.compare_methods`.
    key
        The `key_added` of that call.
    ax
        Axes to draw on, one for each method.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    One axes for each method, unless the figure is shown.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(300)
    >>> sw.tl.compare_methods(adata, methods=["robust", "poscounts"])
    >>> robust, poscounts = sw.pl.compare_methods(adata, show=False)
    """
    summary, cells = Result("compare_methods", key).read(adata, needs="depth")
    methods, refusals = np.asarray(summary["params"]["methods"]).tolist(), summary["refusals"]
    factors = {name: cells[f"{name}_composition_factor"].to_numpy() for name in methods if name not in refusals}
    depth, limits = cells["depth"].to_numpy(), span(1, *factors.values())
    axes = wrapped_panels(ax, len(methods), (3.2, 2.8))
    for panel, name in zip(axes, methods, strict=True):
        label(panel, DEPTH_LABEL, FACTOR_LABEL, name)
        if name in refusals:
            excuse(panel, f"No factors. {refusals[name]}".replace("`", ""))
            continue
        logs = np.log(depth), np.log(factors[name])
        trend = slope(*logs)
        note(panel, f"slope {signed(trend)}, r = {signed(correlation(*logs))}")
        log_scale(panel, "x", span(depth))
        log_scale(panel, "y", limits)
        baseline(panel, 1)
        cloud(panel, depth, factors[name], PALETTE[0])
        trend_line(panel, depth, factors[name], trend)
    return finish(axes, show)
