"""Marker genes that do not favour the deeper group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from .._anndata.matrices import slots
from .._anndata.plan import Plan
from .._anndata.stored import record
from .._anndata.stored.factors import StaleFactorsError, stored_factors
from .._anndata.stored.results import Result
from .._anndata.stored.scale import Scale, open_scale
from .._anndata.stored.target import check_target
from .._estimators import DEFAULT_METHOD
from .._geometric import geometric_mean
from .._kinds import typed
from .._labels import column, position_of, read_groups
from .._markers import Comparison, Pairs, check_size, find_markers
from .._report import info, listed, warn

if TYPE_CHECKING:
    from anndata import AnnData

    from .._anndata.plan import Seed

T = TypeVar("T")


def markers(
    adata: AnnData,
    groupby: str,
    *,
    groups: str | Sequence[object] = "all",
    reference: object = "rest",
    size_factors: str | None = None,
    common_depth: float | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key: str = "wrench",
    key_added: str = "wrench_markers",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Rank the genes that tell each group of cells from the others, without favouring the deeper group.

    Use it in place of :func:`scanpy.tl.rank_genes_groups`. It starts from the counts, and brings every cell to one
    depth: see :doc:`/depth-methods`. Cells are not replicates, and clusters were made to differ, so the p-values only
    rank genes. To compare conditions, use :func:`~sc_wrench.tl.differential`.

    Parameters
    ----------
    adata
        Cells × genes in any storage, before or after :func:`~sc_wrench.pp.normalize`.
    groupby
        The column of `obs` with clusters or cell types. Cells without a label count among the rest.
    groups
        The groups to find markers of.
    reference
        The group to compare each with, or `"rest"` for all other cells.
    size_factors
        A column of `obs` with factors to take as given. By default those that are stored, or that `normalize` was
        given. If there are none, the default method's are estimated for this call only.
    common_depth
        The number of counts that every cell is brought to, at which shares and AUCs hold. By default the one that nine
        tenths of the shallowest group reach. Cells with under half of it are left out.
    layer, use_raw
        Where the raw counts are. By default they are found where `normalize` left them, else in `X`.
    mask_var
        The genes that set the scale, with factors estimated afresh. All features of their modality are ranked.
    allow_fractional, rng, n_jobs, copy
        As in :func:`~sc_wrench.pp.size_factors`.
    key
        The `key_added` of the stored size factors. Antibodies and other modalities have keys of their own, such as
        `"wrench_antibody_capture"`, and are ranked only when that is given.
    key_added
        The key of the result in `uns`, to pass to scanpy's functions as `key`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores `uns[key_added]` in scanpy's layout: `names`, `scores`, `pvals`,
    `pvals_adj`, `logfoldchanges` (log2) and `auc`, each with a field for every group and ordered by score; and the
    shares of cells that express each gene at the `common_depth`, in the tables `pts` and `pts_rest`. No table with
    a "/" in a label can be saved, so the shares are then ordered like `auc`, as `pct_nz_group` and `pct_nz_reference`.

    Examples
    --------
    >>> import scanpy as sc, sc_wrench as sw
    >>> adata = sw.datasets.simulate(600)
    >>> sw.tl.markers(adata, "group")
    >>> sc.get.rank_genes_groups_df(adata, "group_1", key="wrench_markers").columns.tolist()
    ['names', 'scores', 'logfoldchanges', 'pvals', 'pvals_adj', 'pct_nz_group', 'pct_nz_reference']
    """
    result = Result("markers", key_added)
    result.check(adata, copy=copy)
    check_target(common_depth, "common_depth")
    pairs = _read_pairs(adata, groupby, groups, reference)
    if key != record.DEFAULT_KEY:
        stored_factors(adata, key)
    slot = slots.named(layer, use_raw) if layer is not None or use_raw else None
    if size_factors is None and mask_var is None:
        size_factors = _applied_column(adata, key)
    scale = open_scale(
        adata,
        layer,
        use_raw=use_raw,
        mask_var=mask_var,
        size_factors=size_factors,
        key=key,
        allow_fractional=allow_fractional,
        n_jobs=n_jobs,
    )
    check_size(len(pairs.tested) + 2, scale.counts.n_genes)
    info(f"finding markers of {groupby!r}")

    def find(depth: np.ndarray, effective_depth: np.ndarray) -> tuple[list[Comparison], float]:
        return find_markers(scale.counts, pairs, depth, effective_depth, common_depth)

    entry = record.under(adata, key)
    may_be_stored = entry and mask_var is None and slot in (None, slots.RAW, entry["counts"])
    comparisons, depth = _with_factors(scale, key if may_be_stored else None, groupby, rng, find)
    params = {
        "groupby": groupby,
        "reference": "rest" if pairs.reference is None else pairs.groups.names[pairs.reference],
        "method": "wrench",
        "use_raw": False,  # tells scanpy's plots where the values are
        "corr_method": "benjamini-hochberg",
        "size_factors": scale.column,
    }
    tables = _as_scanpy_has_them(comparisons, pairs.groups.names[pairs.tested], adata.var_names[scale.counts.mask])
    return result.store(adata, None, params, tables | {"common_depth": depth}, copy=copy)


