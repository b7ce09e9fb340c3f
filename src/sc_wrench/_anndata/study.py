"""Read a regression's inputs from an AnnData of samples × parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._labels import column, read_groups
from .._report import counted, some, warn
from ..regression._samples import check_size
from . import record, slots

if TYPE_CHECKING:
    from anndata import AnnData

    from ..regression._vectors import Floats, Integers

MIN_SAMPLES = 8


class Study(NamedTuple):
    """The samples that can be used."""

    rows: Integers
    parts: Floats
    outcome: Floats
    covariates: pd.DataFrame
    groups: Integers | None


def read_study(adata: AnnData, outcome: str, covariates: list[str], groups: str | None, layer: str | None) -> Study:
    """Read and check the inputs, leaving out, with a warning, samples that are empty or have a missing value."""
    if outcome in covariates:
        raise ValueError(f"{outcome!r} is both the outcome and a covariate. Remove it from `covariates`.")
    variables = pd.DataFrame({name: _variable(column(adata.obs, name)) for name in (outcome, *covariates)})
    if isinstance(variables[outcome].dtype, pd.CategoricalDtype):
        raise ValueError(
            f"The outcome `obs[{outcome!r}]` is categorical ({some(variables[outcome].cat.categories)}), but must be "
            "numeric. Convert numbers that are stored as text with `.astype(float)`, or code two classes as 0 and 1."
        )
    parts = _read_parts(adata, layer)
    faults = {"with no counts": ~parts.any(axis=1)}
    faults |= {f"with no {name!r}": values.isna().to_numpy() for name, values in variables.items()}
    rows = np.flatnonzero(~np.any(list(faults.values()), axis=0))
    left_out = "; ".join(
        f"{counted(int(at_fault.sum()), 'sample')} {reason} ({some(adata.obs_names[at_fault])})"
        for reason, at_fault in faults.items()
        if at_fault.any()
    )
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
    encoded = _encode(used[covariates])
    if left_out:
        warn(f"Leaving out {left_out}.")
    return Study(rows, parts[rows], used[outcome].to_numpy(), encoded, codes)


def _variable(values: pd.Series) -> Floats | pd.Categorical:
    """Read a column as numbers or else as labels."""
    if values.dtype.kind in "mM":
        raise ValueError(f"`obs[{values.name!r}]` holds times. Convert them to numbers, such as days from the first.")
    values = values.convert_dtypes() if values.dtype == object else values
    if not pd.api.types.is_numeric_dtype(values):
        return pd.Categorical(values)
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        raise ValueError(f"`obs[{values.name!r}]` is infinite in {some(values.index[np.isinf(numbers)])}. Use NaN.")
    return numbers


def _encode(covariates: pd.DataFrame) -> pd.DataFrame:
    """Give each level of a categorical covariate a column, so that no result depends on which comes first."""
    columns = [pd.DataFrame(index=covariates.index)]
    for name, values in covariates.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            if values.nunique() > len(values) / 2:
                raise ValueError(
                    f"The covariate {name!r} has {counted(values.nunique(), 'level')} in {len(values)} samples. If "
                    "they are numbers, convert them with `.astype(float)`; if they are donors, pass it as `groups`."
                )
            values = pd.get_dummies(values.cat.remove_unused_categories(), prefix=name, prefix_sep="=")
        columns.append(values)
    return pd.concat(columns, axis=1).astype(np.float64)


def _read_parts(adata: AnnData, layer: str | None) -> Floats:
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
    parts = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)
    for fault, bad in (("NaN or infinity", ~np.isfinite(parts)), ("negative values", parts < 0)):
        if bad.any():
            raise ValueError(
                f"{slots.describe(slot)} has {fault} in {some(adata.obs_names[bad.any(axis=1)])}, but must hold "
                f"counts or proportions, with 0 for a part that was not seen. {slots.advise(adata, slot)}"
            )
    totals = parts.sum(axis=1)
    is_closed = np.allclose(totals[totals > 0], totals.max(), rtol=1e-3)
    if "log1p" in adata.uns and slot == slots.X and not is_closed and not slots.looks_like_counts(parts):
        raise ValueError(f"`adata.X` has been through `log1p`, so it has no proportions. {slots.advise(adata, slot)}")
    return parts
