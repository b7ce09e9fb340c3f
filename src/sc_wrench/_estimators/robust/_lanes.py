"""Sixteen float32 values as one vector of the processor, for kernels in which numba does not find that form itself.

Nothing here checks bounds. A table is a C-ordered float32 array, taken as consecutive rows of `LANES` values.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

if TYPE_CHECKING:
    from collections.abc import Callable

LANES = 16  # one cache line
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _Lanes(types.Type):
    pass


_TYPE = _Lanes("sc_wrench.lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def blank(n_rows: int, width: int = LANES) -> np.ndarray:
    """Allocate a table of zeros whose rows start at cache lines."""
    room = np.zeros(n_rows * width + LANES, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: n_rows * width].reshape(n_rows, width)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(table.data, _VECTOR.as_pointer()), [arguments[1]])


@_intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """Read a row of a table."""
    return _TYPE(table, types.uint64), lambda *call: call[1].load(_address(*call), align=4)


@_intrinsic
def store(_: Any, table: Any, row: Any, value: Any) -> Any:
    """Write a row of a table."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(table, types.uint64, _TYPE), generate


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    """Put one number into every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _TYPE(types.float32), generate


def _lane_by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return _TYPE(_TYPE, _TYPE), lambda context, builder, signature, arguments: build(builder, *arguments)

    return _intrinsic(typed)


# Only a product may fuse with a sum: the order of the additions is the kernel's to choose.
plus = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
times = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
least = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
