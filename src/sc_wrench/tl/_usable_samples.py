"""Which samples the differential test can use, and whether they are replicates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _kinds
from .._anndata.columns.samples import Samples, constant_columns, leave_out
from .._differential import MIN_RELATIVE_DEPTH, design_effects, too_shallow
from .._report import warn

if TYPE_CHECKING:
    from collections.abc import Iterator

    from anndata import AnnData

    from .._differential import Contrast, Design

MAX_UNNAMED_SAMPLES = 1000
MAX_ENTRIES, MAX_SAMPLES = 2**29, 20_000
MANY_ROWS, CELL_BARCODE = 100, "[ACGT]{12}"
MIN_CROSSED_UNITS = 8  # fewer are batches or cohorts rather than subjects
MAX_DESIGN_EFFECT = 1.3
ABOUT_CELLS = (
    "Cells are no replicates: tested as samples, they give many false calls. Pass as `sample=` the column that tells "
    "which donor or culture each cell came from, and that many cells therefore share."
)


def refuse_too_many(samples: Samples, n_features: int, *, named: bool) -> None:
    """Refuse cells that pass for samples, and studies over the limits of size."""
    n_samples = len(samples.members)
    if n_samples > MAX_UNNAMED_SAMPLES and not named:
        raise ValueError(
            f"The {n_samples:,} rows look like cells. {ABOUT_CELLS} Only if each row is a library from a person, "
            "animal or site of its own, pass a column of their names."
        )
    if n_samples * n_features > MAX_ENTRIES or samples.strata.sizes.max() > MAX_SAMPLES:
        raise ValueError(
            f"{n_samples:,} samples × {n_features:,} features are over the limit of {MAX_ENTRIES:,} entries, or of "
            f"{MAX_SAMPLES:,} samples in one test. Sum cells with `sample=`, filter rare features, or test fewer "
            "levels of `by` at a time."
        )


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


def warn_of_repeats(
    adata: AnnData,
    samples: Samples,
    rows: np.ndarray,
    counts: np.ndarray,
    size: np.ndarray,
    design: Design,
    contrast: Contrast,
) -> None:
    """Look for rows that are cells, and for a column whose samples resemble one another more than the test assumes."""
    if design.subjects.max() + 1 < len(rows):
        return
    are_rows = len(samples.members) == adata.n_obs and adata.n_obs > MANY_ROWS
    if are_rows and adata.obs_names[:MANY_ROWS].astype(str).str.contains(CELL_BARCODE).all():
        warn(f"The rows are named by cell barcodes. {ABOUT_CELLS}")
    elif units := dict(_possible_units(adata, samples, rows, contrast)):
        effects = pd.Series(design_effects(counts[rows], size, design, contrast, units.values()), list(units))
        if effects.max() > MAX_DESIGN_EFFECT:
            name = effects.idxmax()
            warn(
                f"Samples with the same `obs[{name!r}]` are no independent replicates: the variances are about "
                f"{effects.max():.1f} times those assumed, so expect false calls. Pass `subject={name!r}` for repeated "
                "measures, or `sample=` to sum rows that are cells."
            )


def _possible_units(
    adata: AnnData, samples: Samples, rows: np.ndarray, contrast: Contrast
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the columns whose values recur, and either lie within the groups compared or are many."""
    names = list(adata.obs.columns.drop_duplicates(keep=False))
    for name, column in constant_columns(adata.obs, samples.members, names).items():
        values = _kinds.typed(column).iloc[rows]
        if _kinds.kind(values) == "labels" or _kinds.are_numbered_labels(values):
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            is_nested = len(np.unique(codes * len(rows) + contrast.cells)) == len(levels)
            least = len(np.unique(contrast.cells)) + 1 if is_nested and contrast.cells.any() else MIN_CROSSED_UNITS
            if least <= len(levels) < len(rows) and not values.hasnans:
                yield str(name), codes
