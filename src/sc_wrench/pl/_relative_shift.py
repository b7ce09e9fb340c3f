"""Draw a relative-shift regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import matplotlib.pyplot as plt
import numpy as np

from .._anndata import record
from .._anndata.source import check_anndata
from .._labels import column
from ._axes import GREY, INK, SMALL, label, note, shortened, signed
from ._canvas import PALETTE, finish, panels
from ._points import cloud
from ._tree import draw_tree

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

KINDS = ("tree", "cv", "prediction")


def relative_shift(
    adata: AnnData,
    kind: Literal["all", "tree", "cv", "prediction"] = "all",
    *,
    key: str = "relative_shift",
    max_rows: int = 30,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
) -> Axes | list[Axes] | None:
    """Draw the result of :func:`~sc_wrench.tl.relative_shift`.

    Parameters
    ----------
    adata
        The samples, with that result.
    kind
        ``"tree"`` for the hierarchy with its coefficients and merged groups, ``"cv"`` for the error along the path,
        ``"prediction"`` for out-of-fold predictions against the outcome, or ``"all"`` for the three.
    key
        The `key_added` of the result.
    max_rows
        The most rows in the tree. If there are more parts, it opens the clades that differ most from their parents,
        weighted by their share, and pools the rest.
    ax
        The axes to draw on; three for ``"all"``.
    show
        Show the figure and return None. By default `scanpy.settings.autoshow`.

    Returns
    -------
    The axes, unless the figure is shown.

    Examples
    --------
    >>> import anndata as ad, numpy as np, sc_wrench as sw
    >>> rng = np.random.default_rng(0)
    >>> adata = ad.AnnData(rng.dirichlet(np.ones(4), 40), var={"lineage": ["T", "T", "B", "B"]})
    >>> adata.obs["age"] = adata.X @ [30, 30, 70, 70] + rng.normal(size=40)
    >>> sw.tl.relative_shift(adata, "age", tree="lineage")
    >>> tree, cv, prediction = sw.pl.relative_shift(adata, show=False)
    """
    check_anndata(adata)
    if kind not in ("all", *KINDS):
        raise ValueError(f"`kind` must be 'all', 'tree', 'cv' or 'prediction'; got {kind!r}.")
    if max_rows < 2:
        raise ValueError(f"`max_rows` must be at least 2; got {max_rows}.")
    if record.tool_of(adata.uns.get(key)) != "relative_shift":
        raise record.missing(key, "relative_shift")
    height = 1.6 + 0.19 * min(max_rows, adata.n_vars)
    if kind == "all" and ax is None:
        layout = [["tree", "cv"], ["tree", "prediction"]]
        size = (12.0, max(height, 6.0))
        mosaic = plt.subplot_mosaic(layout, figsize=size, width_ratios=(1.4, 1), layout="constrained")[1]  # type: ignore[arg-type]
        ax = [mosaic[name] for name in KINDS]
    kinds = KINDS if kind == "all" else (kind,)
    axes = panels(ax, columns=len(kinds), size=(8.0, max(height, 3.4)) if kind == "tree" else (4.0, 3.4))
    for name, panel in zip(kinds, axes, strict=True):
        if name == "tree":
            draw_tree(panel, adata, key, max_rows)
        elif name == "cv":
            _draw_curve(panel, adata.uns[key])
        else:
            _draw_predictions(panel, adata, key)
    return finish(axes if kind == "all" else axes[0], show)


def _draw_curve(ax: Axes, result: Mapping[str, Any]) -> None:
    alphas, errors = np.asarray(result["path"]["alphas"]), np.asarray(result["path"]["mse"])
    mean, spread = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    ax.plot(alphas, mean, color=PALETTE[0], label="mean of folds ± s.e.")
    ax.fill_between(alphas, mean - spread, mean + spread, color=PALETTE[0], alpha=0.2, linewidth=0)
    ax.axvline(result["alpha"], color=INK, linestyle="--", linewidth=1, label=f"chosen: {result['alpha']:.2g}")
    # Overfitting at the far end would otherwise flatten the part of the curve that matters.
    bottom, top = (mean - spread).min(), min((mean + spread).max(), 2 * (mean + spread)[0])
    if top > bottom:
        ax.set_ylim(bottom - (top - bottom) / 20, top + (top - bottom) / 20)
    ax.set_xscale("log")
    label(ax, "Penalty strength (alpha)", "Mean squared error", "Cross-validation")
    note(ax, "" if result["converged"] else "not converged")
    ax.legend(fontsize=SMALL, edgecolor="none", framealpha=1)


def _draw_predictions(ax: Axes, adata: AnnData, key: str) -> None:
    outcome, scores = adata.uns[key]["params"]["outcome"], adata.uns[key]["scores"]
    observed = column(adata.obs, outcome).to_numpy(np.float64, na_value=np.nan)
    predicted = column(adata.obs, f"{key}_prediction").to_numpy()
    cloud(ax, observed, predicted, PALETTE[0])
    ax.axline((np.nanmean(observed),) * 2, slope=1, color=GREY, linewidth=0.8, linestyle=(0, (4, 3)))
    ax.update_datalim([(np.nanmin(observed),) * 2, (np.nanmax(observed),) * 2])
    score = f"R² = {signed(scores['r2'])}"
    if "covariates" in adata.uns[key]["params"] and scores["mse"] > 0:
        score += f"; covariates alone {signed(1 - (1 - scores['r2']) * scores['baseline_mse'] / scores['mse'])}"
    label(ax, f"Observed {shortened(outcome)}", f"Predicted {shortened(outcome)}", "Out of fold")
    note(ax, score)
