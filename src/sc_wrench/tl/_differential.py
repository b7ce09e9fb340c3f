"""Which genes or taxa changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._anndata.columns import formula
from .._anndata.columns.samples import read_samples
from .._anndata.features.genes import read_mask
from .._anndata.matrices.source import recorded_counts
from .._anndata.stored import record
from .._anndata.stored.results import Result
from .._blas import one_blas_thread
from .._counts import gene_totals
from .._differential import Comparison, Design, UntestableError, abundant, compare
from .._labels import column_names
from .._report import some, warn
from .._threads import in_threads
from ._usable_samples import deep_enough, described_samples, given_factors, own_factors, refuse_too_many

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData


def differential(
    adata: AnnData,
    design: str,
    contrast: str | Sequence[Any],
    *,
    sample: str | Sequence[str] | None = None,
    by: str | None = None,
    subject: str | None = None,
    size_factors: str | None = None,
    min_cells: int = 10,
    min_counts: float = 10,
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | np.ndarray | None = None,
    allow_fractional: bool = False,
    key_added: str = "wrench_differential",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test which genes or taxa change, with the uncertainty of the normalization in every p-value.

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
        `(column, level, reference)`, or the name of a numeric column or of a coefficient, such as
        `"sex[T.male]:condition[T.stim]"`. If the column interacts with others, the first form is the mean effect.
    sample
        The column, or columns, that tell which cells to sum. Without it rows are samples, and more than 1,000 need a
        `subject`, since they are more likely to be cells.
    by
        A column, such as the cell type, whose levels are normalized and tested apart. Those that cannot be tested are
        skipped, with a warning.
    subject
        The column that tells which samples come from one person, animal or site.
    size_factors
        A column to use in place of estimated factors, taken as exact: spike-in reads, or depth divided by a measured
        load. It is summed over the cells of a sample, as the counts are.
    min_cells
        Leave out sums of fewer cells. Ignored if every sample is one row.
    min_counts
        Test only features with this many counts in all samples together.
    layer
        The layer of raw counts. By default `X`, or wherever `normalize` left them.
    use_raw
        Read the counts from `.raw`, for the features that `adata` has.
    mask_var
        The features that set the scale, such as controls; all are then tested. By default spike-ins and other
        modalities are neither used nor tested.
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
    The copy if `copy=True`, else None. Stores the features' results in `varm[key_added]`, and a row for each level of
    `by` in `uns[key_added]["groups"]`.

    Examples
    --------
    >>> import sc_wrench as sw
    >>> adata = sw.datasets.simulate(12, 500, groups=2, depth=50_000)
    >>> sw.tl.differential(adata, "~ group", ("group", "group_1", "group_0"))
    >>> table = sw.get.differential(adata)
    """
    result = Result("differential", key_added, "var")
    result.check(adata, copy=copy)
    for argument, name in {"by": by, "subject": subject, "size_factors": size_factors}.items():
        if not isinstance(name, str | None):
            raise TypeError(f"`{argument}` takes the name of one column of `adata.obs`. Store the values there.")
    terms = formula.parse(design)
    samples = read_samples(
        adata.obs, sample, by, [*formula.variables(terms, adata.obs.columns), *([subject] if subject else [])]
    )
    refuse_too_many(samples, adata.n_vars, named=sample is not None or subject is not None)
    stored = None if size_factors is None else own_factors(adata, size_factors)
    given = None if size_factors is None else given_factors(adata, size_factors, stored, samples)
    kept = described_samples(samples, given, size_factors, min_cells)
    described, question = np.flatnonzero(kept), formula.pose(terms, contrast, samples.table[kept])

    everything = None if mask_var is None else np.ones(adata.n_vars, bool)
    key = record.DEFAULT_KEY if stored is None else stored.key
    counts = recorded_counts(
        adata, layer, key, use_raw=use_raw, mask_var=everything, allow_fractional=allow_fractional, n_jobs=n_jobs
    )
    anchors = (counts.mask if mask_var is None else read_mask(adata, mask_var))[counts.mask]
    sums = gene_totals(counts, samples.members)
    if stored is not None:
        stored.verify(counts)
    depth = sums.sum(axis=1)
    kept = deep_enough(samples, kept, depth)
    subjects = None if subject is None else pd.factorize(samples.table[subject])[0]

    def test(rows: np.ndarray) -> tuple[np.ndarray, Comparison] | str:
        try:
            model = _design(question, np.searchsorted(described, rows), None if subjects is None else subjects[rows])
            if model.has_lone_side and by is not None:
                raise UntestableError("one side of the contrast has no replicates")
            if model.has_lone_side:
                warn(
                    "One side of the contrast has no replicates. It is taken to vary at least as much as the other, "
                    "but whatever is peculiar to that sample may be called a change."
                )
            tested = abundant(table := sums[rows], min_counts)
            factors = None if given is None else given[rows]
            comparison = compare(table.compress(tested, axis=1), model, depth[rows], anchors[tested], factors)
        except UntestableError as error:
            return str(error)
        return np.flatnonzero(counts.mask)[tested], comparison

    members = [rows[kept[rows]] for rows in samples.strata.members()]
    with one_blas_thread():
        outcomes = list(in_threads(test, members, n_jobs))
    table, groups = _tables(outcomes, samples.strata.names, adata.n_vars, by)
    groups.insert(0, "n_samples", [len(rows) for rows in members])
    params = {
        "design": design,
        "contrast": contrast if isinstance(contrast, str) else [str(part) for part in contrast],
        "sample": column_names(adata.obs, sample, "sample") or None,
        "by": by,
        "subject": subject,
        "size_factors": size_factors,
        "min_cells": min_cells,
        "min_counts": min_counts,
        "layer": layer,
        "use_raw": use_raw,
    }
    return result.store(adata, table, params, {"groups": groups}, copy=copy)


def _design(question: formula.Question, rows: np.ndarray, subjects: np.ndarray | None) -> Design:
    if not len(rows):
        raise UntestableError("no sample is left")
    dose = None
    if question.sides is not None:
        sides = question.sides.iloc[rows]
        if (absent := ~sides.any()).any():
            raise UntestableError(f"no sample of {some(sides.columns[absent])} is left")
        dose = sides.to_numpy(float) @ (-0.5, 0.5)
    return Design.of(question.matrix[rows], question.contrasts[rows].mean(axis=0), subjects, dose)


def _tables(
    outcomes: list[tuple[np.ndarray, Comparison] | str], names: pd.Index, n_features: int, by: str | None
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Lay the features' results out as columns, numbered by level, and give each level a row."""
    reasons = pd.Series([outcome if isinstance(outcome, str) else "" for outcome in outcomes], names, dtype=object)
    skipped = reasons[reasons != ""]
    why = "; ".join(f"{some(part.index, 20)}: {reason}" for reason, part in skipped.groupby(skipped))
    if len(skipped) == len(names):
        cause = f"Cannot test: {skipped.iloc[0]}" if by is None else f"No level of {by!r} can be tested. {why}"
        raise ValueError(f"{cause}. Check `design` against the samples; each side of a contrast needs two or more.")
    if len(skipped):
        warn(f"Skipping {why}.")
    columns, rows = {}, []
    for number, outcome in enumerate(outcomes):
        tested, comparison = (np.arange(0), Comparison({}, {})) if isinstance(outcome, str) else outcome
        rows.append({"n_features": len(tested), **comparison.summary})
        for name, values in comparison.features.items():
            columns[f"{number}_{name}"] = np.full(n_features, np.nan)
            columns[f"{number}_{name}"][tested] = values
    return columns, pd.DataFrame(rows, index=names).assign(skipped=reasons)
