"""The simulation's record of what each unit did and when."""

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from dse.engines.design import MappedTask
from dse.files.errors import InputError
from dse.predict.mapping import on_one_copy, plan
from dse.predict.results import LayerResult, Result
from dse.schedule import Exchange, HostStep, Loop, Node, Overlap, Transfer, leaves
from dse.schedule.simulator import Simulator, Span

# About 100 MB of JSON, which Perfetto still opens.
MAX_TRACE_SPANS = 1_000_000
# In a step with more spans than this, busy times leave out how its branches delay each other.
_MOST_SPANS_TO_MERGE = 300


class Activity(NamedTuple):
    """What the hardware does for one layer, and for those fused into it."""

    # The layer's place in the model, from 1.
    number: int
    cost: LayerResult
    step: MappedTask
    # The time that each unit's spans cover. Units work at once, so these do not add up.
    busy_ms: dict[str, float]
    # Each of the fabric's transfers, with the number of times that it runs.
    transfers: dict[Transfer, float]


class Recorder:
    """Gives the spans of one design's schedules, and simulates each different step only once.

    A step is a leaf or an overlap. Nothing else runs beside it, so it always takes the same course.
    """

    def __init__(self, result: Result) -> None:
        self._simulator = Simulator(result.design.one_copy.timing(result.platform))
        self._step_spans = cache(self._simulated_spans)
        self.busy_cycles = cache(self._busy_cycles)
        self.count_spans = cache(self._count_spans)

    def first_spans(self, node: Node, count: int) -> tuple[list[Span], float]:
        """Return that many spans or a few more, and the cycle up to which they are all there is."""
        simulator = Simulator(self._simulator.formula.timing, count)
        simulator.formula = self._simulator.formula  # It has costed many of the transfers already.
        end_cycle = simulator.cycles(node)
        spans = sorted(simulator.spans, key=lambda span: span.end_cycle)
        return spans, spans[count - 1].end_cycle if len(spans) >= count else end_cycle

    def spans(self, node: Node, start_cycle: float = 0) -> Iterator[Span]:
        """Yield every span, in the order of their starts."""
        if _is_step(node):
            for unit, start, end in self._step_spans(node):
                yield Span(unit, start_cycle + start, start_cycle + end)
            return
        for count, child in node.counted_children():
            cycles = self._simulator.cycles(child) if count else 0
            for done in range(int(count)) if self.count_spans(child) else ():
                yield from self.spans(child, start_cycle + done * cycles)
            start_cycle += int(count) * cycles

    def _simulated_spans(self, step: Node) -> list[Span]:
        count = self.count_spans(step)
        spans = self.first_spans(step, count)[0] if count else []
        return sorted(spans, key=lambda span: span.start_cycle)

    def _count_spans(self, node: Node) -> int:
        if not node.children:
            return int(isinstance(node, Loop | Transfer | Exchange | HostStep))
        return sum(int(count) * self.count_spans(child) for count, child in node.counted_children())

    def _busy_cycles(self, node: Node) -> dict[str, float]:
        if _is_step(node) and self.count_spans(node) <= _MOST_SPANS_TO_MERGE:
            return _covered_cycles(self._step_spans(node))
        busy: dict[str, float] = {}
        for count, child in node.counted_children():
            for unit, cycles in self.busy_cycles(child).items() if count else ():
                before = busy.get(unit, 0)
                busy[unit] = max(before, cycles) if _is_step(node) else before + int(count) * cycles
        return busy


def _is_step(node: Node) -> bool:
    return isinstance(node, Overlap) or not node.children


def _covered_cycles(spans: Iterable[Span]) -> dict[str, float]:
    """The spans come in the order of their starts. Where a unit's overlap, they count once."""
    covered: dict[str, float] = {}
    ends: dict[str, float] = {}
    for unit, start, end in spans:
        start = max(start, ends.get(unit, 0))
        ends[unit] = max(start, end)
        covered[unit] = covered.get(unit, 0) + ends[unit] - start
    return covered


def _steps(result: Result) -> list[MappedTask]:
    target = result.design, result.design.prepare(result.graph), result.platform
    return on_one_copy(plan(*target, result.mappings), *target)


def activities(result: Result) -> list[Activity]:
    """Return one for each of the design's tasks, in the order in which they run."""
    recorder, cycles_per_ms = Recorder(result), 1000 * result.design.clock_mhz
    costs = {cost.layer.name: (number, cost) for number, cost in enumerate(result.layers, 1)}

    @cache
    def transfers(schedule: Node) -> dict[Transfer, float]:
        return {x: float(n) for x, n in leaves(schedule).items() if isinstance(x, Transfer) and n}

    found = []
    for step in _steps(result):
        number, cost = costs[step.task.layer.name]
        busy_cycles = recorder.busy_cycles(step.work.whole)
        busy_ms = {unit: float(n) / cycles_per_ms for unit, n in busy_cycles.items() if n}
        if step.work.host_ms:
            busy_ms["host"] = busy_ms.get("host", 0) + float(step.work.host_ms)
        found.append(Activity(number, cost, step, busy_ms, transfers(step.work.fabric)))
    return found


def chrome_trace(result: Result) -> str:
    """Return the whole frame in Chrome's trace format, for ui.perfetto.dev."""
    # The format nests the spans of a thread, so those that overlap take threads of their own.
    threads: dict[str, list[int]] = {}
    free_at_us: dict[int, float] = {}
    names, events, quoted = [], [], cache(json.dumps)
    for unit, name, start_us, end_us in _frame_spans(result):
        own = threads.setdefault(unit, [])
        if not (thread := next((x for x in own if free_at_us[x] <= start_us + 1e-6), None)):
            own.append(thread := len(free_at_us) + 1)
            names.append(
                f'{{"name":"thread_name","ph":"M","pid":1,"tid":{thread},'
                f'"args":{{"name":{quoted(unit)}}}}}'
            )
        free_at_us[thread] = end_us
        events.append(
            f'{{"name":{quoted(name)},"cat":{quoted(unit)},"ph":"X","pid":1,"tid":{thread},'
            f'"ts":{start_us:.4f},"dur":{end_us - start_us:.4f}}}'
        )
    return f'{{"traceEvents":[{",".join(names + events)}]}}'


def _frame_spans(result: Result) -> Iterator[tuple[str, str, float, float]]:
    costs = {cost.layer.name: cost for cost in result.layers}
    recorder, steps = Recorder(result), _steps(result)
    if (count := sum(recorder.count_spans(step.work.whole) for step in steps)) > MAX_TRACE_SPANS:
        raise InputError(
            f"--trace: the frame has {count:,} spans, which is over {MAX_TRACE_SPANS:,}. "
            "Trace a smaller --input-shape, or a part of the model with --outputs."
        )
    now_us, host_free_us, clock_mhz = 0.0, 0.0, result.design.clock_mhz
    for step in steps:
        name = step.task.layer.name
        for unit, start, end in recorder.spans(step.work.whole):
            yield unit, name, now_us + start / clock_mhz, now_us + end / clock_mhz
        host_us = 1000 * float(step.work.host_ms)
        now_us += 1000 * costs[name].time_ms - host_us
        if host_us:
            start_us = max(now_us, host_free_us) if step.work.host_in_background else now_us
            yield "host", name, start_us, start_us + host_us
            if step.work.host_in_background:
                host_free_us = start_us + host_us
            else:
                now_us += host_us
