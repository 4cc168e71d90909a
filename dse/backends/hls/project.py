"""Fill the kernel's templates. Nothing is quantised here, so a project is quick to write."""

import math
from collections import defaultdict
from string import digits
from typing import Any, NamedTuple

from dse.backends.board.project import board_files
from dse.backends.hls import Tool
from dse.backends.hls.interface import TOP, board_core, pointers, registers
from dse.backends.hls.sizes import pragma_files
from dse.backends.hls.synthesis import Burst, synthesis_files
from dse.backends.hls.vendor import Pragmas
from dse.backends.snapshot import snapshot_files
from dse.backends.text import render, template_names
from dse.compiler.arithmetic import LINE_BITS, SLOPE_BITS, SUM_BITS
from dse.compiler.program.descriptors import (
    Layout,
    StepField,
    compute_loops,
    flattened,
    step_dtype,
    step_layout,
)
from dse.compiler.program.registers import fingerprint
from dse.compiler.statistics import lacks_parameters
from dse.engines.core.filters import input_filter, inverse_factors, output_filter, scale_shift
from dse.engines.core.hardware import bits_for
from dse.engines.core.tiling import Tiling, repeats
from dse.engines.design_files import design_toml
from dse.engines.hls.engine import TiledDesign, array_name
from dse.engines.hls.schedule import FIFO_WORDS, MASTER
from dse.engines.hls.size import buffers, is_in_luts, packing_for
from dse.engines.memories import Buffer
from dse.engines.tiled.job import job_for
from dse.graph import Graph
from dse.graph.memory import allocate
from dse.graph.passes.floats import Rounding
from dse.hardware import Memory
from dse.predict.mapping import plan
from dse.predict.results import Result
from dse.schedule import Loop, Number, Transfer, leaves

_PACKAGE = "dse.backends.hls"
_MOST_IMAGE_BYTES = 2**32
_AXI_BOUNDARY_BYTES = 4096  # No burst may cross one.
# Of each buffer's C type, all dimensions but the last.
_PARTITIONED = {"inputs": 2, "weights": 3, "sums": 2, "channels": 2, "tables": 3}


class Array(NamedTuple):
    """One copy of a buffer, as the top function declares it."""

    name: str
    buffer: Buffer
    storage: str

    @property
    def kind(self) -> str:
        return self.buffer.name.title()

    @property
    def partitioned(self) -> int:
        return _PARTITIONED[self.buffer.name]


def project_files(result: Result, tool: Tool) -> dict[str, str | bytes] | None:
    """Return the whole project, or None for someone else's design or chip, or one too vast."""
    design = result.design
    is_ours = isinstance(design, TiledDesign) and design.has_program
    if not is_ours or result.platform.chip.vendor != "amd":
        return None
    assert isinstance(design, TiledDesign)
    graph = design.prepare(result.graph)
    cuts = _cuts(design, graph, result)
    if (memory_words := _image_words(design, graph, cuts)) * design.word_bytes > _MOST_IMAGE_BYTES:
        return None
    arrays = _arrays(design)
    values = {
        "result": result,
        "tool": tool,
        "arrays": arrays,
        "packing": packing_for(result.platform.chip),
        "memory_words": memory_words,
        "most": _most_trips(result, cuts),
        "random_layers": sum(map(lacks_parameters, graph.layers)),
        **_interface_values(design, result.platform.memory, tool),
        **_step_values(design),
        **_datapath_values(design),
    }
    names = (name for name in template_names(_PACKAGE) if design.form or "transform" not in name)
    checks = synthesis_files(
        result,
        tool,
        top=TOP,
        script="build.tcl",
        solution="build/hls/solution",
        bursts=_bursts(design),
        array_bits={x.name: int(x.buffer.banks * x.buffer.depth * x.buffer.bits) for x in arrays},
        bench=["bench/testbench.cpp"],
        single_instances=["run_step"],
        bench_arguments=["build"],
    )
    return {
        **{name: render(name, _PACKAGE, **values) for name in names},
        **checks,
        **board_files(result, board_core(design)),
        **pragma_files(result),
        **snapshot_files(result),
        "design.toml": design_toml(design),
    }


def _cuts(design: TiledDesign, graph: Graph, result: Result) -> list[Tiling]:
    """Return how each call of the kernel is tiled. Equal layers share theirs."""
    known: dict[str, list[Tiling]] = {}
    for step in plan(design, graph, result.platform, result.mappings):
        task = step.task
        if task.signature not in known:
            job = job_for(task, design.lanes) if step.work.runs_on == "fabric" else None
            known[task.signature] = [design.cut(x, step.mapping) for x in job.calls] if job else []
    return [cut for task in graph.tasks for cut in known[task.signature]]


def _arrays(design: TiledDesign) -> list[Array]:
    def storage(buffer: Buffer) -> str:
        if buffer.name == "inputs" and design.input_in_uram:
            return "uram"
        return "lutram" if is_in_luts(buffer) else "bram"

    return [
        Array(buffer.name + f"_{copy}" * bool(buffer.copies > 1), buffer, storage(buffer))
        for buffer in buffers(design)
        for copy in range(int(buffer.copies))
        if buffer.banks
    ]


def _bursts(design: TiledDesign) -> list[Burst]:
    loops = {
        "input": ["input_words"],
        "output": ["output_words"],
        "weights": ["weight_words"],
        "program": ["load_residual_words"] * design.has("residual"),
    }
    return [
        Burst(
            loop=loop,
            direction="write" if pointer.writes else "read",
            bundle=pointer.master,
            argument=pointer.name,
        )
        for pointer in pointers(design)
        for loop in ["fetch_words", "load_constant_words"] * (pointer.name == "program")
        + loops[pointer.name.rstrip(digits)]
    ]


