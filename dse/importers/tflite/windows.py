"""TFLite convolutions, matrix products, pools and resizing."""

from collections.abc import Sequence

import numpy as np
from tflite import Padding

from dse.graph import Op
from dse.graph.executor.functions import Array
from dse.importers.tflite.node import TfliteNode, operator, refusal
from dse.importers.tracing.matrices import dense, matmul, swap_last
from dse.importers.tracing.movement import rearrange
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST, TO_CHANNELS_LAST, Value
from dse.importers.tracing.windows import WindowAxis, convolve, pool, resize


def _sweeps(node: TfliteNode, kernel: Sequence[int], size: Sequence[int]) -> list[WindowAxis]:
    sweeps = [
        WindowAxis(side, node.get(f"Stride{axis}"), node.get(f"Dilation{axis}Factor", 1) * block)
        for side, axis, block in zip(kernel, "HW", node.block, strict=True)
    ]
    if node.get("Padding") == Padding.VALID:
        return sweeps
    return [sweep.same(each) for sweep, each in zip(sweeps, size, strict=True)]


@operator("CONV_2D", "DEPTHWISE_CONV_2D")
def _conv(node: TfliteNode) -> Value:
    x = node.image()
    weights = node.constant(1).transposed(
        TO_CHANNELS_FIRST if node.kind == "CONV_2D" else (3, 0, 1, 2)
    )
    sweeps, groups = _sweeps(node, weights.dims[2:], x.dims[2:]), x.dims[1] // weights.dims[1]
    return convolve(x, weights, node.optional(2), sweeps, groups).transposed(TO_CHANNELS_LAST)


@operator("TRANSPOSE_CONV")
def _conv_transpose(node: TfliteNode) -> Value:
    x, weights, wanted = (
        node.image(2),
        node.constant(1).transposed(TO_CHANNELS_FIRST),
        node.constant(0),
    )
    size = (wanted.integers if wanted.load else node.outputs[0].dims)[1:3]
    # The padding is that of the convolution that would lead from the output back to the input.
    sweeps = [
        sweep.reaching(inputs, outputs)
        for sweep, inputs, outputs in zip(
            _sweeps(node, weights.dims[2:], size), x.dims[2:], size, strict=True
        )
    ]
    y = convolve(x, weights, node.optional(3), sweeps, 1, Op.CONV_TRANSPOSE)
    return y.transposed(TO_CHANNELS_LAST)


@operator("FULLY_CONNECTED")
def _fully_connected(node: TfliteNode) -> Value:
    x, weights = node.tensor(), node.constant(1)
    outputs, inputs = weights.dims
    rows = x if x.dims[-1] == inputs else x.reshaped((x.size // inputs, inputs))
    y = dense(rows, weights, node.optional(2))
    return y if node.get("KeepNumDims") else y.reshaped((x.size // inputs, outputs))


@operator("BATCH_MATMUL")
def _matmul(node: TfliteNode) -> Value:
    a, b = node.values
    return matmul(swap_last(a) if node.get("AdjX") else a, swap_last(b) if node.get("AdjY") else b)


@operator("MAX_POOL_2D", "AVERAGE_POOL_2D")
def _pool(node: TfliteNode) -> Value:
    x, op = node.image(), Op.MAX_POOL if node.kind == "MAX_POOL_2D" else Op.AVG_POOL
    sweeps = _sweeps(node, (node.get("FilterHeight"), node.get("FilterWidth")), x.dims[2:])
    return pool(op, x, sweeps).transposed(TO_CHANNELS_LAST)


@operator("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def _resize(node: TfliteNode) -> Value:
    x, size = node.image(), node.constant(1).integers
    corners, centres = node.get("AlignCorners"), node.get("HalfPixelCenters")
    mode = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    if node.kind == "RESIZE_BILINEAR":
        if corners and centres:
            raise refusal("AlignCorners", "true beside half_pixel_centers")
        return resize(x, size, "linear", mode).transposed(TO_CHANNELS_LAST)
    y = resize(x, size, "nearest", mode, "round_prefer_ceil" if corners or centres else "floor")
    pairs = list(zip(x.dims[2:], size, strict=True))
    picked, exact = (
        [_nearest(*pair, corners, centres, kind) for pair in pairs] for kind in (np.float32, float)
    )
    # LiteRT's float32 may fall just short of a whole position, and no mode has both flags.
    if (corners and centres) or not all(map(np.array_equal, picked, exact)):
        y = rearrange(
            [x], lambda array: array[..., picked[0][:, None], picked[1]], y.dims, "gather"
        )
    return y.transposed(TO_CHANNELS_LAST)


def _nearest(inputs: int, outputs: int, corners: bool, centres: bool, kind: type) -> Array:
    """Return the input that each output copies, as worked out in one kind of float."""
    ends = int(corners and outputs > 1)
    step = kind(inputs - ends) / kind(outputs - ends)
    positions = (np.arange(outputs, dtype=kind) + kind(centres / 2)) * step
    return np.asarray(positions.astype(float) + corners / 2 + 1e-9, int).clip(0, inputs - 1)
