"""An exponential for kernels, several times faster than the C library's."""

from __future__ import annotations

import math

import numpy as np

from .._jit import kernel

_LOG_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(10, -1, -1))


@kernel
def exp(x: float) -> float:
    """Exponentiate to 12 digits without a library call, so that a loop over it vectorizes."""
    x = min(max(x, -700.0), 700.0)
    twos = np.floor(x * (1 / _LOG_2) + 0.5)
    rest = x - twos * _LOG_2
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)
