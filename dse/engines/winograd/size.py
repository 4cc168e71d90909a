"""What the Winograd datapath adds to the tiled kernel's size."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.tiled.job import Job
from dse.engines.winograd.adders import Pass, Term, dividing_steps, twos
from dse.engines.winograd.error import WEIGHT_BITS
from dse.engines.winograd.form import Form
from dse.engines.winograd.hardware import WinogradHardware, helps
from dse.graph import Precision
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Number, ceil_div, maximum, minimum, where

# The widest operand that one block multiplies by a weight (AMD UG479, UG579; Intel overviews).
_DSP_OPERAND_BITS = {
    "lattice": 18,
    "dsp48e1": 25,
    "dsp48e2": 27,
    "intel": 19,
    "intel_fp32": 19,
    "none": 25,
}
# Assumed: the counters and addresses of the five stages.
_CONTROL_LUT = 600
_MAX_SOFT_MULTIPLIERS = 16


def passes(design: WinogradHardware, jobs: Sequence[Job]) -> tuple[Pass, Pass]:
    """Return the input's and the output's, with the matrices of each part that a job has."""
    form = design.form
    parts = (part for job in jobs if helps(form, job) for part in form.parts(job.window))
    return _passes(
        form, frozenset({form.kernel} | {taps.length for part in parts for taps in part})
    )


@cache
def _passes(form: Form, lengths: frozenset[int]) -> tuple[Pass, Pass]:
    return (
        Pass.of({length: form.input_matrix(length) for length in sorted(lengths)}),
        Pass.of({length: form.output_matrix(length) for length in sorted(lengths)}),
    )


def product_bits(design: WinogradHardware) -> Number:
    """Return a width that holds one part's scaled outputs. What comes before them may wrap."""
    terms_bits: Number = np.ceil(np.log2(design.tn * design.kernel**2))
    return 2 * design.precision.bits + terms_bits + 2 * twos(design.form.scale)


def division(design: WinogradHardware) -> list[Term]:
    """Return the steps that divide an output by the odd part of its scale."""
    shift = 2 * twos(design.form.scale)
    return dividing_steps(design.form.scale**2 >> shift, int(np.max(product_bits(design))) - shift)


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
    (inputs, outputs), bits = passes(design, jobs), product_bits(design)
    quotient_bits = bits - 2 * twos(design.form.scale)
    division_lut = sum(maximum(0, quotient_bits - step.shift) for step in division(design))
    lane_lut = 2 * inputs.lut_per_bit * design.operand_bits
    column_lut = 2 * outputs.lut_per_bit * bits + division_lut
    lut = _CONTROL_LUT + design.tn * lane_lut + design.winograd_columns * column_lut
    buffers = (buffer.resources(platform.chip) for buffer in tile_buffers(design))
    return sum(buffers, logic.logic(platform, lut) + _widening(design, platform))


def soft_multipliers(design: WinogradHardware, used: Resources, platform: Platform) -> Number:
    """Return how many multipliers are built from LUTs, if the chip lacks only a few DSPs."""
    lacking = maximum(0, used.dsp + platform.shell.dsp - platform.chip.dsp)
    count = ceil_div(lacking, _dsp_per_multiplier(design, platform))
    most = minimum(_MAX_SOFT_MULTIPLIERS, design.tn * design.winograd_columns)
    return where(count <= most, count, 0)


def softened(design: WinogradHardware, used: Resources, platform: Platform) -> Resources:
    """Assumed: a LUT for each bit of each partial product."""
    lut, dsp = design.operand_bits * WEIGHT_BITS, -_dsp_per_multiplier(design, platform)
    count = soft_multipliers(design, used, platform)
    return used + logic.logic(platform, count * lut, count * dsp)


def _widening(design: WinogradHardware, platform: Platform) -> Resources:
    macs = design.tn * design.winograd_columns
    lut = platform.logic.mac_lut_per_bit * (design.operand_bits + WEIGHT_BITS) / 2
    wide = logic.logic(platform, macs * lut, macs * _dsp_per_multiplier(design, platform))
    return wide - logic.mac_array(platform, macs, design.precision)


def _dsp_per_multiplier(design: WinogradHardware, platform: Platform) -> float:
    """Wide operands share no block with a neighbour, and the widest take a second."""
    dsp_type = platform.chip.dsp_type
    blocks = 1 if design.operand_bits <= _DSP_OPERAND_BITS[dsp_type] else 2
    return blocks * logic.DSP_PER_MAC[dsp_type][Precision.INT16]
