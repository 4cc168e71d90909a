"""Schedule a whole frame loop."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dse.files.errors import InfeasibleError
from dse.search.frames.load import load_pipeline
from dse.search.frames.plan import Plan
from dse.search.frames.result import FrameLoop
from dse.search.frames.scheduler import run
from dse.search.frames.search import Search


def pipeline(
    source: str | Path,
    *,
    search: bool = False,
    max_bytes: int | str | None = None,
    changes: Mapping[str, Any] | None = None,
) -> FrameLoop:
    """Return the steady state of a bundled or user's pipeline, or of the best that a search finds.

    `max_bytes`, such as "512 KiB", limits the buffers. `changes` are keys of the file, such as
    {"stages.upload.on": "dma"}. Raises `InfeasibleError` if the pipeline cannot run.
    """
    budget = {} if max_bytes is None else {"max_bytes": max_bytes}
    plan = Plan.as_written(load_pipeline(source, {**(changes or {}), **budget}))
    _check_feasible(plan, search, source)
    name, first = Path(source).stem, run(plan)
    if not search:
        return FrameLoop(name, [first])
    found = Search(first)
    return FrameLoop(name, found.steps, found.is_proved)


def _check_feasible(plan: Plan, search: bool, source: str | Path) -> None:
    for stage, resource in plan.contradictions:
        raise InfeasibleError(
            f"{source}: stage '{stage}' can never run: it keeps {resource} busy, and is excluded "
            f"while {resource} is busy. Move the stage or remove the exclusion."
        )
    leanest, budget = plan.with_single_copies(), plan.pipeline.max_bytes
    if not leanest.is_within_budget:
        raise InfeasibleError(
            f"{source}: one copy of each buffer takes {leanest.buffer_bytes:,} bytes, over the "
            f"budget of {budget:,}. Raise the budget or shrink a buffer."
        )
    if not (search or plan.is_within_budget):
        raise InfeasibleError(
            f"{source}: the buffers take {plan.buffer_bytes:,} bytes, over the budget of "
            f"{budget:,}. Raise the budget, or pass --search for the best plan within it."
        )
