"""The hurdle log-normal model of each gene, which all published estimators share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._counts import Counts
from ..._labels import Groups
from ..._report import some
from .._estimate import UnsuitableDataError
from ._hurdle import hurdle_slopes
from ._moments import Moments, gather_moments
from ._variance import gene_variances


@dataclass(frozen=True)
class GeneModel:
    """Each gene's variance s² of positive log counts and its hurdle slope β; both NaN where it is undetected."""

    moments: Moments
    variance: np.ndarray
    hurdle_slope: np.ndarray

    @property
    def per_gene(self) -> dict[str, np.ndarray]:
        """The columns to store."""
        return {"variance": self.variance, "hurdle_slope": self.hurdle_slope}


def fit_model(counts: Counts, groups: Groups, method: str) -> GeneModel:
    """Fit all genes, in one pass."""
    moments = gather_moments(counts, groups)
    _refuse_unlinked(moments.group_counts > 0, groups, method)
    slopes = np.where(moments.n_cells > 0, hurdle_slopes(moments), np.nan)
    return GeneModel(moments, gene_variances(moments, method), slopes)


def _refuse_unlinked(detected: np.ndarray, groups: Groups, method: str) -> None:
    """Refuse groups that no chain of shared genes joins to the largest: no ratio says how their scales compare."""
    linked = reached = np.arange(len(groups)) == groups.sizes.argmax()
    while reached.any() and not linked.all():
        reached = ~linked & (detected & detected[reached].any(axis=0)).any(axis=1)
        linked = linked | reached
    if not linked.all():
        raise UnsuitableDataError(
            f"Method {method!r} cannot compare groups that share no gene, and finds none between "
            f"{some(groups.names[~linked])} and the rest. Use `method='robust'`, or normalize them apart."
        )
