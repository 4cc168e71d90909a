"""Turn a model, a board and one design into a `Result`."""

import math
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from dse.engines import Design, LayerMapping
from dse.engines.design import Cost, MappedTask
from dse.engines.design_files import load_design
from dse.files.errors import InfeasibleError, InputError
from dse.graph import Graph, Shape
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.importers.cutting import Outputs
from dse.predict.inputs import Changes, DesignSource, ModelSource, PlatformSource, load_target
from dse.predict.mapping import on_one_copy, plan, start_ms
from dse.predict.results import LayerResult, Method, Result
from dse.schedule import Number, Work, ceil_div, maximum, minimum, total
from dse.schedule.formula import Formula
from dse.schedule.simulator import Simulator

# Keeps the frame rate finite for a model that takes no time.
SHORTEST_FRAME_MS = 1e-6


def evaluate(
    graph: Graph,
    platform: Platform,
    design: Design,
    method: Method = "event",
    mappings: Mapping[str, LayerMapping] | None = None,
    known: Mapping[str, LayerResult] | None = None,
) -> Result:
    """Predict one frame, by SimPy ("event") or by the formula.

    A search gives what it has found already: mappings as `plan` takes them, and layers by name.
    """
    if not design.suits(platform.chip):
        raise InputError(
            f"a {Path(design.engine).stem} design cannot run on {platform.name}. "
            "Take another board, or let dse explore find a design for this one."
        )
    source, graph = graph, design.prepare(graph)
    design = design.clocked_for(platform).sized_for(graph, platform)
    costed: dict[int, LayerResult] = {}
    heads, costs = {}, []
    simulator = Simulator(design.timing(platform))
    steps = plan(design, graph, platform, mappings, simulator.formula)
    if not platform.host.cores:
        _check_no_host_layers(source, graph, platform, steps)
    for step, lone in zip(steps, on_one_copy(steps, design, graph, platform), strict=True):
        if id(step.work) not in costed:
            found = (known or {}).get(step.task.layer.name)
            costed[id(step.work)] = found or _cost_layer(
                step, lone, design, platform, method, simulator
            )
        head = costed[id(step.work)]
        if head.layer is not step.task.layer:
            head = replace(head, layer=step.task.layer)
        heads[head.layer.name] = head
        background_ms = head.host_ms if step.work.host_in_background else 0.0
        costs.append(Cost(head.time_ms - background_ms, 0, background_ms=background_ms))
    layers = tuple(
        heads.get(layer.name) or LayerResult(layer, "fused")
        for layer in graph.layers
        if layer.inputs
    )
    used = used_resources(design, graph, platform)
    whole = Resources(**used.plain_counts())
    chosen = {step.task.signature: step.mapping for step in steps}
    return Result(source, platform, design, method, layers, float(frame_ms(costs)), whole, chosen)


def _check_no_host_layers(
    source: Graph, graph: Graph, platform: Platform, steps: list[MappedTask]
) -> None:
    """Say where to cut a model that needs a processor, on a board that has none."""
    hosted = [step.task for step in steps if step.work.runs_on == "host"]
    if not hosted:
        return
    lost = {layer.name for task in hosted for layer in task.layers}
    for layer in graph.layers:
        if not lost.isdisjoint(layer.inputs):
            lost.add(layer.name)
    on_fabric = (step.task for step in steps if step.work.runs_on == "fabric")
    cut = _last_layers(source, {x.name for task in on_fabric for x in task.layers} - lost)
    first = hosted[0].layer
    raise InfeasibleError(
        f"{platform.name} has no processor, and the fabric cannot run '{first.name}' "
        f"({first.function or first.op}). "
        + (
            f"Cut the model before it with {shlex.join(['--outputs', ','.join(cut)])}"
            if cut
            else "Nothing comes before it, so take it out of the model or take another board."
        )
    )


def _last_layers(source: Graph, names: set[str]) -> list[str]:
    """Return the outputs of the model once it is cut after these layers, which passes may add."""
    kept = set(names)
    for layer in reversed(source.layers):
        if layer.name in kept:
            kept.update(layer.inputs)
    read = (name for layer in source.layers if layer.name not in kept for name in layer.inputs)
    return [x for x in dict.fromkeys([*read, *source.outputs]) if x in kept and source[x].inputs]


def used_resources(design: Design, graph: Graph, platform: Platform) -> Resources:
    """Return the design's resources with the shell's, in whole units."""
    return as_built(design.resources(graph, platform), design, platform)


