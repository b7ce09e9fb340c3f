"""Draw a relative-shift regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.text import Text

from .._anndata.matrices.source import check_anndata
from .._anndata.stored import regression_fit
from .._kinds import typed
from .._labels import column
from ._axes import GREY, INK, LARGE, SMALL, excuse, label, log_scale, note, shortened, signed, span
from ._canvas import PALETTE, finish, literal, panels
from ._points import cloud
from ._tree import draw_tree

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

KINDS = ("tree", "cv", "prediction")
NOT_BETTER = "No clear gain over the baseline out of fold:\nthis fit may be noise"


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

    If the model did not clearly beat its baseline out of fold, the first panel says so, and the tree is faded.

    Parameters
    ----------
    adata
        The samples, with that result.
    kind
        ``"tree"`` for the hierarchy with its effects, merged groups and how often each node recurs in resamples,
        ``"cv"`` for the loss along the path, ``"prediction"`` for out-of-fold predictions against the outcome, or
        ``"all"`` for the three.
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
    result = regression_fit.read(adata, key)
    height = 1.8 + 0.19 * min(max_rows, adata.n_vars)
    if kind == "all" and ax is None:
        layout = [["tree", "cv"], ["tree", "prediction"]]
        size = (12.0, max(height, 6.0))
        mosaic = plt.subplot_mosaic(layout, figsize=size, width_ratios=(1.4, 1), layout="constrained")[1]  # type: ignore[arg-type]
        ax = [mosaic[name] for name in KINDS]
    kinds = KINDS if kind == "all" else (kind,)
    axes = panels(ax, columns=len(kinds), size=(8.0, max(height, 3.4)) if kind == "tree" else (4.0, 3.4))
    for name, panel in zip(kinds, axes, strict=True):
        if name == "tree":
            draw_tree(panel, adata, key, result, max_rows)
        elif name == "cv":
            _draw_curve(panel, result)
        else:
            _draw_predictions(panel, adata, key, result)
    if not result.beats_baseline:
        _warn_above(axes[0])
    return finish(axes if kind == "all" else axes[0], show)


def _warn_above(ax: Axes) -> None:
    title = next(
        text for text in ax.get_children() if isinstance(text, Text) and text.get_text() == ax.get_title("left")
    )
    style = {"color": PALETTE[3], "fontsize": LARGE, "fontweight": "bold", "va": "bottom"}
    ax.annotate(NOT_BETTER, (0, 1), (0, 4), xycoords=title, textcoords="offset points", **style)  # type: ignore[arg-type]


def _draw_curve(ax: Axes, result: regression_fit.Fitted) -> None:
    entry = result.entry
    alphas, errors = (
        np.asarray(entry["path"]["alphas"]),
        np.asarray(entry["path"]["log_loss" if result.classes else "mse"]),
    )
    mean, spread = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    ax.plot(alphas, mean, color=PALETTE[0], label="mean of folds ± s.e.")
    ax.fill_between(alphas, mean - spread, mean + spread, color=PALETTE[0], alpha=0.2, linewidth=0)
    ax.axvline(entry["alpha"], color=INK, linestyle="--", linewidth=1, label=f"chosen: {entry['alpha']:.2g}")
    # Overfitting at the far end would otherwise flatten the part of the curve that matters.
    bottom, top = (mean - spread).min(), min((mean + spread).max(), 2 * (mean + spread)[0])
    if top > bottom:
        ax.set_ylim(bottom - (top - bottom) / 20, top + (top - bottom) / 20)
    log_scale(ax, "x", span(alphas))
    label(ax, "Penalty strength (alpha)", "Log loss" if result.classes else "Mean squared error", "Cross-validation")
    power = "" if entry["params"].get("power", 1) == 1 else f"at power {result.model.power:g}"
    note(ax, power if entry["converged"] else "not converged")
    ax.legend(fontsize=SMALL, edgecolor="none", framealpha=1)


def _draw_predictions(ax: Axes, adata: AnnData, key: str, result: regression_fit.Fitted) -> None:
    if f"{key}_unmatched" in adata.obs.columns:
        excuse(ax, "The out-of-fold predictions were replaced by those of tl.predict.")
        return
    params, scores = result.entry["params"], result.entry["scores"]
    observed, predicted = column(adata.obs, params["outcome"]), column(adata.obs, f"{key}_prediction").to_numpy()
    name = shortened(params["outcome"])
    if result.classes:
        classes = [shortened(each, 20) for each in result.classes]
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(predicted))
        cloud(ax, (typed(observed).astype(str) == result.classes[1]).to_numpy(float) + jitter, predicted, PALETTE[0])
        ax.set(xlim=(-0.6, 1.6), ylim=(-0.03, 1.03), xticks=[0, 1], xticklabels=list(map(literal, classes)))
        label(ax, f"Observed {name}", f"Predicted probability of {shortened(result.event, 20)}", "Out of fold")
        score, alone = f"AUC = {signed(scores['auc'])}", scores["baseline_auc"]
    else:
        values = typed(observed).to_numpy(np.float64, na_value=np.nan)
        cloud(ax, values, predicted, PALETTE[0])
        ax.axline((np.nanmean(values),) * 2, slope=1, color=GREY, linewidth=0.8, linestyle=(0, (4, 3)))
        ax.update_datalim([(np.nanmin(values),) * 2, (np.nanmax(values),) * 2])
        label(ax, f"Observed {name}", f"Predicted {name}", "Out of fold")
        score = f"R² = {signed(scores['r2'])}"
        alone = 1 - (1 - scores["r2"]) * scores["baseline_mse"] / scores["mse"] if scores["mse"] else np.nan
    note(ax, f"{score}; covariates alone {signed(alone)}" if "covariates" in params else score)
