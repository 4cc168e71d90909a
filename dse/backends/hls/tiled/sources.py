"""Fill the tiled kernel's templates."""

import sys
from dataclasses import astuple
from typing import Any, NamedTuple, get_args, get_type_hints

from dse.backends.board.host import braces, host_layer_files, host_statement
from dse.backends.hls import Tool
from dse.backends.hls.sizes import pragma_files
from dse.backends.hls.tiled.accelerator import Accelerator, accelerator_for
from dse.backends.hls.tiled.registers import RECIPROCAL_BITS
from dse.backends.hls.vendor import Pragmas
from dse.backends.snapshot import snapshot_files
from dse.backends.text import render, template_names
from dse.compiler.arithmetic import LINE_BITS, SLOPE_BITS, SUM_BITS
from dse.compiler.statistics import lacks_parameters
from dse.engines.design_files import design_toml
from dse.engines.tiled import TiledDesign
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.schedule import ACCUMULATOR_DISTANCE
from dse.engines.tiled.size import has_pools, stages_with
from dse.engines.tiled.transfers import MASTER, constant_words
from dse.graph.passes.floats import ROUNDINGS
from dse.predict.results import Result
from dse.schedule import Loop, leaves

_STAGES = ("first", "second")
_MAX_WORDS = 2**30  # The kernel adds addresses in 32 bits.
_AXI_BOUNDARY_BYTES = 4096  # No burst may cross one.


class Port(NamedTuple):
    """A pointer that the top function takes, and the AXI master behind it."""

    kind: str
    number: int
    limits: str

    @property
    def name(self) -> str:
        return f"{self.kind}{self.number}"

    @property
    def bundle(self) -> str:
        return self.name.replace("operand", "store")


class Ports(list[Port]):
    def names(self, *kinds: str) -> str:
        return ", ".join(port.name for port in self if port.kind in kinds)

    def declare(self, *kinds: str) -> str:
        chosen = (port for port in self if port.kind in kinds)
        return ", ".join(f"{'const ' * (p.kind != 'store')}Word *{p.name}" for p in chosen)


def project_files(result: Result, tool: Tool) -> dict[str, str | bytes] | None:
    """Return the whole project, or None for someone else's design, chip or too vast a model."""
    if not isinstance(result.design, TiledDesign) or result.platform.chip.vendor != "amd":
        return None
    accelerator = accelerator_for(result.graph, result.platform, result.design)
    if accelerator.memory_words > _MAX_WORDS:
        return None
    values = {"result": result, "tool": tool, **_kernel_values(accelerator, tool)}
    values |= _host_values(accelerator) | accelerator.template_values()
    sources = {
        name: render(name, *accelerator.packages, **values)
        for name in template_names(*accelerator.packages)
    }
    return {
        **sources,
        **host_layer_files(),
        **pragma_files(result),
        **snapshot_files(result),
        "design.toml": design_toml(result.design),
        ".python": sys.executable + "\n",
        ".gitignore": "build/\n.python\n",
    }


def _kernel_values(accelerator: Accelerator, tool: Tool) -> dict[str, Any]:
    design, jobs, pragmas = accelerator.design, accelerator.jobs, Pragmas(tool)
    deepest = max(design.input_depth, design.weight_depth)
    return {
        "design": design,
        "buffers": accelerator.buffers,
        "ports": _ports(accelerator),
        "structs": [_struct(name, accelerator.structs) for name in accelerator.structs],
        "most": _trip_counts(accelerator),
        "memory_words": accelerator.memory_words,
        "adds": any(job.has_residual for job in jobs),
        "pools": has_pools(jobs),
        "gates": "gates" in accelerator.buffers,
        "spreads": any(job.spreads for job in jobs),
        "slides": "lines" in accelerator.buffers,
        "leaky_stages": [_STAGES[stage] for stage in stages_with(ActivationUnit.LEAKY, jobs)],
        "table_stages": [_STAGES[stage] for stage in stages_with(ActivationUnit.TABLE, jobs)],
        "index_type": "int16_t" if deepest < 2**15 else "int",
        "accumulator_distance": ACCUMULATOR_DISTANCE[design.is_float],
        "widths": design.widths,
        "sum_bits": SUM_BITS,
        "slope_bits": SLOPE_BITS,
        "line_bits": LINE_BITS,
        "roundings": ROUNDINGS,
        "constant_words": constant_words(design),
        "scales": any(job.scales for job in jobs) and not design.is_float,
        "reciprocal_bits": RECIPROCAL_BITS,
        "bind_storage": pragmas.bind_storage,
        "bind_dsp": pragmas.bind_dsp,
        "bind_luts": pragmas.bind_luts,
        "allocation": pragmas.allocation,
    }


