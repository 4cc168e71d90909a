"""Fill the templates of a streaming kernel, its host and its test bench."""

from collections import Counter

from dse.backends.hls import Tool
from dse.backends.hls.stream.vectors import check_vectors
from dse.backends.hls.synthesis import Burst, synthesis_files
from dse.backends.text import render
from dse.engines.stream.engine import StreamDesign
from dse.engines.stream.filter import Stage, peak_bits
from dse.engines.stream.hardware import MASTER, Kernel
from dse.engines.stream.schedule import dataflow
from dse.engines.stream.size import line_buffers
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
        "statements": _statements,
        "fifos": dataflow(kernel).fifos,
        "wide_bits": 32 if max(map(peak_bits, kernel.filter.stages)) <= 32 else 64,
        "burst_words": MASTER.burst_words,
        "outstanding": MASTER.outstanding,
        "vectors": check_vectors(kernel.filter, design.precision.bits),
    }
    templates = {name: name for name in _SHARED} | {n: f"{target}/{n}" for n in _OWN[target]}
    sources = {
        name: render(path, "dse.backends.hls.stream", **values) for name, path in templates.items()
    }
    return sources | (_synthesis_files(result, tool, kernel) if target == "vitis" else {})


def _synthesis_files(result: Result, tool: Tool, kernel: Kernel) -> dict[str, str]:
    bursts = [
        Burst(
            loop=f"{'store' if stage.sources else 'load'}_{stage.name}",
            direction="write" if stage.sources else "read",
            bundle=f"gmem{number}",
            argument=f"mem_{stage.name}",
        )
        for number, stage in enumerate(kernel.filter.inputs + kernel.filter.outputs)
    ]
    line_bits = sum(lines.banks * lines.depth * lines.bits for lines in line_buffers(kernel))
    return synthesis_files(
        result,
        tool,
        top="filter",
        script="run_hls.tcl",
        solution="hls_project/solution",
        bursts=bursts,
        array_bits={"lines": int(line_bits)},
        bench=("driver.cpp", "bench.cpp"),
    )


def _statements(stage: Stage) -> list[str]:
    """Return the C that computes one lane's pixel. A part that is used twice is given a name."""
    uses = Counter(operand for value in stage.parts for operand in value.operands)
    shared = sorted({x.code for x, count in uses.items() if count > 1 and x.operands}, key=_order)
    targets = [f"const wide_t part{index}" for index in range(len(shared))]
    targets += [f"out.at[lane][{channel}]" for channel in range(stage.channels)]
    codes = [*shared, *(value.code for value in stage.recipe.pixel)]
    for index in range(len(shared)):
        later = codes[index + 1 :]
        codes[index + 1 :] = [code.replace(codes[index], f"part{index}") for code in later]
    return [f"{target} = {code};" for target, code in zip(targets, codes, strict=True)]


def _order(code: str) -> tuple[int, str]:
    """A part is shorter than whatever is made from it."""
    return len(code), code
