"""Which samples the differential test can use, and the size factors that were given for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._anndata.columns.samples import Samples, leave_out
from .._anndata.stored import factors, record
from .._differential import MIN_RELATIVE_DEPTH, too_shallow
from .._labels import numbers
from .._report import some

if TYPE_CHECKING:
    from anndata import AnnData

MAX_UNNAMED_SAMPLES = 1000
MAX_ENTRIES, MAX_SAMPLES = 2**29, 20_000


def refuse_too_many(samples: Samples, n_features: int, *, named: bool) -> None:
    """Refuse cells that pass for samples, and studies over the limits of size."""
    n_samples = len(samples.members)
    if n_samples > MAX_UNNAMED_SAMPLES and not named:
        raise ValueError(
            f"The {n_samples:,} rows look like cells, which are no replicates: tested as samples, they give many false "
            "calls. Pass `sample=`, the column that tells which sample each cell came from. If the rows are samples, "
            "pass a column of their names."
        )
    if n_samples * n_features > MAX_ENTRIES or samples.strata.sizes.max() > MAX_SAMPLES:
        raise ValueError(
            f"{n_samples:,} samples × {n_features:,} features are over the limit of {MAX_ENTRIES:,} entries, or of "
            f"{MAX_SAMPLES:,} samples in one test. Sum cells with `sample=`, filter rare features, or test fewer "
            "levels of `by` at a time."
        )


def own_factors(adata: AnnData, name: str) -> factors.Stored | None:
    """Read a column through the checks on our own factors, if it is one of them."""
    key = name.removesuffix("_size_factor")
    return factors.stored_factors(adata, key) if key != name and record.has_factor_columns(adata, key) else None


def given_factors(adata: AnnData, name: str, stored: factors.Stored | None, samples: Samples) -> np.ndarray:
    """Sum a column over the cells of each sample."""
    # An empty cell's factor of 1 is a placeholder.
    values = numbers(adata.obs, name) if stored is None else stored.size * (stored.depth > 0)
    if (bad := (values < 0) | np.isinf(values)).any():
        raise ValueError(
            f"`obs[{name!r}]` is negative or infinite for {some(adata.obs_names[bad])}. Size factors are positive, and "
            "not logged."
        )
    return np.bincount(samples.members.codes, values)


def described_samples(samples: Samples, given: np.ndarray | None, source: str | None, min_cells: int) -> np.ndarray:
    """Mark the samples that have all their values, and enough cells."""
    names, sizes = samples.members.names, samples.members.sizes
    kept = np.ones(len(names), bool)
    for name, values in samples.table.items():
        kept = leave_out(kept, values.isna().to_numpy(), names, f"without a value of {name!r}")
    if given is not None:
        kept = leave_out(kept, ~(given > 0), names, f"without a positive {source!r}")
    return leave_out(kept, (sizes < min_cells) & (sizes.max() > 1), names, f"of fewer than `min_cells={min_cells}`")


def deep_enough(samples: Samples, kept: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Mark those of the samples `kept` that are neither empty nor far shallower than the rest."""
    kept = leave_out(kept, depth == 0, samples.members.names, "without counts")
    shallow = too_shallow(np.where(kept, depth, np.nan), samples.strata.codes)
    return leave_out(kept, shallow, samples.members.names, f"with under {MIN_RELATIVE_DEPTH:.0%} of the median depth")
