"""Lay maps, weights and the store's constants out in the order in which the core reads them."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dse.compiler.arithmetic import OperationNumbers
from dse.compiler.operations import Operation
from dse.engines.core.hardware import PART_WINDOW, CoreHardware, split_kernels
from dse.engines.core.tiling import Channels, Tiling
from dse.engines.tiled.job import Mode
from dse.graph import Op

Integers = NDArray[np.integer[Any]]


def to_planes(values: Integers, design: CoreHardware) -> bytes:
    """Return a C x H x W map as planes, in which a word holds one pixel of `lanes` channels."""
    planes = padded(values, 0, design.lanes).reshape(-1, design.lanes, values[0].size)
    return _as_words(planes.astype(_value_type(design), copy=False).swapaxes(1, 2)).tobytes()


def first_planes(channels: Channels, planes: int, shares: int = 1) -> Integers:
    """Return where each piece starts, if that many lie side by side. The last moves inwards."""
    size = shares * int(channels.planes)
    return np.minimum(np.arange(int(channels.pieces)) * size, planes - size)


def packed_weights(
    operation: Operation, numbers: OperationNumbers, cut: Tiling
) -> Iterator[Integers]:
    """Yield contiguous spans of weights, by group, output piece, input piece and port."""
    design, job = cut.design, cut.job
    outputs = _piece_channels(cut.outputs, job.target.channels, design.lanes)
    if cut.resampled:
        # One table by output, tap and channel. A piece's last phases may hang over its end.
        table = np.pad(numbers.weights, ((0, 2 * cut.resampled.phases), (0, 0)))
        yield table.astype(_value_type(design)).repeat(int(cut.outputs.banks) * design.lanes)
    elif cut.mixes:
        yield from _mixing_weights(_kernels(operation, numbers, cut), outputs, cut)
    else:
        entries = _entries(_chosen(_kernels(operation, numbers, cut)[0, :, 0], outputs, 0), cut)
        # Piece, slice, bank, lane, phase, tap, byte.
        shaped = entries.reshape(
            len(outputs), -1, int(cut.outputs.banks), design.lanes, *entries.shape[2:]
        )
        # The rows of a kernel's parts stand in the place of phases, and each has a step.
        order = (0, 4, 1, 5) if cut.weighted_steps > 1 else (0, 1, 4, 5)
        yield shaped.transpose(*order, 2, 6, 3).ravel()


def _mixing_weights(kernels: Integers, outputs: Integers, cut: Tiling) -> Iterator[Integers]:
    """Yield the weights of one output piece at a time."""
    design, ports = cut.design, cut.design.weight_ports
    inputs = _piece_channels(cut.inputs, cut.job.source.channels, design.lanes)
    if cut.folded_taps > 1:
        kernels, inputs = _folded(kernels, cut), np.arange(design.tn)[None]
    # A piece that moved inwards must not sum again what the one before it has.
    inputs[1:][inputs[1:] <= inputs[:-1].max(1, keepdims=True)] = -1
    for group, channels in product(kernels, outputs):
        entries = _entries(_chosen(_chosen(group, channels, 0), inputs.ravel(), 1), cut)
        # The lanes of a word stay together from here on, so they move as one item.
        words = np.moveaxis(entries.reshape(-1, design.lanes, entries[0].size), 1, 2)
        # Output slice, bank; input piece, slice, port, row; phase, tap, byte.
        shaped = _as_words(words).reshape(
            *(-1, int(design.output_banks)),
            *(len(inputs), int(cut.inputs.slices), ports, design.tn // ports),
            *entries.shape[2:],
        )
        yield shaped.transpose(2, 4, 0, 6, 3, 7, 5, 1, 8).ravel().view(entries.dtype)


def packed_channels(numbers: OperationNumbers, cut: Tiling) -> bytes:
    """Return each plane's record: bias, shift and both multipliers, a lane for each channel."""
    design, widths, biases = cut.design, cut.design.widths, numbers.biases
    if design.is_float:
        return to_planes(biases[:, None], design)
    if cut.job.mode is Mode.MAX:
        biases = biases + (input_zero(numbers, cut) - numbers.source_zero << widths.bias_fraction)
    columns = (
        (biases, widths.bias),
        (numbers.shifts + widths.shifted, 8),
        (numbers.multipliers, widths.multiplier),
        (numbers.negative_multipliers, widths.multiplier),
    )
    parts = [x.astype("<i8").view("u1").reshape(-1, 8)[:, : bits // 8] for x, bits in columns]
    records = padded(np.hstack(parts), 1, design.precision.bytes).view(_value_type(design))
    return to_planes(records, design)


def packed_tables(numbers: OperationNumbers, design: CoreHardware) -> bytes:
    """Return the points of whichever tables there are. Every lane has a copy of its own."""
    points = np.concatenate([activation.points for activation in numbers.activations])
    return points.repeat(design.lanes).astype(_value_type(design)).tobytes()


def input_zero(numbers: OperationNumbers, cut: Tiling) -> int:
    """A max pool takes the least integer off its inputs, so that padding, a zero, never wins."""
    is_max = cut.job.mode is Mode.MAX and not cut.design.is_float
    return -(1 << cut.design.bits - 1) if is_max else numbers.source_zero


def _kernels(operation: Operation, numbers: OperationNumbers, cut: Tiling) -> Integers:
    """Return the weights by the job's group, output, input, row and column, in whole planes."""
    head, job, lanes = operation.head, cut.job, cut.design.lanes
    weights, kernel = numbers.weights, (1, 1) if cut.has_one_weight else job.window.kernel
    if not cut.mixes:
        channels = len(numbers.biases)
        each = np.ones((channels, 1), np.int8) if job.mode is Mode.MAX else weights
        each = np.broadcast_to(each.reshape(channels, -1), (channels, kernel[0] * kernel[1]))
        return padded(each, 0, lanes).reshape(1, -1, 1, *kernel)
    if head.op is Op.DENSE:
        # A flattened map is read as it lies, word by word.
        maps = padded(weights.reshape(len(weights), head.input_shape.channels, -1), 1, lanes)
        weights = maps.reshape(len(maps), -1, lanes, maps.shape[2]).swapaxes(2, 3)
    joined = head.groups // job.groups
    blocks = weights.reshape(job.groups, joined, len(weights) // head.groups, -1, *kernel)
    _, _, outputs, inputs, _, _ = blocks.shape
    shape = (job.groups, job.target.channels * lanes, job.source.channels * lanes, *kernel)
    if joined == 1 and blocks[:, 0].shape == shape:
        return blocks[:, 0]
    kernels = np.zeros(shape, weights.dtype)
    for n in range(joined):
        kernels[:, n * outputs : (n + 1) * outputs, n * inputs : (n + 1) * inputs] = blocks[:, n]
    return kernels


def _folded(kernels: Integers, cut: Tiling) -> Integers:
    """Neighbouring taps of a row become the array's rows: tap by tap, and then by channel."""
    design, taps = cut.design, int(cut.folded_taps)
    used = padded(kernels[:, :, : design.fold_channels], -1, taps)
    split = np.moveaxis(used.reshape(*used.shape[:-1], -1, taps), -1, 2)
    return padded(split.reshape(*used.shape[:2], -1, *split.shape[-2:]), 2, design.tn)


def _entries(kernels: Integers, cut: Tiling) -> Integers:
    """Turn the last two axes into phases, taps, and the words that one weight takes."""
    design, outer = cut.design, kernels.shape[:-2]
    value_type = _value_type(design)
    if cut.is_transformed and design.form:
        (part,) = design.form.parts(PART_WINDOW)
        wide = design.form.transformed(split_kernels(kernels).astype(float), part).astype("<i2")
        return wide.reshape(*outer, int(cut.rows.parts), -1, 1).view(value_type)
    if not cut.job.spreads:
        return kernels.astype(value_type, copy=False).reshape(*outer, 1, -1, 1)
    # Each phase of the stride is a convolution, with every stride-th tap in reverse.
    down, across = cut.job.window.stride
    whole = padded(padded(kernels, -2, down), -1, across)
    split = whole.reshape(-1, whole.shape[-2] // down, down, whole.shape[-1] // across, across)
    phases = split[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3)
    return phases.astype(value_type).reshape(*outer, down * across, -1, 1)


def _piece_channels(channels: Channels, planes: int, lanes: int) -> Integers:
    """Return the channel in each place of each piece's slices, or -1 for an empty place."""
    places = np.arange(int(channels.slices * channels.banks) * lanes)
    starts = first_planes(channels, planes)[:, None] * lanes
    return np.where(places < channels.planes * lanes, starts + places, -1)


def _chosen(values: Integers, places: Integers, axis: int) -> Integers:
    """Return the values at some places along an axis, and zeros for a place of -1."""
    chosen = values.take(places, axis)
    chosen[(slice(None),) * axis + (places < 0,)] = 0
    return chosen


def _as_words(lanes: Integers) -> NDArray[np.void]:
    """Join the last axis into one item. NumPy copies fastest along a long axis, so lane by lane."""
    words = np.empty(lanes.shape, lanes.dtype)
    for lane in range(lanes.shape[-1]):
        words[..., lane] = lanes[..., lane]
    return words.view(f"V{words.strides[-2]}")


def padded(values: Integers, axis: int, multiple: int) -> Integers:
    """Add zeros at the end of an axis, up to a multiple."""
    shape = list(values.shape)
    shape[axis] = -shape[axis] % multiple
    return np.concatenate([values, np.zeros(shape, values.dtype)], axis) if shape[axis] else values


def _value_type(design: CoreHardware) -> str:
    return f"<{'f' if design.is_float else 'i'}{design.precision.bytes}"
