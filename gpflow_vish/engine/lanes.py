"""
A number type for compiled loops that holds one float64 for each of several rows.

Code that is written for one row then serves `WIDTH` of them, in the processor's vector registers.
Numba's own vectoriser keeps every partial result in memory, and checks each short loop for overlap.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

WIDTH = 16
"""Four AVX2 registers: enough independent sums to hide the latency of each addition."""

Lanes = Any
"""In annotations: such a number, or an array of them."""


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
_FLOATS, _INTEGERS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64)))


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _view(_: Any, array: types.Array) -> Any:
    result = types.Array(_LANES, array.ndim - 1, "C", aligned=False)

    def build(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> ir.Value:
        whole = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(result)(context, builder)
        shape, strides = (
            cgutils.unpack_tuple(builder, t)[:-1] for t in (whole.shape, whole.strides)
        )
        data = builder.bitcast(whole.data, view.data.type)
        context.populate_array(
            view, data=data, shape=shape, strides=strides, itemsize=8 * WIDTH, meminfo=whole.meminfo
        )
        context.nrt.incref(builder, result, view._getvalue())
        return view._getvalue()

    return (result(array), build) if (array.dtype, array.layout) == (types.float64, "C") else None


lanes: Any = intrinsic(_view)
"""In compiled code, a view [...] of a C array of floats [..., WIDTH]."""


def _as_lanes(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    """A plain number goes to every lane."""
    if kind == _LANES:
        return value
    number, zero = context.cast(builder, value, kind, types.float64), ir.IntType(32)(0)
    first = builder.insert_element(_FLOATS(None), number, zero)
    return builder.shuffle_vector(first, first, ir.VectorType(zero.type, WIDTH)(None))


def _define(function: Callable, build: Callable, *signatures: tuple) -> None:
    """Have `function` take these arguments, with `build(builder, *lanes)` for its instructions."""

    def result(first: types.Type, second: types.Type | None = None) -> types.Type | None:
        is_known = any(all(map(isinstance, (first, second), kinds)) for kinds in signatures)
        return _LANES if is_known else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    type_callable(function)(lambda _: result)
    for kinds in signatures:
        lower_builtin(function, *kinds)(lower)


def _llvm(name: str) -> Callable:
    def build(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, [x])

    return build


def _choice(comparison: str) -> Callable:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _power_of_two(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    """Adding 2^52 leaves the biased exponent in the lowest bits, from where it moves into place."""
    bits = builder.bitcast(builder.fadd(whole, _FLOATS([2.0**52 + 1023] * WIDTH)), _INTEGERS)
    return builder.bitcast(builder.shl(bits, _INTEGERS([52] * WIDTH)), _FLOATS)


# Compiled code calls these with lanes. Their bodies say what each lane then gets.


def every(value: float) -> Lanes:
    """The same number in every lane."""
    return np.full(WIDTH, value)


def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


def floor(x: Lanes) -> Lanes:
    return np.floor(x)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    return np.minimum(a, b)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


def power_of_two(whole: Lanes) -> Lanes:
    """For whole numbers from -1022 to 1023."""
    return np.exp2(whole)


_ONE = (_LanesType,)
_TWO = (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)

_define(every, lambda _, x: x, (types.Number,))
_define(sqrt, _llvm("sqrt"), _ONE)
_define(floor, _llvm("floor"), _ONE)
_define(power_of_two, _power_of_two, _ONE)
_define(operator.neg, ir.IRBuilder.fneg, _ONE)
_define(minimum, _choice("<"), *_TWO)
_define(maximum, _choice(">"), *_TWO)
_define(operator.truediv, ir.IRBuilder.fdiv, *_TWO)
for _name in "add", "sub", "mul":
    for _prefix in "", "i":  # Such as a + b, and a += b.
        _define(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, f"f{_name}"), *_TWO)
