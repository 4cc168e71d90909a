"""The simulation's record of what each unit did and when."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from dse.engines.design import MappedTask
from dse.files.errors import InputError
from dse.predict.mapping import on_one_copy, plan
from dse.predict.results import Result
from dse.schedule.simulator import Simulator, Span

# About 100 MB of JSON, which Perfetto still opens.
MAX_TRACE_SPANS = 1_000_000


def steps(result: Result) -> list[MappedTask]:
    target = result.design, result.design.prepare(result.graph), result.platform
    return on_one_copy(plan(*target, result.mappings), *target)


def spans(result: Result, step: MappedTask, most: int) -> list[Span]:
    """Return the first `most` spans of one step, in cycles from its start."""
    simulator = Simulator(result.design.one_copy.timing(result.platform), most)
    simulator.cycles(step.work.whole)
    return simulator.spans


def chrome_trace(result: Result) -> str:
    """Return the whole frame in Chrome's trace format, for ui.perfetto.dev."""
    threads: dict[tuple[str, int], int] = {}
    free_at_us: dict[tuple[str, int], float] = {}
    events: list[dict[str, Any]] = []
    for unit, name, start_us, end_us in _frame_spans(result):
        # The format nests the spans of a thread, so those that overlap take threads of their own.
        lane = next((unit, n) for n in count() if free_at_us.get((unit, n), 0) <= start_us + 1e-6)
        free_at_us[lane] = end_us
        thread = threads.setdefault(lane, len(threads) + 1)
        timing = {"ts": round(start_us, 4), "dur": round(end_us - start_us, 4)}
        events.append({"name": name, "cat": unit, "ph": "X", "pid": 1, "tid": thread, **timing})
    names = [
        {"name": "thread_name", "ph": "M", "pid": 1, "tid": thread, "args": {"name": unit}}
        for (unit, _), thread in threads.items()
    ]
    return json.dumps({"traceEvents": names + events}, separators=(",", ":"))


def _frame_spans(result: Result) -> Iterator[tuple[str, str, float, float]]:
    costs = {cost.layer.name: cost for cost in result.layers}
    now_us, host_free_us, room, clock_mhz = 0.0, 0.0, MAX_TRACE_SPANS, result.design.clock_mhz
    for step in steps(result):
        name = step.task.layer.name
        found = sorted(spans(result, step, room + 1), key=lambda span: span.start_cycle)
        if (room := room - len(found)) < 0:
            raise InputError(
                f"--trace: the frame has over {MAX_TRACE_SPANS:,} spans by layer '{name}'. "
                "Trace a smaller --input-shape, or a part of the model."
            )
        for unit, start, end in found:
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
