"""Where a diagnostic's result is kept.

Its summary goes to `uns[key]`, and its table of cells or genes to `obsm[key]` or `varm[key]`, where it follows any
later subsetting or reordering. Both bear a number of their `run`, by which a concatenation of results is noticed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._labels import in_memory
from ..._report import info
from ..matrices.source import check_anndata, check_writable
from . import factors, record


@dataclass(frozen=True)
class Result:
    """The place of one result of `sw.tl.<tool>`."""

    tool: str
    key: str
    axis: Literal["obs", "var"] = "obs"

    def check(self, adata: AnnData, *, copy: bool) -> None:
        """Refuse, before any work is done, if the result could not be stored."""
        check_writable(adata, self.key, self.tool, copy=copy)
        table = getattr(adata, f"{self.axis}m").get(self.key)
        ours = self.key in adata.uns or self.key == f"{record.DEFAULT_KEY}_{self.tool}"
        if table is not None and not ours and "run" not in getattr(table, "columns", ()):
            raise ValueError(f"`adata.{self.axis}m[{self.key!r}]` is not ours to replace. Choose another `key_added`.")

    def store(
        self,
        adata: AnnData,
        table: Mapping[str, Any] | None,
        params: Mapping[str, Any],
        summary: Mapping[str, Any],
        *,
        copy: bool,
        genes: Mapping[str, Any] | None = None,
    ) -> AnnData | None:
        """Write the result, with a table of `genes` beside one of cells if given, and return what the tool returns."""
        adata = adata.copy() if copy else adata
        frame = pd.DataFrame(table, index=getattr(adata, f"{self.axis}_names"))
        run = float(np.ma.masked_invalid(frame.select_dtypes("number").iloc[:, :1].to_numpy(float)).filled(0).sum())
        if self.axis == "obs":
            frame["run"] = run
        frames = {} if table is None else {f"{self.axis}m": frame}
        frames |= {} if genes is None else {"varm": pd.DataFrame(genes, index=adata.var_names)}
        entry = {**record.header(self.tool), "params": record.storable(params), "run": run, **summary}
        record.make_actual(adata)
        if self.key in adata.uns:
            adata.varm.pop(self.key, None)
        for place, written in frames.items():
            getattr(adata, place)[self.key] = written
        adata.uns[self.key] = entry
        if "reading" in summary:
            info(f"    {summary['reading']}")
        info(f"    added {self.key!r} to {' and '.join(f'adata.{place}' for place in ('uns', *frames))}")
        return adata if copy else None

    def summary(self, adata: AnnData) -> Any:
        """Return the entry of `uns`."""
        check_anndata(adata)
        if record.tool_of(adata.uns.get(self.key)) != self.tool:
            raise record.missing(self.key, self.tool)
        return adata.uns[self.key]

    def read(self, adata: AnnData, needs: str) -> tuple[Any, pd.DataFrame]:
        """Return the summary, and the table, in which the column `needs` has a value to plot."""
        summary, table = self.summary(adata), getattr(adata, f"{self.axis}m").get(self.key)
        if table is None:
            raise record.missing(self.key, self.tool)
        table = in_memory(table)
        runs = table["run"].to_numpy(float) if "run" in table else np.empty(0)
        partial = summary.get("format") != 1 and "run" not in summary
        if partial or not factors.is_one_run(runs, summary.get("run")):
            raise ValueError(
                f"The result under {self.key!r} is pieced together from different calls. {factors.CONCAT}, and then "
                f"call `sw.tl.{self.tool}` on all cells together."
            )
        if table[needs].isna().all():
            kind = "cell or sample" if self.axis == "obs" else "gene or taxon"
            raise ValueError(f"No {kind} has a value of {needs!r} to plot. Check the filters that were applied.")
        return summary, table.reset_index(drop=True)


def spread_over_genes(columns: Mapping[str, np.ndarray], used: np.ndarray) -> dict[str, np.ndarray]:
    """Give columns over the genes used a NaN for each of the others."""
    return {name: np.where(used, values[np.cumsum(used) - 1], np.nan) for name, values in columns.items()}
