"""What an estimator returns, and how it refuses."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from .._labels import Groups


@dataclass(frozen=True)
class Estimate:
    """Size factors (depth included) on any scale, with columns for the per-group table and for the genes used."""

    size: np.ndarray
    per_group: dict[str, np.ndarray] = field(default_factory=dict)
    per_gene: dict[str, np.ndarray] = field(default_factory=dict)
    found_groups: Groups | None = None


class UnsuitableDataError(ValueError):
    """The counts are valid, but this method cannot give trustworthy factors for them."""
