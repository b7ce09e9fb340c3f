"""Read what `tl.differential` stored, in any format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._labels import in_memory
from ..._report import some
from ..matrices.source import check_anndata
from . import record

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

# Format 2 lacks the last four.
COLUMNS = (
    *("log2_fold_change", "standard_error", "normalization_error", "low", "high", "p_value", "adjusted_p_value"),
    *("mean_abundance", "log2_fold_change_total", "adjusted_p_value_total"),
    *("statistic", "shrunken_log2_fold_change", "share_present", "share_present_reference"),
)


@dataclass(frozen=True)
class Comparisons:
    """`groups` has a row for each contrast and level of `by`, whose number prefixes its columns in `features`."""

    entry: Mapping[str, Any]
    params: Mapping[str, Any]
    groups: pd.DataFrame
    features: pd.DataFrame

    @classmethod
    def read(cls, adata: AnnData, key: str) -> Comparisons:
        """Load the result under `key`."""
        check_anndata(adata)
        entry = adata.uns.get(key)
        if key not in adata.varm or record.tool_of(entry) != "differential" or "groups" not in entry:
            raise record.missing(key, "differential")
        groups, params = in_memory(entry["groups"]), entry["params"]
        if "level" not in groups:  # format 2 has one contrast
            parts = np.ravel(params["contrast"]).tolist()
            title = f"per unit of {parts[0]}" if len(parts) == 1 else f"{parts[1]} over {parts[2]}"
            groups = groups.assign(level=groups.index, contrast="", title=title)
        groups = groups.astype(dict.fromkeys(("level", "contrast"), object))
        features = in_memory(entry["taxa"]) if "taxa" in entry else in_memory(adata.varm[key]).set_axis(adata.var_names)
        return cls(entry, params, groups, features)

    def chosen(self, group: Any, contrast: Any) -> pd.DataFrame:
        """Return the rows of `groups` that have results, for some levels and contrasts, in the order given."""
        rows = self.groups
        for column, given in (("contrast", contrast), ("level", group)):
            if given is None:
                continue
            tested = rows.loc[rows["n_features"] > 0, column].unique()
            names = list(dict.fromkeys(map(str, np.ravel(np.asarray(given, dtype=object)))))
            for name in names or [" "]:
                if name not in tested:
                    reasons = rows.loc[rows[column] == name, "skipped"]
                    unknown = "is no level of `by`" if column == "level" else "is no name of a contrast"
                    cause = f"was skipped: {reasons.iloc[0]}" if len(reasons) else unknown
                    raise KeyError(f"{name!r} {cause}. There are results for {some(tested, 20)}.")
            rows = pd.concat([rows[rows[column] == name] for name in names])
        return rows[rows["n_features"] > 0]

    def table(self, name: str) -> pd.DataFrame:
        """Return the tested features of one row of `groups`, by p-value and indexed by position."""
        prefix = f"{self.groups.index.get_loc(name)}_"
        columns = {"feature": np.asarray(self.features.index)}
        for column in COLUMNS:
            if column == "normalization_error":
                columns[column] = self.groups.loc[name, column]
            elif prefix + column in self.features:
                columns[column] = self.features[prefix + column].to_numpy()
        return pd.DataFrame(columns).dropna(subset="p_value").sort_values("p_value", kind="stable")
