"""Where a diagnostic's result is kept.

Its summary goes to `uns[key]`, and its table of cells or genes to `obsm[key]` or `varm[key]`, where it follows any
later subsetting or reordering.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from .._anndata import record
from .._anndata.source import check_anndata, check_writable
from .._labels import in_memory
from .._report import info

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData


@dataclass(frozen=True)
class Result:
    """The place of one result of `sw.tl.<tool>`."""

    tool: str
    key: str
    axis: Literal["obs", "var"] = "obs"

    def check(self, adata: AnnData, *, copy: bool) -> None:
        """Refuse, before any work is done, if the result could not be stored."""
        check_writable(adata, self.key, self.tool, copy=copy)

    def store(
        self,
        adata: AnnData,
        table: Mapping[str, Any],
        params: Mapping[str, Any],
        summary: Mapping[str, Any],
        *,
        copy: bool,
    ) -> AnnData | None:
        """Write the result, and return what the tool returns."""
        adata = adata.copy() if copy else adata
        record.make_actual(adata)
        getattr(adata, f"{self.axis}m")[self.key] = pd.DataFrame(table, index=getattr(adata, f"{self.axis}_names"))
        adata.uns[self.key] = {**record.header(self.tool), "params": record.storable(params), **summary}
        if "reading" in summary:
            info(f"    {summary['reading']}")
        info(f"    added {self.key!r} to adata.uns and adata.{self.axis}m")
        return adata if copy else None

    def read(self, adata: AnnData, needs: str) -> tuple[Any, pd.DataFrame]:
        """Return the summary, and the table, in which the column `needs` has a value to plot."""
        check_anndata(adata)
        summary, table = adata.uns.get(self.key), getattr(adata, f"{self.axis}m").get(self.key)
        if table is None or record.tool_of(summary) != self.tool:
            raise record.missing(self.key, self.tool)
        table = in_memory(table)
        if table[needs].isna().all():
            kind = "cell" if self.axis == "obs" else "gene"
            raise ValueError(f"No {kind} has a value of {needs!r} to plot. Check the filters applied to the {kind}s.")
        return summary, table.reset_index(drop=True)