def _host_values(accelerator: Accelerator) -> dict[str, Any]:
    graph, tensors = accelerator.graph, accelerator.tensors
    return {
        "accelerator": accelerator,
        "random_layers": sum(map(lacks_parameters, graph.layers)),
        "tensor_index": {name: index for index, name in enumerate(tensors)},
        "host_floats": max(
            (t.address + t.shape.size for t in tensors.values() if t.on_host), default=0
        ),
        "initializer": lambda call: _initializer(astuple(accelerator.registers(call))),
        "braces": braces,
        "host_statement": host_statement,
    }


def _ports(accelerator: Accelerator) -> Ports:
    design, memory = accelerator.design, accelerator.platform.memory
    burst = min(
        MASTER.burst_words, memory.max_burst_beats, _AXI_BOUNDARY_BYTES // design.word_bytes
    )
    outstanding = min(MASTER.outstanding, memory.max_outstanding)
    limits = " ".join(
        # The tools take only powers of two, and no burst shorter than 2.
        f"max_{way}_burst_length={1 << max(1, burst.bit_length() - 1)} "
        f"num_{way}_outstanding={outstanding}"
        for way in ("read", "write")
    )
    counts = {
        "load": max(design.input_ports, design.output_ports),
        "store": design.output_ports,
        "operand": design.output_ports,
    }
    return Ports(
        Port(kind, number, limits) for kind in counts for number in range(int(counts[kind]))
    )


def _struct(name: str, structs: dict[str, type]) -> dict[str, Any]:
    fields = []
    for field, hint in get_type_hints(structs[name], include_extras=True).items():
        kind, comment = get_args(hint) or (hint, "")
        type_name = next((key for key in structs if issubclass(structs[key], kind)), "int32_t")
        fields.append({"name": field, "type": type_name, "comment": comment})
    return {"name": name, "summary": structs[name].__doc__, "fields": fields}


def _trip_counts(accelerator: Accelerator) -> dict[str, int]:
    """Return the most trips that each loop takes in this network."""
    calls = accelerator.calls
    jobs = [accelerator.registers(call) for call in calls]
    nodes = [leaf for schedule in accelerator.schedules.values() for leaf in leaves(schedule)]
    counts = {
        "steps": [call.cut.tiles * call.cut.steps_per_tile for call in calls],
        "trips": [int(node.trips) for node in nodes if isinstance(node, Loop)],
        "input_bursts": [job.input.bursts for job in jobs],
        "input_words": [job.input.words_per_burst for job in jobs],
        "weight_words": [job.weights.words for job in jobs],
        "constant_words": [job.constants.words_per_burst for job in jobs],
        "output_bursts": [out.bursts for job in jobs for out in (job.output, job.pooled)],
        "output_words": [job.output.words_per_burst for job in jobs],
        "requantize_trips": [job.output.planes * job.output.slice_words for job in jobs],
    }
    return {loop: int(max(trips, default=1)) for loop, trips in counts.items()}


def _initializer(values: Any) -> str:
    """Return C's braces for nested tuples, with each inner struct on a line of its own."""
    parts = (
        f"\n     {_initializer(value)}" if isinstance(value, tuple) else f" {value}"
        for value in values
    )
    return "{" + ",".join(parts).lstrip() + "}"
