"""Serial kernels on a pool of threads."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numba
import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

T = TypeVar("T")


def check_n_jobs(n_jobs: int | None) -> None:
    """Refuse what is no number of threads. As in scanpy, -1 means all."""
    if not (n_jobs is None or (isinstance(n_jobs, Integral) and (n_jobs > 0 or n_jobs == -1))):
        raise ValueError(f"`n_jobs` must be a positive number of threads, or None for numba's; got {n_jobs!r}.")


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. Asking numba would start its threading layer, so it is asked only if somebody else has."""
    if n_jobs is not None and n_jobs != -1:
        return n_jobs
    try:
        numba.threading_layer()
    except ValueError:
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


@contextmanager
def meanwhile(work: Callable[[], T], n_jobs: int | None) -> Iterator[Callable[[], T]]:
    """Start `work` beside the caller's own, and give a function that fetches its result. One thread does it then."""
    if thread_count(n_jobs) == 1:
        yield work
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work).result


def run_edges(cumulated_cost: np.ndarray, cost_per_run: int) -> np.ndarray:
    """Cut consecutive items into runs that cost about the same, and return the edges of the runs."""
    return np.append(np.flatnonzero(np.diff(cumulated_cost // cost_per_run, prepend=-1)), len(cumulated_cost))


def over_lines(
    work: Callable[[slice, np.ndarray], T], indptr: np.ndarray, entries_per_run: int, n_jobs: int | None
) -> Iterator[T]:
    """Yield `work(lines, their indptr)` for runs of a sparse matrix's lines, which the data alone decide."""
    runs = list(pairwise(run_edges(indptr[:-1], entries_per_run)))
    return in_threads(lambda run: work(slice(*run), indptr[run[0] : run[1] + 1]), runs, n_jobs)


def in_threads(work: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None = None) -> Iterator[T]:
    """Yield `work(item)` in order, with few results waiting at a time.

    The pool lives for one call, so that it is never carried across a fork.
    """
    n_threads = 1 if len(items) < 2 else min(thread_count(n_jobs), len(items))
    if n_threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        waiting: deque[Future[T]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
