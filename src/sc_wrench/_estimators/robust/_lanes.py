"""Sixteen float32 values as one vector of the processor, which numba does not make of a loop by itself.

Each operation is written in NumPy, which runs when numba is switched off, and then as the LLVM instructions that
kernels use in its place. Those check no bounds.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

if TYPE_CHECKING:
    from collections.abc import Callable

LANES = 16  # one cache line
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


_TYPE = _Lanes("sc_wrench.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def table(columns: np.ndarray) -> np.ndarray:
    """Pad some columns with zeros to `LANES`, in rows that start at cache lines."""
    room = np.zeros((len(columns) + 1) * LANES, np.float32)
    padded = room[-room.ctypes.data % 64 // 4 :][: len(columns) * LANES].reshape(-1, LANES)
    padded[:, : columns.shape[1]] = columns
    return padded


def zeros() -> np.ndarray:
    """Start a sum."""
    return np.zeros(LANES, np.float32)


def load(table: np.ndarray, row: int) -> np.ndarray:
    """Read a row of a table."""
    return table[row]


def store(table: np.ndarray, row: int, vector: np.ndarray) -> None:
    """Write a row of a table."""
    table[row] = vector


def add_times(total: np.ndarray, factor: Any, vector: np.ndarray) -> np.ndarray:
    """Add a multiple of a vector."""
    return total + np.float32(factor) * vector


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.uint64)
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [row])


def _add_times(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    factor = context.cast(builder, arguments[1], signature.args[1], types.float32)
    first = builder.insert_element(_VECTOR(None), factor, ir.IntType(32)(0))
    factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
    return builder.fadd(arguments[0], builder.fmul(factors, arguments[2], flags=["contract"]), flags=["contract"])


def _compile_as(function: Callable[..., Any], typer: Callable[..., Any], generate: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(generate)


_compile_as(zeros, lambda: _TYPE, lambda *_: _VECTOR(None))
_compile_as(load, lambda table, row: _TYPE, lambda *call: call[1].load(_address(*call), align=4))
_compile_as(store, lambda table, row, vector: types.void, lambda *call: call[1].store(call[3][2], _address(*call), 4))
_compile_as(add_times, lambda total, factor, vector: _TYPE, _add_times)
