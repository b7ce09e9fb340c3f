"""Which genes, taxa or cell types changed."""

from __future__ import annotations

import math
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.columns import contrasts, formula
from .._anndata.columns.samples import Samples, read_samples
from .._anndata.features.lineages import sum_columns, taxa_at
from .._anndata.stored.results import Result
from .._anndata.stored.scale import open_scale
from .._blas import one_blas_thread
from .._counts import gene_totals
from .._differential import Comparison, Contrast, UntestableError, abundant, compare
from .._labels import column_names
from .._report import some, warn
from .._threads import in_threads
from ._differential_tables import Outcome, UntestableContrastError, lay_out
from ._usable_samples import deep_enough, described_samples, refuse_too_many, warn_of_repeats

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData


def differential(
    adata: AnnData,
    design: str,
    contrast: str | Sequence[Any] | Mapping[str, str | Sequence[Any]],
    *,
    sample: str | Sequence[str] | None = None,
    by: str | None = None,
    subject: str | None = None,
    min_change: float = 0,
    rank: str | None = None,
    size_factors: str | None = None,
    min_cells: int = 10,
    min_counts: float = 10,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | Sequence[str] | np.ndarray | None = None,
    allow_fractional: bool = False,
    key_added: str = "wrench_differential",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test which genes, taxa or cell types change, with the uncertainty of the normalization in every p-value.

    Read the result with :func:`sc_wrench.get.differential`, and draw it with :func:`sc_wrench.pl.differential`.
    See :doc:`/bulk`.

    Parameters
    ----------
    adata
        Cells or samples × genes or taxa, before or after :func:`~sc_wrench.pp.normalize`.
    design
        A formula over columns of `obs`, such as `"~ donor + condition"`. Numbers count as measurements; write
        `C(batch)` for numbers that are labels. Samples with a missing value are left out, with a warning.
    contrast
        One of these, or a dict of several by name:

        - `(column, level, reference)`. Either side may be a list of levels, which are averaged, and the reference may
          be `"rest"`. If the column interacts with others, this is its mean effect.
        - The name of a numeric column or of a coefficient, such as `"sex[T.male]:condition[T.stim]"`.
        - The name of a column of labels, or of a term such as `"strain:C(minute)"` or `"bs(day, df=3)"`. This tests for
          any difference: all coefficients of the terms that contain it, at once.
    sample
        The column, or columns, that tell which cells to sum. Without it rows are samples, and more than 1,000 need a
        `subject`, since they are more likely to be cells.
    by
        A column, such as the cell type, whose levels are normalized and tested apart. The false discovery rate holds
        over all of them. Those that cannot be tested are skipped, with a warning.
    subject
        The column that tells which samples come from one person, animal or site.
    min_change
        Test whether changes exceed this many log2 units, rather than zero.
    rank
        Sum taxa to this rank, such as `"genus"`, by their whole lineage. `var` needs a column for each rank, or one of
        lineages. Taxa without a name at that rank are summed under the last name that they have.
    size_factors
        A column to use in place of estimated factors, taken as exact: spike-in reads, or depth divided by a measured
        load. It is summed over the cells of a sample, as the counts are. By default stored factors are used if they
        came from a load or spike-ins, or if most reads were filtered out since.
    min_cells
        Leave out sums of fewer cells. Ignored if every sample is one row.
    min_counts
        Test only features with this many counts in all samples together.
    layer
        The layer of raw counts. By default `X`, or wherever `normalize` left them.
    use_raw
        Read the counts from `.raw`, for the features that `adata` has.
    mask_var
        The features that set the scale, such as controls or a reference cell type; all are then tested. It is a mask, a
        column of `var`, or one or several names of features. By default that of the stored factors. Spike-ins and other
        modalities are neither used nor tested unless it marks them.
    allow_fractional
        Accept counts that are not integers.
    key_added
        The key of the result in `uns` and `varm`.
    n_jobs
        The number of threads. By default numba's.
    copy
        Return a changed copy.

    Returns
    -------
    The copy if `copy=True`, else None. Stores the features' results in `varm[key_added]`, and a row for each contrast
    and level of `by` in `uns[key_added]["groups"]`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(12, 500, groups=2, depth=50_000)
    >>> sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"))
    >>> table = sw.get.differential(adata)
    """
    result = Result("differential", key_added, "var")
    result.check(adata, copy=copy)
    for argument, name in {"by": by, "subject": subject}.items():
        if not isinstance(name, str | None):
            raise TypeError(f"`{argument}` takes the name of one column of `adata.obs`. Store the values there.")
    if not (isinstance(min_change, Real) and 0 <= min_change < math.inf):
        raise ValueError(f"`min_change` is a log2 fold change of 0 or more, in either direction; got {min_change!r}.")
    terms = formula.parse(design)
    variables = formula.variables(terms, adata.obs.columns)
    samples = read_samples(adata.obs, sample, by, [*variables, *([subject] if subject else [])])
    refuse_too_many(samples, adata.n_vars, named=sample is not None or subject is not None)
    options: dict[str, Any] = {"use_raw": use_raw, "allow_fractional": allow_fractional, "n_jobs": n_jobs}
    scale = open_scale(adata, layer, mask_var=_as_mask(adata, mask_var), size_factors=size_factors, **options)
    taxa = None if rank is None else taxa_at(adata, rank, scale.counts.mask)
    given = None if scale.size is None else np.bincount(samples.members.codes, scale.size)
    described = described_samples(samples, given, scale.column, min_cells)
    model = contrasts.Model(terms, samples.table[described], contrasts.named(contrast))
    if min_change and any(question.any_difference for question in model.questions.values()):
        raise ValueError("`min_change` needs one change to test. Pass `(column, level, reference)` or a coefficient.")

    sums, anchors, places = gene_totals(scale.counts, samples.members), scale.anchors, np.flatnonzero(scale.counts.mask)
    scale.check()
    if taxa is not None:
        sums, places = sum_columns(sums, taxa), np.arange(len(taxa))
        anchors = np.bincount(taxa.codes, ~anchors) == 0
    depth, size = sums.sum(axis=1), np.full(len(sums), np.nan)
    kept = deep_enough(samples, described, depth)
    members = [rows[kept[rows]] for rows in samples.strata.members()]
    subjects = None if subject is None else pd.factorize(samples.table[subject])[0]
    checks = {}

    def test(level: int) -> list[Outcome]:
        rows, tested = members[level], np.zeros(len(places), bool)
        results: dict[str, Contrast | Comparison | str] = {}
        try:
            in_model = np.cumsum(described)[rows] - 1
            layout = model.design(in_model, None if subjects is None else subjects[rows])
            results = {name: model.contrast(name, layout, in_model) for name in model.questions}
            if posed := {name: each for name, each in results.items() if isinstance(each, Contrast)}:
                counts = (table := sums[rows]).compress(tested := abundant(table, min_counts), axis=1)
                scaling = depth[rows], anchors[tested], None if given is None else given[rows]
                found, size[rows] = compare(counts, layout, list(posed.values()), *scaling, min_change)
                results |= zip(posed, found, strict=True)
                if len(rows) == max(map(len, members)):
                    first = next(iter(posed.values()))
                    checks[level] = partial(warn_of_repeats, adata, samples, rows, sums, size[rows], layout, first)
        except UntestableError as error:
            results = {name: _reason(results.get(name), error) for name in model.questions}
        outcome = partial(Outcome, samples.strata.names[level], n_samples=len(rows), tested=places[tested])
        return [outcome(name, result=_replicated(each, by)) for name, each in results.items()]

    with one_blas_thread():
        by_level = list(in_threads(test, range(len(members)), n_jobs))
        outcomes = [outcome for of_contrast in zip(*by_level, strict=True) for outcome in of_contrast]
        table, groups = _lay_out(outcomes, adata.n_vars if taxa is None else len(taxa), by, model)
        if checks:
            checks[min(checks)]()

    questions = [model.questions[name] for name in groups["contrast"]]
    groups["title"] = np.array([question.title for question in questions], dtype=object)
    summary = {"groups": groups, "samples": _sample_table(samples, size)}
    if taxa is not None:
        summary["taxa"], codes = pd.DataFrame(table, taxa.names), np.full(adata.n_vars, -1)
        codes[scale.counts.mask] = taxa.codes
        table = {"taxon": codes}
    params = {
        "design": design,
        "contrast": contrast if isinstance(contrast, str) else _spelt(contrast),
        "variables": variables,
        "compared": list(dict.fromkeys(name for question in questions for name in question.variables)),
        "sample": column_names(adata.obs, sample, "sample") or None,
        "by": by,
        "subject": subject,
        "min_change": min_change,
        "rank": rank,
        "size_factors": scale.column,
        "min_cells": min_cells,
        "min_counts": min_counts,
        "layer": layer,
        "use_raw": use_raw,
        "allow_fractional": scale.counts.allow_fractional,
    }
    return result.store(adata, table, params, summary, copy=copy)


def _as_mask(adata: AnnData, mask_var: Any) -> Any:
    """Turn names of features into a mask."""
    is_text = np.ndim(mask_var) <= 1 and pd.api.types.infer_dtype(np.ravel(mask_var)) == "string"
    if not is_text or (isinstance(mask_var, str) and mask_var in adata.var.columns):
        return mask_var
    if unknown := [name for name in np.ravel(mask_var).tolist() if name not in adata.var_names]:
        raise KeyError(
            f"{some(unknown)} is not a column of `adata.var`, which has: {some(list(adata.var.columns), 20)}. Nor is "
            f"it among the features: {some(adata.var_names, 20)}."
        )
    return adata.var_names.isin(np.ravel(mask_var))


def _reason(earlier: object, error: UntestableError) -> str:
    return earlier if isinstance(earlier, str) else str(error)


def _replicated(result: Any, by: str | None) -> Comparison | str:
    """Skip a level in which one side is a single sample, unless that is all there is to test."""
    is_lone = isinstance(result, Comparison) and result.has_lone_side
    return "one side of the contrast has no replicates" if is_lone and by is not None else result


def _lay_out(
    outcomes: list[Outcome], n_features: int, by: str | None, model: contrasts.Model
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    try:
        tables = lay_out(outcomes, n_features, by)
    except UntestableContrastError as error:
        raise ValueError(
            f"{error}. Check `design` against the samples; each side of a contrast needs two or more. {model.contents}"
        ) from None
    if any(isinstance(outcome.result, Comparison) and outcome.result.has_lone_side for outcome in outcomes):
        warn(
            "One side of the contrast has no replicates. Its scatter is taken from the bulk of the changes, so only "
            "those that stand far out are called, and they may be peculiar to that sample."
        )
    return tables


def _sample_table(samples: Samples, size: np.ndarray) -> pd.DataFrame:
    columns = {"size_factor": size, "n_cells": samples.members.sizes}
    return pd.DataFrame(columns, samples.members.names)


def _spelt(contrast: Any) -> list[str]:
    """List the parts of a contrast, or the names of several."""
    return [", ".join(map(str, part)) if pd.api.types.is_list_like(part) else str(part) for part in contrast]
