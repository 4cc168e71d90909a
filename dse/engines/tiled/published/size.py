"""The buffers and logic of a published tiled design."""

from collections.abc import Iterator
from math import ceil

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.tiled.published.datapath import Mover
from dse.engines.tiled.published.hardware import PublishedHardware
from dse.engines.tiled.published.movers import Movement, load_inputs, load_weights, store_outputs
from dse.engines.tiled.published.schedule import tile_size
from dse.graph import Graph, Op, Precision, Shape, Window
from dse.platform import Platform
from dse.resources import Resources

# Unless told otherwise, HLS builds a smaller memory from LUTs (public synthesis reports).
_LEAST_BLOCK_BITS = 1024
# Sums are read and written on two full ports, for which a block has no 512 x 36 shape.
_LEAST_SUM_DEPTH = 1024
_FLOAT_ADDER_DSP = 2
_TABLE_CHANNELS = 1024  # assumed
# What a display path added to a Zynq-7020 build: github.com/maybezhangzhang/yolo-gauge
_VIDEO_STREAM_LUT, _VIDEO_STREAM_RAM_BLOCKS = 5862, 5.5


def core_resources(design: PublishedHardware, graph: Graph, platform: Platform) -> Resources:
    path = design.datapath
    layers = [layer for layer in graph.layers if layer.op is Op.CONV]
    taps = max((layer.window.taps for layer in layers), default=1)
    patches = [
        (layer.window, tile_size(design, layer.window, layer.output_shape)) for layer in layers
    ]
    depth = max([design.input_depth, *(w.span(0, r) * w.span(1, c) for w, (r, c) in patches)])
    video = logic.logic(platform, _VIDEO_STREAM_LUT) + Resources(
        ram_blocks=_VIDEO_STREAM_RAM_BLOCKS
    )
    parts = [
        *_array(design, platform, depth, taps),
        *_masters(design, platform),
        *(buffer.resources(platform.chip) for buffer in _shared_buffers(design)),
        video * path.video_streams,
    ]
    if second := design.pointwise_engine:
        parts += _array(second, platform, second.tc, 1)
    return sum(parts, logic.control(platform))


def _array(
    design: PublishedHardware, platform: Platform, input_depth: int, taps: int
) -> Iterator[Resources]:
    """One array with its buffers and the activations of its store."""
    path, bits = design.datapath, design.precision.bits
    macs = ceil(design.tn * design.tm / path.ii)
    yield logic.mac_array(platform, macs, design.precision)
    if design.precision is Precision.FP32:
        # Over several cycles the columns can share multipliers, but each keeps its own adders.
        yield Resources(dsp=_FLOAT_ADDER_DSP * (design.tm * ceil(design.tn / path.ii) - macs))
    yield logic.accumulators(platform, design.tm, path.sum_bits)
    yield logic.activations(platform, path.store.ports * design.channels_per_word, design.precision)
    stored = 1 if path.store_overlap == "none" else 2
    sum_depth = max(design.tr * design.tc, _LEAST_SUM_DEPTH)
    for buffer in (
        _placed("inputs", design.tn, input_depth, bits, 2),
        _placed("weights", design.tn * design.tm, taps, bits, 2),
        Buffer("sums", design.tm, sum_depth, path.sum_bits, stored),
    ):
        yield buffer.resources(platform.chip)


def _masters(design: PublishedHardware, platform: Platform) -> Iterator[Resources]:
    path, bits = design.datapath, 8 * design.word_bytes

    def masters(mover: Mover, count: int) -> Resources:
        return logic.axi_master(platform, bits, mover.burst_words * mover.outstanding) * count

    yield masters(path.input, max(path.input.ports, path.store.ports))
    yield masters(path.weights, path.weights.ports * path.weights.has_own_ports)


def _shared_buffers(design: PublishedHardware) -> Iterator[Buffer]:
    path, bits = design.datapath, 8 * design.word_bytes
    yield _placed("tables", path.tables.count, _TABLE_CHANNELS, 8 * path.tables.bytes_each)
    if cache_words := path.weights.cache_bytes // (design.word_bytes * path.weights.ports):
        yield _placed("weight cache", path.weights.ports, cache_words, bits)
    for movement in _longest_movements(design):
        staging, step = movement.mover.staging, movement.step
        words = step.words * (movement.steps * movement.passes if staging == "whole" else 1)
        copies = {"none": 0, "double": 2}.get(staging, 1)
        yield _placed("staging", movement.mover.ports, words, bits, copies)


def _longest_movements(design: PublishedHardware) -> Iterator[Movement]:
    """The staging buffers are sized for a full tile of a 3x3 convolution at stride 2."""
    window, tile = Window((3, 3), (2, 2)), Shape(design.tm, design.tr, design.tc)
    large_map = Shape(design.tm, 2**20, 2**20)
    yield load_inputs(design, large_map, window, tile._replace(channels=design.tn))
    yield load_weights(design, window, design.tn, design.tm)
    yield store_outputs(design, large_map, tile, design.tm)


def _placed(name: str, banks: int, depth: int, bits: int, copies: int = 1) -> Buffer:
    is_small = depth * bits < _LEAST_BLOCK_BITS
    return Buffer(name, banks, depth, bits, copies, "lutram" if is_small else "bram")
