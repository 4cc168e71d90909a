"""Operators that only move values."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from dse.files.errors import InputError
from dse.graph import Op, Parameters, Window
from dse.graph.executor.functions import Array
from dse.importers.tracing.arithmetic import combine
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.layout import Dims
from dse.importers.tracing.tensor import Tensor, Value, as_map


def replaced(dims: Dims, axis: int, *sizes: int) -> Dims:
    axis = range(len(dims))[axis]
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def rearrange(
    parts: Sequence[Tensor], move: Callable[..., Array], dims: Dims, function: str, **fields: Any
) -> Tensor:
    """Append the layer that does to the parts' values what `move` does to arrays."""
    first = parts[0]
    order = first.image_order if len(dims) == len(first.dims) else tuple(range(len(dims)))
    shape = as_map([dims[axis] for axis in order])
    sources = {part.source.name: part.source for part in parts}
    sizes = (layer.output_shape.size for layer in sources.values())
    starts = dict(zip(sources, accumulate(sizes, initial=0), strict=False))

    def index() -> Parameters:
        moved = move(*(part.layout.positions() + starts[part.source.name] for part in parts))
        return {"index": moved.reshape(dims).transpose(order).reshape(shape)}

    layer = first.trace.add(
        Op.REARRANGE, list(sources.values()), shape, function=function, parameters=index, **fields
    )
    return first.viewing(layer, dims, order)


