"""The kernel's size: its RTL twin's, and what HLS adds to that."""

from dataclasses import replace
from typing import NamedTuple

from dse.engines import logic
from dse.engines.core.hardware import DEEPEST_LUT_RAM, CoreHardware
from dse.engines.core.size import core_resources, interconnect
from dse.engines.hls.schedule import FIFO_WORDS, MASTER
from dse.engines.memories import Buffer, ram_blocks
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources
from dse.schedule import Condition, Number, ceil_div, maximum, total, where

# Vivado's counts for Vitis HLS 2024.2 on an XC7Z020 (github.com/zhren711/fastvit_hls): an m_axi
# adapter took 470 to 1,460 LUTs, and AXI-Lite registers up to 1.2 for each flip-flop. The master
# that also writes is given the most, and one that only reads the middle.
_READER_LUT, _WRITER_LUT, _LUT_PER_REGISTER_BIT = 965, 1460, 1.2
# Assumed: an adapter's flip-flops, and its growth with the width beyond 64 bits.
_ADAPTER_FF_PER_LUT, _ADAPTER_BITS = 1.5, 64
_POINTER_BITS, _OTHER_REGISTER_BITS = 64, 4 * 32
# A float multiplier takes 3 DSP blocks and an adder 2 (HLS reports). A lane of the store has both.
_FLOAT_LANE_DSP = 5
_FLOAT_UNIT_DSP = {
    "table": 14,
    "residual": 2,
    "residual_slope": 3,
    "residual_table": 14,
    "residual_product": 3,
}


class Packing(NamedTuple):
    """How two int8 products share a DSP block (AMD WP486)."""

    # The second weight lies this far above the first, in an operand of 9 bits more.
    shift: int

    @property
    def cascade(self) -> int:
        """The products whose sum stays clear of the second weight's. Each fits 16 bits."""
        return 1 << self.shift - 16


def packing_for(chip: Chip) -> Packing:
    """A DSP48E2's wider operand has 27 bits (AMD UG579), and a DSP48E1's 25 (UG479)."""
    return Packing(18 if chip.dsp_type == "dsp48e2" else 16)


def buffers(design: CoreHardware) -> list[Buffer]:
    """Return the arrays that the kernel declares. Units that overlap cannot share one."""
    bits, word_bits, arrays = design.bits, design.word_bits, design.tp
    tables = design.has("table") + design.has("residual_table")
    entries, points = (256, 1) if bits == 8 else (512, 2)
    input_depth, weight_depth = (
        2 ** (each - 1) for each in (design.input_address_bits, design.weight_address_bits)
    )
    weight_banks = design.tn * design.output_banks
    sum_depth = 2**design.accumulator_address_bits
    return [
        Buffer("inputs", arrays * design.input_banks, input_depth, word_bits, 2),
        Buffer("weights", weight_banks, weight_depth, design.lanes * design.weight_bits, 2),
        Buffer("sums", arrays * design.tm, sum_depth, design.built_accumulator_bits, 2),
        Buffer("channels", arrays * design.channel_words, 2 * design.tile_planes, word_bits),
        Buffer("tables", arrays * tables * design.lanes, entries, points * bits),
    ]


def is_in_luts(buffer: Buffer) -> Condition:
    """As in the twin, where the two copies of the inputs or weights are halves of one memory."""
    return buffer.depth * (2 if buffer.name in ("inputs", "weights") else 1) <= DEEPEST_LUT_RAM


def kernel_resources(design: CoreHardware, platform: Platform) -> Resources:
    chip = platform.chip
    twin = core_resources(design.replace(input_in_uram=False, paired=False), chip)
    inputs, *others = buffers(design)
    uram = Resources()
    if design.input_in_uram:
        uram = replace(inputs, storage="uram").resources(chip)
    blocks = total(
        where(is_in_luts(x), 0, x.copies * x.banks * ram_blocks(x.depth, x.bits, chip))
        for x in (others if design.input_in_uram else [inputs, *others])
    )
    if not design.input_in_uram:
        blocks = maximum(blocks, twin.ram_blocks)
    core = replace(twin, ram_blocks=blocks) + uram
    if design.is_float:
        core = replace(core, dsp=0) + _float_operators(design, platform)
    added = _added_logic(design) + _packing(design, chip) * design.paired
    return core + added + _adapters(design, platform) + interconnect(design)


def _packing(design: CoreHardware, chip: Chip) -> Resources:
    """Half of the array's DSP blocks go, and adders in logic join the cascades of each column.

    An Intel block has two multipliers already, and they are too narrow to share.
    """
    cascades = ceil_div(design.tn, packing_for(chip).cascade)
    adders = design.tp * design.tm * (cascades - 1) * design.chain_bits
    return Resources(dsp=-design.multipliers / 2 * (chip.vendor != "intel"), lut=adders, ff=adders)


def _added_logic(design: CoreHardware) -> Resources:
    """What the C++ has that the Verilog has not, at one LUT for a bit of a choice or an adder."""
    weight_bits = design.tn * design.tm * design.weight_bits
    # The tool chooses between the two copies of a buffer on every bank's read data.
    sums = design.tp * design.tm * design.built_accumulator_bits
    choices = design.tp * design.tn * design.bits + weight_bits + 2 * sums
    # It delays each row's weights to meet the chain of adders, where the twin delays an address.
    skew = weight_bits
    # Two more adders and a register keep the accumulator's loop within a clock.
    fifos = design.tp * (1 + design.has("residual")) * design.word_bits * FIFO_WORDS / 32
    return Resources(lut=choices + skew + 2 * sums + fifos, ff=skew + 2 * sums)


def _adapters(design: CoreHardware, platform: Platform) -> Resources:
    masters, writers = len(design.masters), design.tp
    lut: float = writers * _WRITER_LUT + (masters - writers) * _READER_LUT
    lut *= max(1, design.word_bits / _ADAPTER_BITS)
    in_flight = MASTER.burst_words * MASTER.outstanding
    blocks = masters * logic.axi_master(platform, design.word_bits, in_flight).ram_blocks
    pointers = masters + 1 + (writers - 1) * design.has("residual")
    register_bits = pointers * _POINTER_BITS + _OTHER_REGISTER_BITS
    return Resources(
        ram_blocks=blocks,
        lut=lut + _LUT_PER_REGISTER_BIT * register_bits,
        ff=_ADAPTER_FF_PER_LUT * lut + register_bits,
    )


def _float_operators(design: CoreHardware, platform: Platform) -> Resources:
    """The RTL core has no floats, so the rest of its logic is counted at their width."""
    units = (_FLOAT_UNIT_DSP.get(unit, 0) for unit in design.units or ())
    store_dsp: Number = design.lanes * (_FLOAT_LANE_DSP + sum(units))
    return logic.mac_array(platform, design.multipliers, design.precision) + Resources(store_dsp)
