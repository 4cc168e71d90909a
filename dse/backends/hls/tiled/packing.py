"""Lay one call's tables, constants and weights out in the order in which the kernel reads them."""

import numpy as np

from dse.backends.hls.tiled.accelerator import Accelerator, Call
from dse.compiler.arithmetic import OperationNumbers
from dse.engines.tiled import TiledDesign
from dse.engines.tiled.job import Mode
from dse.engines.tiled.tiling import Share
from dse.engines.tiled.transfers import constant_words
from dse.graph import Op
from dse.graph.executor.functions import Array


def pack(accelerator: Accelerator, call: Call, numbers: OperationNumbers) -> list[Array]:
    """Return arrays of words, each word being `lanes` values."""
    design = accelerator.design
    value_type = np.dtype(f"<{'f' if design.is_float else 'i'}{design.precision.bytes}")
    points = np.concatenate([activation.points for activation in numbers.activations])
    tables = np.repeat(points[:, None], design.lanes, 1).astype(value_type)
    words = [tables, _constant_words(design, call.job.groups, numbers, value_type)]
    if call.job.scales or call.job.mode is Mode.MAX:
        return words
    planes, _ = _port_planes(call.job.target.channels, call.cut.outputs)
    weights = accelerator.stored_weights(call, numbers.weights).astype(value_type, copy=False)
    return [*words, _weight_words(call, weights, planes, design.lanes)]


def _port_planes(planes: int, share: Share[int]) -> tuple[Array, Array]:
    """Return the planes by (piece, port, place), and whether each is met for the first time."""
    nominal = (
        np.arange(share.pieces * share.ports).reshape(-1, share.ports, 1) * share.planes_per_port
    )
    found = np.minimum(nominal, planes - share.planes_per_port) + np.arange(share.planes_per_port)
    return found, found >= nominal


def _constant_words(
    design: TiledDesign, groups: int, numbers: OperationNumbers, value_type: np.dtype[np.generic]
) -> Array:
    """Return (group, plane, word, lane). A constant wider than a lane comes lowest part first."""
    fields = (numbers.biases, numbers.shifts, numbers.multipliers, numbers.negative_multipliers)
    whole_type = "<f4" if design.is_float else "<i8"
    parts = [
        field.astype(whole_type)[:, None].view(value_type)[:, :count]
        for field, count in zip(fields, constant_words(design), strict=False)
    ]
    by_channel = np.concatenate(parts, 1).reshape(groups, len(numbers.biases) // groups, -1)
    return _in_planes(by_channel, 1, design.lanes).swapaxes(2, 3)


def _weight_words(call: Call, weights: Array, planes: Array, lanes: int) -> Array:
    """Return (group, output piece, input piece, port, the block's words, lane)."""
    job, (pieces, ports, _) = call.job, planes.shape
    if job.mode is Mode.DEPTHWISE:
        taps = np.broadcast_to(
            weights.reshape(len(weights), -1), (len(weights), int(job.weight_taps))
        )
        words = _in_planes(taps, 0, lanes)[planes].swapaxes(-1, -2)
        return words.reshape(1, pieces, 1, ports, -1, lanes)
    inputs, is_new = _port_planes(job.source.channels, call.cut.inputs)
    # To (group, output plane, input plane, input lane, tap, output lane).
    matrix = np.moveaxis(
        _in_planes(_in_planes(_matrix(call, weights, lanes), 2, lanes), 1, lanes), 2, -1
    )
    rows, columns = planes[:, None, :, :, None], inputs.reshape(len(inputs), 1, 1, -1)
    # A plane that an edge piece meets again must not be summed twice.
    words = matrix[:, rows, columns]
    words *= is_new.reshape(*columns.shape, 1, 1, 1)
    return np.asarray(words.reshape(job.groups, pieces, len(inputs), ports, -1, lanes))


def _matrix(call: Call, weights: Array, lanes: int) -> Array:
    """Return the weights as (the kernel's group, output channel, input channel, tap)."""
    head, groups = call.operation.head, call.job.groups
    if head.op is Op.DENSE:
        # The kernel reads a flattened map word by word: plane, then pixel, then lane.
        pixels = head.input_shape.pixels // head.output_shape.pixels
        by_pixel = _in_planes(weights.reshape(len(weights), -1, pixels), 1, lanes)
        return by_pixel.swapaxes(2, 3).reshape(1, len(weights), -1, 1)
    joined = head.groups // groups
    parts = weights.reshape(groups, joined, -1, weights.shape[1], int(call.job.weight_taps))
    _, _, outputs, inputs, taps = parts.shape
    matrix = np.zeros((groups, joined, outputs, joined, inputs, taps), weights.dtype)
    for index in range(joined):
        matrix[:, index, :, index] = parts[:, index]
    return matrix.reshape(groups, joined * outputs, joined * inputs, taps)


def _in_planes(array: Array, axis: int, lanes: int) -> Array:
    """Split an axis of channels into planes and lanes, filling the last plane with zeros."""
    padding = [(0, -size % lanes * (index == axis)) for index, size in enumerate(array.shape)]
    return np.pad(array, padding).reshape(*array.shape[:axis], -1, lanes, *array.shape[axis + 1 :])
