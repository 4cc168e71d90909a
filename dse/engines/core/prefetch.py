"""A job's last step loads the first weights of the job after it, where that saves time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from dse.engines.core.schedule import Steps
from dse.engines.core.tiling import repeats
from dse.engines.core.tokens import measuring_steps
from dse.engines.design import MappedTask
from dse.schedule import Node, Repeat, Serial, Work
from dse.schedule.formula import Formula
from dse.schedule.sharing import overlap


@dataclass(frozen=True)
class CoreWork(Work):
    """A job's work, with the steps of each of its calls."""

    calls: tuple[Steps, ...] = ()


def repeated(count: int, steps: Sequence[Node]) -> Node:
    whole = Serial(*steps) if steps[1:] else steps[0]
    return Repeat(count, whole) if count > 1 else whole


def with_prefetches(tasks: list[MappedTask], formula: Formula) -> list[MappedTask]:
    """Link each task to its neighbours, unless the host works between them."""
    steps = {
        at: x.work.calls if isinstance(x.work, CoreWork) else ()
        for at, x in enumerate(tasks)
        if x.work.runs_on in ("fabric", "host")
    }
    fed, weights = set(), {}
    for (before, earlier), (after, later) in pairwise(steps.items()):
        if earlier and later and _prefetches(earlier[-1], later[0], formula):
            fed.add(after)
            weights[before] = later[0].weights
    known: dict[object, Work] = {}
    linked = list(tasks)
    for at in fed | weights.keys():
        this, own = tasks[at], steps[at]
        if (key := (own[0], at in fed, weights.get(at))) not in known:
            schedules = [
                call.schedule(at in fed and call is own[0], key[2] if call is own[-1] else None)
                for call in own
            ]
            fabric = repeated(repeats(own[0].design, own[0].cut.job), schedules)
            known[key] = replace(this.work, fabric=fabric, opening=())
        linked[at] = MappedTask(this.task, this.mapping, known[key], at in fed)
    return linked


def _prefetches(earlier: Steps, later: Steps, formula: Formula) -> bool:
    design, before, after = earlier.design, earlier.cut.job, later.cut.job
    is_next = after.staging.follows or before.staging.bands == after.staging.bands == 1
    if not is_next or repeats(design, before) > before.staging.bands or design.keeps_weights:
        return False
    # The compiler moves the weights of a job's first step, and a measuring step loads none.
    if measuring_steps(after):
        return False
    alone, helped = map(formula.cycles, later.openings)
    closing, longer = map(
        formula.cycles, (earlier.closing, overlap(earlier.closing, later.weights))
    )
    return bool(alone - helped > longer - closing)
