"""The results of all contrasts and levels of `by`, laid out for storage, and what the user must be told of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from .._differential import Comparison, adjust
from .._report import some, warn

if TYPE_CHECKING:
    from collections.abc import Sequence

MAX_SHARE_LOST = 0.5


class Outcome(NamedTuple):
    """One contrast in one level: its result for the `tested` features, or the reason that it has none."""

    level: str
    contrast: str
    n_samples: int
    tested: np.ndarray
    result: Comparison | str


def lay_out(outcomes: Sequence[Outcome], n_features: int, by: str | None) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Return the features' results as columns, numbered by outcome, and a row for each outcome."""
    groups = pd.DataFrame([outcome[:3] for outcome in outcomes], columns=["level", "contrast", "n_samples"])
    names = [", ".join(filter(None, (each.contrast, by and each.level))) or each.level for each in outcomes]
    groups.index = make_index_unique(pd.Index(names, dtype=object))
    groups["skipped"] = [outcome.result if isinstance(outcome.result, str) else "" for outcome in outcomes]
    _report_skipped(groups, by)

    results = {at: each.result for at, each in enumerate(outcomes) if isinstance(each.result, Comparison)}
    for contrast in groups["contrast"].unique():
        _adjust([result.features for at, result in results.items() if outcomes[at].contrast == contrast])
    columns = {}
    for at, result in results.items():
        for name, values in result.features.items():
            columns[f"{at}_{name}"] = np.full(n_features, np.nan)
            columns[f"{at}_{name}"][outcomes[at].tested] = values
    groups["n_features"] = [len(outcome.tested) * (at in results) for at, outcome in enumerate(outcomes)]
    groups = groups.join(pd.DataFrame([result.summary for result in results.values()], groups.index[list(results)]))
    _report_doubt(groups)
    return columns, groups.astype(dict.fromkeys(("level", "contrast", "skipped"), object))


def _adjust(tables: list[dict[str, np.ndarray]]) -> None:
    for suffix in ("", "_total"):
        p_values, changes = ([table[f"{name}{suffix}"] for table in tables] for name in ("p_value", "log2_fold_change"))
        for table, adjusted in zip(tables, adjust(p_values, changes), strict=True):
            table[f"adjusted_p_value{suffix}"] = adjusted
    for table in tables:
        del table["p_value_total"]


def _report_skipped(groups: pd.DataFrame, by: str | None) -> None:
    def reasons(rows: pd.DataFrame) -> str:
        return "; ".join(f"{some(part.index, 20)}: {reason}" for reason, part in rows.groupby("skipped") if reason)

    for contrast, rows in groups.groupby("contrast", sort=False):
        if (rows["skipped"] != "").all():
            what = f" {contrast!r}" if contrast else ""
            cause = f"Cannot test{what}: {rows['skipped'].iloc[0]}"
            cause = cause if by is None else f"No level of {by!r} can be tested. {reasons(rows)}"
            raise UntestableContrastError(cause)
    if why := reasons(groups):
        warn(f"Skipping {why}.")


class UntestableContrastError(ValueError):
    """A contrast that no level of `by` can answer."""


def _report_doubt(groups: pd.DataFrame) -> None:
    if len(costly := groups[groups["share_lost_to_normalization"] > MAX_SHARE_LOST]):
        where = f" in {some(costly.index)}" if len(groups) > 1 else ""
        warn(
            f"The counts do not settle which features are unchanged{where}. That leaves a normalization error of "
            f"{costly['normalization_error'].max():.2f} log2, which costs most of the calls. A measured load or "
            "spike-ins (`size_factors=`), or features known not to change (`mask_var=`), would settle it."
        )
