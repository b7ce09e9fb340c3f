"""Apply a stored regression to new samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._anndata.matrices.source import check_anndata
from .._anndata.regression_inputs import rank_table, read_new_samples
from .._anndata.stored import record
from .._anndata.stored import regression_fit as stored
from .._anndata.stored.regression_check import NewSamples, check_new_samples
from .._report import counted, some, warn

if TYPE_CHECKING:
    from anndata import AnnData


def predict(
    adata: AnnData,
    fitted: AnnData,
    *,
    key: str = "relative_shift",
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Predict the outcome of new samples from the model that :func:`~sc_wrench.tl.relative_shift` stored.

    Parts are matched by name, in any order. One that the new samples lack counts as zero. One that the model never
    saw takes the coefficient of the smallest clade that the model knows it to be in, and a warning gives the share of
    such reads. If most names have another lineage than in the model, all parts are placed by clade. Samples that are
    empty or lack a covariate get NaN, with a warning.

    Samples that do not fit the model get a warning or, if far off, an error: where they lack parts with much of its
    reads, where the same names have other lineages or abundances, where a covariate seems to have another unit, and,
    below a power of 1, where they are much shallower.

    Parameters
    ----------
    adata
        The new samples × parts, with the model's covariates in `.obs` and, to place unseen parts, its ranks in `.var`.
    fitted
        The samples that the model was fitted to, with the result.
    key
        The `key_added` of that result.
    layer
        Where the new counts or proportions are, as in :func:`~sc_wrench.tl.relative_shift`.
    key_added
        The prefix of the new columns. By default `key`, which samples with out-of-fold predictions cannot take.
    copy
        Return a changed copy, and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, else None. Stores:

    ``obs["relative_shift_prediction"]``
        The predicted outcome or, with two classes, the probability of the model's second class.
    ``obs["relative_shift_unmatched"]``
        The share of each sample's reads in parts that the model never saw.
    ``uns["relative_shift_prediction"]``
        The ``outcome`` and the ``positive`` class, under ``params``.

    Examples
    --------
    >>> import anndata as ad, numpy as np, sc_wrench as sw
    >>> rng = np.random.default_rng(0)
    >>> adata = ad.AnnData(rng.dirichlet(np.ones(4), 40), var={"lineage": ["T", "T", "B", "B"]})
    >>> adata.obs["age"] = adata.X @ [30, 30, 70, 70] + rng.normal(size=40)
    >>> sw.tl.relative_shift(adata, "age", tree="lineage")
    >>> new = ad.AnnData(np.array([[10, 10, 10, 10]]))
    >>> sw.tl.predict(new, adata)
    >>> new.obs["relative_shift_prediction"].round().tolist()
    [50.0]
    """
    check_anndata(adata)
    check_anndata(fitted)
    key_added = key if key_added is None else key_added
    result = stored.read(fitted, key)
    stored.check_key(adata, key_added, stored.PREDICT)
    if key_added in adata.uns and not copy and f"{key_added}_unmatched" not in adata.obs.columns:
        raise ValueError(
            f"This would replace the out-of-fold predictions in `obs['{key_added}_prediction']`. Pass a `key_added`."
        )
    model, has_ranks = result.model, all(rank in adata.var.columns for rank in result.ranks)
    nodes, is_matched = model.place(adata.var_names, rank_table(adata, result.ranks if has_ranks else []))
    covariates = record.texts(result.entry["params"].get("covariates", ()))
    rows, samples = read_new_samples(adata, covariates, model.covariate_coef.index, layer)
    unmatched = samples.proportions @ ~is_matched
    check_new_samples(adata, fitted, key, result, NewSamples(rows, samples, nodes, is_matched))
    if unmatched.any():
        unseen = adata.var_names[~is_matched]
        warn(
            f"On average, {100 * unmatched.mean():.3g}% of a sample's reads are in {counted(len(unseen), 'part')} that "
            f"the model never saw ({some(unseen)}). Each takes its clade's coefficient"
            + ("." if has_ranks else f", but without {some(result.ranks, 10)} in `adata.var` that is the root's.")
        )
    if not result.beats_baseline:
        warn("This model did not clearly beat its baseline out of fold, so its predictions say little about the parts.")

    adata = adata.to_memory(copy=True) if copy else adata
    stored.store_prediction(adata, key_added, result, rows, model.predict(samples, nodes), unmatched)
    return adata if copy else None