def reshape(x: Value, target: Sequence[int]) -> Value:
    """One size may be -1, for whatever is left, and the first may count the file's batch."""
    if isinstance(x, Tensor) and target and target[0] % (batch := x.trace.batch) == 0:
        is_open = -1 in target and x.dims[:1] == (1,)
        if is_open or prod(target) == x.size * batch:
            target = [target[0] // batch, *target[1:]]
    return x.reshaped(completed(target, x.size))


def completed(target: Sequence[int], values: int) -> Dims:
    """Return the sizes with whatever is left of that many values in place of -1."""
    known = prod(size for size in target if size != -1)
    return tuple(values // known if size == -1 else size for size in target)


def channels_to_front(x: Value) -> Value:
    """Move the last axis to just after the first."""
    last = len(x.dims) - 1
    return x.transposed((0, last, *range(1, last)))


def channels_to_end(x: Tensor) -> Tensor:
    return x.transposed((0, *range(2, len(x.dims)), 1))


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    """Without axes, drop every axis of size 1."""
    dropped = {range(len(x.dims))[axis] for axis in axes}
    kept = (n for axis, n in enumerate(x.dims) if (axis not in dropped if axes else n != 1))
    return x.reshaped(list(kept))


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    dims = list(x.dims)
    for axis in sorted(axis % (len(x.dims) + len(axes)) for axis in axes):
        dims.insert(axis, 1)
    return x.reshaped(dims)


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    if sum(sizes) != x.dims[axis]:
        raise InputError(f"cannot split {x.dims[axis]} into {list(sizes)}. Check the input's size.")
    return [x.sliced(axis, range(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]


def tile(x: Tensor, repeats: Sequence[int]) -> Tensor:
    pairs = list(zip(repeats, x.dims, strict=True))
    spaced = x.reshaped([size for _, each in pairs for size in (1, each)])
    repeated = spaced.expanded(tuple(size for pair in pairs for size in pair))
    return repeated.reshaped([prod(pair) for pair in pairs])


def concat(parts: Sequence[Value], axis: int) -> Value:
    parts = [part for part in parts if part.size] or parts[:1]
    if len({replaced(part.dims, axis) for part in parts}) > 1:
        shapes = " and ".join(str(part.dims) for part in parts)
        raise InputError(f"cannot join {shapes} along axis {axis}. Check the input's size.")
    dims = replaced(parts[0].dims, axis, sum(part.dims[axis] for part in parts))
    tensors = [part for part in parts if isinstance(part, Tensor)]
    constants = [part for part in parts if isinstance(part, Constant)]
    if len(parts) == 1:
        return parts[0]
    if not tensors:
        return derive(lambda *arrays: np.concatenate(arrays, axis), constants, dims)
    if not constants and (joined := _concat_channels(tensors, axis % len(dims), dims)):
        return joined

    def joiner(kind: type, filler: int) -> Callable[..., Array]:
        """Join arrays that stand for the parts of one kind, and fill the others' places."""

        def join(*arrays: Array) -> Array:
            given = iter(arrays)
            pieces = [
                next(given) if isinstance(p, kind) else np.full(p.dims, filler) for p in parts
            ]
            return np.concatenate(pieces, axis)

        return join

    moved = rearrange(tensors, joiner(Tensor, -1), dims, "concat")
    return (
        combine("add", moved, derive(joiner(Constant, 0), constants, dims)) if constants else moved
    )


def _concat_channels(parts: Sequence[Tensor], axis: int, dims: Dims) -> Tensor | None:
    """Return a CONCAT layer if one step along the axis is a whole channel of some part."""
    pixels = prod(dims) // dims[axis]
    for lead in parts:
        strides = [run.stride for run in lead.layout.axes[axis]]
        if lead.shape.pixels == pixels and all(stride % pixels == 0 for stride in strides):
            order = (axis, *(other for other in lead.layout.order if other != axis))
            layers = [
                part.transposed(order).stored(lead.shape._replace(channels=part.dims[axis]))
                for part in parts
            ]
            shape = lead.shape._replace(channels=dims[axis])
            return lead.viewing(lead.trace.add(Op.CONCAT, layers, shape), dims, order)
    return None


def pad(
    x: Tensor, widths: Sequence[tuple[int, int]], mode: Any = "constant", fill: float = 0
) -> Tensor:
    """Add (before, after) elements on each axis, as `numpy.pad` does; negative widths crop."""
    for axis, (before, after) in enumerate(widths):
        if max(-before, 0) + max(-after, 0) >= x.dims[axis]:
            raise InputError(f"it crops all of an axis of {x.dims[axis]}. Check the input's size.")
        x = x.sliced(axis, range(max(-before, 0), x.dims[axis] + min(after, 0)))
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    dims = tuple(size + sum(ends) for size, ends in zip(x.dims, added, strict=True))
    if dims == x.dims:
        return x
    if mode != "constant":
        return rearrange([x], lambda array: np.pad(array, added, mode), dims, f"{mode}_pad")
    order = x.image_order
    if len(dims) in (3, 4) and dims[0] == 1 and added[order[1]] == (0, 0):
        image = x.transposed(order)
        corner = (0, *(added[axis][0] for axis in order[2:]))[-2:]
        layer = x.trace.add(
            Op.REARRANGE,
            [image.stored(as_map(image.dims))],
            as_map([dims[axis] for axis in order]),
            function="pad",
            window=Window(padding=(corner[0], corner[1])),
            coefficients=(fill,),
        )
        return x.viewing(layer, dims, order)
    return rearrange(
        [x],
        lambda array: np.pad(array, added, constant_values=-1),
        dims,
        "constant_pad",
        coefficients=(fill,),
    )


def depth_to_space(x: Tensor, block: int, blocks_first: bool = True) -> Tensor:
    _, channels, height, width = x.dims
    channels //= block**2
    if blocks_first:
        moved = x.reshaped((block, block, channels, height, width)).transposed((2, 3, 0, 4, 1))
    else:
        moved = x.reshaped((channels, block, block, height, width)).transposed((0, 3, 1, 4, 2))
    dims = (1, channels, height * block, width * block)
    return x.viewing(moved.stored(as_map(dims)), dims)


def space_to_depth(x: Tensor, block: int, blocks_first: bool = True) -> Tensor:
    channels, height, width = x.dims[1], x.dims[2] // block, x.dims[3] // block
    order = (2, 4, 0, 1, 3) if blocks_first else (0, 2, 4, 1, 3)
    moved = x.reshaped((channels, height, block, width, block)).transposed(order)
    dims = (1, channels * block**2, height, width)
    return x.viewing(moved.stored(as_map(dims)), dims)
