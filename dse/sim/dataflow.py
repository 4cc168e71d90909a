"""Run a dataflow in SimPy, with its FIFOs pushing back."""

from collections.abc import Generator, Iterable
from typing import Any

import simpy

from dse.schedule import Dataflow, Loop, Process
from dse.schedule.flow import Flow
from dse.timing import Timing


def run_dataflow(
    env: simpy.Environment, dataflow: Dataflow, timing: Timing
) -> Generator[simpy.Event, Any, Iterable[tuple[str, float, float]]]:
    """Wait until every word has passed, and return each loop's unit, start and end."""
    flow = Flow(dataflow, {process: _cycles(process, timing) for process in dataflow.processes})
    starts: dict[Process, float] = {}
    ends: dict[Process, float] = {}
    for cycles, working in flow.phases():
        starts = dict.fromkeys(working, env.now) | starts
        yield env.timeout(cycles)
        ends |= dict.fromkeys(working, env.now)
    return [(p.work.unit, starts[p], ends[p]) for p in ends if isinstance(p.work, Loop)]


def _cycles(process: Process, timing: Timing) -> float:
    if isinstance(work := process.work, Loop):
        return float(work.cycles)
    return float(timing.transfer_cycles(work, timing.route(work)))
