"""The files of an RTL project: the core, one model's program, and the test bench."""

import json
from collections.abc import Sequence
from typing import Any

from dse.backends.board.model import model_file
from dse.backends.rtl.board import CORE, rtl_board_files
from dse.backends.rtl.tools import INSTALL
from dse.backends.rtl.vectors import bench_frames, board_text, frame_vectors
from dse.backends.rtl.verilog import verilog_files
from dse.backends.text import render
from dse.compiler.golden import GoldenModel
from dse.compiler.program.image import Launch, Program, compile_program
from dse.compiler.program.registers import COUNTERS, REGISTERS, fingerprint
from dse.compiler.statistics import Frame
from dse.engines.core.engine import TiledCore
from dse.engines.core.hardware import CoreHardware
from dse.engines.design_files import design_toml
from dse.files.errors import InfeasibleError
from dse.predict.results import Result

_PACKAGE = "dse.backends.rtl"
_IMAGE_NAME, _TEST_IMAGE_NAME = "image.bin", "bench/test-image.bin"
# A core that takes this many times its predicted cycles has hung.
_PATIENCE = 20


def project_files(
    result: Result,
    samples: Sequence[Frame] = (),
    frames: int = 1,
    golden: GoldenModel | None = None,
) -> dict[str, str | bytes]:
    """Return the project by relative path. Its bench runs that many frames without a reset.

    `golden` is the design's model for these samples, if the caller has it already.
    """
    assert isinstance(result.design, TiledCore)
    if shortfalls := result.design.shortfalls(result.graph):
        raise InfeasibleError(
            f"This design {shortfalls[0]}. Take smaller tiles, or set keeps_weights = false."
        )
    return {**core_files(result.design), **model_files(result, samples, frames, golden=golden)}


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
    program = compile_program(golden, design, result.platform, result.mappings)
    caution = ""
    if golden.floats.invented:
        caution = "The model has no trained weights, so these are random."
    elif golden.needs_samples:
        caution = "Its number formats come from noise. Emit it again with --samples."
    image_name = _TEST_IMAGE_NAME if caution else _IMAGE_NAME
    chosen = bench_frames(golden.floats.samples, frames * design.batch)
    actions, tensors = frame_vectors(program, golden, chosen, _PATIENCE * (result.cycles + 1000))
    values = {"result": result, "design": design, "program": program, "caution": caution}
    values["image_name"] = image_name
    return {
        **{name: render(name, _PACKAGE, **values) for name in ("Makefile", "README.md")},
        "design.toml": design_toml(design),
        "program.json": json.dumps(_manifest(program, golden, image_name), indent=1),
        image_name: program.constants,
        **rtl_board_files(result, samples),
        CORE.model: model_file(program, golden),
        "bench/board.txt": board_text(design, result.platform, stall_chance),
        "bench/frames.txt": actions,
        "bench/tensors.bin": tensors,
    }


def _manifest(program: Program, golden: GoldenModel, image_name: str) -> dict[str, Any]:
    """What a driver needs. A real value is (integer - zero) * scale, with a scale a channel."""
    graph = golden.graph
    tensors = {
        name: {
            "address": address,
            "shape": list(graph[name].output_shape),
            "zero": golden.formats[name].zero,
            "scale": golden.formats[name].scale.tolist(),
        }
        for name, address in sorted(program.addresses.items())
    }
    frame = [
        {"run": [step.layer.name for step in part.tasks], "entry": part.entry}
        if isinstance(part, Launch)
        else {"host": part.layer.name, "op": part.layer.op, "inputs": part.layer.inputs}
        for part in program.frame
    ]
    return {
        "format": 1,
        "fingerprint": fingerprint(program.design),
        "registers": REGISTERS,
        "size_bytes": program.size_bytes,
        "image": {"file": image_name, "address": program.constants_address},
        "value_bits": program.design.bits,
        "lanes": program.design.lanes,
        "batch": program.design.batch,
        "frame_bytes": program.frame_bytes,
        "cores": program.design.cores,
        "batches_in_flight": program.design.batches_in_flight,
        "entry_stride": program.entry_stride,
        "setup_entry": program.setup_entry,
        "inputs": [terminal.layer for terminal in graph.input_terminals],
        "outputs": graph.outputs,
        "frame": frame,
        "tensors": tensors,
    }
