"""From counts and labels to one comparison for each group."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._common_depth import depth_for_groups
from .._counts import Counts
from .._labels import Groups
from .._report import some
from .._threads import in_threads
from ._compare import Comparison, compare
from ._sums import LEFT_OUT, group_sums

MIN_CELLS = 2


class Pairs(NamedTuple):
    """The positions of the groups to test, and of their reference unless that is the rest."""

    groups: Groups
    tested: list[int]
    reference: int | None


def find_markers(
    counts: Counts, pairs: Pairs, depth: np.ndarray, effective_depth: np.ndarray, common_depth: float | None
) -> tuple[list[Comparison], float]:
    """Return the comparisons, and their common depth. One pass."""
    groups, tested, reference = pairs
    common_depth = common_depth or depth_for_groups(depth, effective_depth, groups)
    kept = np.divide(common_depth, effective_depth, out=np.full(len(depth), np.inf), where=depth > 0)
    others = len(tested)  # the code of the reference, or of all groups that are not tested
    places = np.full(len(groups), others if reference is None else LEFT_OUT)
    places[tested] = np.arange(others)
    if reference is not None:
        places[reference] = others
    sums = group_sums(counts, places[groups.codes], places.max() + 1, kept)
    n_cells = sums.n_cells[:others]
    n_reference = sums.n_cells.sum() - n_cells if reference is None else sums.n_cells[others]
    if (few := np.minimum(n_cells, n_reference) < MIN_CELLS).any():
        raise ValueError(
            f"Markers take {MIN_CELLS} cells on each side with half of the common depth ({common_depth:,.0f} counts), "
            f"which {some(groups.names[tested][few])} or the reference lacks. Merge or remove such groups, or name "
            "the others in `groups`."
        )
    total, against = sums.genes.sum(axis=0), None if reference is None else others
    comparisons = in_threads(lambda group: compare(sums, group, against, total), range(others), counts.n_jobs)
    return list(comparisons), float(common_depth)
