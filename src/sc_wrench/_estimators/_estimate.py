"""What an estimator returns, and how it refuses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._report import counted

if TYPE_CHECKING:
    import numpy as np

    from .._counts import Counts
    from .._labels import Groups

MIN_GENES = 10


@dataclass(frozen=True)
class Estimate:
    """Size factors (depth included) on any scale, with columns for the per-group table and for the genes used."""

    size: np.ndarray
    per_group: dict[str, np.ndarray] = field(default_factory=dict)
    per_gene: dict[str, np.ndarray] = field(default_factory=dict)
    found_groups: Groups | None = None
    details: dict[str, Any] = field(default_factory=dict)  # further entries of the stored record
    typical_depth: float | None = None  # that of an earlier call, if `size` is already on its scale


class UnsuitableDataError(ValueError):
    """The counts are valid, but this method cannot give trustworthy factors for them."""


def require_genes(counts: Counts, n_genes: np.ndarray, method: str, which: str = "detected genes") -> None:
    """Refuse where a cell's factor would rest on a handful of genes, unless they are all that the table has."""
    needed = min(MIN_GENES, counts.n_genes)
    if (few := n_genes < needed).any():
        raise UnsuitableDataError(
            f"Method {method!r} would rest on a handful of genes: it finds fewer than {needed} {which} in "
            f"{counted(int(few.sum()), 'cell')} ({counts.name_cells(few)}). Filter them out, or use `method='robust'`."
        )
