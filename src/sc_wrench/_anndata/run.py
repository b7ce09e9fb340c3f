"""Run a method on the counts of an AnnData, changing nothing."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from .._estimators import Factors, fit, method_named
from .._labels import read_groups

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from .._counts import Counts

Seed = int | np.random.Generator | None


def run_method(
    adata: AnnData,
    counts: Counts,
    groupby: str | Sequence[str] | None,
    name: str,
    options: Mapping[str, Any],
    rng: Seed,
) -> Factors:
    """Check the method's options, read the labels and estimate."""
    method = method_named(name)
    options = method.options(options)
    groups = None if groupby is None else read_groups(adata.obs, groupby, allow_missing=method.name == "robust")
    if method.inputs is not None:
        options = resolve_name(method.inputs)(adata, counts, **options)
    return fit(counts, groups, method, options, np.random.default_rng(rng))
