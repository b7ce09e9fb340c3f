"""A hierarchy of parts, with their effects and merged groups."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .._anndata.regression_inputs import rank_table
from .._anndata.stored import regression_fit
from .._labels import column
from .._report import counted
from ..regression._ranks import read_ranks
from ..regression._tree import Tree
from ._axes import DARK_GREY, GREY, INK, SMALL, label, shortened
from ._canvas import literal
from ._groups import DISTINCT_COLORS
from ._outline import Branch, outline

if TYPE_CHECKING:
    from collections.abc import Callable

    from anndata import AnnData
    from matplotlib.axes import Axes

TREE_WIDTH = 0.35  # of its panel
MAX_NAME_LENGTH = 28
FADED = 0.35
OFTEN = 0.8


def draw_tree(ax: Axes, adata: AnnData, key: str, result: regression_fit.Fitted, max_rows: int) -> None:
    """Draw the result of `tl.relative_shift` under `key`, in at most `max_rows` rows."""
    params = result.entry["params"]
    parts = pd.DataFrame({name: column(adata.var, f"{key}_{name}", "var") for name in ("coef", "share", "group")})
    effects = regression_fit.effects(adata, key)
    coef, shares, groups = parts["coef"].to_numpy(), parts["share"].to_numpy(), pd.factorize(parts["group"])[0]
    tree, frequency = _tree_of(adata, key, result, parts)
    ranks = pd.DataFrame(dict(read_ranks(rank_table(adata, result.ranks))), index=adata.var_names)
    root = outline(tree, coef, shares**result.model.power, max_rows)
    rows = root.rows()

    def group_of(branch: Branch) -> int | None:
        return groups[branch.leaves[0]] if np.ptp(groups[branch.leaves]) == 0 else None

    heights_of: dict[int | None, list[int]] = {}
    for height, row in enumerate(rows):
        heights_of.setdefault(group_of(row), []).append(height)
    spanning = [group for group, heights in heights_of.items() if group is not None and len(heights) > 1]
    colors: dict[int | None, str] = {
        group: DISTINCT_COLORS[k % len(DISTINCT_COLORS)] for k, group in enumerate(spanning)
    }
    _draw_branches(ax, root, lambda branch: colors.get(group_of(branch), DARK_GREY), frequency)
    means = np.array([np.average(effects[row.leaves], weights=shares[row.leaves] + 1e-12) for row in rows])
    for group, color in colors.items():
        ax.plot(means[heights_of[group]], heights_of[group], color=color, linewidth=1, zorder=2)
    for height, row in enumerate(rows):
        values, share, color = effects[row.leaves], shares[row.leaves], colors.get(group_of(row), DARK_GREY)
        ax.axhline(height, xmin=TREE_WIDTH, color="0.92", linewidth=0.6, zorder=0)
        ax.plot([values.min(), values.max()], [height, height], color=DARK_GREY, linewidth=0.9, zorder=2)
        style = {"facecolor": "white" if group_of(row) is None else color, "edgecolor": color, "zorder": 3}
        ax.scatter(means[height], height, s=12 + 170 * np.sqrt(share.sum()), **style)  # type: ignore[arg-type]

    title = f"{counted(len(coef), 'part')} in {counted(groups.max() + 1, 'group')} ({params['penalty']})"
    changed = f"log odds of {shortened(result.event, 20)}" if result.classes else shortened(params["outcome"])
    label(ax, f"Change in {changed} per percentage point gained", title=title, pad=36 if ax.texts else 24)
    if not result.beats_baseline:
        for artist in (*ax.lines, *ax.collections, *ax.texts):
            artist.set_alpha(FADED)
    ax.xaxis.set_major_formatter("{x:g}")  # a common exponent would be printed over the label
    _frame_effects(ax, effects)
    ax.set_yticks(range(len(rows)), [literal(_describe(row, tree, ranks)) for row in rows], fontsize=SMALL)
    ax.set_ylim(len(rows) - 0.3, -0.7)
    ax.xaxis.label.set_x((1 + TREE_WIDTH) / 2)
    entries: list[tuple[Any, ...]] = [
        (heights_of.keys() - {None, *spanning}, "one group (size: share)", DARK_GREY, DARK_GREY, "none"),
        (spanning, "one group across rows", DISTINCT_COLORS[0], DISTINCT_COLORS[0], "-"),
        (None in heights_of, "several: mean, range", DARK_GREY, "white", "-"),
    ]
    handles = [
        Line2D([], [], label=text, color=edge, marker="o", markerfacecolor=face, linestyle=line, linewidth=0.9)
        for is_drawn, text, edge, face, line in entries
        if is_drawn
    ]
    heading = "Numbers on branches: % of resamples that select the node too" if ax.texts else None
    place = {"loc": "lower left", "bbox_to_anchor": (0, 0.99), "alignment": "left", "borderaxespad": 0.2}
    ax.legend(handles=handles, title=heading, title_fontsize=SMALL, ncols=3, fontsize=SMALL, frameon=False, **place)  # type: ignore[call-overload]


def _tree_of(adata: AnnData, key: str, result: regression_fit.Fitted, parts: pd.DataFrame) -> tuple[Tree, np.ndarray]:
    """Return the tree to draw, over the parts that are now in `.var`, and its nodes' selection frequencies."""
    stored = result.model.tree
    leaves = regression_fit.leaves(adata, key, stored)
    if len(stored.parents) > stored.n_leaves + 1:
        tree, origin = stored.pruned(leaves)
        tree.names[: len(leaves)] = adata.var_names
        return tree, result.frequency[origin]
    tree = Tree.from_ranks(pd.Series(_group_names(parts), index=adata.var_names))
    frequency = tree.means(result.frequency[leaves])
    frequency[-1] = np.nan
    return tree, frequency


