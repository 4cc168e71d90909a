"""The parts that engines share: multipliers, accumulators, AXI masters, control."""

from math import prod

from pydantic import Field

from dse.files.settings import Settings
from dse.graph import Precision
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Direction, Number, Transfer, ceil_div

# DSP blocks for one multiply-accumulate a cycle. AMD: two int8 products that share an operand
# pack into one block (WP486), and a float multiply takes 3 and its add 2. Intel: device overviews.
_AMD_DSP_PER_MAC = {Precision.INT8: 1 / 2, Precision.INT16: 1.0, Precision.FP32: 5.0}
DSP_PER_MAC = {
    "dsp48e1": _AMD_DSP_PER_MAC,
    "dsp48e2": _AMD_DSP_PER_MAC,
    "intel": {Precision.INT8: 1 / 3, Precision.INT16: 1 / 2, Precision.FP32: 1.0},
    "intel_fp32": {Precision.INT8: 1 / 2, Precision.INT16: 1 / 2, Precision.FP32: 1.0},
    "lattice": {Precision.INT8: 1.0, Precision.INT16: 1.0, Precision.FP32: 5.0},
    "none": _AMD_DSP_PER_MAC,
}
# The operand that every family's DSP block takes.
DSP_OPERAND_BITS = 18
# HLS reports on 7-series give 134 + 203 LUTs for a float multiply and add.
_FLOAT_MAC_LUT = 337
# An m_axi adapter takes two 18 Kb blocks at 32 bits and thirty at 512 (HLS reports).
_MASTER_BITS_PER_RAM_BLOCK, _MASTER_FIFO_WORDS = 36, 512


class AxiMaster(Settings):
    """A memory master. The defaults were counted in RTL simulation of Vivado HLS 2018.2 code."""

    # What a burst costs beyond its words and the memory's latency.
    setup_cycles: int = Field(default=17, ge=0, le=10**6)
    # The longest AXI request into which it cuts a burst; 1 if HLS makes no bursts.
    burst_words: int = Field(default=256, ge=1, le=256)
    # Requests in flight. An adapter that is set to one still allows two.
    outstanding: int = Field(default=2, ge=1, le=4096)

    def transfer(
        self,
        unit: str,
        direction: Direction,
        words: Number,
        word_bytes: int,
        bursts: Number = 1,
        ports: Number = 1,
        cycles_per_word: Number = 1,
        port: int = 0,
    ) -> Transfer:
        """Return `bursts` bursts of `words` words, by one such master on each of `ports` ports."""
        return Transfer(
            unit,
            direction,
            words,
            word_bytes,
            bursts,
            blocks=ports,
            port=port,
            ports=ports,
            setup_cycles=self.setup_cycles,
            cycles_per_word=cycles_per_word,
            burst_words=self.burst_words,
            outstanding=self.outstanding,
            word_by_word=self.burst_words == 1,
        )


def logic(platform: Platform, lut: Number, dsp: Number = 0) -> Resources:
    """Return LUTs of logic with the flip-flops that go with them."""
    return Resources(dsp=dsp, lut=lut, ff=lut * platform.logic.ff_per_lut)


def control(platform: Platform) -> Resources:
    """Return the registers, state machines and address arithmetic of one core."""
    return logic(platform, platform.logic.control_lut, platform.logic.control_dsp)


def mac_array(
    platform: Platform,
    macs: Number,
    precision: Precision | tuple[int, int],
    macs_per_dsp: float | None = None,
) -> Resources:
    """Return an array that starts `macs` multiply-accumulates in every cycle.

    `precision` may be the bits of two integer operands. Products share DSP blocks as far as the
    chip allows, unless `macs_per_dsp` says otherwise.
    """
    per_mac = DSP_PER_MAC[platform.chip.dsp_type]
    bits: float
    if isinstance(precision, tuple):
        bits, dsp_per_mac = sum(precision) / 2, per_mac[Precision.INT8]
        if max(precision) > Precision.INT8.bits:
            parts = prod(ceil_div(width, DSP_OPERAND_BITS) for width in precision)
            dsp_per_mac = parts * per_mac[Precision.INT16]
    else:
        bits, dsp_per_mac = precision.bits, per_mac[precision]
    dsp = ceil_div(macs / macs_per_dsp if macs_per_dsp else macs * dsp_per_mac, 1)
    if precision is Precision.FP32 and platform.chip.dsp_type != "intel_fp32":
        return Resources(dsp=dsp, lut=macs * _FLOAT_MAC_LUT, ff=macs * platform.logic.float_mac_ff)
    return logic(platform, macs * platform.logic.mac_lut_per_bit * bits, dsp)


def accumulators(platform: Platform, lanes: Number, bits: Number) -> Resources:
    """Return the adders and multiplexers between the array and its output buffers."""
    return logic(platform, lanes * bits * platform.logic.accumulator_lut_per_bit)


def activations(platform: Platform, lanes: Number, bits: Number) -> Resources:
    """Return the multipliers with which a store scales `lanes` accumulators in a cycle."""
    return Resources(dsp=lanes * bits * platform.logic.activation_dsp_per_bit)


def axi_master(platform: Platform, bits: Number, words_in_flight: int = 256) -> Resources:
    """Return one memory master with its FIFOs and its share of the interconnect."""
    lut = platform.logic.master_lut + platform.logic.master_lut_per_bit * bits
    # The read FIFO holds all that may be in flight; the write FIFO is as shallow as a block goes.
    rows = ceil_div(words_in_flight, _MASTER_FIFO_WORDS) + 1
    return logic(platform, lut) + Resources(
        ram_blocks=ceil_div(bits, _MASTER_BITS_PER_RAM_BLOCK) * rows / 2
    )
