"""The buffers and logic of the kernel that dse emits."""

from collections.abc import Sequence

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.candidates import MAX_INPUT_SLICES, MAX_OUTPUT_SLICES
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.schedule import LINE_WORDS, WINDOW_SIDE, can_slide, may_slide
from dse.engines.tiled.transfers import BIAS_BITS, table_points
from dse.graph import Precision
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Number, ceil_div, maximum, minimum, where

# Assumed: one channel's two shifters, adder and clamps, for each bit of data.
_STORE_LUT_PER_BIT = 25
# Assumed: the two multiplexers and the adder that turn one multiplier to a window's tap.
_SLIDE_LUT_PER_BIT = 3
# Assumed: one channel's shifter and clamp in the loader.
_GATE_LUT_PER_BIT = 12
_MULTIPLY_DSP = {Precision.INT8: 1, Precision.INT16: 1, Precision.FP32: 3}
# For one channel of the store. An int8 table has a point for every value, so never interpolates.
_ACTIVATION_DSP = {
    ActivationUnit.LEAKY: _MULTIPLY_DSP,
    ActivationUnit.TABLE: {Precision.INT8: 0, Precision.INT16: 1, Precision.FP32: 14},
}
_FLOAT_ADD_DSP = 2
# Assumed: the addresses of one more map, and the choice between its registers and another's.
_EXTRA_MAP_LUT = 400


def accumulator_bits(design: TiledHardware, jobs: Sequence[Job]) -> int:
    """Return a width that the worst layer's accumulator, with its bias, cannot overflow."""
    if design.is_float:
        return 32
    terms = max(
        (
            job.window.taps * (job.source.channels * design.lanes if job.mode is Mode.MIX else 1)
            for job in jobs
        ),
        default=1,
    )
    return 2 * design.precision.bits + terms.bit_length()


def stages_with(unit: ActivationUnit, jobs: Sequence[Job]) -> list[int]:
    """Return the stages of the store, 0 before the residual and 1 after, that need this unit."""
    return [stage for stage in (0, 1) if any(job.activation_units[stage] is unit for job in jobs)]


def has_pools(jobs: Sequence[Job]) -> bool:
    return any(2 in job.pools for job in jobs)


def has_gates(jobs: Sequence[Job]) -> bool:
    return any(job.is_gated for job in jobs)


def sliding_channels(design: TiledHardware, jobs: Sequence[Job]) -> Number:
    """Return how many channels have a sliding window: all that a depthwise layer can use."""
    if not any(map(may_slide, jobs)):
        return 0
    ports = minimum(design.input_ports, design.output_ports)
    per_port = minimum(design.tn // design.input_ports, design.tm // design.output_ports)
    return where(can_slide(design), ports * per_port, 0)


def buffers(design: TiledHardware, jobs: Sequence[Job]) -> list[Buffer]:
    bits, word_bits = design.precision.bits, 8 * design.word_bytes
    loaded, stored = design.loaded_copies, 2 if design.ping_pong == "all" else 1
    inputs = (design.input_banks, design.input_depth, word_bits)
    found = [
        Buffer("inputs", *inputs, loaded * (1 - design.input_in_uram)),
        Buffer("inputs", *inputs, loaded * design.input_in_uram, "uram"),
        Buffer("weights", design.multipliers, design.weight_depth, bits, loaded, "lutram"),
        Buffer("biases", design.tm, MAX_OUTPUT_SLICES, BIAS_BITS, loaded, "lutram"),
        Buffer(
            "accumulators", design.tm, design.tr * design.tc, accumulator_bits(design, jobs), stored
        ),
    ]
    if any(map(may_slide, jobs)):
        lines = sliding_channels(design, jobs) * (WINDOW_SIDE - 1)
        found.append(Buffer("lines", lines, LINE_WORDS, bits, storage="lutram"))
    if has_gates(jobs):
        depth = MAX_INPUT_SLICES * (design.input_banks // design.input_ports)
        found.append(Buffer("gates", design.input_ports, depth, word_bits, storage="lutram"))
    if stages := stages_with(ActivationUnit.TABLE, jobs):
        tables = design.output_ports * (design.lanes * len(stages))
        found.append(Buffer("tables", tables, table_points(design), bits))
    return found


def kernel_resources(design: TiledHardware, jobs: Sequence[Job], platform: Platform) -> Resources:
    bits = design.precision.bits
    # Columns of int8 multipliers come in packed pairs.
    columns = 2 * ceil_div(design.tm, 2) if design.precision is Precision.INT8 else design.tm
    slide_taps = sliding_channels(design, jobs) * WINDOW_SIDE**2
    # A loader serves inputs and weights on each port, and a store has a master of its own.
    masters = maximum(design.input_ports, design.output_ports) + design.output_ports
    parts = [
        logic.mac_array(platform, design.tn * columns, design.precision),
        logic.accumulators(platform, design.tm, accumulator_bits(design, jobs)),
        logic.logic(platform, slide_taps * (bits * _SLIDE_LUT_PER_BIT)),
        logic.logic(platform, _EXTRA_MAP_LUT * (has_pools(jobs) + has_gates(jobs))),
        _store_lane(design, jobs, platform) * (design.output_ports * design.lanes),
        logic.axi_master(platform, 8 * design.word_bytes) * masters,
    ]
    if has_gates(jobs):
        parts.append(_gate_lane(design, platform) * (design.input_ports * design.lanes))
    parts += [buffer.resources(platform.chip) for buffer in buffers(design, jobs)]
    return sum(parts, logic.control(platform))


def _gate_lane(design: TiledHardware, platform: Platform) -> Resources:
    lut = design.precision.bits * _GATE_LUT_PER_BIT
    return logic.logic(platform, lut, _MULTIPLY_DSP[design.precision])


def _store_lane(design: TiledHardware, jobs: Sequence[Job], platform: Platform) -> Resources:
    dsp = sum(
        counts[design.precision] * len(stages_with(unit, jobs))
        for unit, counts in _ACTIVATION_DSP.items()
    )
    if design.is_float and any(job.has_residual for job in jobs):
        dsp += _FLOAT_ADD_DSP
    return logic.logic(platform, design.precision.bits * _STORE_LUT_PER_BIT, dsp)
