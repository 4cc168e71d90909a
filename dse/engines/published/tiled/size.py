"""The buffers and logic of a published tiled design."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.published.tiled.hardware import Mover, PublishedHardware
from dse.engines.published.tiled.movers import Movement, load_inputs, load_weights, store_outputs
from dse.engines.published.tiled.schedule import tile_size
from dse.graph import Graph, Op, Precision, Shape, Window
from dse.hardware import Platform
from dse.hardware.resources import Resources

# Unless told otherwise, HLS builds a smaller memory from LUTs (public synthesis reports).
_LEAST_BLOCK_BITS = 1024
# Accumulators are read and written on two full ports, for which a block has no 512 x 36 shape.
_LEAST_ACCUMULATOR_DEPTH = 1024
_FLOAT_ADDER_DSP = 2
# A 32-bit barrel shifter is three ranks of four-way multiplexers, each one LUT a bit.
_SHIFTER_LUT = 3 * 32
# A display path added 5.5 blocks to github.com/maybezhangzhang/yolo-gauge, and with the whole
# interconnect 5,862 LUTs, of which it is assumed to take half.
_VIDEO_STREAM_LUT, _VIDEO_STREAM_RAM_BLOCKS = 2931, 5.5


def core_resources(design: PublishedHardware, graph: Graph, platform: Platform) -> Resources:
    path = design.datapath
    layers = [layer for layer in graph.layers if layer.op is Op.CONV]
    channels = max((layer.output_shape.channels for layer in layers), default=1)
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
        *(buffer.resources(platform.chip) for buffer in _shared_buffers(design, channels)),
        video * path.video_streams,
    ]
    if second := design.pointwise_engine:
        parts += _array(second, platform, second.tc, 1)
    used = sum(parts, Resources())
    # When DSP blocks run out, synthesis builds the multipliers outside the arrays from LUTs.
    in_arrays = sum(_multipliers(each, platform).dsp for each in (design, second) if each)
    return replace(used, dsp=max(in_arrays, min(used.dsp, platform.chip.dsp)))


def _multipliers(design: PublishedHardware, platform: Platform) -> Resources:
    path = design.datapath
    macs = ceil(design.tn * design.tm / path.ii)
    # Over several cycles the columns can share float multipliers, but each keeps its own adders.
    adders = (design.tm * ceil(design.tn / path.ii) - macs) * (design.precision is Precision.FP32)
    extra = Resources(dsp=adders * _FLOAT_ADDER_DSP, lut=macs * _SHIFTER_LUT * path.shifts_products)
    return logic.mac_array(platform, macs, design.precision) + extra


def _array(
    design: PublishedHardware, platform: Platform, input_depth: int, taps: int
) -> Iterator[Resources]:
    """One array with its control, its buffers and the activations of its store."""
    path, bits = design.datapath, design.precision.bits
    # Rows that are padded to a power of two are addressed without multiplying.
    control = logic.control(platform)
    yield replace(control, dsp=0) if path.layout == "padded" else control
    yield _multipliers(design, platform)
    yield logic.accumulators(platform, design.tm, path.accumulator_bits)
    yield logic.activations(
        platform, path.store.ports * design.channels_per_word, path.accumulator_bits
    )
    stored = 1 if path.store_overlap == "none" else 2
    depth = max(design.tr * design.tc, _LEAST_ACCUMULATOR_DEPTH)
    for buffer in (
        _placed("inputs", design.tn, input_depth, bits, 2),
        _placed("weights", design.tn * design.tm, taps, bits, 2),
        Buffer("accumulators", design.tm, depth, path.accumulator_bits, stored),
    ):
        yield buffer.resources(platform.chip)


def _masters(design: PublishedHardware, platform: Platform) -> Iterator[Resources]:
    path, bits = design.datapath, 8 * design.word_bytes

    def masters(mover: Mover, count: int) -> Resources:
        return logic.axi_master(platform, bits, mover.burst_words * mover.outstanding) * count

    yield masters(path.input, max(path.input.ports, path.store.ports))
    yield masters(path.weights, path.weights.ports * path.weights.has_own_ports)


def _shared_buffers(design: PublishedHardware, channels: int) -> Iterator[Buffer]:
    path, bits = design.datapath, 8 * design.word_bytes
    yield _placed("tables", path.tables.count, channels, 8 * path.tables.bytes_each)
    if any(unit.piece == "tile" for unit in path.units.values()):
        for pixels in (4 * design.tr * design.tc, design.tr * design.tc):
            yield _placed("pooled tiles", design.tn, pixels, design.precision.bits)
    if cache_words := path.weights.cache_bytes // (design.word_bytes * path.weights.ports):
        yield _placed("weight cache", path.weights.ports, cache_words, bits)
    for movement in _longest_movements(design):
        staging, step = movement.mover.staging, movement.step
        words = step.words * (movement.steps * movement.passes if staging == "whole" else 1)
        copies = {"none": 0, "double": 2}.get(staging, 1)
        yield _placed("staging", movement.mover.ports, int(words), bits, copies)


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
