"""Chosen features in each sample, by condition."""

from __future__ import annotations

import textwrap
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ._axes import GREY, NORMAL, label, shortened
from ._canvas import PALETTE, literal, wrapped_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..get._differential_samples import SampleValues
    from ._calls import Panel

MAX_CONDITIONS = 12  # a number with more values gets an axis of its own
TITLE_WIDTH = 34


def draw_samples(samples: SampleValues, listed: pd.DataFrame, panels: list[Panel], ax: Any) -> list[Axes]:
    """Give each level of `by` and each feature a panel."""
    levels = list(dict.fromkeys(panel.summary["level"] for panel in panels))
    axes = wrapped_panels(ax, len(levels) * len(listed), (3.1, 3.0))
    for each, (level, position) in zip(axes, product(levels, listed.index), strict=True):
        rows = np.flatnonzero(samples.levels == level)
        values, own = samples.values[position].to_numpy()[rows], [p for p in panels if p.summary["level"] == level]
        x, colors = _positions(each, samples.conditions.iloc[rows], jitter=samples.subjects is None)
        if samples.subjects is not None:
            for members in pd.Series(rows).groupby(samples.subjects[rows]).indices.values():
                along = members[np.argsort(x[members], kind="stable")]
                each.plot(x[along], values[along], color=GREY, linewidth=0.6, alpha=0.7, zorder=1)
        each.scatter(x, values, s=np.interp(len(rows), (20, 200), (22, 8)), c=colors, linewidths=0, alpha=0.85)
        _count_axis(each, values, samples.one_read[rows])
        found = own[0].table["adjusted_p_value"].get(position)
        verdict = "" if len(own) > 1 else "not tested" if found is None else f"adjusted p = {found:.2g}"
        remarks = ", ".join(filter(None, (shortened(level) if samples.has_levels else "", verdict)))
        label(each, ", ".join(samples.conditions.columns), "Normalized count")
        title = f"{textwrap.fill(shortened(listed['name'][position], 2 * TITLE_WIDTH), TITLE_WIDTH)}\n{remarks}"
        each.set_title(literal(title.strip()), fontsize=NORMAL, loc="left", fontweight="normal")
    return axes


def _positions(ax: Axes, conditions: pd.DataFrame, *, jitter: bool) -> tuple[np.ndarray, list[str]]:
    first = conditions.iloc[:, 0]
    if conditions.shape[1] == 1 and pd.api.types.is_numeric_dtype(first) and first.nunique() > MAX_CONDITIONS:
        return first.to_numpy(float), [PALETTE[0]] * len(first)
    # The column with the fewest values comes first, and sets the colour.
    columns = list(conditions.nunique().sort_values(kind="stable").index)
    grouped = conditions.groupby(columns, observed=True)
    codes, names = grouped.ngroup().to_numpy(), grouped.size().index.to_frame().astype(str).agg(", ".join, axis=1)
    slanted: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
    texts = [literal(shortened(name, 20)) for name in names]
    ax.set_xticks(range(len(names)), texts, **(slanted if len(texts) * max(map(len, texts)) > 30 else {}))
    ax.set_xlim(-0.5, len(names) - 0.5)
    shades = conditions.groupby(columns[0], observed=True).ngroup()
    spread = np.random.default_rng(0).uniform(-0.22, 0.22, len(codes)) * (1 if jitter else 0.25)
    return codes + spread, [PALETTE[shade % len(PALETTE)] for shade in shades]


def _count_axis(ax: Axes, values: np.ndarray, one_read: np.ndarray) -> None:
    """Use a logarithmic axis where the values span it, with room for zeros."""
    if values.max() > 20 * max(values.min(), np.median(one_read)):
        ax.set_yscale("symlog", linthresh=10 ** np.round(np.log10(np.median(one_read))), linscale=0.5)
        ax.yaxis.set_major_formatter(lambda value, _: f"{value:,g}")
        ax.set_ylim(values.min() / 1.5 or -0.3 * np.median(one_read), 1.5 * values.max())
    else:
        ax.set_ylim(-0.04 * (values.max() or 1), 1.06 * (values.max() or 1))
