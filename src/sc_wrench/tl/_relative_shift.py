"""Regress an outcome on proportions, and test the result on held-out samples."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import regression
from .._anndata import record
from .._anndata.source import check_anndata
from .._anndata.study import Study, read_study
from .._labels import Groups, column, column_names
from .._report import counted, info, progress

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from .._anndata.run import Seed
    from ..regression import RelativeShiftCV, Tree
    from ..regression._penalties import PenaltyName


def relative_shift(
    adata: AnnData,
    outcome: str,
    *,
    tree: str | Sequence[str] | None = None,
    penalty: PenaltyName | None = None,
    covariates: str | Sequence[str] | None = None,
    groups: str | None = None,
    n_folds: int = 5,
    layer: str | None = None,
    key_added: str = "relative_shift",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Predict an outcome from the proportions of cell types or taxa, and find which of them act as one.

    Fits :class:`~sc_wrench.regression.RelativeShiftCV` to all samples, and again without each fold to predict that
    fold, so that a sample has no part in its own prediction, not even in choosing the penalty's strength. Samples
    that are empty, or lack the outcome or a covariate, are left out with a warning.

    Parameters
    ----------
    adata
        Samples × parts, as counts or proportions, such as :func:`~sc_wrench.pp.composition` returns.
    outcome
        The numeric column of `.obs` to predict.
    tree
        The columns of `.var` that hold the hierarchy, from the coarsest rank to the finest. They may have gaps.
    penalty
        ``"es"``, ``"l1"``, ``"cl2"``, ``"dl2"`` or ``"ridge"``. By default ``"cl2"`` with a tree and ``"es"`` without.
    covariates
        Columns of `.obs`, numeric or categorical, to adjust for without a penalty.
    groups
        The column of `.obs` that names the donor or site of each sample. Its samples always share a fold.
    n_folds
        The number of folds, both for choosing the strength and for testing.
    layer
        Where the counts or proportions are. By default `.X` or, after :func:`~sc_wrench.pp.normalize`, its counts.
    key_added
        The key in `.uns`, and the prefix of the new columns.
    rng
        The seed that assigns the folds.
    n_jobs, copy
        As in :func:`~sc_wrench.pp.size_factors`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores:

    ``var["relative_shift_coef"]``
        The coefficients. Moving a share d from part k to part j changes the outcome by d times (j's minus k's).
    ``var["relative_shift_group"]``
        The merged groups: parts with equal coefficients, numbered from the lowest coefficient upward.
    ``var["relative_shift_share"]``
        Each part's mean proportion.
    ``obs["relative_shift_prediction"]``, ``obs["relative_shift_fold"]``
        Each sample's out-of-fold prediction, and its fold; missing for a sample that was left out.
    ``uns["relative_shift"]``
        The parameters, the path, a table of the groups, the covariates' coefficients and the out-of-fold scores.

    Examples
    --------
    >>> import anndata as ad, numpy as np, sc_wrench as sw
    >>> rng = np.random.default_rng(0)
    >>> adata = ad.AnnData(rng.dirichlet(np.ones(4), 40), var={"lineage": ["T", "T", "B", "B"]})
    >>> adata.obs["age"] = adata.X @ [30, 30, 70, 70] + rng.normal(size=40)
    >>> sw.tl.relative_shift(adata, "age", tree="lineage")
    >>> round(adata.uns["relative_shift"]["scores"]["r2"], 1)
    1.0
    """
    check_anndata(adata)
    record.check_key(adata, key_added, "relative_shift")
    ranks, adjusted_for = (
        column_names(adata.var, tree, "tree", "var"),
        column_names(adata.obs, covariates, "covariates"),
    )
    hierarchy = regression.Tree.from_ranks(
        pd.DataFrame({rank: column(adata.var, rank, "var").array for rank in ranks}, index=adata.var_names)
    )
    study = read_study(adata, outcome, adjusted_for, groups, layer)
    seed = int(np.random.default_rng(rng).integers(2**31))
    model, fold, prediction, baseline, converged = _fit_and_test(
        study, penalty, hierarchy if ranks else None, n_folds, seed, n_jobs
    )

    error, baseline_error = (float(np.mean((study.outcome - values) ** 2)) for values in (prediction, baseline))
    scores = {"mse": error, "baseline_mse": baseline_error, "r2": 1 - error / float(study.outcome.var())}
    shares = np.mean(study.parts / study.parts.sum(axis=1, keepdims=True), axis=0)
    merged = _group_table(model, hierarchy, shares)
    params = {"outcome": outcome, "penalty": model.penalty_, "groups": groups, "n_folds": n_folds, "layer": layer}
    info(f"    {counted(len(merged), 'merged group')}; out-of-fold R² {scores['r2']:.3f}")

    adata = adata.to_memory(copy=True) if copy else adata
    record.make_actual(adata)
    adata.var[f"{key_added}_coef"] = model.coef_
    adata.var[f"{key_added}_group"] = pd.Categorical.from_codes(model.merged_groups_, merged.index)
    adata.var[f"{key_added}_share"] = shares
    predictions, folds = np.full(adata.n_obs, np.nan), np.full(adata.n_obs, -1)
    predictions[study.rows], folds[study.rows] = prediction, fold
    adata.obs[f"{key_added}_prediction"] = predictions
    adata.obs[f"{key_added}_fold"] = pd.Categorical.from_codes(folds, Groups.numbered(fold).names)
    adata.uns[key_added] = record.header("relative_shift") | {
        "params": record.storable(params | {"tree": ranks or None, "covariates": adjusted_for or None}),
        "alpha": model.alpha_,
        "intercept": model.intercept_,
        "covariates": pd.DataFrame({"coef": model.covariate_coef_}, index=study.covariates.columns.astype(object)),
        "groups": merged,
        "path": {
            "alphas": model.alphas_,
            "mse": model.mse_path_,
            "coef": model.path_.coef,
            "parts": adata.var_names.to_numpy(dtype=object),
            "dual_gap": model.path_.dual_gap,
        },
        "scores": scores,
        "converged": converged,
    }
    return adata if copy else None


