"""Fill the templates of a streaming kernel, its host and its test bench."""

from dse.backends.hls import Tool
from dse.backends.hls.stream.statements import statements
from dse.backends.hls.stream.vectors import check_vectors
from dse.backends.text import render
from dse.engines.stream.engine import StreamDesign
from dse.engines.stream.filter import peak_bits
from dse.engines.stream.hardware import MASTER
from dse.engines.stream.schedule import dataflow
from dse.predict.results import Result

_SHARED = ("README.md", "pragmas.h", "pixels.h", "frame.h", "expected.h", "bench.cpp")
_OWN = {
    "vitis": (
        "Makefile",
        "driver.cpp",
        "filter.h",
        "filter.cpp",
        "run_hls.tcl",
        "plain/hls_stream.h",
    ),
    "opencl": ("Makefile", "driver.cpp", "device.h", "filter.cl"),
}


def project_files(result: Result, tool: Tool) -> dict[str, str] | None:
    design = result.design
    assert isinstance(design, StreamDesign)
    if design.data_path != "channels" or design.buffers_every_row or design.constant_weights:
        return None
    kernel = design.kernel(result.graph, result.platform)
    target = "opencl" if result.platform.chip.vendor == "intel" else "vitis"
    values = {
        "result": result,
        "design": design,
        "kernel": kernel,
        "filter": kernel.filter,
        "target": target,
        "tool": tool,
        "statements": statements,
        "fifos": dataflow(kernel).fifos,
        "wide_bits": 32 if max(map(peak_bits, kernel.filter.stages)) <= 32 else 64,
        "burst_words": MASTER.burst_words,
        "outstanding": MASTER.outstanding,
        "vectors": check_vectors(kernel.filter, design.precision.bits),
    }
    templates = {name: name for name in _SHARED} | {n: f"{target}/{n}" for n in _OWN[target]}
    return {
        name: render(path, "dse.backends.hls.stream", **values) for name, path in templates.items()
    }
