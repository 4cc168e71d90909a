"""The tables of a platform file, read over those of its family."""

import math
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from dse.files.bundled import locate
from dse.files.settings import Settings, lineage, merged, validate

# The ceilings are far above any real board, and keep every product of them finite.
Count = Annotated[int, Field(ge=0, le=10**9)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Rate = Annotated[float, Field(ge=1e-3, le=1e9)]
Ratio = Annotated[float, Field(ge=0.01, le=100)]
ClockMhz = Annotated[float, Field(ge=1, le=2000)]


class Chip(Settings):
    """What the whole chip holds. On Intel parts a LUT is an ALUT, two to an ALM."""

    vendor: Literal["amd", "intel", "lattice", "kendryte"]
    part: str = Field(pattern=r"^[\w .-]*$")
    lut: Count
    ff: Count
    dsp: Count
    dsp_type: Literal["dsp48e1", "dsp48e2", "intel", "intel_fp32", "lattice", "none"]
    ram_blocks: Count
    ram_block_kbit: Literal[10, 18, 20, 36] = 36
    uram: Count = 0
    clock_mhz: ClockMhz
    # The fastest clock that published HLS builds reach on this family.
    proven_clock_mhz: ClockMhz


class Shell(Settings):
    """What the vendor's fixed logic takes before any design is added."""

    lut: Count = 0
    ff: Count = 0
    dsp: Count = 0
    ram_blocks: Count = 0
    uram: Count = 0


class Memory(Settings):
    """External memory and the ports to it. A latency is its cycles plus its nanoseconds."""

    # In the order in which a design should take them.
    ports: tuple[Annotated[str, Field(pattern=r"^[\w.-]+$")], ...] = Field(
        min_length=1, max_length=64
    )
    port_bits: Literal[32, 64, 128, 256, 512, 1024]
    max_burst_beats: int = Field(ge=1, le=256)
    max_outstanding: int = Field(ge=1, le=1024)
    read_latency_cycles: Amount = 0
    write_latency_cycles: Amount = 0
    read_latency_ns: Amount = 0
    write_latency_ns: Amount = 0
    # The bursts of other logic, such as a display, behind which a read may have to wait.
    background_burst_beats: Amount = 64  # assumed
    # With as many writes as reads.
    sustained_gb_s: Rate
    # How many times faster reads alone are. Writes pay for turning the DRAM's bus round.
    read_speedup: float = Field(default=1, ge=1, le=2)
    # The least that the DRAM reads or writes at once.
    access_bytes: int = Field(default=32, ge=1, le=1024)  # a burst of 8 on a 32-bit bus
    # What a width converter keeps in flight for a master that is wider than the port.
    converter_beats: float = Field(default=1e9, ge=1, le=1e9)
    shared_paths: tuple[tuple[str, ...], ...] = ()
    path_gb_s: Rate = 1e9

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unknown := {port for path in self.shared_paths for port in path} - set(self.ports):
            raise ValueError(f"shared_paths names {min(unknown)}, which is not in ports")
        return self

    def dram_time(self, direction: Literal["read", "write"]) -> float:
        """Return the DRAM's time for a byte, as a multiple of that at `sustained_gb_s`."""
        return 1 / self.read_speedup if direction == "read" else 2 - 1 / self.read_speedup


class Host(Settings):
    """The processor that starts the accelerator and runs the layers it cannot."""

    cpu: str = ""
    # With none, a model must run wholly on the fabric.
    cores: int = Field(default=1, ge=0, le=1024)
    # Writing the registers, starting the core and seeing it finish.
    call_us: Amount
    # What each call costs beyond that, if it maps the registers under Linux or is made in Python.
    linux_call_us: Amount = 50  # assumed
    python_call_us: Amount = 2000  # assumed
    # One scalar arithmetic operation with its share of loads, stores and loop control.
    operation_ns: Amount
    # Host overhead for data that the fabric shares: cache maintenance, or the link to a card.
    overhead_ns_per_byte: Amount

    @property
    def handover_ns_per_byte(self) -> float:
        """Users' engines read `overhead_ns_per_byte` by this name too."""
        return self.overhead_ns_per_byte


class HostLink(Settings):
    """The PCIe link of a card, over which frames are copied to its memory and back."""

    to_card_gb_s: Rate
    to_host_gb_s: Rate
    # The sum of both directions when they run at once; 0 if they take turns.
    duplex_gb_s: Amount = 0
    # The fixed cost of copying one buffer.
    setup_us: Amount = 0


class Power(Settings):
    """Energies are for each resource used, in each clock cycle of a busy design."""

    # The whole board with the fabric empty; includes static_w and processor_w.
    board_idle_w: Amount
    board_idle_is_assumed: bool = True
    static_w: Amount
    processor_w: Amount = 0
    dsp_pj: Amount
    ram_block_pj: Amount
    lut_pj: Amount
    ff_pj: Amount = 0  # 0 if lut_pj covers the flip-flops too
    dram_pj_per_byte: Amount
    # The share of those energies that a design draws while its multipliers wait.
    waiting_share: float = Field(default=1, ge=0, le=1)
    # How many times as much as integer hardware the rest is for floating point.
    float_activity: Ratio = 1


class Logic(Settings):
    """What the vendor's tools make of HLS code, as implemented counts."""

    control_lut: Amount = 6000  # assumed
    control_dsp: Amount = 12  # assumed: address arithmetic
    mac_lut_per_bit: Amount = 2.5  # assumed: one multiplier's share of adders and multiplexers
    float_mac_ff: Amount = 348  # HLS reports on 7-series: 143 to multiply and 205 to add
    accumulator_lut_per_bit: Amount = 3  # assumed
    activation_dsp_per_bit: Amount = 0.125  # assumed: one lane of a store, which scales and clamps
    master_lut: Amount = 900  # assumed: one AXI master and its share of the interconnect
    master_lut_per_bit: Amount = 6  # assumed
    # The delay that HLS allows for an add and a select: its schedules on an XC7Z020 give 1.92 ns
    # for an 8-bit add and 0.73 for a select.
    operator_ns: Rate = 2.65
    ff_per_lut: Amount = 1.15  # assumed


class Achieved(Settings):
    """The clock and the size that the user's tools achieved on this board, in one flow."""

    # The longest path, which no clock's period can be below; 0 if it is not known.
    period_ns: float = Field(default=0, ge=0, le=1000)
    # Implemented counts for each that the engine predicts.
    dsp_ratio: Ratio = 1
    ram_blocks_ratio: Ratio = 1
    uram_ratio: Ratio = 1
    lut_ratio: Ratio = 1
    ff_ratio: Ratio = 1

    @property
    def highest_clock_mhz(self) -> float:
        return math.floor(10_000 / self.period_ns) / 10 if self.period_ns > 0.5 else math.inf


class Hls(Achieved):
    """Those of the HLS flow, whose tool also decides how loops are scheduled."""

    # The fewest cycles between the trips of the loops that compute, load and store.
    compute_ii: int = Field(default=1, ge=1, le=1024)
    load_ii: int = Field(default=1, ge=1, le=1024)
    store_ii: int = Field(default=1, ge=1, le=1024)
    # The stages that the tool leaves between a loop's request and its answer, where it makes no
    # burst, and what its AXI adapter adds to that round trip. Assumed, for the Vivado IP flow.
    read_stages: int = Field(default=7, ge=1, le=1024)
    write_stages: int = Field(default=5, ge=1, le=1024)
    adapter_cycles: Amount = 6
    # Implemented LUTs for each that an HLS report estimates, by which `make synth` judges the fit.
    lut_per_estimated_lut: Ratio = 1


class Platform(Settings):
    """One board."""

    name: str
    title: str = ""
    family: str = ""
    chip: Chip
    # Unlike a call, `model_construct` builds no validator when this module is imported.
    shell: Shell = Shell.model_construct()
    memory: Memory
    host: Host
    # None if the host and the fabric share one memory.
    link: HostLink | None = None
    power: Power
    logic: Logic = Logic.model_construct()
    hls: Hls = Hls.model_construct()
    rtl: Achieved = Achieved.model_construct()


_PREFIX = "platform."


def load_platform(
    platform: str | Path | Platform, changes: Mapping[str, Any] | None = None
) -> Platform:
    """Return a bundled or user's platform, with `changes` such as {"chip.dsp": 180} applied."""
    if not isinstance(platform, Platform):
        *bases, path = tables = platform_lineage(platform)
        family = next((base.stem for base in bases[::-1] if base.parent.name == "families"), "")
        names = {"name": tables[path].get("name", path.stem), "family": family}
        table: dict[str, Any] = reduce(_laid_over, tables.values(), {})
        platform = validate(Platform, table | names, path)
    if not changes:
        return platform
    table = _laid_over(platform.model_dump(), merged({}, changes))
    return validate(Platform, table, f"{platform.name} with --set")


def platform_lineage(platform: str | Path) -> dict[Path, dict[str, Any]]:
    return lineage(locate("platforms", platform), "family", "platforms", "families")


def split_changes(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the platform's keys of `--set`, without their prefix, and then the design's."""
    return (
        {key.removeprefix(_PREFIX): changes[key] for key in changes if key.startswith(_PREFIX)},
        {key: changes[key] for key in changes if not key.startswith(_PREFIX)},
    )


def _laid_over(base: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """A table that names its own ports does not inherit the paths between the old ones."""
    memory = table.get("memory")
    if isinstance(memory, dict) and "ports" in memory:
        base = merged(base, {"memory.shared_paths": []})
    return merged(base, table)
