"""The contract of an estimator: what it is given, what it returns, and how it refuses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np

from .._counts import Counts, filled_cells
from .._labels import Groups

Options = ParamSpec("Options")

MIN_GENES = 10


@dataclass(frozen=True)
class Estimate:
    """Size factors (depth included) on any scale, with columns for the per-group table and for the genes used."""

    size: np.ndarray  # for every cell; that of an empty one is ignored
    per_group: dict[str, np.ndarray] = field(default_factory=dict)
    per_gene: dict[str, np.ndarray] = field(default_factory=dict)
    found_groups: Groups | None = None  # only where none were given
    details: dict[str, Any] = field(default_factory=dict)  # further entries of the stored record
    typical_depth: float | None = None  # that of an earlier call, if `size` is already on its scale


# It gets all cells, and the user's groups if there are any. Its options are keyword-only, and have defaults.
Estimator = Callable[[Counts, Groups | None, np.random.Generator], Estimate]


class UnsuitableDataError(ValueError):
    """The counts are valid, but this method cannot give trustworthy factors for them."""


def on_filled_cells(
    formula: Callable[Concatenate[Counts, Groups, np.random.Generator, Options], Estimate],
) -> Callable[Concatenate[Counts, Groups | None, np.random.Generator, Options], Estimate]:
    """Make an estimator of a function that needs the depths, no empty cell and at least one group. One more pass."""

    @wraps(formula)
    def estimator(
        counts: Counts,
        groups: Groups | None,
        rng: np.random.Generator,
        /,
        *args: Options.args,
        **options: Options.kwargs,
    ) -> Estimate:
        size, filled = np.ones_like(counts.read_depth()), filled_cells(counts)
        given = groups or Groups.one(counts.n_cells)
        kept = given if filled.all() else given.take(filled)
        estimate = formula(counts.take(filled), kept, rng, *args, **options)
        size[filled] = estimate.size
        per_group = {name: given.spread(kept.names, values) for name, values in estimate.per_group.items()}
        found = estimate.found_groups if groups is None else None
        if found is not None:
            codes = np.full(counts.n_cells, found.sizes.argmax())
            codes[filled] = found.codes
            found = Groups(codes, found.names)
        return replace(estimate, size=size, per_group=per_group, found_groups=found)

    return estimator


def require_genes(counts: Counts, n_genes: np.ndarray, method: str, which: str = "detected") -> None:
    """Refuse where a cell's factor would rest on a handful of genes, unless they are all that the table has."""
    needed = min(MIN_GENES, counts.n_genes)
    if (few := n_genes < needed).any():
        raise UnsuitableDataError(
            f"Method {method!r} would rest on a handful of genes or taxa: fewer than {needed} are {which} in "
            f"{counts.list_cells(few)}. Filter these out, or use `method='robust'`."
        )
