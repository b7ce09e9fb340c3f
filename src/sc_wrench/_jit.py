"""The one way that loops are compiled."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
import numba.extending
import numpy as np
from llvmlite import ir
from numba.cpython.unsafe import numbers

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile a serial, cached loop that releases the GIL.

    numba's own threads are avoided: under OpenMP they kill a forked child, and its fallback layer aborts when two
    threads call at once. Sums may be reordered so that they vectorize, but NaN and infinity keep their meaning.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    # numba names a cache file after the function, and renews it only when the function's own file changes.
    function.__qualname__ += f"_{_imports_digest(function.__module__)}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install folder nor the home folder can hold a cache
        return numba.njit(**options)(function)


def instructions(intrinsic: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
    """Give kernels a numba intrinsic, or its `plain` form where numba is switched off."""
    return plain if numba.config.DISABLE_JIT else intrinsic


def _prefetch(_: Any, array: Any, position: Any) -> Any:
    """In a kernel, ask the processor to fetch an item that is needed soon. It may lie beyond the array's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, number = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        address = builder.bitcast(builder.gep(items, [arguments[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        to_read, into_all_caches, as_data = number(0), number(3), number(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, to_read, into_all_caches, as_data])

    return numba.types.void(array, numba.types.uint64), generate


prefetch = instructions(numba.extending.intrinsic(_prefetch), lambda array, position: None)
trailing_zeros = instructions(numbers.trailing_zeros, lambda word: np.bitwise_count(~word & (word - np.uint64(1))))


@cache
def _imports_digest(name: str) -> str:
    """Fingerprint what a module's kernels compile in from other files: kernels, constants and the options above."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for variable, value in sorted(vars(sys.modules[name]).items()):
        origin = value.__name__ if isinstance(value, ModuleType) else ""
        if numba.extending.is_jitted(value):
            origin = value.py_func.__module__
        if isinstance(value, Number):
            digest.update(f"{variable}={value!r}".encode())
        elif origin != name and origin.startswith(f"{__package__}."):
            digest.update(Path(inspect.getfile(sys.modules[origin])).read_bytes() + _imports_digest(origin).encode())
    return digest.hexdigest()[:8]
