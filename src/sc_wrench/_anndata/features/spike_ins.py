"""Find the spike-ins of an AnnData: among its genes, or beside them in `obs` or `obsm`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from ..._counts import Counts
from ..._estimators import UnsuitableDataError
from ..._geometric import centred
from ..._labels import column, numbers
from ..._report import listed, some
from ..matrices.source import genes_of
from .genes import read_mask
from .kinds import ercc_mask

SOURCES = "a boolean column of `var`, a column of `obs` with each cell's total, or a matrix of counts in `obsm`"


@dataclass(frozen=True)
class SpikeIns:
    """Each cell's spike-in counts, the amount added to it (of geometric mean 1), and which genes are spike-ins."""

    totals: np.ndarray
    amounts: np.ndarray
    genes: np.ndarray


def read_totals(adata: AnnData, counts: Counts, source: Any) -> np.ndarray:
    """Return each cell's spike-in counts."""
    return read_spike_ins(adata, counts, source, None).totals


def read_spike_ins(adata: AnnData, counts: Counts, source: Any, amounts: str | None) -> SpikeIns:
    """Add up the spike-ins that `source` points to; by default, the genes with ERCC ids."""
    added = read_amounts(adata, counts, amounts)
    columns = genes_of(adata, counts)
    place = _place_of(adata, columns.var, source) if isinstance(source, str) else "var"
    if place == "var":
        genes = ercc_mask(columns) if source is None else read_mask(columns, source, "spike_ins")
        if not genes.any():
            cause = "no gene has an ERCC id, such as 'ERCC-00002'" if source is None else "`spike_ins` marks no gene"
            raise UnsuitableDataError(
                f"Found no spike-ins: {cause}. If there are some, name them with `spike_ins=`: {SOURCES}."
            )
        totals = counts.with_genes(genes).read_depth()
    else:
        genes, totals = np.zeros(columns.n_vars, bool), _counts_beside(adata, counts, source, place).read_depth()
    if not totals.any():
        raise UnsuitableDataError("The spike-ins have no count in any cell. Check that they were added and aligned to.")
    return SpikeIns(totals, added, genes)


def _place_of(adata: AnnData, var: Any, name: str) -> str:
    names = {"var": list(var.columns), "obs": list(adata.obs.columns), "obsm": list(adata.obsm)}
    places = [place for place in names if name in names[place]]
    if not places:
        raise KeyError(
            f"{name!r} is in none of `adata.var`, `adata.obs` and `adata.obsm`. `spike_ins` names {SOURCES}."
        )
    if len(places) > 1:
        raise ValueError(f"`spike_ins={name!r}` is ambiguous: that name is in each of {some(places)}. Rename one.")
    return places[0]


def _counts_beside(adata: AnnData, counts: Counts, name: str, place: str) -> Counts:
    """Open spike-ins that are kept apart from the genes, to be checked like any counts."""
    matrix = column(adata.obs, name).to_frame() if place == "obs" else adata.obsm[name]
    names: list[Any] = list(getattr(matrix, "columns", range(matrix.shape[-1])))
    if hasattr(matrix, "columns"):
        matrix = np.column_stack([numbers(matrix, spike_in, place) for spike_in in names])
    elif len(matrix.shape) == 1:
        matrix = matrix[:, None]
    return Counts(
        matrix,
        allow_fractional=counts.allow_fractional,
        n_jobs=counts.n_jobs,
        names=(adata.obs_names, names),
        advice=lambda _: f"`adata.{place}[{name!r}]` must hold raw spike-in counts, not shares or logarithms.",
    )


def read_amounts(adata: AnnData, counts: Counts, name: str | None) -> np.ndarray:
    """Return the amount of spike-in added to each cell, over its geometric mean."""
    if name is None:
        return np.ones(adata.n_obs)
    if not isinstance(name, str):
        raise ValueError("`amounts` takes the name of a column of `adata.obs`. Store the amounts there.")
    amounts = numbers(adata.obs, name)
    if (bad := ~(np.isfinite(amounts) & (amounts > 0))).any():
        raise ValueError(
            f"`obs[{name!r}]` has no positive amount of spike-in for {listed(adata.obs_names[bad])}. Fill in "
            "the amounts, or remove those rows."
        )
    return centred(amounts)
