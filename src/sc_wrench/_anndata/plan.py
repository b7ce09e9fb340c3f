"""Run a method on the counts of an AnnData, changing nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anndata import AnnData

from .._counts import Counts
from .._estimators import Factors, Method, fit
from .._labels import read_groups
from .columns.covariates import read_covariates
from .columns.positive import read_load
from .features.spike_ins import read_amounts, read_totals

Seed = int | np.random.Generator | None

# With these options a user points into the AnnData, and the estimator gets the values for each cell.
READERS: dict[str, Callable[[AnnData, Counts, Any], Any]] = {
    "covariates": read_covariates,
    "load": read_load,
    "amounts": read_amounts,
    "spike_ins": read_totals,
}


@dataclass(frozen=True)
class Plan:
    """A method, with the counts, labels and options that it is to run on."""

    method: Method
    counts: Counts
    groupby: str | Sequence[str] | None
    options: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)  # to record beside the options

    def run(self, adata: AnnData, rng: Seed) -> Factors:
        """Check the options, read what they and `groupby` point to, and estimate."""
        options, groups = self.method.options(self.options), None
        if self.groupby is not None:
            groups = read_groups(adata.obs, self.groupby, allow_missing=self.method.admits_missing_labels)
        options |= {name: read(adata, self.counts, options[name]) for name, read in READERS.items() if name in options}
        return fit(self.counts, groups, self.method, options, np.random.default_rng(rng))
