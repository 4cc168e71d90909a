"""The files of an RTL project: the core, one model's program, and the test bench."""

from collections.abc import Sequence

from dse.backends.rtl.board import IMAGE_NAME, TEST_IMAGE_NAME, rtl_board_files
from dse.backends.rtl.data import data_files
from dse.backends.rtl.tools import INSTALL
from dse.backends.rtl.vectors import board_text
from dse.backends.rtl.verilog import verilog_files
from dse.backends.snapshot import python_files, snapshot_files
from dse.backends.text import render
from dse.compiler.golden import GoldenModel
from dse.compiler.program.registers import COUNTERS, REGISTERS
from dse.compiler.statistics import Frame, lacks_parameters
from dse.engines.core.engine import TiledCore
from dse.engines.core.hardware import CoreHardware
from dse.engines.design_files import design_toml
from dse.files.errors import InfeasibleError
from dse.predict.results import Result

_PACKAGE = "dse.backends.rtl"
_RANDOM = "The model has no trained weights, so these are random."
_NOISE = "Its number formats come from noise. Emit it again with --samples."


def project_files(
    result: Result,
    samples: Sequence[Frame] = (),
    frames: int | None = None,
    golden: GoldenModel | None = None,
) -> dict[str, str | bytes]:
    """Return the project by relative path. Its bench runs that many frames without a reset.

    `golden` is the design's model for these samples, if the caller has it already. With no real
    ranges its numbers only test the logic, so they are left to make unless frames are asked for.
    """
    assert isinstance(result.design, TiledCore)
    if shortfalls := result.design.shortfalls(result.graph):
        raise InfeasibleError(
            f"This design {shortfalls[0]}. Take smaller tiles, or set keeps_weights = false."
        )
    if frames or samples or result.graph.precision:
        files = model_files(result, samples, frames or 1, golden=golden)
    else:
        caution = _RANDOM if any(map(lacks_parameters, result.graph.layers)) else _NOISE
        files = {**_text_files(result, caution), **snapshot_files(result), **python_files()}
    return {**core_files(result.design), **files}


def core_files(design: CoreHardware) -> dict[str, str]:
    """Return the files that depend on the hardware alone."""
    values = {"design": design, "registers": REGISTERS, "counters": COUNTERS}
    names = "bench/bench.cpp", "bench/memory.h", "bench/verilate.mk", "bench/sharing.vlt"
    bench = {name: render(name, _PACKAGE, **values, install=INSTALL["verilator"]) for name in names}
    return {f"verilog/{name}": text for name, text in verilog_files(design).items()} | bench


def model_files(
    result: Result,
    samples: Sequence[Frame] = (),
    frames: int = 1,
    stall_chance: float = 0,
    golden: GoldenModel | None = None,
) -> dict[str, str | bytes]:
    """Return the other files, which a core that is already built can run."""
    design = result.design
    assert isinstance(design, TiledCore)
    golden = golden or GoldenModel(result.graph, design, samples)
    caution = _RANDOM if golden.floats.invented else _NOISE * golden.needs_samples
    return {
        **_text_files(result, caution, samples, stall_chance, has_data=True),
        **data_files(result, golden, _image_name(caution), frames),
    }


def _text_files(
    result: Result,
    caution: str,
    samples: Sequence[Frame] = (),
    stall_chance: float = 0,
    has_data: bool = False,
) -> dict[str, str]:
    """`caution` says why the image must not go on a board, if it must not."""
    design = result.design
    assert isinstance(design, TiledCore)
    values = {"result": result, "design": design, "caution": caution, "has_data": has_data}
    values["image_name"] = _image_name(caution)
    return {
        **{name: render(name, _PACKAGE, **values) for name in ("Makefile", "README.md")},
        "design.toml": design_toml(design),
        **rtl_board_files(result, samples),
        "bench/board.txt": board_text(design, result.platform, stall_chance),
    }


def _image_name(caution: str) -> str:
    return TEST_IMAGE_NAME if caution else IMAGE_NAME
