"""The normalized counts behind a result of `tl.differential`, summed again for a few features."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .. import _kinds
from .._anndata.columns.samples import read_samples
from .._anndata.features.lineages import sum_columns
from .._anndata.matrices.source import recorded_counts
from .._anndata.stored import record
from .._counts import gene_totals
from .._labels import Groups, in_memory

if TYPE_CHECKING:
    from anndata import AnnData

    from .._anndata.stored.comparisons import Comparisons


class SampleValues(NamedTuple):
    """For each sample that was tested: its values, by the features' positions, and what describes it."""

    values: pd.DataFrame
    one_read: np.ndarray
    conditions: pd.DataFrame
    subjects: np.ndarray | None
    levels: np.ndarray
    has_levels: bool


def normalized_samples(adata: AnnData, stored: Comparisons, key: str, positions: pd.Index) -> SampleValues:
    """Make one pass over the counts."""
    params, again = stored.params, "Call `sw.tl.differential` again."
    if "samples" not in stored.entry:
        raise ValueError(f"The result under {key!r} is from release 0.2, which kept no size factors. {again}")
    tested, compared = in_memory(stored.entry["samples"]), record.texts(params["compared"])
    others = [name for name in record.texts(params["variables"]) if name not in compared]
    columns = [*compared, *others, *filter(None, [params.get("subject")])]
    samples = read_samples(adata.obs, record.texts(params.get("sample", ())) or None, params.get("by"), columns)
    names = samples.members.names
    places = tested.index.get_indexer(names) if tested.index.is_unique else np.arange(len(names)) % len(tested)
    if (tested.index[places] != names).any() or (tested["n_cells"].to_numpy()[places] != samples.members.sizes).any():
        raise ValueError(f"The samples or their cells have changed since the result under {key!r} was stored. {again}")

    owners = in_memory(adata.varm[key])["taxon"].to_numpy() if "taxa" in stored.entry else np.arange(adata.n_vars)
    wanted = np.isin(owners, positions)
    options: dict[str, Any] = {name: bool(params[name]) for name in ("use_raw", "allow_fractional")}
    sums = gene_totals(recorded_counts(adata, params.get("layer"), mask_var=wanted, **options), samples.members)
    present, codes = np.unique(owners[wanted], return_inverse=True)
    size = tested["size_factor"].to_numpy()[places]
    used = np.isfinite(size)
    values = pd.DataFrame(sum_columns(sums, Groups.numbered(codes))[used] / size[used, None], columns=present)
    table, levels = samples.table[used], samples.strata.names.to_numpy()[samples.strata.codes[used]]
    subject = params.get("subject") or next((name for name in others if _pairs(table, name, compared, levels)), None)
    subjects = None if subject is None else pd.factorize(table[subject])[0]
    return SampleValues(values, 1 / size[used], table[compared], subjects, levels, "by" in params)


def _pairs(table: pd.DataFrame, name: str, compared: list[str], levels: np.ndarray) -> bool:
    """Tell whether a term of the design, such as the donor, has one sample in each condition."""
    is_label = _kinds.kind(table[name]) == "labels" or _kinds.are_numbered_labels(table[name])
    return is_label and not table[[name, *compared]].set_index(levels).reset_index().duplicated().any()
