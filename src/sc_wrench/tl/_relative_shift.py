"""Regress an outcome on proportions, and test the result on held-out samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._anndata.matrices.source import check_anndata
from .._anndata.regression_inputs import read_hierarchy, read_study, warn_of_repeats
from .._anndata.stored import regression_fit
from .._labels import column_names
from .._report import counted, info, warn
from .._threads import check_n_jobs
from ..regression._penalties import PenaltyName, choose_penalty

if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike

    from anndata import AnnData

    from .._anndata.plan import Seed
    from ..regression import Tree
    from ..regression._cross_validation import Power, Rule


def relative_shift(
    adata: AnnData,
    outcome: str,
    *,
    positive: object = None,
    tree: str | Sequence[str] | PathLike[str] | Tree | None = None,
    penalty: PenaltyName | None = None,
    power: Power = 1.0,
    rule: Rule = "min",
    covariates: str | Sequence[str] | None = None,
    groups: str | None = None,
    n_folds: int = 5,
    n_resamples: int = 20,
    layer: str | None = None,
    key_added: str = "relative_shift",
    rng: Seed = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Predict an outcome from the proportions of cell types or taxa, and find which of them act as one.

    Tunes and fits :class:`~sc_wrench.regression.RelativeShift` on all samples, and again without each fold to predict
    that fold, so that a sample has no part in its own prediction, not even in the tuning. Warns if those predictions
    are not clearly better than without the proportions. Samples that are empty, or lack the outcome or a covariate,
    are left out with a warning.

    Parameters
    ----------
    adata
        Samples × parts, as counts or proportions, such as :func:`~sc_wrench.pp.composition` returns.
    outcome
        The column of `.obs` to predict. Numbers, 0 and 1 included, are fitted by least squares. Booleans and two
        labels are fitted by logistic loss, as the log odds of the `positive` class.
    positive
        The class whose probability is modelled, against all others. By default True, the second of ordered
        categories, or the label that is not a control, such as "healthy", "HC" or "non-IBD". Failing that it is the
        second, with a warning. :class:`~sc_wrench.regression.RelativeShift` differs: as scikit-learn requires, it
        models the label that sorts last.
    tree
        The columns of `.var` that hold the hierarchy, from the coarsest rank to the finest, with gaps or as whole
        lineages; or a Newick file or a :class:`~sc_wrench.regression.Tree` that has a tip for each of `var_names`.
    penalty
        ``"es"``, ``"l1"``, ``"cl2"``, ``"dl2"`` or ``"ridge"``. By default ``"cl2"`` with a tree and ``"es"`` without.
    power
        The proportions are raised to this, and made to sum to 1 again. Below 1, rare parts weigh more, as under a
        logarithm, and zeros stay zeros; counts are then brought to a common depth. ``"cv"`` chooses among 1, 0.5, 0.25
        and 0.1, as part of the tuning. At 1, a warning tells if rare parts would clearly predict better.
    rule
        ``"min"`` takes the strength of least loss. ``"1se"`` takes the greatest whose loss is within a standard error
        of that, which gives fewer groups.
    covariates
        Columns of `.obs`, numeric or categorical, to adjust for without a penalty.
    groups
        The column of `.obs` that names the donor or site of each sample. Its samples always share a fold. Without it,
        a warning names any column that shows samples to be repeated.
    n_folds
        The number of folds, both for tuning and for testing. Two classes are spread evenly over them.
    n_resamples
        The number of random halves of the samples that are refitted to see how often each node is selected, or 0.
    layer
        Where the counts or proportions are. By default `.X` or, after :func:`~sc_wrench.pp.normalize`, its counts.
    key_added
        The key in `.uns`, and the prefix of the new columns.
    rng
        The seed that assigns the folds and halves.
    n_jobs, copy
        As in :func:`~sc_wrench.pp.size_factors`.

    Returns
    -------
    The copy if `copy=True`, else None. Stores:

    ``var["relative_shift_coef"]``
        The coefficients. Moving a share d from part k to part j changes the outcome by d times (j's minus k's).
    ``var["relative_shift_effect"]``
        The mean change in the outcome, or in the log odds, when the part replaces one percent of a sample.
    ``var["relative_shift_group"]``
        The merged groups: parts with equal coefficients, numbered from the lowest coefficient upward.
    ``var["relative_shift_share"]``, ``var["relative_shift_node"]``
        Each part's mean proportion, and its row in the table of nodes.
    ``obs["relative_shift_prediction"]``, ``obs["relative_shift_fold"]``
        Each sample's out-of-fold prediction, or probability of the positive class, and its fold; missing for a
        sample that was left out.
    ``uns["relative_shift"]``
        ``beats_baseline``, ``misses_rare_parts``, the out-of-fold ``scores``, tables of the ``groups`` and ``nodes``,
        and the model for :func:`~sc_wrench.tl.predict`.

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
    # These import scikit-learn, which takes a second.
    from ..regression._cross_validation import check_rule, powers_to_try
    from ..regression._nested import fit_and_test
    from ..regression._problem import Task
    from ..regression._summary import summarize

    check_anndata(adata)
    regression_fit.check_key(adata, key_added, regression_fit.TOOL)
    check_n_jobs(n_jobs)
    check_rule(rule)
    powers, adjusted_for = powers_to_try(power), column_names(adata.obs, covariates, "covariates")
    hierarchy, ranks = read_hierarchy(adata, tree)
    chosen = choose_penalty(penalty, None if ranks == [] else hierarchy)
    study = read_study(adata, outcome, adjusted_for, groups, layer, positive)
    if groups is None:
        warn_of_repeats(adata, study, [outcome, *adjusted_for])
    tested = fit_and_test(
        Task(study.samples, study.outcome, chosen),
        study.groups,
        powers=powers,
        rule=rule,
        n_folds=n_folds,
        n_resamples=n_resamples,
        seed=int(np.random.default_rng(rng).integers(2**31)),
        n_jobs=n_jobs,
        tries_rare_parts=powers == (1,),
    )
    summary = summarize(tested, study.samples, study.outcome, study.groups, hierarchy)

    score = f"R² {summary.scores['r2']:.3f}" if "r2" in summary.scores else f"AUC {summary.scores['auc']:.3f}"
    if not summary.beats_baseline:
        warn(
            f"Out of fold, the proportions do not clearly predict {outcome!r} better than "
            f"{'the covariates alone' if adjusted_for else 'a constant'} ({score}). The fit may be noise."
        )
    if summary.misses_rare_parts:
        warn(
            f"Rare parts carry a signal that plain proportions miss ({score} out of fold). Pass "
            '`penalty="ridge", power="cv"`, which predicts clearly better here.'
        )
    event = "" if study.outcome.classes is None else f" for {study.outcome.classes[1]!r}"
    info(f"    out-of-fold {score}{event}; {counted(len(summary.groups), 'merged group')}")
    params = {
        "outcome": outcome,
        "positive": None if positive is None else str(positive),
        "tree": ranks or None,
        "penalty": chosen.name,
        "power": "cv" if len(powers) > 1 else powers[0],
        "rule": rule,
        "covariates": adjusted_for or None,
        "groups": groups,
        "n_folds": n_folds,
        "n_resamples": n_resamples,
        "layer": layer,
    }
    adata = adata.to_memory(copy=True) if copy else adata
    regression_fit.store(adata, key_added, params, study, hierarchy, tested, summary)
    return adata if copy else None
