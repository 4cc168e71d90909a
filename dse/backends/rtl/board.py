"""The RTL core as the block design, the drivers and the simulated board see it."""

from collections.abc import Sequence

from dse.backends.board.hardware import Core, Registers
from dse.backends.board.project import board_files, preparer_file
from dse.backends.rtl.gateware.core import TOP
from dse.backends.text import render
from dse.compiler.program.registers import REGISTERS, Status
from dse.compiler.statistics import Frame
from dse.predict.results import Result

IMAGE_NAME, TEST_IMAGE_NAME = "image.bin", "bench/test-image.bin"
_NAMES = ("start", "status", "fingerprint", "entry", "steps", "saturations", "cycles")
CORE = Core(
    TOP,
    Registers(
        **{name: REGISTERS[name] for name in _NAMES},
        bases=(REGISTERS["base"],),
        bus_error_mask=int(Status.BUS_ERROR),
    ),
    clock="aclk",
    reset="aresetn",
    interrupt="irq",
    sources="verilog",
    model="board/model.bin",
)


def rtl_board_files(result: Result, samples: Sequence[Frame]) -> dict[str, str]:
    simulated = {
        name: render(name, "dse.backends.rtl")
        for name in ("board/simulated.mk", "board/simulated_core.h")
    }
    return board_files(result, CORE) | preparer_file(samples) | simulated
