"""Put values back where a max pool found its maxima, as SegNet and ENet do."""

from typing import Any

import numpy as np

from dse.importers.onnx.node import OnnxNode, unsupported
from dse.importers.onnx.windows import sweeps
from dse.importers.tracing.arithmetic import combine
from dse.importers.tracing.constant import Constant, derive
from dse.importers.tracing.reductions import reduce
from dse.importers.tracing.tensor import Tensor, as_map
from dse.importers.tracing.windows import WindowAxis

# On their way to the unpooling, PyTorch counts the indices from each channel's start, and back.
RECOUNTING = ("Add", "Sub", "Cast", "Slice", "Reshape", "Flatten", "Unsqueeze")
# Which input holds the values.
UNPOOLING = {"MaxUnpool": 0, "ScatterND": 2, "ScatterElements": 2}


def unpool(pool: OnnxNode, values: Tensor, kind: str, settings: dict[str, Any]) -> Tensor:
    """Return the map that the pool read, with these values at its maxima and zero elsewhere."""
    x, kernel = pool.tensor(), pool.get("kernel_shape")
    tiles = sweeps(pool, kernel) == [WindowAxis(side, side) for side in kernel]
    if not tiles or any(size % side for size, side in zip(x.dims[2:], kernel, strict=True)):
        raise unsupported("undoing a pool whose windows do not tile its input")
    if kind == "MaxUnpool":
        size = settings.get("output_shape")
        is_inverse = (
            settings.get("kernel_shape") == settings.get("strides") == kernel
            and not any(settings.get("pads", ()))
            and (
                size is None or (isinstance(size, Constant) and size.integers[1:] == [*x.dims[1:]])
            )
        )
    else:
        is_inverse = settings.get("reduction", "none") == "none"
    if not is_inverse or pool.get("storage_order"):
        raise unsupported("unpooling with other settings than the pool's")
    _, height, width = shape = as_map(x.dims)
    rows, columns = (1, *kernel)[-2:]
    blocks = (shape.channels, height // rows, rows, width // columns, columns)
    taps = reduce(x.viewing(x.stored(shape), blocks), "argmax", (2, 4), keep_axes=True)
    places = derive(np.arange, [Constant.of(rows * columns)], (rows, 1, columns))
    is_maximum = combine("equal", taps, places)
    return combine("multiply", is_maximum, values.reshaped(taps.dims)).reshaped(x.dims)