def _fit_and_test(
    study: Study, penalty: PenaltyName | None, tree: Tree | None, n_folds: int, seed: int, n_jobs: int | None
) -> tuple[RelativeShiftCV, np.ndarray, np.ndarray, np.ndarray, bool]:
    """Return the fit to all samples; each one's fold and predictions, with and without the parts; and convergence."""
    from ..regression._cross_validation import make_folds  # scikit-learn takes a second to import

    y, X = study.outcome, np.hstack([study.parts, study.covariates])
    units = np.arange(len(y)) if study.groups is None else study.groups
    n_units = len(np.unique(units))
    if not 2 <= n_folds <= n_units or n_units - -(-n_units // n_folds) < 2:
        raise ValueError(
            f"{counted(n_units, 'sample' if study.groups is None else 'group')} cannot be split into {n_folds} folds "
            "that each leave two to train on. Set `n_folds` between 2 and their number, or add more."
        )

    def fit(rows: np.ndarray) -> RelativeShiftCV:
        covariates = range(study.parts.shape[1], X.shape[1])
        cv = min(n_folds, len(np.unique(units[rows])))
        model = regression.RelativeShiftCV(
            penalty, tree=tree, covariates=covariates, cv=cv, random_state=seed, n_jobs=n_jobs
        )
        return model.fit(X[rows], y[rows], units[rows])

    started = time.monotonic()
    model = fit(np.arange(len(y)))
    fold, prediction, baseline, converged = np.empty(len(y), int), np.empty(len(y)), np.empty(len(y)), model.converged_
    folds = make_folds(n_folds, y, units, seed)
    for k, (train, test) in enumerate(progress(folds, n_folds, "Testing on held-out folds", started)):
        blind = fit(train)
        fold[test], prediction[test] = k, blind.predict(X[test])
        converged &= blind.converged_
        # With the same composition in every sample, only the covariates are left.
        flat = np.hstack([np.ones((len(y), 2)), study.covariates])
        null = regression.RelativeShift("ridge", covariates=range(2, flat.shape[1]))
        baseline[test] = null.fit(flat[train], y[train]).predict(flat[test])
    return model, fold, prediction, baseline, converged


def _group_table(model: RelativeShiftCV, tree: Tree, shares: np.ndarray) -> pd.DataFrame:
    labels = model.merged_groups_
    sizes = np.bincount(labels)
    table = {
        "coef": np.bincount(labels, model.coef_) / sizes,
        "n_parts": sizes,
        "share": np.bincount(labels, shares),
        "within": tree.names[tree.common_ancestors(labels)],
    }
    return pd.DataFrame(table, index=Groups.numbered(labels).names)
