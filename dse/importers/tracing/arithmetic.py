"""Operators that work value by value."""

from dataclasses import replace
from math import inf
from typing import overload

import numpy as np
from numpy.typing import DTypeLike

from dse.graph import Op, Shape
from dse.graph.executor import functions
from dse.importers.tracing.constant import Constant, broadcast, derive, parameters
from dse.importers.tracing.layout import Layout
from dse.importers.tracing.tensor import Tensor, Value

_SYMMETRIC = ("add", "multiply", "max", "min", "equal")
_COUNTING = ("argmax", "argmin", "argtop", "floor", "ceil", "round", "greater", "less", "equal")
_MIRRORED = {"greater": "less", "less": "greater"} | {name: name for name in _SYMMETRIC}


def whole(x: Tensor) -> Tensor:
    return x if x.is_whole else x.settled()


@overload
def activate(x: Tensor, function: str, *coefficients: float) -> Tensor: ...
@overload
def activate(x: Value, function: str, *coefficients: float) -> Value: ...
def activate(x: Value, function: str, *coefficients: float) -> Value:
    if isinstance(x, Constant):
        return derive(lambda array: functions.activate(function, array, coefficients), [x])
    if (function, coefficients) == ("clip", (0, inf)):
        function, coefficients = "relu", ()
    return whole(x).then(Op.ACTIVATION, function=function, coefficients=coefficients)


def _aligned(operand: Layout, lead: Tensor) -> Layout | None:
    """Return the operand as a C x H x W that broadcasts over the settled lead's layer."""
    layout = operand.expanded(lead.dims).transposed(lead.layout.order).reshaped(lead.shape)
    return layout and layout.without_repeats()


def aligned_constant(constant: Constant, lead: Tensor) -> Constant:
    """Return the constant as a C x H x W that broadcasts over the settled lead's layer."""
    packed = Layout.packed(constant.dims)
    layout = _aligned(packed, lead) or packed.expanded(lead.dims).transposed(lead.layout.order)
    dims = lead.shape if len(layout.dims) != 3 or np.prod(layout.dims) == lead.size else layout.dims
    return derive(lambda array: array.ravel()[layout.positions()], [constant], dims, np.float32)


def affine(x: Tensor, scale: Constant, bias: Constant) -> Tensor:
    """Return x * scale + bias: a batch norm if they vary with the channel alone."""
    numbers = (scale.number, bias.number)
    if numbers == (1, 0):
        return x
    x = whole(x) if scale.size == bias.size == 1 else x.settled()
    aligned = {
        name: constant.reshaped((1, 1, 1)) if constant.size == 1 else aligned_constant(constant, x)
        for name, constant in (("scale", scale), ("bias", bias))
    }
    if all(constant.dims[1:] == (1, 1) for constant in aligned.values()):
        channels = (x.shape.channels,)
        vectors = {
            name: derive(lambda array: np.broadcast_to(array.ravel(), channels), [each], channels)
            for name, each in aligned.items()
        }
        uniform = () if None in numbers else numbers
        return x.then(Op.BATCH_NORM, coefficients=uniform, parameters=parameters(**vectors))
    for function, constant, neutral in (("multiply", scale, 1), ("add", bias, 0)):
        if constant.number != neutral:
            x = _elementwise(function, x, constant)
    return x


def _elementwise(function: str, x: Tensor, constant: Constant) -> Tensor:
    x = x.settled()
    loader = parameters(constant=aligned_constant(constant, x))
    return x.then(Op.ELEMENTWISE, function=function, parameters=loader)


def _with_constant(function: str, x: Tensor, constant: Constant) -> Value:
    one, zero, number = Constant.of(1.0), Constant.of(0.0), constant.number
    match function:
        case "add":
            return affine(x, one, constant)
        case "subtract":
            return affine(x, one, derive(lambda array: -1.0 * array, [constant], dtype=float))
        case "multiply":
            return affine(x, constant, zero)
        case "divide":
            return affine(x, derive(lambda array: 1 / array, [constant], dtype=float), zero)
        case "max" if number is not None:
            return activate(x, "clip", number, inf)
        case "min" if number is not None:
            return activate(x, "clip", -inf, number)
        case "power" if number is not None:
            return activate(x, "power", number)
        case "prelu" if number is not None:
            return activate(x, "leaky_relu", number)
    return _elementwise(function, x, constant)


def _constant_first(function: str, constant: Constant, x: Tensor) -> Value:
    match function:
        case "subtract":
            return affine(x, Constant.of(-1.0), constant)
        case "divide":
            return combine("multiply", activate(x, "power", -1), constant)
        case "power":
            return activate(combine("multiply", x, activate(constant, "log")), "exp")
    return _with_constant(_MIRRORED[function], x, constant)


def _of_tensors(function: str, a: Tensor, b: Tensor) -> Tensor:
    op = {"add": Op.ADD, "multiply": Op.MULTIPLY}.get(function, Op.ELEMENTWISE)
    name = function if op is Op.ELEMENTWISE else ""
    if a.is_whole and (a.layout, a.shape) == (b.layout, b.shape):
        return a.then(op, b.source, function=name)
    a = a.settled()
    if layout := _aligned(b.layout, a):
        other = replace(b, layout=layout).stored(Shape(*layout.dims))
    else:
        other = b.expanded(a.dims).transposed(a.layout.order).stored(a.shape)
    return a.then(op, other, function=name)


@overload
def combine(function: str, a: Tensor, b: Value) -> Tensor: ...
@overload
def combine(function: str, a: Value, b: Value) -> Value: ...
def combine(function: str, a: Value, b: Value) -> Value:
    """Apply one of the reference's `BINARY` functions to operands that broadcast."""
    dims = broadcast(a.dims, b.dims)
    if isinstance(a, Constant):
        if isinstance(b, Constant):
            return derive(functions.BINARY[function], [a, b])
        return _constant_first(function, a, b.expanded(dims))
    if isinstance(b, Constant):
        return _with_constant(function, a.expanded(dims), b)
    if a.size < b.size and function in _MIRRORED:
        function, a, b = _MIRRORED[function], b, a
    return _of_tensors(function, a.expanded(dims), b)


def cast(x: Value, dtype: DTypeLike) -> Value:
    """Tensors have no types, so a cast does to the values what the type would."""
    if isinstance(x, Constant):
        return derive(np.asarray, [x], dtype=dtype)
    is_whole_already = x.source.function in _COUNTING or x.source.op in (Op.INPUT, Op.QUANTIZE)
    return activate(x, "trunc") if np.issubdtype(dtype, np.integer) and not is_whole_already else x


def negated(condition: Value) -> Value:
    return combine("subtract", Constant.of(1.0), condition)


def choose(condition: Value, chosen: Value, other: Value) -> Value:
    """Select by multiplying. An infinite constant becomes a huge one, which zero can cancel."""
    a, b = (derive(np.nan_to_num, [x]) if isinstance(x, Constant) else x for x in (chosen, other))
    parts = combine("multiply", a, condition), combine("multiply", b, negated(condition))
    return combine("add", *parts)
