"""Power of the chip and of the whole board."""

from dse.hardware import Power
from dse.hardware.arithmetic import Number
from dse.hardware.resources import Resources

# A URAM holds as many bits as eight 36 Kb blocks; assumed to draw as much as four.
_RAM_BLOCKS_PER_URAM = 4


def fabric_w(power: Power, used: Resources, clock_mhz: Number) -> Number:
    """Return the dynamic power of the logic that a design adds."""
    ram_blocks = used.ram_blocks + _RAM_BLOCKS_PER_URAM * used.uram
    logic_pj = used.lut * power.lut_pj + used.ff * power.ff_pj
    cycle_pj = used.dsp * power.dsp_pj + ram_blocks * power.ram_block_pj + logic_pj
    return cycle_pj * clock_mhz * 1e-6


def dram_mj(power: Power, traffic_bytes: Number) -> Number:
    return traffic_bytes * power.dram_pj_per_byte * 1e-9


def chip_w(power: Power, used: Resources, clock_mhz: Number) -> Number:
    """Return what a vendor's estimate covers: no DRAM, regulators or peripherals."""
    return power.static_w + power.processor_w + fabric_w(power, used, clock_mhz)


def board_w(
    power: Power, used: Resources, clock_mhz: Number, traffic_bytes: Number, latency_ms: Number
) -> Number:
    """Return the board's mean power while it runs frame after frame."""
    dram_w = dram_mj(power, traffic_bytes) / latency_ms
    return power.board_idle_w + fabric_w(power, used, clock_mhz) + dram_w
