"""Draw a relative-shift regression."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .._labels import column
from .._report import counted
from ..regression._outline import Branch, outline
from ..regression._ranks import read_rank
from ..regression._tree import Tree
from ._canvas import PALETTE, finish, literal, panels

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

KINDS = ("tree", "cv", "prediction")
GREY = "0.35"
TREE_WIDTH = 0.25  # of its panel
LONGEST_NAME = 28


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
        Whether to show the figure. By default, ``scanpy.settings.autoshow``.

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
    if kind not in ("all", *KINDS):
        raise ValueError(f"`kind` must be 'all', 'tree', 'cv' or 'prediction'; got {kind!r}.")
    if max_rows < 2:
        raise ValueError(f"`max_rows` must be at least 2; got {max_rows}.")
    if "path" not in adata.uns.get(key, ()):
        raise KeyError(
            f"`adata.uns[{key!r}]` holds no regression. Run `sw.tl.relative_shift` first, or pass its `key`."
        )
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
            _draw_tree(panel, adata, key, max_rows)
        elif name == "cv":
            _draw_curve(panel, adata.uns[key])
        else:
            _draw_predictions(panel, adata, key)
    return finish(axes if kind == "all" else axes[0], show)


def _draw_tree(ax: Axes, adata: AnnData, key: str, max_rows: int) -> None:
    params = adata.uns[key]["params"]
    parts = pd.DataFrame({name: column(adata.var, f"{key}_{name}", "var") for name in ("coef", "share", "group")})
    coef, shares, groups = parts["coef"].to_numpy(), parts["share"].to_numpy(), pd.factorize(parts["group"])[0]
    ranks = {rank: read_rank(column(adata.var, rank, "var")) for rank in params.get("tree", ())}
    table = pd.DataFrame(ranks or {"group": _group_names(parts)}, index=adata.var_names)
    tree = Tree.from_ranks(table)
    root = outline(tree, coef, shares, max_rows)
    rows = root.rows()

    def group_of(branch: Branch) -> int | None:
        return groups[branch.leaves[0]] if np.ptp(groups[branch.leaves]) == 0 else None

    heights_of: dict[int | None, list[int]] = {}
    for height, row in enumerate(rows):
        heights_of.setdefault(group_of(row), []).append(height)
    spanning = [group for group, heights in heights_of.items() if group is not None and len(heights) > 1]
    colours: dict[int | None, str] = {group: PALETTE[k % 6] for k, group in enumerate(spanning)}
    _draw_branches(ax, root, lambda branch: colours.get(group_of(branch), GREY))
    for group, colour in colours.items():
        heights = heights_of[group]
        ax.plot([coef[rows[heights[0]].leaves[0]]] * 2, [heights[0], heights[-1]], color=colour, linewidth=1, zorder=2)
    for height, row in enumerate(rows):
        values, share, colour = coef[row.leaves], shares[row.leaves], colours.get(group_of(row), GREY)
        ax.axhline(height, xmin=TREE_WIDTH, color="0.92", linewidth=0.6, zorder=0)
        ax.plot([values.min(), values.max()], [height, height], color=GREY, linewidth=0.9, zorder=2)
        style = {"facecolor": "white" if group_of(row) is None else colour, "edgecolor": colour, "zorder": 3}
        ax.scatter(np.average(values, weights=share + 1e-12), height, s=12 + 170 * np.sqrt(share.sum()), **style)  # type: ignore[arg-type]

    _frame_coefficients(ax, coef)
    ax.set_yticks(
        range(len(rows)), [literal(_describe(row, tree, table if ranks else table[[]])) for row in rows], fontsize=8
    )
    ax.set_ylim(len(rows) - 0.3, -0.7)
    ax.set_xlabel(literal(f"Change in {params['outcome']} per unit of share gained"), x=(1 + TREE_WIDTH) / 2)
    ax.set_title(f"{counted(len(coef), 'part')} in {counted(groups.max() + 1, 'group')} ({params['penalty']})", pad=24)
    entries: list[tuple[Any, ...]] = [
        (heights_of.keys() - {None, *spanning}, "one group (size: share)", GREY, GREY, "none"),
        (spanning, "one group across rows", PALETTE[0], PALETTE[0], "-"),
        (None in heights_of, "several: mean, range", GREY, "white", "-"),
    ]
    handles = [
        Line2D([], [], label=label, color=edge, marker="o", markerfacecolor=face, linestyle=line, linewidth=0.9)
        for is_drawn, label, edge, face, line in entries
        if is_drawn
    ]
    ax.legend(handles=handles, ncols=3, fontsize=8, frameon=False, loc="lower left", bbox_to_anchor=(0, 0.99))


def _group_names(parts: pd.DataFrame) -> np.ndarray:
    """Name the merged groups, which stand in for a hierarchy where there is none, after their largest part."""
    shares = parts.groupby("group", observed=True)["share"]
    names = [f"{name} et al." for name in shares.transform("idxmax")]
    return np.where(shares.transform("size") > 1, names, "")


def _draw_branches(ax: Axes, root: Branch, colour_of: Callable[[Branch], str]) -> None:
    step, next_row = TREE_WIDTH / (root.depth() + 0.5), itertools.count()

    def draw(branch: Branch, start: float) -> float:
        """Draw a branch that leaves its parent at `start`, and return its height."""
        end = TREE_WIDTH - step * branch.depth()
        heights = [draw(child, end) for child in branch.children] or [next(next_row)]
        middle = (heights[0] + heights[-1]) / 2
        x, y = [start, end, np.nan, end, end], [middle, middle, np.nan, heights[0], heights[-1]]
        ax.plot(x, y, color=colour_of(branch), linewidth=1.2, transform=ax.get_yaxis_transform())
        return middle

    draw(root, 0.0)


def _frame_coefficients(ax: Axes, coef: np.ndarray) -> None:
    """Confine the axis of coefficients to the right of the branches."""
    low, high = (min(coef.min(), 0), max(coef.max(), 0)) if np.ptp(coef) else (-1.0, 1.0)
    margin = (high - low) / 14
    low, high = low - margin, high + margin
    ax.axvline(0, color="0.75", linewidth=0.8, zorder=1)
    ax.set_xticks([tick for tick in MaxNLocator(6, steps=[1, 2, 5]).tick_values(low, high) if low <= tick <= high])
    ax.set_xlim(high - (high - low) / (1 - TREE_WIDTH), high)
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0)
    ax.grid(visible=False)
    ax.spines[["left", "right", "top"]].set_visible(False)
    ax.spines["bottom"].set_bounds(low, high)


def _describe(row: Branch, tree: Tree, ranks: pd.DataFrame) -> str:
    """Name a row, after the clade that it is in."""
    name, is_root = tree.names[row.node], tree.parents[row.node] < 0
    if row.is_rest:
        return f"{len(row.leaves):,} other parts" if is_root else f"{len(row.leaves):,} other in {_shorten(name)}"
    lineage = [] if is_root else list(ranks.iloc[row.leaves[0]].dropna())
    # A leaf is often named by its finest rank, and `pp.composition` may add to that name.
    above = lineage[: lineage.index(name)] if name in lineage else lineage
    above = [label for label in above if not name.startswith((f"{label} (", f"{label}, "))]
    text = " › ".join(map(_shorten, [*above[-1:], name]))
    return text if len(row.leaves) == 1 else f"{text} ({len(row.leaves):,} parts)"


def _shorten(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _draw_curve(ax: Axes, result: Mapping[str, Any]) -> None:
    alphas, errors = np.asarray(result["path"]["alphas"]), np.asarray(result["path"]["mse"])
    mean, spread = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    ax.plot(alphas, mean, color=PALETTE[0], label="mean of folds ± s.e.")
    ax.fill_between(alphas, mean - spread, mean + spread, color=PALETTE[0], alpha=0.2, linewidth=0)
    ax.axvline(result["alpha"], color=GREY, linestyle="--", linewidth=1, label=f"chosen: {result['alpha']:.2g}")
    # Overfitting at the far end would otherwise flatten the part of the curve that matters.
    bottom, top = (mean - spread).min(), min((mean + spread).max(), 2 * (mean + spread)[0])
    if top > bottom:
        ax.set_ylim(bottom - (top - bottom) / 20, top + (top - bottom) / 20)
    ax.set(xscale="log", xlabel="Penalty strength (alpha)", ylabel="Mean squared error")
    ax.set_title("Cross-validation" if result["converged"] else "Cross-validation (not converged)")
    ax.legend(fontsize=8, edgecolor="none", framealpha=1)


def _draw_predictions(ax: Axes, adata: AnnData, key: str) -> None:
    outcome, scores = adata.uns[key]["params"]["outcome"], adata.uns[key]["scores"]
    observed = column(adata.obs, outcome).to_numpy(np.float64, na_value=np.nan)
    predicted = column(adata.obs, f"{key}_prediction").to_numpy()
    many = len(observed) > 300
    ax.scatter(observed, predicted, s=6 if many else 18, color=PALETTE[0], alpha=0.6, linewidth=0, rasterized=many)
    ax.axline((np.nanmean(observed),) * 2, slope=1, color=GREY, linewidth=1)
    ax.update_datalim([(np.nanmin(observed),) * 2, (np.nanmax(observed),) * 2])
    title = f"Out of fold: R² = {scores['r2']:.2f}"
    if "covariates" in adata.uns[key]["params"] and scores["mse"] > 0:
        title += f"\n(covariates alone: {1 - (1 - scores['r2']) * scores['baseline_mse'] / scores['mse']:.2f})"
    ax.set(xlabel=literal(f"Observed {outcome}"), ylabel=literal(f"Predicted {outcome}"), title=title)
