"""Operators that work along some axes: reductions and normalisations."""

from collections.abc import Iterable
from math import prod

from dse.files.errors import InputError
from dse.graph import Op, Shape, Window
from dse.importers.tracing.layout import Dims
from dse.importers.tracing.tensor import Tensor, as_map

_POOLS = {"mean": Op.AVG_POOL, "max": Op.MAX_POOL}


def _grouped(x: Tensor, axes: set[int]) -> tuple[Tensor, Dims, tuple[int, int, int]]:
    """Store x so that the axes lie together; return it, its order and (outer, axis, inner)."""
    x = x.settled()
    order = x.layout.order
    start = next((at for at, axis in enumerate(order) if axis in axes and x.dims[axis] > 1), 0)
    outer = [axis for axis in order[:start] if axis not in axes]
    middle = [axis for axis in order if axis in axes]
    inner = [axis for axis in order[start:] if axis not in axes]
    order = (*outer, *middle, *inner)
    view = Shape(*(prod(x.dims[axis] for axis in part) for part in (outer, middle, inner)))
    ordered = x.transposed(order)
    layer = x.source if ordered.layout.is_contiguous else ordered.stored(view)
    return x.viewing(layer, x.dims, order), order, (view[0], view[1], view[2])


def _positive(x: Tensor, axes: Iterable[int]) -> set[int]:
    return {range(len(x.dims))[axis] for axis in axes}


def normalize(x: Tensor, function: str, axes: Iterable[int], *coefficients: float) -> Tensor:
    x, _, view = _grouped(x, _positive(x, axes))
    return x.then(Op.NORMALIZE, function=function, view=view, coefficients=coefficients)


def reduce(
    x: Tensor, function: str, axes: Iterable[int], keep_axes: bool, count: int = 0
) -> Tensor:
    """`count` is how many values the functions "top" and "argtop" keep."""
    reduced = _positive(x, axes)
    x, order, view = _grouped(x, reduced)
    if not 0 <= count <= view[1]:
        raise InputError(
            f"cannot take the best {count} of {view[1]} values. Check the input's size."
        )
    dims = [count or 1 if axis in reduced else size for axis, size in enumerate(x.dims)]
    channels, height, width = x.shape
    if function in _POOLS and view[1] == 1:
        layer = x.source
    elif function in _POOLS and view == (channels, height * width, 1):
        window = Window((height, width))
        layer = x.trace.add(_POOLS[function], [x.source], Shape(channels), window=window)
    else:
        shape = as_map([dims[axis] for axis in order if dims[axis] > 1])
        for axis, size in enumerate(x.shape):
            if view == (prod(x.shape[:axis]), size, prod(x.shape[axis + 1 :])):
                shape = Shape._make((*x.shape[:axis], count or 1, *x.shape[axis + 1 :]))
        coefficients = (count,) if count else ()
        layer = x.trace.add(
            Op.REDUCE, [x.source], shape, function=function, view=view, coefficients=coefficients
        )
    y = x.viewing(layer, dims, order)
    return y if keep_axes else y.reshaped([n for axis, n in enumerate(dims) if axis not in reduced])
