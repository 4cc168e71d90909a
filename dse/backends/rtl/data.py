"""The files of an RTL project that hold the model's numbers, and `make test-data`."""

import json
import sys
from pathlib import Path
from typing import Any

from dse.backends.board.model import model_file
from dse.backends.rtl.board import CORE, TEST_IMAGE_NAME
from dse.backends.rtl.vectors import bench_frames, frame_vectors
from dse.backends.snapshot import read_snapshot
from dse.compiler.golden import GoldenModel
from dse.compiler.program.image import Launch, Program, compile_program
from dse.compiler.program.registers import REGISTERS, fingerprint
from dse.engines.core.engine import TiledCore
from dse.files.errors import DseError
from dse.files.output import add_files
from dse.predict.evaluate import evaluate
from dse.predict.results import Result

# A core that takes this many times its predicted cycles has hung.
_PATIENCE = 20


def data_files(
    result: Result, golden: GoldenModel, image_name: str, frames: int = 1
) -> dict[str, str | bytes]:
    """The bench runs that many frames without a reset. The Makefile lists these files too."""
    design = result.design
    assert isinstance(design, TiledCore)
    program = compile_program(golden, design, result.platform, result.mappings)
    chosen = bench_frames(golden.floats.samples, frames * design.batch)
    actions, tensors = frame_vectors(program, golden, chosen, _PATIENCE * (result.cycles + 1000))
    return {
        image_name: program.constants,
        CORE.model: model_file(program, golden),
        "bench/frames.txt": actions,
        "bench/tensors.bin": tensors,
        "program.json": json.dumps(_manifest(program, golden, image_name), indent=1),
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


def main() -> None:
    """Write the test data of the project in the working directory."""
    try:
        graph, platform, design = read_snapshot(Path())
        assert isinstance(design, TiledCore)
        result = evaluate(graph, platform, design)
        add_files(Path(), data_files(result, GoldenModel(graph, design), TEST_IMAGE_NAME))
    except DseError as error:
        print(f"dse: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
