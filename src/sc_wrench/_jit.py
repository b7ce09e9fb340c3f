"""The one way that loops are compiled."""

from collections.abc import Callable
from typing import TypeVar

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a serial, cached loop that releases the GIL.

    numba's own threads are avoided: under OpenMP they kill a forked child, and its fallback layer aborts when two
    threads call at once. Sums may be reordered so that they vectorize, but NaN and infinity keep their meaning.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install folder nor the home folder can hold a cache
        return numba.njit(**options)(function)
