"""Serial kernels on a pool of threads."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import numba

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

T = TypeVar("T")


def in_threads(work: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None = None) -> Iterator[T]:
    """Yield `work(item)` in order, with few results waiting at a time.

    The pool lives for one call, so that it is never carried across a fork.
    """
    n_threads = 1 if len(items) < 2 else min(numba.get_num_threads() if n_jobs in (None, -1) else n_jobs, len(items))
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
