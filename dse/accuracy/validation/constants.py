"""The constants that no source gives, each with its physical bounds and its prior.

A prior never comes from the builds that are fitted, or leaving a build out would prove nothing.
"""

from dataclasses import dataclass

from dse.accuracy.fitting import Constant, Figure
from dse.hardware import Platform


@dataclass(frozen=True)
class Scope:
    """Constants that some boards or families share, and the figures that they are fitted to."""

    owners: tuple[str, ...]
    figures: tuple[Figure, ...]
    constants: tuple[Constant, ...]

    def covers(self, platform: Platform) -> bool:
        return platform.name in self.owners or platform.family in self.owners


# In the order of fitting: power depends on the sizes and the times.
SCOPES = (
    # What Vivado makes of HLS code is the same on every AMD family.
    Scope(
        ("zynq-7000", "zynq-ultrascale", "virtex-7", "alveo"),
        ("dsp", "lut", "ff"),
        (
            Constant("logic.control_dsp", 0, 64, 12),
            Constant("logic.activation_dsp_per_bit", 0, 0.5, 0.125),
            # Registers, two loaders and a store: about 7,000 in one design's HLS report.
            Constant("logic.control_lut", 2000, 12000, 6000),
            Constant("logic.accumulator_lut_per_bit", 1, 16, 3),
            Constant("logic.mac_lut_per_bit", 0.5, 10, 2.5),
            Constant("logic.master_lut", 300, 2500, 900),
            Constant("logic.ff_per_lut", 0.5, 2, 1.15),
            # HLS reports give 348 at 100 MHz; faster clocks and adder chains need more.
            Constant("logic.float_mac_ff", 200, 1400, 348),
        ),
    ),
    Scope(
        ("zynq-7000",),
        ("latency_ms",),
        (
            # A 16-beat read takes 370 ns on a PYNQ-Z2 (github.com/ammrat13/pynqz2-ram-tester).
            Constant("memory.read_latency_ns", 60, 300, 150),
            Constant("memory.write_latency_ns", 30, 250, 100),
            Constant("memory.background_burst_beats", 16, 256, 64),
            # A filter called from Python runs 2 ms over its pixel count (PYNQ-ComputerVision).
            Constant("host.python_call_us", 100, 10000, 2000),
        ),
    ),
    Scope(
        ("zynq-ultrascale",),
        ("latency_ms",),
        (
            # 64 bytes take 64 cycles to read and 36 to write at 250 MHz (j-marjanovic.io).
            Constant("memory.read_latency_ns", 150, 350, 200),
            Constant("memory.write_latency_ns", 50, 200, 90),
        ),
    ),
    Scope(
        ("zynq-ultrascale",),
        ("power_w",),
        (
            Constant("power.dsp_pj", 2, 20, 5),
            # Vivado gives 0.07 for a LUT with its flip-flops (Manev et al., FPT 2019).
            Constant("power.lut_pj", 0.01, 0.2, 0.035),
            Constant("power.ff_pj", 0.01, 0.2, 0.035),
        ),
    ),
    Scope(("zedboard",), ("power_w",), (Constant("power.board_idle_w", 1.5, 3.2, 2),)),
)
