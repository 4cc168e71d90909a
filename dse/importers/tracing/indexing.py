"""Read and write a tensor at constant indices."""

import numpy as np

from dse.files.errors import InputError
from dse.graph.executor.functions import Array
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.movement import rearrange, replaced
from dse.importers.tracing.tensor import Tensor, Value


def _within(indices: Array, size: int) -> Array:
    """Return the indices counted from the axis's start."""
    if np.any((indices < -size) | (indices >= size)):
        raise InputError(f"an index lies outside an axis of {size}. Check the input's size.")
    return np.asarray(indices.astype(int) % size)


def _points(x: Tensor, indices: Constant) -> tuple[Array, ...]:
    """The last axis of the indices holds a place along each of the first axes."""
    return tuple(_within(indices.value[..., at], x.dims[at]) for at in range(indices.dims[-1]))


def gather(x: Value, indices: Constant, axis: int) -> Value:
    dims = replaced(x.dims, axis, *indices.dims)
    picked = _within(indices.value.ravel(), x.dims[axis])
    if isinstance(x, Constant):
        return x.moved(lambda array: array.take(picked, axis), dims)
    steps = np.diff(picked) if len(picked) > 1 else np.ones(1, int)
    if steps.min() == steps.max() != 0:
        return x.sliced(axis, range(picked[0], picked[-1] + steps[0], steps[0])).reshaped(dims)
    return rearrange([x], lambda array: array.take(picked, axis), dims, "gather")


def gather_elements(x: Tensor, indices: Constant, axis: int) -> Tensor:
    picked = _within(indices.value, x.dims[axis])
    places = list(np.indices(indices.dims, sparse=True))
    places[axis] = picked
    return rearrange([x], lambda array: array[tuple(places)], indices.dims, "gather")


def gather_points(x: Tensor, indices: Constant) -> Tensor:
    places = _points(x, indices)
    dims = indices.dims[:-1] + x.dims[len(places) :]
    return rearrange([x], lambda array: array[places], dims, "gather")


def scatter_points(x: Tensor, indices: Constant, updates: Tensor) -> Tensor:
    places = _points(x, indices)

    def assign(target: Array, values: Array) -> Array:
        target[places] = values
        return target

    return rearrange([x, updates], assign, x.dims, "scatter")
