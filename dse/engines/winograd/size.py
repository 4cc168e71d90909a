"""What the Winograd datapath adds to the tiled kernel's size."""

from collections.abc import Callable, Sequence

import numpy as np

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.tiled.job import Job
from dse.engines.winograd.adders import dividing_steps, signed_digits, twos
from dse.engines.winograd.error import WEIGHT_BITS
from dse.engines.winograd.hardware import WinogradHardware, helps
from dse.engines.winograd.transforms import Matrix
from dse.graph import Precision
from dse.platform import Platform
from dse.resources import Resources
from dse.schedule import Number

# The widest operand that one block multiplies by a weight (AMD UG479, UG579; Intel overviews).
_DSP_OPERAND_BITS = {"dsp48e1": 25, "dsp48e2": 27, "intel": 19, "intel_fp32": 19, "none": 25}
# One 6-input LUT adds or subtracts a bit, or chooses among four bits.
_MULTIPLEXER_INPUTS = 4
# Assumed: the counters and addresses of the five stages.
_CONTROL_LUT = 600


def tap_counts(design: WinogradHardware, jobs: Sequence[Job]) -> list[int]:
    """Return each r for which the datapath holds the matrices of F(m, r)."""
    form = design.form
    parts = (part for job in jobs if helps(form, job) for part in form.parts(job.window))
    return sorted({form.kernel} | {taps.length for part in parts for taps in part})


def coefficients(matrix: Callable[[int], Matrix], counts: Sequence[int]) -> list[list[int]]:
    """Return the sizes of the constants by which each of a pass's inputs is ever multiplied."""
    matrices = [abs(matrix(count)) for count in counts]
    return [
        sorted({int(size) for held in matrices for size in held[:, tap : tap + 1].flat} - {0})
        for tap in range(matrices[-1].shape[1])
    ]


def product_bits(design: WinogradHardware) -> Number:
    """Return a width that holds one part's scaled outputs. What comes before them may wrap."""
    terms_bits = np.ceil(np.log2(design.tn * design.kernel**2))
    return 2 * design.precision.bits + terms_bits + 2 * twos(design.form.scale)


def tile_buffers(design: WinogradHardware) -> list[Buffer]:
    """Between its two passes, each transform keeps one tile while it works on the one before."""
    side = design.form.side
    return [
        Buffer("input_tiles", design.tn * side, 2 * side, design.operand_bits, storage="lutram"),
        Buffer(
            "output_tiles",
            design.winograd_columns * side,
            2 * side,
            product_bits(design),
            storage="lutram",
        ),
    ]


def datapath_resources(
    design: WinogradHardware, jobs: Sequence[Job], platform: Platform
) -> Resources:
    form, counts, bits = design.form, tap_counts(design, jobs), product_bits(design)
    lane_lut = 2 * _pass_lut_per_bit(coefficients(form.input_matrix, counts)) * design.operand_bits
    column_lut = 2 * _pass_lut_per_bit(coefficients(form.output_matrix, counts)) * bits
    odd_scale = form.scale >> twos(form.scale)
    for step in dividing_steps(odd_scale**2, int(np.max(bits))):
        column_lut = column_lut + np.maximum(0, bits - 2 * twos(form.scale) - step.shift)
    lut = _CONTROL_LUT + design.tn * lane_lut + design.winograd_columns * column_lut
    buffers = (buffer.resources(platform.chip) for buffer in tile_buffers(design))
    return sum(buffers, logic.logic(platform, lut) + _widening(design, platform))


def _pass_lut_per_bit(taps: Sequence[Sequence[int]]) -> float:
    """Each input is multiplied by its constants, one of those is chosen, and all are added."""
    odd_parts = ({size >> twos(size) for size in sizes} for sizes in taps)
    adders = sum(len(signed_digits(odd)) - 1 for odds in odd_parts for odd in odds)
    choices = sum(np.ceil((len(sizes) - 1) / (_MULTIPLEXER_INPUTS - 1)) for sizes in taps)
    return float(adders + choices + len(taps))


def _widening(design: WinogradHardware, platform: Platform) -> Resources:
    """Wide operands share no block with a neighbour, and the widest take a second."""
    macs, chip = design.tn * design.winograd_columns, platform.chip
    blocks = 1 if design.operand_bits <= _DSP_OPERAND_BITS[chip.dsp_type] else 2
    dsp = macs * blocks * logic.DSP_PER_MAC[chip.dsp_type][Precision.INT16]
    lut = macs * platform.logic.mac_lut_per_bit * (design.operand_bits + WEIGHT_BITS) / 2
    return logic.logic(platform, lut, dsp) - logic.mac_array(platform, macs, design.precision)
