"""The buffers and logic of the kernel that dse emits."""

from collections.abc import Sequence

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.tiled.candidates import MAX_OUTPUT_SLICES
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.schedule import LINE_WORDS, TABLE_BYTES, WINDOW_SIDE, can_slide, may_slide
from dse.platform import Platform
from dse.resources import Resources
from dse.schedule import Number, maximum, minimum

# Assumed: one channel's shifter, slope multiplier, adder and clamp, for each bit of data.
_STORE_LUT_PER_BIT = 25
# Assumed: the multiplexers and adders that turn one of the array's multipliers to a window's tap.
_SLIDE_LUT_PER_BIT = 2


def sum_bits(design: TiledHardware, jobs: Sequence[Job]) -> int:
    """Return a width that the worst layer's sum, with its bias, cannot overflow."""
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


def buffers(design: TiledHardware, jobs: Sequence[Job]) -> list[Buffer]:
    bits, word_bits = design.precision.bits, 8 * design.word_bytes
    loaded = 1 if design.ping_pong == "none" else 2
    stored = 2 if design.ping_pong == "all" else 1
    inputs = (design.input_banks, design.input_depth, word_bits)
    found = [
        Buffer("inputs", *inputs, loaded * (1 - design.input_in_uram)),
        Buffer("inputs", *inputs, loaded * design.input_in_uram, "uram"),
        Buffer(
            "weights",
            design.tn * design.output_banks,
            design.weight_depth,
            word_bits,
            loaded,
            "lutram",
        ),
        Buffer("biases", design.tm, MAX_OUTPUT_SLICES, min(32, 2 * bits), loaded, "lutram"),
        Buffer("sums", design.tm, design.tr * design.tc, sum_bits(design, jobs), stored),
    ]
    if any(map(may_slide, jobs)):
        lines = _sliding_channels(design) // design.lanes * (WINDOW_SIDE - 1)
        found.append(Buffer("lines", lines, LINE_WORDS, word_bits, storage="lutram"))
    if any(job.has_table for job in jobs):
        found.append(Buffer("table", design.output_ports * design.lanes, TABLE_BYTES // 4, 32))
    return found


def kernel_resources(design: TiledHardware, jobs: Sequence[Job], platform: Platform) -> Resources:
    bits = design.precision.bits
    store_lanes = design.output_ports * design.lanes
    slide_taps = _sliding_channels(design) * WINDOW_SIDE**2 * any(map(may_slide, jobs))
    # A loader serves inputs and weights on each port, and a store has a master of its own.
    masters = maximum(design.input_ports, design.output_ports) + design.output_ports
    parts = [
        logic.mac_array(platform, design.multipliers, design.precision),
        logic.accumulators(platform, design.tm, sum_bits(design, jobs)),
        logic.logic(
            platform, bits * (store_lanes * _STORE_LUT_PER_BIT + slide_taps * _SLIDE_LUT_PER_BIT)
        ),
        logic.axi_master(platform, 8 * design.word_bytes) * masters,
        *(buffer.resources(platform.chip) for buffer in buffers(design, jobs)),
    ]
    return sum(parts, logic.control(platform))


def _sliding_channels(design: TiledHardware) -> Number:
    return minimum(design.tn, design.tm) * can_slide(design)
