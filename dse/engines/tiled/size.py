"""The buffers and logic of the kernel that dse emits."""

import math
from collections.abc import Sequence

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.candidates import MAX_INPUT_SLICES, MAX_OUTPUT_SLICES
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.schedule import LINE_WORDS, WINDOW_SIDE, can_slide, may_slide
from dse.engines.tiled.transfers import constant_words
from dse.graph import Precision
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Number, ceil_div, maximum, minimum, where

# Assumed: a float channel's clamps, and the logic of its adder, for each bit of data.
_FLOAT_STORE_LUT_PER_BIT = 25
# A LUT adds a bit, or chooses among four; a clamp compares twice and then chooses.
_SHIFTER_LUT_PER_BIT, _CLAMP_LUT_PER_BIT = 3, 2
# The signed operands of a DSP48E1 (AMD UG479), which has the narrowest of AMD's.
_DSP_BITS = (25, 18)
# Assumed: the two multiplexers and the adder that turn one multiplier to a window's tap.
_SLIDE_LUT_PER_BIT = 3
# Assumed: one channel's shifter and clamp in the loader.
_GATE_LUT_PER_BIT = 12
_MULTIPLY_DSP = {Precision.INT8: 1, Precision.INT16: 1, Precision.FP32: 3}
_FLOAT_ACTIVATION_DSP = {ActivationUnit.LEAKY: 3, ActivationUnit.TABLE: 14}
_FLOAT_ADD_DSP = 2
# Assumed: the addresses of one more map, and the choice between its registers and another's.
_EXTRA_MAP_LUT = 400


def accumulator_bits(design: TiledHardware, jobs: Sequence[Job]) -> int:
    """Return a width that the worst layer's accumulator cannot overflow."""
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
    planes = MAX_OUTPUT_SLICES * (design.output_banks // design.output_ports)
    constant_bits = sum(constant_words(design)) * word_bits
    found = [
        Buffer("inputs", *inputs, loaded * (1 - design.input_in_uram)),
        Buffer("inputs", *inputs, loaded * design.input_in_uram, "uram"),
        Buffer("weights", design.multipliers, design.weight_depth, bits, loaded, "lutram"),
        Buffer("constants", design.output_ports, planes, constant_bits, storage="lutram"),
        Buffer(
            "accumulators", design.tm, design.tr * design.tc, accumulator_bits(design, jobs), stored
        ),
    ]
    if any(map(may_slide, jobs)):
        lines = sliding_channels(design, jobs) * (WINDOW_SIDE - 1)
        found.append(Buffer("lines", lines, LINE_WORDS, bits + 1, storage="lutram"))
    if has_gates(jobs):
        depth = MAX_INPUT_SLICES * (design.input_banks // design.input_ports)
        found.append(Buffer("gates", design.input_ports, depth, word_bits, storage="lutram"))
    if stages := stages_with(ActivationUnit.TABLE, jobs):
        tables = design.output_ports * (design.lanes * len(stages))
        found.append(Buffer("tables", tables, design.widths.table_points, bits))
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
        logic.logic(platform, design.tn * bits * (not design.is_float)),  # subtracts the zero point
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
    """Return what turns one accumulator into one value."""
    adds, widths = any(job.has_residual for job in jobs), design.widths
    if design.is_float:
        units = _FLOAT_ACTIVATION_DSP.items()
        dsp = sum(each * len(stages_with(unit, jobs)) for unit, each in units)
        lut = widths.value * _FLOAT_STORE_LUT_PER_BIT
        return logic.logic(platform, lut, dsp + _FLOAT_ADD_DSP * (1 + adds))
    shift_and_clamp = _SHIFTER_LUT_PER_BIT + _CLAMP_LUT_PER_BIT
    # The bias, the shift with its saturation, the choice of multiplier, the zero point, the clamp.
    lut = widths.bias + widths.shifted * shift_and_clamp + widths.multiplier
    lut += widths.addend * (1 + _CLAMP_LUT_PER_BIT)
    products = [(widths.shifted, widths.multiplier + 1)]
    if adds:
        lut += (widths.addend + widths.multiplier) * shift_and_clamp + widths.value
        products += [(bits, widths.multiplier + 1) for bits in (widths.addend, widths.value)]
    # The first stage's slope costs nothing, and an int8 table has a point for every value.
    single = 1 in stages_with(ActivationUnit.LEAKY, jobs)
    interpolations = len(stages_with(ActivationUnit.TABLE, jobs)) * (widths.value > 8)
    return logic.logic(platform, lut, sum(map(_product_dsp, products)) + single + interpolations)


def _product_dsp(operand_bits: tuple[int, int]) -> int:
    """A wider operand is cut into parts that leave a block's sign bit free."""
    return min(
        math.prod(
            math.ceil((bits - 1) / (port - 1))
            for bits, port in zip(operand_bits, ports, strict=True)
        )
        for ports in (_DSP_BITS, _DSP_BITS[::-1])
    )
