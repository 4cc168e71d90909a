"""Lay one call's tables, biases and weights out in the order in which the kernel reads them."""

import numpy as np

from dse.backends.hls.tiled.quantizer import Numbers
from dse.compiler.arithmetic import arithmetic
from dse.compiler.program import Call
from dse.engines.tiled import TiledDesign
from dse.engines.tiled.job import Mode
from dse.engines.tiled.tiling import Share
from dse.graph import Op
from dse.graph.executor.functions import Array


def pack(design: TiledDesign, call: Call, numbers: Numbers) -> Array:
    """Return words, as rows of `lanes` values."""
    value_type = arithmetic(design.precision).value_type
    points = np.concatenate([activation.points for activation in numbers.activations])
    tables = np.repeat(points[:, None], design.lanes, 1).astype(value_type)
    if call.job.scales or call.job.mode is Mode.MAX:
        return tables
    planes, _ = _port_planes(call.job.target.channels, call.cut.outputs)
    # Each has axes (group, output piece, input piece, port, the block's words, lane).
    weights = _weight_words(call, numbers.weights.astype(value_type), planes, design.lanes)
    biases = _bias_words(design, call, numbers.biases, planes).repeat(weights.shape[2], 2)
    return np.concatenate([tables, np.concatenate([biases, weights], 4).reshape(-1, design.lanes)])


def _port_planes(planes: int, share: Share[int]) -> tuple[Array, Array]:
    """Return the planes by (piece, port, place), and whether each is met for the first time."""
    nominal = (
        np.arange(share.pieces * share.ports).reshape(-1, share.ports, 1) * share.planes_per_port
    )
    found = np.minimum(nominal, planes - share.planes_per_port) + np.arange(share.planes_per_port)
    return found, found >= nominal


def _bias_words(design: TiledDesign, call: Call, biases: Array, planes: Array) -> Array:
    types, groups = arithmetic(design.precision), call.job.groups
    padded = _in_planes(biases.reshape(groups, -1), 1, design.lanes).astype(types.wide_type)
    parts = np.ascontiguousarray(padded[:, planes, :, None]).view(types.value_type)
    return parts.swapaxes(-1, -2).reshape(groups, len(planes), 1, planes.shape[1], -1, design.lanes)


def _weight_words(call: Call, weights: Array, planes: Array, lanes: int) -> Array:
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
    words = matrix[:, rows, columns] * is_new.reshape(*columns.shape, 1, 1, 1)
    return np.asarray(words.reshape(job.groups, pieces, len(inputs), ports, -1, lanes))


def _matrix(call: Call, weights: Array, lanes: int) -> Array:
    """Return the weights as (the kernel's group, output channel, input channel, tap)."""
    head, groups = call.layers[0], call.job.groups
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
