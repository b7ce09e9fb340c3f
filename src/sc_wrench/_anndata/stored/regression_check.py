"""Put new samples through the checks of `new_data`, against a stored regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ... import _kinds
from ..._labels import column, numbers
from ..._report import some, warn
from ...regression._ranks import read_ranks
from . import new_data, regression_fit

if TYPE_CHECKING:
    from anndata import AnnData

    from ...regression._samples import Samples
    from ...regression._vectors import Integers

MODEL = "the fitted samples"
USUAL_DEPTH = 10_000  # taken for shares that do not tell theirs
MIN_RELATIVE_DEPTH = 0.5


class NewSamples(NamedTuple):
    """The rows that can be predicted, and each part's node in the model."""

    rows: Integers
    samples: Samples
    nodes: Integers
    is_matched: np.ndarray  # by name, and not only by clade


def check_new_samples(
    adata: AnnData, fitted: AnnData, key: str, result: regression_fit.Fitted, new: NewSamples
) -> None:
    """Refuse samples that the model cannot speak of, and warn of those that it fits poorly."""
    for name, stored in regression_fit.fitted_covariates(fitted, result).iterrows():
        values = numbers(adata.obs, str(name))[new.rows]
        new_data.check_covariate(str(name), values, stored["mean"], stored["sd"], adata.obs_names[new.rows], MODEL)
    if new.is_matched.any() and new_data.lineages_disagree(*_shared_ranks(fitted, adata, key)):
        raise ValueError(
            f"Parts of the same name ({some(adata.var_names[new.is_matched], 3)}) have other lineages in {MODEL}, so "
            "each study seems to have numbered its own. Name them alike, or fit with the ranks as `tree`."
        )
    depths = new.samples.depths()
    if (shares := regression_fit.fitted_shares(fitted, key, result)).any():
        reads = np.where(np.isfinite(depths), depths, USUAL_DEPTH) @ new.samples.proportions
        _check_parts(result, shares / shares.sum(), reads, new)
    if np.median(depths) < MIN_RELATIVE_DEPTH * result.model.depth < np.inf:
        warn(
            f"The new samples are much shallower ({np.median(depths):,.0f} reads) than the depth at which the model "
            f"weighs rare parts ({result.model.depth:,.0f}), which biases its predictions. Fit it to counts thinned to "
            "their depth, or at `power=1`."
        )


def _check_parts(result: regression_fit.Fitted, shares: np.ndarray, reads: np.ndarray, new: NewSamples) -> None:
    names, matched = result.model.tree.names[: len(shares)], new.nodes[new.is_matched]
    is_by_clade = reads[new.is_matched].sum() < reads.sum() / 2
    present = result.model.under(new.nodes if is_by_clade else matched)
    advice = "Keep all parts in the new table, or fit the model to those that both have."
    new_data.check_coverage(shares[present].sum(), names[~present], MODEL, advice)
    if not is_by_clade:
        totals = reads[new.is_matched]
        is_padded = new_data.unmeasured(shares[matched], totals)
        present[matched[is_padded]] = False
        new_data.check_coverage(shares[present].sum(), names[~present], MODEL, advice, inferred=True)
        new_data.check_meaning(shares[matched][~is_padded], totals[~is_padded], len(new.rows), MODEL)


def _shared_ranks(fitted: AnnData, adata: AnnData, key: str) -> list[pd.DataFrame]:
    """Read the columns of text that both have in `.var`, with lineages split."""
    names = [name for name in fitted.var.columns if name in adata.var.columns and name != f"{key}_group"]
    tables = []
    for each in (fitted, adata):
        columns = {name: _kinds.typed(column(each.var, name, "var")) for name in names}
        labels = {name: values.array for name, values in columns.items() if _kinds.kind(values) == "labels"}
        tables.append(pd.DataFrame(dict(read_ranks(pd.DataFrame(labels))), index=each.var_names))
    return tables