def _read_pairs(adata: AnnData, groupby: str, groups: str | Sequence[object], reference: object) -> Pairs:
    if not isinstance(groupby, str):
        raise TypeError("`groupby` takes the name of one column of `adata.obs`, which scanpy's plots read too.")
    labels = read_groups(adata.obs, groupby, allow_missing=True)
    if len(labels) < 2:
        raise ValueError(f"`obs[{groupby!r}]` has only one group. Pass a column with two labels or more.")
    against = None if reference == "rest" else position_of(labels.names, reference)
    if isinstance(groups, str) and groups == "all":
        named = np.unique(labels.codes[typed(column(adata.obs, groupby)).notna().to_numpy()]).tolist()
    else:
        named = [position_of(labels.names, name) for name in ([groups] if np.isscalar(groups) else groups)]
    if not (tested := [group for group in dict.fromkeys(named) if group != against]):
        raise ValueError("`groups` names no group but the `reference`. Name another, or leave it out.")
    return Pairs(labels, tested, against)


def _applied_column(adata: AnnData, key: str) -> str | None:
    """Name the user's own factors, if `normalize` was given some and none of ours are stored."""
    entry = adata.uns.get(f"{key}_{record.NORMALIZE}")
    return entry.get("size_factors") if record.has_moves(entry) and not record.under(adata, key) else None


def _with_factors(
    scale: Scale, key: str | None, groupby: str, rng: Seed, find: Callable[[np.ndarray, np.ndarray], T]
) -> T:
    """Call `find` with the depths, as they are and corrected. Its own pass shows whether stored factors still hold."""
    adata, counts = scale.adata, scale.counts
    if scale.size is not None:
        depth = counts.read_depth()
        scale.check()
        depth = depth if scale.stored is None else scale.stored.depth  # genes may be gone since
        if (lacking := (depth > 0) & ~(scale.size > 0)).any():
            raise ValueError(
                f"`obs[{scale.column!r}]` is zero or missing for {listed(adata.obs_names[lacking])}. Remove them."
            )
        return find(depth, scale.size * geometric_mean(depth[depth > 0] / scale.size[depth > 0]))
    if key is not None and record.has_factor_columns(adata, key):
        try:
            stored = stored_factors(adata, key)
            found = find(stored.depth, stored.depth * stored.composition)
            stored.verify(counts)
        except StaleFactorsError as error:
            warn(f"{error} They are left aside here.")
        else:
            return found
    anchors = counts.mask.copy()
    anchors[counts.mask] = scale.anchors
    factors = Plan(DEFAULT_METHOD, counts.with_genes(anchors), groupby).run(adata, rng)
    return find(factors.depth, factors.depth * factors.composition)


def _as_scanpy_has_them(comparisons: Sequence[Comparison], groups: pd.Index, genes: pd.Index) -> dict[str, Any]:
    def records(columns: Sequence[np.ndarray], dtype: type) -> np.recarray:
        return np.rec.fromarrays(columns, dtype=[(name, dtype) for name in groups])

    order, scores, p_values, adjusted, changes, aucs, *shares = zip(*comparisons, strict=True)
    names = genes.to_numpy(object)
    if any("/" in name or name == "_index" for name in groups):  # anndata cannot write a table with such a column
        ranked_shares = (records([*map(np.take, each, order)], np.float32) for each in shares)
        tables = dict(zip(("pct_nz_group", "pct_nz_reference"), ranked_shares, strict=True))
    else:
        frames = (pd.DataFrame(np.array(each, np.float32).T, index=genes, columns=groups) for each in shares)
        tables = dict(zip(("pts", "pts_rest"), frames, strict=True))
    return {
        "names": records([names[ranked] for ranked in order], object),
        "scores": records(scores, np.float32),
        "pvals": records(p_values, np.float64),
        "pvals_adj": records(adjusted, np.float64),
        "logfoldchanges": records(changes, np.float32),
        "auc": records(aucs, np.float32),
        **tables,
    }
