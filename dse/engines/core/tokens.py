"""The pipelines and the sizes of the two units that attention needs: norms, and operands."""

from typing import NamedTuple

from dse.engines.core.hardware import DEEPEST_LUT_RAM, NORM_FUNCTIONS, NORM_PIXELS, CoreHardware
from dse.engines.tiled.job import Job
from dse.graph.graph import remembered
from dse.schedule import Number, ceil_div

# The sequencer holds either unit's fields twice: for this step, and for the next.
_DESCRIPTOR_FF = 260


class UnitSize(NamedTuple):
    """Bits of logic for each part, and (copies, depth, bits) of each memory."""

    lut: dict[str, Number]
    ff: dict[str, Number]
    memories: list[tuple[Number, Number, Number]]
    # Each is a norm lane's.
    multipliers: int


def norm_unit(job: Job) -> str:
    return job.norm if job.norm in ("", "softmax", "argmax") else "norm"


def measuring_steps(job: Job) -> int:
    """Return how often a patch is read before the read that scales it."""
    return {"softmax": 2, "layer": 2, "rms": 1}.get(job.norm, 0)


def norm_cycles(design: CoreHardware, unit: str) -> int:
    """Return what the norm unit adds to a load: for one of its functions, or to measure."""
    levels = design.lanes.bit_length() - 1
    return {"norm": 8, "softmax": 15, "argmax": levels + 3, "": levels + 28}[unit]


def operand_cycles(design: CoreHardware) -> int:
    """Return what masking and transposing add to a load of weights."""
    return 2 + (design.lanes > 1) * (design.lanes + 2 + 2 * _turning_cycles(design))


@remembered
def token_units(design: CoreHardware) -> UnitSize:
    widths, lanes, bits, arrays = design.norm_widths, design.lanes, design.bits, design.tp
    (norm, softmax, argmax), product = map(design.has, NORM_FUNCTIONS), design.has("product")
    scales, peaks = norm or softmax, softmax or argmax
    # A table is made of LUTs, or else is among the memories.
    entries, peak = 2**widths.log_fraction, bits * (1 + argmax)
    tables = [(lanes * softmax + norm, widths.mantissa), (scales, widths.log_fraction)]
    is_in_luts = entries <= DEEPEST_LUT_RAM
    # The bits of each datapath. What each costs is fitted to ten syntheses of the units alone.
    squares = norm * lanes * (widths.centred + widths.term)
    powers = softmax * lanes * (widths.power + widths.level)
    totals, table_bits = scales * widths.total, tables[0][0] * widths.mantissa * is_in_luts
    stages, is_built = 2 * _turning_cycles(design), scales or peaks
    lut: dict[str, Number] = {
        "norm": arrays
        * (280 * is_built + 1.75 * squares + 2.4 * (powers + totals) + 1.3 * table_bits),
        "operand": product * (200 + design.word_bits * (1.5 * stages + design.weight_ports)),
    }
    ff: dict[str, Number] = {
        "norm": arrays
        * (120 * is_built + 2.2 * squares + 5 * powers + 9 * totals + 3 * peaks * lanes * bits)
        + _DESCRIPTOR_FF * is_built,
        "operand": product * (250 + design.word_bits * 1.1 * (stages + 3) + _DESCRIPTOR_FF),
    }
    memories: list[tuple[Number, Number, Number]] = [
        *((arrays * scales, NORM_PIXELS, n) for n in (widths.total, widths.centred, widths.gain)),
        (arrays * peaks, NORM_PIXELS, peak),
        *((arrays * count * (not is_in_luts), entries, width) for count, width in tables),
        (product * lanes * (lanes > 1), 4 * lanes, bits),
    ]
    return UnitSize(lut, ff, memories, arrays * lanes * scales)


def _turning_cycles(design: CoreHardware) -> int:
    return ceil_div(design.lanes.bit_length() - 1, 2)