def _group_names(parts: pd.DataFrame) -> np.ndarray:
    """Name the merged groups, which stand in for a hierarchy where there is none, after their largest part."""
    shares = parts.groupby("group", observed=True)["share"]
    names = [f"{name} et al." for name in shares.transform("idxmax")]
    return np.where(shares.transform("size") > 1, names, "")


def _draw_branches(ax: Axes, root: Branch, color_of: Callable[[Branch], str], frequency: np.ndarray) -> None:
    step, next_row = TREE_WIDTH / (root.depth() + 0.5), itertools.count()

    def draw(branch: Branch, start: float) -> float:
        """Draw a branch that leaves its parent at `start`, and return its height."""
        end = TREE_WIDTH - step * branch.depth()
        heights = [draw(child, end) for child in branch.children] or [next(next_row)]
        middle = (heights[0] + heights[-1]) / 2
        x, y = [start, end, np.nan, end, end], [middle, middle, np.nan, heights[0], heights[-1]]
        ax.plot(x, y, color=color_of(branch), linewidth=1.2, transform=ax.get_yaxis_transform())
        if not branch.is_rest and (share := frequency[branch.node]) >= 0:
            style: dict[str, Any] = {"color": INK, "weight": "bold"} if share >= OFTEN else {"color": GREY}
            style |= {"fontsize": SMALL - 2, "ha": "right", "va": "bottom", "transform": ax.get_yaxis_transform()}
            ax.text(end - 0.002, middle, f"{100 * share:.0f}", **style)
        return middle

    draw(root, 0.0)


def _frame_effects(ax: Axes, effects: np.ndarray) -> None:
    """Confine the axis of effects to the right of the branches."""
    low, high = (min(effects.min(), 0), max(effects.max(), 0)) if np.ptp(effects) else (-1.0, 1.0)
    margin = (high - low) / 14
    low, high = low - margin, high + margin
    ax.axvline(0, color="0.75", linewidth=0.8, zorder=1)
    ax.set_xticks([tick for tick in MaxNLocator(6, steps=[1, 2, 5]).tick_values(low, high) if low <= tick <= high])
    ax.set_xlim(high - (high - low) / (1 - TREE_WIDTH), high)
    ax.yaxis.tick_right()
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.spines["bottom"].set_bounds(low, high)


def _describe(row: Branch, tree: Tree, ranks: pd.DataFrame) -> str:
    """Name a row, after the clade that it is in."""
    name, is_root = tree.names[row.node], tree.parents[row.node] < 0
    if row.is_rest:
        return (
            f"{len(row.leaves):,} other parts"
            if is_root
            else f"{len(row.leaves):,} other in {shortened(name, MAX_NAME_LENGTH)}"
        )
    lineage = [] if is_root else list(ranks.iloc[row.leaves[0]].dropna())
    # A leaf is often named by its finest rank, and `pp.composition` may add to that name.
    above = lineage[: lineage.index(name)] if name in lineage else lineage
    above = [clade for clade in above if not name.startswith((f"{clade} (", f"{clade}, "))]
    text = " › ".join(shortened(part, MAX_NAME_LENGTH) for part in (*above[-1:], name))
    return text if len(row.leaves) == 1 else f"{text} ({len(row.leaves):,} parts)"