def as_built(core: Resources, design: Design, platform: Platform) -> Resources:
    """Return what the tools make of one core's predicted size, with its copies and the shell."""
    used = core.as_achieved(design.achieved(platform))
    used = used * design.copies + Resources.of(platform.shell)
    whole = ("dsp", "uram", "lut", "ff")
    return replace(used, **{key: ceil_div(getattr(used, key), 1) for key in whole})


def frame_ms(costs: Iterable[Cost]) -> Number:
    """Return when the last task ends, with background work queueing for one spare host core."""
    now_ms: Number = 0.0
    background_ends_ms: Number = 0.0
    for cost in costs:
        now_ms = now_ms + cost.time_ms
        if not isinstance(cost.background_ms, float) or cost.background_ms:
            background_ends_ms = maximum(background_ends_ms, now_ms) + cost.background_ms
    return maximum(now_ms, maximum(background_ends_ms, SHORTEST_FRAME_MS))


def overlapped_ms(graph: Graph, costs: Mapping[str, Cost]) -> Number:
    """Return the formula's latency from the tasks' costs, by their signatures."""
    in_order = [costs[task.signature] for task in graph.tasks if not task.layer.in_place]
    hidden_ms = total(minimum(a.closing_ms, b.gain_ms) for a, b in pairwise(in_order))
    return frame_ms(in_order) - hidden_ms


def _cost_layer(
    step: MappedTask,
    lone: MappedTask,
    design: Design,
    platform: Platform,
    method: Method,
    simulator: Simulator,
) -> LayerResult:
    """`step` is among the design's other cores, and `lone` is the same without them."""
    found = _cost_step(step, design, platform, method, simulator)
    if lone is step:
        return found
    one = design.one_copy
    alone = _cost_step(lone, one, platform, method, Simulator(one.timing(platform)))
    return replace(alone, contention_ms=found.time_ms - alone.time_ms)


def _cost_step(
    step: MappedTask, design: Design, platform: Platform, method: Method, simulator: Simulator
) -> LayerResult:
    work, layer, formula = step.work, step.task.layer, simulator.formula
    timing, reader = formula.timing, simulator if method == "event" else formula
    cycles = math.ceil(round(float(reader.cycles(work.fabric)), 3))
    hosted_cycles = max(0, float(reader.cycles(work.hosted)) - cycles) if work.hosted else 0
    waits_ms = _waits_ms(work, formula, cycles + round(hosted_cycles))
    if not work.hosted:
        host_steps_ms = float(waits_ms.get("host", 0) - work.host_ms)
        hosted_cycles = round(host_steps_ms * 1000 * timing.clock_mhz)
        cycles -= hosted_cycles
    host_ms = work.host_ms + timing.milliseconds(hosted_cycles)
    macs = sum(layer.macs for layer in step.task.layers) if work.runs_on == "fabric" else 0
    return LayerResult(
        layer=layer,
        runs_on=work.runs_on,
        bound_by=max(waits_ms, key=waits_ms.__getitem__, default="none"),
        mapping=design.describe(step.task, step.mapping) if work.runs_on == "fabric" else "",
        cycles=cycles,
        host_ms=float(host_ms),
        start_ms=float(start_ms(work, platform) + timing.milliseconds(hosted_cycles)),
        time_ms=float(timing.milliseconds(cycles) + host_ms),
        waits_ms=tuple(waits_ms.items()),
        multiplies=macs * design.frames if work.multiplies is None else float(work.multiplies),
        read_bytes=round(float(formula.moved_bytes(work.fabric, "read") + work.host_read_bytes)),
        write_bytes=round(float(formula.moved_bytes(work.fabric, "write") + work.host_write_bytes)),
    )


def _waits_ms(work: Work, formula: Formula, cycles: int) -> dict[str, float]:
    split = formula.critical_cycles(work.whole)
    split["contention"] = split.get("contention", 0) + (cycles - sum(split.values()))
    waits_ms = {unit: formula.timing.milliseconds(n) for unit, n in split.items() if n >= 1}
    if work.host_ms:
        waits_ms["host"] = waits_ms.get("host", 0) + work.host_ms
    return {unit: float(time_ms) for unit, time_ms in waits_ms.items()}


def simulate(
    model: ModelSource,
    platform: PlatformSource,
    design: DesignSource,
    *,
    method: Method = "event",
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
) -> Result:
    """Return the figures of one design. A source is a bundled name, a path or an object."""
    graph, board, design_changes = load_target(model, platform, changes, input_shape, outputs)
    return evaluate(graph, board, load_design(design, design_changes), method)
