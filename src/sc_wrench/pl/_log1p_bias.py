"""The panels of `pl.pseudocount_bias` that are about log1p."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._anndata.stored.record import texts
from .._diagnostics.log1p import NOTABLE
from .._labels import in_memory, read_groups
from ._axes import GREY, SMALL, baseline, caption, label, log_scale, note, shortened, span
from ._canvas import PALETTE
from ._groups import group_colors, mark_rows, rows_by, strips, with_group_rows
from ._points import cloud

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes


def draw_log1p_bias(
    adata: AnnData, summary: Any, cells: pd.DataFrame, genes: pd.DataFrame, ax: Sequence[Axes] | None
) -> list[Axes]:
    """Draw the groups' size factors, and the genes' false differences at two scales, beside those of `log=True`."""
    params, cells = summary["params"], cells[cells["depth"].notna()]
    groups = read_groups(cells, "group")
    means = in_memory(summary["log1p"]["groups"])["size_factor"].loc[groups.names].to_numpy()
    rows, size = rows_by(means), cells["size_factor"].to_numpy()

    axes = by_group, *by_abundance = with_group_rows(ax, len(groups), caption_inches=0.8)
    label(by_group, "Size factor (fold)", title="By group")
    note(by_group, "geometric mean")
    log_scale(by_group, "x", span(size))
    strips(by_group, size, groups, rows, group_colors(adata, texts(params["groupby"]), groups.names, rows))
    mark_rows(by_group, means, rows)

    abundance, columns = genes["mean_count"].to_numpy(), ["false_difference", "false_difference_smaller"]
    ends = np.append(genes[columns].dropna().to_numpy(), (-1.5 * NOTABLE, 1.5 * NOTABLE))
    pair = " − ".join(shortened(params[side], 18) for side in ("group", "reference"))
    targets = in_memory(summary["log1p"]["targets"]).iloc[:2].itertuples()
    for panel, name, target in zip(by_abundance, columns, targets, strict=True):
        y_label = f"False difference in mean (log2)\n{pair}"
        label(panel, "Abundance (mean count)", y_label, f"log1p at {target.target_sum:,.0f}")
        note(panel, f"{target.n_shifted:,} beyond ±{NOTABLE}")
        log_scale(panel, "x", span(abundance))
        panel.set_ylim(1.08 * ends.min(), 1.08 * ends.max())
        baseline(panel, 0)
        panel.axhspan(-NOTABLE, NOTABLE, color=GREY, alpha=0.12, linewidth=0, zorder=0.4)
        bias = genes[name].to_numpy()
        cloud(panel, abundance, bias, to_rgba_array([GREY, PALETTE[3]]), codes=(np.abs(bias) > NOTABLE).astype(int))
    if (left := genes.get("false_difference_common_depth")) is not None:
        cloud(by_abundance[0], abundance, left.to_numpy(), PALETTE[2])
        key = Line2D([], [], color=PALETTE[2], marker="o", markersize=4, linestyle="", label="log=True")
        by_abundance[0].legend(handles=[key], frameon=False, fontsize=SMALL, handletextpad=0, loc="lower left")
    if ax is None:
        caption(by_group, summary["reading"])
    return axes
