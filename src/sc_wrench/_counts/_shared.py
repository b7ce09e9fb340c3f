"""Several computations on counts that are slow to read, with one pass serving the next step of each.

A computation runs until it asks for a pass that has not been made. Once all have asked, one pass answers them, and each
starts again with its answers so far. So no thread is needed, but a computation must do the same every time it runs.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from ._block import Block, frozen
from ._counts import Counts
from ._pass import Summary

T = TypeVar("T")

MAX_AT_ONCE = 8  # each may hold a sample of the cells in memory


@dataclass
class _Wanted(BaseException):
    """A pass that a computation waits for."""

    counts: Counts
    function: Callable[..., Any]
    shape: tuple[int, ...] | None
    by_cell: Sequence[np.ndarray]
    least_entries: int = 0


class _Replayed(Counts):
    """Counts whose passes, and those of their views, are answered from a list."""

    def __init__(self, counts: Counts, answers: Iterator[Summary]) -> None:
        vars(self).update(vars(counts))
        self.answers = answers

    def _run(
        self,
        function: Callable[..., Any],
        shape: tuple[int, ...] | None,
        by_cell: Sequence[Any],
        least_entries: int = 0,
    ) -> Summary:
        if (answer := next(self.answers, None)) is None:
            raise _Wanted(self, function, shape, by_cell, least_entries)
        self._depth = np.concatenate(answer.depths)
        return Summary(answer.depths, list(answer.results), copy.copy(answer.total))


def share_passes(counts: Counts, computations: Sequence[Callable[[Counts], T]], *, quick: bool = False) -> list[T]:
    """Return each `computation(counts)`, in as many passes as the longest. In memory, only `quick` reruns pay."""
    if (counts.in_memory and not quick) or len(computations) < 2:
        return [computation(counts) for computation in computations]
    results: dict[int, T] = {}
    answers: dict[int, list[Summary]] = {at: [] for at in range(len(computations))}
    while answers:
        wanted = {}
        for at in list(islice(answers, MAX_AT_ONCE)):
            try:
                results[at] = computations[at](_Replayed(counts, iter(answers[at])))
                del answers[at]
            except _Wanted as request:
                wanted[at] = request.with_traceback(None)
        while wanted:
            mask = next(iter(wanted.values())).counts.mask
            alike = [at for at, request in wanted.items() if np.array_equal(request.counts.mask, mask)]
            for at, answer in zip(
                alike, _answer(counts.with_genes(mask), [wanted.pop(at) for at in alike]), strict=True
            ):
                answers[at].append(answer)
    return [results[at] for at in range(len(computations))]


def _answer(counts: Counts, requests: Sequence[_Wanted]) -> Iterator[Summary]:
    """Make one pass over all the cells that any request is about."""
    members = np.zeros((counts.n_cells, len(requests)), bool)
    for at, request in enumerate(requests):
        members[np.searchsorted(counts.rows, request.counts.rows), at] = True
    counts, members = counts.take(members.any(axis=1)), members[members.any(axis=1)]
    places = np.cumsum(members, axis=0) - 1
    by_cell = [values[places[:, at]] for at, request in enumerate(requests) for values in request.by_cell]
    ends = np.cumsum([math.prod(request.shape or (1,)) for request in requests])
    calls = [(request.function, request.shape, len(request.by_cell)) for request in requests]
    least_entries = max(request.least_entries for request in requests)
    summary = counts._run(partial(_call_each, calls, ends), (ends[-1],), [members, *by_cell], least_entries)
    assert summary.total is not None
    for at, (request, total) in enumerate(zip(requests, np.split(summary.total, ends[:-1]), strict=True)):
        results = [of_block[at] for of_block in summary.results if at in of_block]
        yield Summary([counts.depth[members[:, at]]], results, total.reshape(request.shape) if request.shape else None)


def _call_each(
    calls: Sequence[tuple[Callable[..., Any], tuple[int, ...] | None, int]],
    ends: np.ndarray,
    block: Block,
    totals: np.ndarray,
    members: np.ndarray,
    *by_cell: np.ndarray,
) -> dict[int, Any]:
    results, remaining = {}, iter(by_cell)
    for at, ((function, shape, n_arrays), total) in enumerate(zip(calls, np.split(totals, ends[:-1]), strict=True)):
        own = [values[members[:, at]] for values in islice(remaining, n_arrays)]
        if members[:, at].any():
            results[at] = function(_rows(block, members[:, at]), *([total.reshape(shape)] if shape else []), *own)
    return results


def _rows(block: Block, kept: np.ndarray) -> Block:
    if kept.all():
        return block
    lengths = block.row_lengths()
    entries = np.repeat(kept, lengths)
    indptr = np.append(0, np.cumsum(lengths[kept]))
    return Block(*frozen(indptr, block.indices[entries], block.data[entries], block.depth[kept]))
