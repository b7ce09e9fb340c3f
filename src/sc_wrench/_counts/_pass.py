"""One pass over some rows: the unit of work that threads and Dask both run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ._block import Checker
from ._storage import Reader

MAX_LANES = 64
DESCRIPTION = "Reading counts"


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Make float64 zeros that start a line of the processor's cache, so that no vector of eight straddles two."""
    padded = np.zeros(math.prod(shape) + 7)
    return padded[-padded.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


@dataclass
class Summary:
    """What a pass has learnt of consecutive rows: a depth and a result for each block, and one total."""

    depths: list[np.ndarray]
    results: list[Any]
    total: np.ndarray | None

    def extend(self, later: Summary) -> Summary:
        """Join with the rows that follow. Neither side changes, since Dask may run a task twice."""
        total = None if self.total is None else self.total + later.total
        return Summary(self.depths + later.depths, self.results + later.results, total)


@dataclass(frozen=True)
class Pass:
    """A function to call on each block, after an array to add into where `total_shape` is given."""

    function: Callable[..., Any]
    total_shape: tuple[int, ...] | None
    checker: Checker
    least_entries: int = 0  # in a block, for a function that gains from seeing many rows at once

    def start(self) -> Summary:
        """Summarize no rows."""
        return Summary([], [], None if self.total_shape is None else aligned_zeros(self.total_shape))

    def visit(
        self, summary: Summary, reader: Reader, rows: np.ndarray, by_cell: Sequence[np.ndarray], offset: int = 0
    ) -> Summary:
        """Add to `summary` some `rows` of the matrix, whose row `offset` is the reader's first."""
        total = () if summary.total is None else (summary.total,)
        for start, stop in pairwise(reader.blocks(rows - offset, self.least_entries)):
            block = self.checker(*reader.read(rows[start:stop] - offset), rows[start:stop])
            summary.depths.append(block.depth)
            summary.results.append(self.function(block, *total, *(values[start:stop] for values in by_cell)))
        return summary
