"""Fill the templates of a streaming kernel, its host and its test bench."""

import math
import re
from collections import Counter
from typing import Any

from dse.backends.board.hardware import CONTROL_BYTES, timeout_s, zynq_of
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
from dse.schedule import ceil_div

_SHARED = ("README.md", "pragmas.h", "pixels.h", "frame.h", "heap.h", "expected.h", "bench.cpp")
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
    "alveo": ("alveo.cpp", "link.cfg"),
    "zynq": ("zynq.cpp", "design.h"),
}
# The layer under a Zynq's driver, which a network's driver has too.
_ZYNQ_LAYER = ("board.h", "linux.c", "linux.dtso", "bare_metal.c")
# As frame.h and zynq.cpp have them.
_ALIGNED_WORDS, _PAGE_BYTES = 64, 4096


def project_files(result: Result, tool: Tool) -> dict[str, str] | None:
    design = result.design
    assert isinstance(design, StreamDesign)
    if not design.has_kernel:
        return None
    kernel = design.kernel(result.graph, result.platform)
    target = "opencl" if result.platform.chip.vendor == "intel" else "vitis"
    values: dict[str, Any] = {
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
    values |= _driver_values(result, kernel)
    system = values["system"]
    templates = {name: name for name in _SHARED}
    templates |= {
        name: f"{kind}/{name}" for kind in (target, system) for name in _OWN.get(kind, ())
    }
    if system == "zynq":
        templates |= {name: f"board/{name}" for name in _ZYNQ_LAYER}
    sources = {
        name: render(path, "dse.backends.hls.stream", "dse.backends.board", **values)
        for name, path in templates.items()
    }
    if target == "opencl":
        return sources
    return sources | _synthesis_files(result, tool, kernel, system)


def _driver_values(result: Result, kernel: Kernel) -> dict[str, Any]:
    """`system` names the driver of an AMD board, and is empty where there is none."""
    platform, units = result.platform, kernel.design.compute_units
    names, planes = platform.memory.ports, kernel.filter.inputs + kernel.filter.outputs
    values: dict[str, Any] = {
        "system": "alveo" if platform.family.startswith("alveo") else "",
        "timeout_s": timeout_s(result.latency_ms),
        "has_banks": len(names) > 1,
        # v++ writes DDR0 as DDR[0].
        "bank": lambda port: re.sub(r"(\d+)$", r"[\1]", names[port]),
    }
    if not (zynq := zynq_of(platform)):
        return values
    used = {names[kernel.port(unit, stage)] for unit in range(units) for stage in planes}
    return values | {
        "system": "zynq",
        "zynq": zynq,
        "ports": sorted(int(name.removeprefix("HP")) for name in used),
        "unit_bytes": CONTROL_BYTES,
        "control_bytes": CONTROL_BYTES * units,
        # Linux gives no more than it is asked for, so 142.857 MHz would get the next divisor's 125.
        "reference_hz": math.ceil(kernel.design.clock_mhz * 100) * 10**4,
        "frame_bytes": sum(_plane_bytes(kernel, stage) for stage in planes),
    }


def _plane_bytes(kernel: Kernel, stage: Stage) -> int:
    bands = kernel.design.strips * kernel.design.compute_units if stage.sources else 1
    words = (
        int(kernel.kept_words) if stage.sources else kernel.filter.grid.height * kernel.row_words
    )
    size = (
        bands * ceil_div(words, _ALIGNED_WORDS) * _ALIGNED_WORDS * kernel.stored_word_bytes(stage)
    )
    return ceil_div(size, _PAGE_BYTES) * _PAGE_BYTES


def _synthesis_files(result: Result, tool: Tool, kernel: Kernel, system: str) -> dict[str, str]:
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
        flow_target="vitis" if system == "alveo" else "vivado",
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