def _interface_values(design: TiledDesign, memory: Memory, tool: Tool) -> dict[str, Any]:
    burst = min(
        MASTER.burst_words, memory.max_burst_beats, _AXI_BOUNDARY_BYTES // design.word_bytes
    )
    limits = " ".join(
        # The tools take only powers of two, and no burst shorter than 2.
        f"max_{way}_burst_length={1 << max(1, burst.bit_length() - 1)} "
        f"num_{way}_outstanding={min(MASTER.outstanding, memory.max_outstanding)}"
        for way in ("read", "write")
    )
    return {
        "fingerprint": fingerprint(design),
        "pointers": pointers(design),
        "declared_pointers": ", ".join(pointer.declared for pointer in pointers(design)),
        "store_pointers": [x for x in pointers(design) if x.master.startswith("output")],
        "array_name": array_name,
        "arguments": registers(design),
        "burst_limits": limits,
        "bind_storage": Pragmas(tool).bind_storage,
        "allocation": Pragmas(tool).allocation,
    }


def _step_values(design: TiledDesign) -> dict[str, Any]:
    """Return the step's structs, where each field lies in memory, and its nests of loops."""
    layout: Any = step_layout(design)
    offsets: Any = step_dtype(design).fields
    structs: dict[str, dict[str, str]] = {}
    _declare(layout, (), structs)
    lasts = {
        "Block": layout["input"]["block"]["last"],
        "StoredBlock": layout["store"]["block"]["last"],
        "Compute": {loop: layout["compute"]["last"][loop] for loop in compute_loops(design)},
        "Store": layout["store"]["last"],
    }
    return {
        "layout": layout,
        "structs": structs,
        "activation": structs["StoreUnit"]["first"],
        "fields": [
            (name, offsets[name][1], offsets[name][0].itemsize, field.is_float)
            for path, field in flattened(layout)
            if (name := ".".join(path))
        ],
        "nests": {name: {k: field.bits for k, field in x.items()} for name, x in lasts.items()},
    }


def _declare(member: StepField | Layout, path: tuple[str, ...], structs: dict[str, Any]) -> str:
    """Return a member's C type, and add any struct that it needs. Equal structs are one."""
    if isinstance(member, StepField):
        if member.is_float or (member.bits == 1 and member.dtype == "u1"):
            return "float" if member.is_float else "bool"
        return f"ap_{'int' if member.is_signed else 'uint'}<{member.bits}>"
    members = {name: _declare(inner, (*path, name), structs) for name, inner in member.items()}
    name = "".join(map(str.title, path)) + "Unit" * (len(path) == 1 and "is_on" in member) or "Step"
    name = next((known for known in structs if structs[known] == members), name)
    structs[name] = members
    return name


def _datapath_values(design: TiledDesign) -> dict[str, Any]:
    stages = {"first": design.has("table"), "second": design.has("residual_table")}
    values = {
        "design": design,
        "widths": design.widths,
        "tables": [stage for stage, has_table in stages.items() if has_table],
        "roundings": list(Rounding),
        "sum_bits": SUM_BITS,
        "slope_bits": SLOPE_BITS,
        "line_bits": LINE_BITS,
        "fifo_words": FIFO_WORDS,
        "bits_for": bits_for,
    }
    if form := design.form:
        values["filters"] = {"Input": input_filter(form), "Output": output_filter(form)}
        values["scale_shift"] = scale_shift(form)
        values["inverse_shifts"] = [
            ("+" if factor > 0 else "-", abs(factor).bit_length() - 1)
            for factor in inverse_factors(form)
        ]
    return values


def _image_words(design: TiledDesign, graph: Graph, cuts: list[Tiling]) -> int:
    """Return no less than the image takes, without packing it. Co-simulation copies that much."""
    alignment = max(64, design.word_bytes)
    maps = allocate(graph, design.precision, design.lanes, alignment).size_bytes
    maps *= design.batches_in_flight * design.batch
    words: Number = maps / design.word_bytes + design.step_words + alignment
    for cut in cuts:
        spans = cut.outputs.pieces * (cut.steps_per_tile * design.weight_ports if cut.mixes else 1)
        channels = cut.job.target.channels * design.channel_words
        words += cut.job.groups * (spans * cut.weight_words + channels)
        copies = design.batches_in_flight * repeats(design, cut.job)
        words += copies * (cut.tiles * cut.steps_per_tile + 2) * design.step_words
        words += 2 * design.widths.table_points + 3 * alignment / design.word_bytes
    return math.ceil(words)


def _most_trips(result: Result, cuts: list[Tiling]) -> dict[str, int]:
    """Return the most trips that each loop takes in this network, for the tool's report."""
    design, most = result.design, defaultdict[str, int](lambda: 1)
    assert isinstance(design, TiledDesign)
    most["steps"] += int(sum(cut.tiles * cut.steps_per_tile + 2 for cut in cuts))
    for cut in {id(cut): cut for cut in cuts}.values():
        counts = {"compute_sweeps": cut.summed_taps}
        for leaf in leaves(design.steps(cut, result.platform).schedule()):
            if isinstance(leaf, Loop):
                counts[f"{leaf.unit}_trips"] = leaf.trips
            elif isinstance(leaf, Transfer):
                counts |= {f"{leaf.unit}_bursts": leaf.bursts, f"{leaf.unit}_words": leaf.words}
        most |= {name: max(most[name], int(count)) for name, count in counts.items()}
    return most
