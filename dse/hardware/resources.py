"""What a design takes: counts of the chip's resources, and the power that they draw."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, sub
from typing import Self

from dse.hardware import Achieved, Chip, Power
from dse.hardware.arithmetic import Condition, Number, ceil_div
from dse.hardware.platform import Shell

LABELS = {"dsp": "DSP", "ram_blocks": "BRAM", "uram": "URAM", "lut": "LUT", "ff": "FF"}

# A URAM holds as many bits as eight 36 Kb blocks; assumed to draw as much as four.
_RAM_BLOCKS_PER_URAM = 4


@dataclass(frozen=True)
class Resources:
    dsp: Number = 0
    # In the chip's own blocks: 36 Kb on AMD parts, where a half is an 18 Kb block.
    ram_blocks: Number = 0
    uram: Number = 0
    lut: Number = 0
    ff: Number = 0

    @classmethod
    def of(cls, table: Chip | Shell) -> Self:
        return cls(*(getattr(table, name) for name in LABELS))

    def counts(self) -> dict[str, Number]:
        return {name: getattr(self, name) for name in LABELS}

    def plain_counts(self) -> dict[str, float]:
        """Return one design's counts as Python's numbers, whole where they can be."""
        return {name: float(n) if n % 1 else int(n) for name, n in self.counts().items()}

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(*map(_plus, self.counts().values(), other.counts().values()))

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(*map(sub, self.counts().values(), other.counts().values()))

    def __mul__(self, copies: Number) -> "Resources":
        return Resources(
            *(0 if _is_none(count) else count * copies for count in self.counts().values())
        )

    def as_achieved(self, achieved: Achieved) -> "Resources":
        """Return the counts that the user's tools make of these. RAM stays in half blocks."""
        scaled = {
            name: ceil_div(count * ratio, 0.5) / 2
            for name, count in self.counts().items()
            if (ratio := getattr(achieved, f"{name}_ratio")) != 1
        }
        return replace(self, **scaled)

    def within(self, budget: "Resources") -> Condition:
        """Return whether every count is at most the budget's."""
        return reduce(and_, (excess <= 0 for excess in (self - budget).counts().values()))

    def shortfalls(self, budget: "Resources") -> list[str]:
        """Return a phrase for each count of one design that is over the budget."""
        return [
            f"needs {count:,.10g} {LABELS[name]}, {count - allowed:,.10g} more than the "
            f"{allowed:,.10g} available"
            for name, count in self.counts().items()
            if count > (allowed := getattr(budget, name))
        ]


def fabric_w(power: Power, used: Resources, clock_mhz: Number) -> Number:
    """Return the dynamic power of the logic that a design adds, while it is busy."""
    ram_blocks = used.ram_blocks + _RAM_BLOCKS_PER_URAM * used.uram
    logic_pj = used.lut * power.lut_pj + used.ff * power.ff_pj
    cycle_pj = used.dsp * power.dsp_pj + ram_blocks * power.ram_block_pj + logic_pj
    return cycle_pj * clock_mhz * 1e-6


def dram_mj(power: Power, traffic_bytes: Number) -> Number:
    return traffic_bytes * power.dram_pj_per_byte * 1e-9


def chip_w(power: Power, used: Resources, clock_mhz: Number) -> Number:
    """Return what a vendor's estimate covers: no DRAM, regulators or peripherals."""
    return power.static_w + power.processor_w + fabric_w(power, used, clock_mhz)


def active_mj(power: Power, used: Resources, active_cycles: Number) -> Number:
    """Return what the fabric spends in a frame beyond what it draws while it waits."""
    return (1 - power.waiting_share) * fabric_w(power, used, 1) * active_cycles * 1e-3


def board_w(
    power: Power,
    used: Resources,
    clock_mhz: Number,
    traffic_bytes: Number,
    latency_ms: Number,
    active_cycles: Number = 0,
) -> Number:
    """Return the board's mean power while it runs frame after frame."""
    frame_mj = dram_mj(power, traffic_bytes) + active_mj(power, used, active_cycles)
    waiting_w = power.waiting_share * fabric_w(power, used, clock_mhz)
    return power.board_idle_w + waiting_w + frame_mj / latency_ms


def _plus(first: Number, second: Number) -> Number:
    return second if _is_none(first) else first if _is_none(second) else first + second


def _is_none(count: Number) -> bool:
    """Most parts use few kinds of resource, and a search need not add arrays of zeros."""
    return type(count) is int and count == 0
