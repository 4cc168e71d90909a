"""A core and a Zynq's processing system, as a block design and a driver see them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dse.hardware import Platform

# The processing system's clock, from which an MMCM makes the design's. Its own dividers reach few
# frequencies, but every board's PLLs reach this one.
REFERENCE_MHZ = 100
# Of each core.
CONTROL_BYTES = 0x10000


def timeout_s(predicted_ms: float) -> float:
    """Hardware that takes a second more than ten times its predicted time has hung."""
    return 1 + 10 * predicted_ms / 1000


class Registers(NamedTuple):
    """Byte offsets. Bit 0 of `start` starts a run; `status` has busy in bit 0 and done in bit 1."""

    start: int
    status: int
    # It reads as the hardware's own; or it takes the program's, and a mismatch runs no step.
    fingerprint: int
    entry: int
    steps: int
    saturations: int
    # Each takes the image's address, with its high half in the next register.
    bases: tuple[int, ...]
    # 0 if the core has none.
    cycles: int = 0
    bus_error_mask: int = 0


@dataclass(frozen=True)
class Core:
    """It has the slave `s_axi_control`, and a master `m_axi_NAME` for each of its design's."""

    top: str
    registers: Registers
    clock: str
    reset: str
    interrupt: str
    # From the project's folder: its Verilog, or the IP that the HLS tool exported.
    sources: str
    # From the project's folder: the file that `model.model_file` gives.
    model: str
    is_ip: bool = False


class Field(NamedTuple):
    """Some bits of a register of the processing system, and the value that they need."""

    address: int
    mask: int
    value: int


@dataclass(frozen=True)
class Zynq:
    """In the names of pins and properties, {n} is an HP port's number and {gp} is that plus two."""

    # As bootgen has it.
    architecture: str
    ip: str
    automation: str
    settings: dict[str, int]
    port_settings: dict[str, int]
    control_address: int
    control: str
    control_clock: str
    clock: str
    reset: str
    interrupt: str
    port: str
    port_clock: str
    # The fields that set the control port's width; each HP port's first register, and its field.
    control_widths: tuple[Field, ...]
    port_registers: tuple[int, ...]
    port_width_mask: int

    def widths(self, ports: Iterable[int]) -> list[Field]:
        """Boot code may have narrowed the ports. Zero means an HP port's full width."""
        registers = (self.port_registers[n] + way for n in ports for way in (0, 0x14))
        return [
            *self.control_widths,
            *(Field(x, self.port_width_mask, 0) for x in registers),
        ]


# The names are those of the scripts that Vivado writes. The registers are the AFI blocks of AMD's
# UG585 and UG1087.
_ZYNQS = {
    "zynq-7000": Zynq(
        architecture="zynq",
        ip="processing_system7",
        automation='make_external "FIXED_IO, DDR" Master Disable Slave Disable',
        settings={
            "PCW_USE_M_AXI_GP0": 1,
            "PCW_EN_CLK0_PORT": 1,
            "PCW_EN_RST0_PORT": 1,
            "PCW_FPGA0_PERIPHERAL_FREQMHZ": REFERENCE_MHZ,
            "PCW_USE_FABRIC_INTERRUPT": 1,
            "PCW_IRQ_F2P_INTR": 1,
        },
        port_settings={"PCW_USE_S_AXI_HP{n}": 1, "PCW_S_AXI_HP{n}_DATA_WIDTH": 64},
        control_address=0x4000_0000,
        control="M_AXI_GP0",
        control_clock="M_AXI_GP0_ACLK",
        clock="FCLK_CLK0",
        reset="FCLK_RESET0_N",
        interrupt="IRQ_F2P",
        port="S_AXI_HP{n}",
        port_clock="S_AXI_HP{n}_ACLK",
        control_widths=(),
        port_registers=(0xF800_8000, 0xF800_9000, 0xF800_A000, 0xF800_B000),
        port_width_mask=1,
    ),
    "zynq-ultrascale": Zynq(
        architecture="zynqmp",
        ip="zynq_ultra_ps_e",
        automation="",
        settings={
            "PSU__USE__M_AXI_GP0": 1,
            "PSU__MAXIGP0__DATA_WIDTH": 128,
            "PSU__USE__M_AXI_GP1": 0,
            "PSU__USE__M_AXI_GP2": 0,
            "PSU__FPGA_PL0_ENABLE": 1,
            "PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ": REFERENCE_MHZ,
            "PSU__USE__IRQ0": 1,
        },
        port_settings={"PSU__USE__S_AXI_GP{gp}": 1, "PSU__SAXIGP{gp}__DATA_WIDTH": 128},
        control_address=0xA000_0000,
        control="M_AXI_HPM0_FPD",
        control_clock="maxihpm0_fpd_aclk",
        clock="pl_clk0",
        reset="pl_resetn0",
        interrupt="pl_ps_irq0",
        port="S_AXI_HP{n}_FPD",
        port_clock="saxihp{n}_fpd_aclk",
        control_widths=(Field(0xFD61_5000, 0x300, 0x200),),
        port_registers=(0xFD38_0000, 0xFD39_0000, 0xFD3A_0000, 0xFD3B_0000),
        port_width_mask=3,
    ),
}


def zynq_of(platform: Platform) -> Zynq | None:
    """Return None for another family, or for a platform that names other ports than HP0 to HP3."""
    has_hp_ports = all(re.fullmatch("HP[0-3]", port) for port in platform.memory.ports)
    return _ZYNQS.get(platform.family) if has_hp_ports else None


def masters_by_port(master_ports: dict[str, int], platform: Platform) -> dict[int, list[str]]:
    """Return each HP port's masters. Past the last port they start again, as in the prediction."""
    numbers = [int(name.removeprefix("HP")) for name in platform.memory.ports]
    taken: dict[int, list[str]] = {}
    for master, port in master_ports.items():
        taken.setdefault(numbers[port % len(numbers)], []).append(master)
    return taken
