"""The kernel's top function as a driver and a block design see it.

It runs the RTL core's program from the same memory image. The pragmas state every offset, so that
they do not depend on the tool's release.
"""

from typing import NamedTuple

from dse.backends.board.hardware import Core, Registers
from dse.engines.core.hardware import CoreHardware
from dse.engines.hls.engine import array_name

TOP = "accelerator"
# The tool's own registers come first (AMD UG1399, "S_AXILITE Control Register Map").
_CONTROL = 0
# The driver writes these. With another design's fingerprint the kernel runs no step.
SETTINGS = ("fingerprint", "entry")
# The kernel writes these as a run ends. An m_axi adapter does not report bus errors.
COUNTERS = ("steps", "saturations")
# Room for a 64-bit value, and for the word that the tool reserves after it.
_ARGUMENT_BYTES = 0x10


class Pointer(NamedTuple):
    """An argument that holds the image's address, and the master through which it is used."""

    name: str
    master: str

    @property
    def writes(self) -> bool:
        return self.name.startswith("output")

    @property
    def declared(self) -> str:
        return f"{'Write' if self.writes else 'Read'}Port {self.name}"


def pointers(design: CoreHardware) -> list[Pointer]:
    """An array's residuals come in through its output's master, as do the steps and constants."""
    readers = range(design.tp if design.has("residual") else 1)
    return [
        *(Pointer(array_name("program", n), array_name("output", n)) for n in readers),
        *(Pointer(name, name) for name in design.masters),
    ]


def registers(design: CoreHardware) -> dict[str, int]:
    """Return the byte offset of each argument. A pointer's high half follows its low."""
    names = (*SETTINGS, *COUNTERS, *(pointer.name for pointer in pointers(design)))
    return {name: _ARGUMENT_BYTES * index for index, name in enumerate(names, 1)}


def board_core(design: CoreHardware) -> Core:
    """The control register's start bit stays high until a run ends, so it serves as busy too."""
    offsets = registers(design)
    return Core(
        TOP,
        Registers(
            start=_CONTROL,
            status=_CONTROL,
            bases=tuple(offsets[pointer.name] for pointer in pointers(design)),
            **{name: offsets[name] for name in (*SETTINGS, *COUNTERS)},
        ),
        clock="ap_clk",
        reset="ap_rst_n",
        interrupt="interrupt",
        sources="build/hls/solution/impl/ip",
        model="build/weights.bin",
        is_ip=True,
    )
