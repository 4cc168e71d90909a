"""Matrix products."""

from math import prod

import numpy as np

from dse.files.errors import InputError
from dse.graph import Op, Shape
from dse.importers.tracing.arithmetic import as_tensor, whole
from dse.importers.tracing.constant import Constant, broadcast, derive, weight_parameters
from dse.importers.tracing.tensor import Tensor, Value


def dense(x: Tensor, weights: Constant, bias: Constant | None = None) -> Tensor:
    """Multiply the last axis by (out, in) weights."""
    outputs, inputs = weights.dims
    if x.dims[-1] != inputs:
        raise InputError(
            f"its weights take {inputs} values, not {x.dims[-1]}. Check the input's size."
        )
    last = len(x.dims) - 1
    order = (last, *(axis for axis in x.layout.order if axis != last))
    if x.size == inputs:
        # Reordering the weights' columns spares reordering the input.
        x = whole(x)
        source, shape, layout = x.source, Shape(outputs), x.layout
        if not layout.is_contiguous:
            weights = weights.moved(
                lambda array: array.take(np.argsort(layout.positions(), None), 1), weights.dims
            )
    else:
        fits = (x.shape.channels, x.shape.size) == (inputs, x.size)
        source = x.transposed(order).stored(x.shape if fits else Shape(inputs, 1, x.size // inputs))
        shape = source.output_shape._replace(channels=outputs)
    x.trace.bits.update(filter(None, [weights.bits]))
    loader = weight_parameters(weights, bias)
    layer = x.trace.add(Op.DENSE, [source], shape, parameters=loader)
    return x.viewing(layer, (*x.dims[:-1], outputs), order)


def swap_last(x: Value) -> Value:
    """Transpose each matrix; a vector stays as it is."""
    axes = list(range(len(x.dims)))
    return x.transposed(axes[:-2] + axes[-2:][::-1])


def matmul(a: Value, b: Value, bias: Constant | None = None) -> Value:
    """Multiply as `numpy.matmul` does. A bias needs constant weights on the right."""
    if len(b.dims) == 1:
        product = matmul(a, b.reshaped((*b.dims, 1)))
        return product.reshaped(product.dims[:-1])
    if len(a.dims) == 1:
        product = matmul(a.reshaped((1, *a.dims)), b, bias)
        return product.reshaped(product.dims[:-2] + product.dims[-1:])
    batch = broadcast(a.dims[:-2], b.dims[:-2])
    dims = (*batch, a.dims[-2], b.dims[-1])
    if isinstance(a, Constant):
        if isinstance(b, Constant):
            return derive(np.matmul, [a, b], dims)
        return swap_last(matmul(swap_last(b), swap_last(a)))
    if isinstance(b, Constant) and prod(b.dims[:-2]) == 1:
        return dense(a, b.reshaped(b.dims[-2:]).transposed((1, 0)), bias).reshaped(dims)
    if isinstance(b, Constant):
        b = as_tensor(b, a)
    if a.dims[-1] != b.dims[-2]:
        raise InputError(f"cannot multiply {a.dims} by {b.dims}. Check the input's size.")
    operands = [
        x.expanded(batch + x.dims[-2:]).stored(Shape(prod(batch), *x.dims[-2:])) for x in (a, b)
    ]
    return a.viewing(a.trace.add(Op.MATMUL, operands, Shape(prod(batch), *dims[-2:])), dims)


def contract(a: Value, b: Value, left: str, right: str, result: str) -> Value:
    """Multiply as `numpy.einsum` does, given the letters of each operand and of the result."""
    sizes = dict(zip(left + right, a.dims + b.dims, strict=True))
    batch = [axis for axis in left if axis in right and axis in result]
    inner = [axis for axis in left if axis not in result]
    rows = [axis for axis in left if axis not in right]
    columns = [axis for axis in right if axis not in left]

    def matrices(x: Value, letters: str, *groups: list[str]) -> Value:
        ordered = x.transposed([letters.index(axis) for group in groups for axis in group])
        return ordered.reshaped([prod(sizes[axis] for axis in group) for group in groups])

    y = matmul(matrices(a, left, batch, rows, inner), matrices(b, right, batch, inner, columns))
    axes = batch + rows + columns
    return y.reshaped([sizes[axis] for axis in axes]).transposed(list(map(axes.index, result)))
