"""Read a regression's inputs from an AnnData of samples × parts."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _kinds
from .._labels import column, column_names, in_memory, read_groups
from .._report import counted, some, warn
from ..regression._newick import is_newick_text
from ..regression._repeats import leaking_column
from ..regression._samples import Outcome, Samples, check_size, read_samples
from ..regression._tree import Tree
from .columns.outcome import read_target
from .matrices import slots
from .stored import record

if TYPE_CHECKING:
    from anndata import AnnData

    from ..regression._vectors import Floats, Integers

MIN_SAMPLES = 8


class Study(NamedTuple):
    """The samples that can be used."""

    rows: Integers
    samples: Samples
    outcome: Outcome
    covariate_names: pd.Index
    groups: Integers | None


def rank_table(adata: AnnData, ranks: list[str]) -> pd.DataFrame:
    """Read some columns of `var`."""
    return pd.DataFrame({rank: column(adata.var, rank, "var").array for rank in ranks}, index=adata.var_names)


def read_hierarchy(adata: AnnData, tree: Any) -> tuple[Tree, list[str] | None]:
    """Return the tree of the parts, flat if there is none, and its columns of `var`, if it is made of columns."""
    if (
        isinstance(tree, str)
        and tree not in adata.var.columns
        and not is_newick_text(tree)
        and not Path(tree).is_file()
    ):
        raise KeyError(
            f"`tree={tree!r}` is not a file, and not a column of `adata.var`, which has: "
            f"{some(list(adata.var.columns), 20)}."
        )
    if isinstance(tree, PathLike) or (isinstance(tree, str) and tree not in adata.var.columns):
        return Tree.from_newick(tree).for_parts(adata.var_names), None
    if isinstance(tree, Tree):
        return tree.for_parts(adata.var_names), None
    ranks = column_names(adata.var, tree, "tree", "var")
    return Tree.from_ranks(rank_table(adata, ranks)), ranks


def read_study(
    adata: AnnData, outcome: str, covariates: list[str], groups: str | None, layer: str | None, positive: object = None
) -> Study:
    """Read and check the inputs, leaving out, with a warning, samples that are empty or have a missing value."""
    if outcome in covariates:
        raise ValueError(f"{outcome!r} is both the outcome and a covariate. Remove it from `covariates`.")
    variables = _variables(adata, [outcome, *covariates])
    parts = _read_parts(adata, layer)
    rows, left_out = _complete_rows(adata, parts, variables)
    if len(rows) < MIN_SAMPLES:
        raise ValueError(
            f"Too few samples: {len(rows)} can be used, and choosing a penalty and testing it takes at least "
            f"{MIN_SAMPLES}. {f'Left out: {left_out}.' if left_out else 'Add samples.'}"
        )
    used = variables.iloc[rows]
    if used[outcome].nunique() == 1:
        raise ValueError(f"The outcome `obs[{outcome!r}]` is the same in every sample. Choose one that varies.")
    codes = (
        None if groups is None else read_groups(column(adata.obs, groups).iloc[rows].to_frame(), groups, "groups").codes
    )
    encoded, target = _encode(used[covariates]), read_target(used[outcome], positive)
    if left_out:
        warn(f"Leaving out {left_out}.")
    return Study(rows, _samples(parts, rows, encoded), target, encoded.columns.astype(object), codes)


def warn_of_repeats(adata: AnnData, study: Study, modelled: list[str]) -> None:
    """Name a column of `obs` that should have been the `groups`."""
    obs, units = in_memory(adata.obs).iloc[study.rows], {}
    for name in obs.columns[~obs.columns.duplicated(keep=False) & ~obs.columns.isin(modelled)]:
        values = _kinds.typed(column(obs, name))
        if _kinds.kind(values) == "labels" or _kinds.are_numbered_labels(values):
            codes = pd.factorize(values)[0]
            units[name] = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)  # unlabelled ones stand alone
    if (leak := leaking_column(units, study.samples.proportions, study.outcome.values)) is not None:
        warn(
            f"Samples with the same `obs[{leak!r}]` are alike in their parts and in their outcome, so they predict "
            f"each other across folds, and the scores are too good. Pass `groups={leak!r}`."
        )


def read_new_samples(
    adata: AnnData, covariates: list[str], encoded_as: pd.Index, layer: str | None
) -> tuple[Integers, Samples]:
    """Read the rows that can be predicted, with the covariates in the columns that a model has for them."""
    parts = _read_parts(adata, layer)
    variables = _variables(adata, covariates)
    rows, left_out = _complete_rows(adata, parts, variables)
    if not len(rows):
        raise ValueError(f"No sample can be predicted: there are {left_out}.")
    encoded = pd.DataFrame(0.0, index=rows, columns=encoded_as)
    for name, values in variables.iloc[rows].items():
        if name in encoded_as:
            if _kinds.kind(values) == "labels" and pd.api.types.infer_dtype(values.cat.categories) != "boolean":
                raise ValueError(f"`obs[{name!r}]` holds labels, but the model had numbers. Use `.astype(float)`.")
            encoded[name] = values.astype(np.float64)
            continue
        level = _find_levels([f"{name}={label}" for label in values], encoded_as)
        encoded += level[:, None] == np.arange(len(encoded_as))
        if (level < 0).any():
            unseen = some(pd.unique(values.to_numpy()[level < 0]))
            warn(f"The model never saw {unseen} in `obs[{name!r}]`. Those samples take the mean of its levels.")
    if left_out:
        warn(f"Leaving out {left_out}.")
    return rows, _samples(parts, rows, encoded)


def _complete_rows(adata: AnnData, parts: Floats, variables: pd.DataFrame) -> tuple[Integers, str]:
    """Find the samples that have counts and every variable, and describe the rest."""
    faults = {"with no counts": ~parts.any(axis=1)}
    faults |= {f"with no {name!r}": values.isna().to_numpy() for name, values in variables.items()}
    left_out = "; ".join(
        f"{counted(int(at_fault.sum()), 'sample')} {reason} ({some(adata.obs_names[at_fault])})"
        for reason, at_fault in faults.items()
        if at_fault.any()
    )
    return np.flatnonzero(~np.any(list(faults.values()), axis=0)), left_out


def _samples(parts: Floats, rows: Integers, covariates: pd.DataFrame) -> Samples:
    used = parts if len(rows) == len(parts) else parts[rows]
    return read_samples(used, np.empty(0, np.int64))._replace(covariates=covariates.to_numpy(np.float64))


def _variables(adata: AnnData, names: list[str]) -> pd.DataFrame:
    """Read columns of `obs` as numbers or labels."""
    columns = {name: _kinds.typed(column(adata.obs, name)) for name in names}
    for name, values in columns.items():
        _kinds.refuse_times(values)
        if (infinite := values.isin([np.inf, -np.inf])).any():
            raise ValueError(f"`obs[{name!r}]` is infinite in {some(values.index[infinite])}. Use NaN.")
    return pd.DataFrame({name: values.array for name, values in columns.items()}, index=range(adata.n_obs))


def _find_levels(labels: list[str], known: pd.Index) -> Integers:
    """Find labels among a model's: as spelt, or else whatever the case, the blanks and a number's ".0"."""
    plain = [_kinds.folded(label).removesuffix(".0") for label in (*known, *labels)]
    position = {label: number for number, label in enumerate(plain[: len(known)])}
    exact = known.get_indexer(labels)
    return np.where(exact >= 0, exact, [position.get(label, -1) for label in plain[len(known) :]])


def _encode(covariates: pd.DataFrame) -> pd.DataFrame:
    """Give each level of a categorical covariate a column, so that no result depends on which comes first."""
    columns = [pd.DataFrame(index=covariates.index)]
    for name in covariates:
        values = _kinds.typed(covariates[name])
        _kinds.check_variable(values, "make them ordered categories")
        if _kinds.are_numbered_labels(values):
            warn(
                f"The covariate {name!r} holds whole numbers that look like labels, but gets one slope. If they are "
                "labels, convert them with `.astype('category')`."
            )
        if _kinds.kind(values) == "labels":
            if values.nunique() > len(values) / 2:
                raise ValueError(
                    f"The covariate {name!r} has {counted(values.nunique(), 'level')} in {len(values)} samples. If "
                    "they are numbers, convert them with `.astype(float)`; if they are donors, pass it as `groups`."
                )
            values = pd.get_dummies(values, prefix=name, prefix_sep="=")
        columns.append(values)
    return pd.concat(columns, axis=1).astype(np.float64)


def _read_parts(adata: AnnData, layer: str | None) -> np.ndarray:
    """Read the counts or proportions; if `normalize` replaced them, from where it left them."""
    check_size(*adata.shape)
    slot = slots.of_layer(layer)
    counts_slot = record.normalized_slots(adata).get(slot)
    if counts_slot is not None and slots.get(adata, counts_slot) is not None:
        slot = counts_slot
    matrix = slots.get(adata, slot)
    if matrix is None:
        raise ValueError(f"There is no {slots.describe(slot)}. {slots.advise(adata, slot)}")
    for load in ("to_memory", "compute"):  # backed, Dask
        matrix = getattr(matrix, load)() if hasattr(matrix, load) else matrix
    parts = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
    parts = parts if parts.dtype.kind in "iuf" else parts.astype(np.float64)
    totals = parts.sum(axis=1, dtype=np.float64)
    for fault, bad in (("NaN or infinity", ~np.isfinite(totals)), ("negative values", parts.min(axis=1) < 0)):
        if bad.any():
            raise ValueError(
                f"{slots.describe(slot)} has {fault} in {some(adata.obs_names[bad])}, but must hold counts or "
                f"proportions, with 0 for a part that was not seen. {slots.advise(adata, slot)}"
            )
    is_closed = np.allclose(totals[totals > 0], totals.max(), rtol=1e-3)
    if "log1p" in adata.uns and slot == slots.X and not is_closed and not slots.looks_like_counts(parts):
        raise ValueError(f"`adata.X` has been through `log1p`, so it has no proportions. {slots.advise(adata, slot)}")
    return parts
