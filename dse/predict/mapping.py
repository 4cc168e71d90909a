"""Give each task the mapping that the formula finds fastest, for one design or an array of them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from dse.engines import Design, LayerMapping
from dse.engines.design import Candidates, Cost, MappedTask
from dse.files.errors import InfeasibleError
from dse.graph import Graph, Task
from dse.hardware import Platform
from dse.schedule import Condition, Number, Numbers, Work, anywhere, minimum, moved_bytes, total
from dse.schedule.formula import Formula

Indices: TypeAlias = NDArray[np.intp]

# Values folded at once: enough to hide Python's overhead, and few enough to stay in the cache.
BATCH_VALUES = 2**14
# Times that differ only in these last bits are a tie, which the earlier candidate wins.
_TIE_BITS = 20
_FREE, _NO_COSTS = Cost(0.0, 0), Cost(*np.zeros((len(Cost._fields), 0)))

# glibc gives a batch's arrays back to the system, which then zeroes their pages for the next batch.
# It keeps up to twice the largest block that was ever freed, so this halves a large grid's time.
np.empty(30 << 20, np.uint8)


class Stack(NamedTuple):
    """Tasks that are costed in one pass, with the candidates of each."""

    tasks: list[Task]
    candidates: list[Candidates]
    sizes: list[dict[str, int]]

    @property
    def counts(self) -> list[int]:
        return list(map(_count, self.candidates))

    def by_task(self, cost: Cost) -> dict[str, Cost]:
        """Split a cost along its last axis, by the tasks' signatures."""
        return {
            task.signature: Cost(*(x[..., at : at + 1] if _varies(x) else x for x in cost))
            for at, task in enumerate(self.tasks)
        }


class Choices(NamedTuple):
    """The fastest mappings of a stack. The last axis has an entry for each task."""

    cost: Cost
    # Into the task's candidates.
    indices: Indices
    # Whether the buffers hold any of them.
    is_held: Condition


def plan(
    design: Design,
    graph: Graph,
    platform: Platform,
    mappings: Mapping[str, LayerMapping] | None = None,
    formula: Formula | None = None,
) -> list[MappedTask]:
    """Return the steps of one design on a prepared graph. Equal tasks share one `Work`.

    `mappings` has the best ones by the tasks' signatures, if they are known. A caller that goes on
    to fold the steps lends its `formula`.
    """
    tasks, chosen = graph.distinct_tasks, dict(mappings or {})
    unknown = (task for key, task in tasks.items() if key not in chosen)
    for stack in stacks(design, unknown):
        indices = _held_indices(design, stack, platform) if stack.candidates[0] else [0]
        for task, candidates, index in zip(stack.tasks, stack.candidates, indices, strict=True):
            chosen[task.signature] = mapping_at(candidates, index)
    works = {
        key: Work("in place") if task.layer.in_place else design.work(task, platform, chosen[key])
        for key, task in tasks.items()
    }
    steps = [MappedTask(x, chosen.get(x.signature, {}), works[x.signature]) for x in graph.tasks]
    return design.overlapped(steps, formula or Formula(design.timing(platform)))


def _held_indices(design: Design, stack: Stack, platform: Platform) -> Indices:
    trial = _Trial(design, stack, platform)
    if not np.all(trial.is_held):
        name = stack.tasks[np.argmin(trial.is_held)].layer.name
        raise InfeasibleError(f"The design's buffers hold no mapping of '{name}'. Enlarge them.")
    return np.asarray(trial.indices)


def on_one_copy(
    steps: list[MappedTask], design: Design, graph: Graph, platform: Platform
) -> list[MappedTask]:
    """Return a design's steps as they run while its other cores are idle."""
    if design.copies == 1:
        return steps
    return plan(design.one_copy, graph, platform, {x.task.signature: x.mapping for x in steps})


def mapping_at(candidates: Candidates, index: int) -> dict[str, int]:
    return {key: int(column[index]) for key, column in candidates.items()}


def stacks(design: Design, tasks: Iterable[Task], designs: int = 1) -> list[Stack]:
    """Group the tasks into batches for that many designs, in the order of each batch's first.

    A task that is done in place costs nothing, and is left out.
    """
    found: list[Stack] = []
    growing: dict[Hashable, Stack] = {}
    room: dict[Hashable, int] = {}
    for task in (task for task in tasks if not task.layer.in_place):
        candidates, stacking = design.mappings(task), design.stacking(task)
        key, values = stacking and stacking.key, designs * _count(candidates)
        if not key or values > room.get(key, 0):
            found.append(Stack([], [], []))
            growing[key], room[key] = found[-1], BATCH_VALUES
        growing[key].tasks.append(task)
        growing[key].candidates.append(candidates)
        growing[key].sizes.append(stacking.sizes if stacking else {})
        room[key] -= values
    return found


def best_choices(design: Design, stack: Stack, platform: Platform) -> Choices:
    """The design's arrays end in an axis of one."""
    trial = _Trial(design, stack, platform)
    cost = Cost(*map(trial.chosen, _cost(trial.work, trial.formula, platform)))
    return Choices(cost, trial.indices, trial.is_held)


def best_times_ms(design: Design, stack: Stack, platform: Platform) -> Cost:
    """Return `best_choices`' cost with only the parts that a latency needs."""
    trial = _Trial(design, stack, platform)
    cost = Cost(*map(trial.chosen, _times(trial.work, trial.formula)))
    if np.all(trial.is_held):
        return cost
    return cost._replace(time_ms=np.where(trial.is_held, cost.time_ms, np.inf))


class _Trial:
    """Every candidate of a stack that some design holds, through the formula."""

    def __init__(self, design: Design, stack: Stack, platform: Platform) -> None:
        first, counts = stack.tasks[0], stack.counts
        columns = _columns(stack, counts)
        self._firsts = np.cumsum([0, *counts[:-1]])
        self._is_choice = sum(counts) > len(counts)
        # For each design and task, whether the buffers hold some candidate.
        self.is_held: Condition = True
        if self._is_choice:
            self._holds = np.ones(sum(counts), bool) & design.holds(first, columns)
            is_wanted: Any = self._holds.reshape(-1, sum(counts)).any(axis=0)
            is_wanted[self._firsts] |= ~np.logical_or.reduceat(is_wanted, self._firsts)
            self._wanted = np.flatnonzero(is_wanted)
            columns = {key: np.take(column, self._wanted) for key, column in columns.items()}
        self.work = design.work(first, platform, columns)
        self.formula = Formula(design.timing(platform))
        self._best: Indices = np.arange(len(counts))
        self.indices: Any = np.zeros(len(counts), int)
        if self._is_choice:
            self._best = self._fastest()
            self.indices = self._wanted[self._best] - self._firsts

    def chosen(self, values: Number) -> Number:
        """Return the value of each task's fastest candidate."""
        if not (self._is_choice and _varies(values)):
            return values
        starts = np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
        return np.asarray(values.take(starts + self._best))

    def _fastest(self) -> Indices:
        """Rank the candidates once, so that each size of buffers only has small numbers to scan."""
        count, starts = len(self._wanted), np.searchsorted(self._wanted, self._firsts)
        time_ms = np.zeros(count) + _time_ms(self.work, self.formula)
        # Positive floats sort as their bits do, and the last of those carry the place along.
        keys = np.sort((time_ms.view(np.int64) >> _TIE_BITS << _TIE_BITS) + np.arange(count))
        order = keys & (2**_TIE_BITS - 1)
        rows = np.arange(0, order.size, count).reshape(*order.shape[:-1], 1)
        ranks = np.empty(order.size, np.min_scalar_type(count))
        ranks[rows + order] = np.arange(count, 0, -1)
        # Those that are not wanted have the rank of those that are not held.
        spread = np.zeros((*order.shape[:-1], self._holds.shape[-1]), ranks.dtype)
        spread[..., self._wanted] = ranks.reshape(order.shape)
        top = np.maximum.reduceat(spread * self._holds, self._firsts, axis=-1)
        self.is_held = top > 0
        return np.where(top, order.take(rows + count - np.maximum(top, 1)), starts)


def _count(candidates: Candidates) -> int:
    return len(next(iter(candidates.values()))) if candidates else 1


def _varies(values: Number) -> TypeGuard[Numbers]:
    return isinstance(values, np.ndarray) and values.shape[-1:] > (1,)


def _columns(stack: Stack, counts: list[int]) -> Candidates:
    first, *others = stack.candidates
    if not others:
        return {key: np.asarray(column) for key, column in first.items()}
    sizes = np.repeat(np.array([[*each.values()] for each in stack.sizes], float).T, counts, axis=1)
    columns = {key: np.concatenate([each[key] for each in stack.candidates]) for key in first}
    return columns | dict(zip(stack.sizes[0], sizes, strict=True))


def floor_costs(design: Design, tasks: Sequence[Task], platform: Platform) -> Cost:
    """Return costs that no mappings beat, with an entry for each task along the last axis."""
    formula = Formula(design.timing(platform))
    works = (design.floor(task, platform) for task in tasks)
    each = [_cost(work, formula, platform) if work else _FREE for work in works]
    floors = Cost(*map(_stacked, zip(*each, strict=True))) if each else _NO_COSTS
    fabric = design.fabric_floors(tasks, platform)
    return Cost(*map(np.add, floors, fabric)) if fabric else floors


def work_cost(work: Work, design: Design, platform: Platform) -> Cost:
    return _cost(work, Formula(design.timing(platform)), platform)


def _cost(work: Work, formula: Formula, platform: Platform) -> Cost:
    return _times(work, formula)._replace(
        traffic_bytes=total(
            [moved_bytes(work.fabric), work.host_read_bytes, work.host_write_bytes]
        ),
        host_ms=work.host_ms,
        free_ms=0.0 if work.host_in_background else work.host_ms - start_ms(work, platform),
    )


def _times(work: Work, formula: Formula) -> Cost:
    background_ms = work.host_ms if work.host_in_background else 0.0
    cost = Cost(_time_ms(work, formula), 0, background_ms=background_ms)
    if not work.opening:
        return cost
    alone, helped, closing = map(formula.cycles, (*work.opening, work.closing))
    to_ms = formula.timing.milliseconds
    return cost._replace(closing_ms=to_ms(closing), gain_ms=to_ms(alone - helped))


def _time_ms(work: Work, formula: Formula) -> Number:
    fabric_ms = formula.timing.milliseconds(formula.cycles(work.whole))
    waits_for_host = anywhere(work.host_ms) and not work.host_in_background
    return fabric_ms + work.host_ms if waits_for_host else fabric_ms


def _stacked(numbers: Sequence[Number]) -> Number:
    if not any(isinstance(number, np.ndarray) and number.ndim for number in numbers):
        return np.array(numbers, float)
    return np.concatenate(np.broadcast_arrays(*numbers), axis=-1)


def start_ms(work: Work, platform: Platform) -> Number:
    """Return the part of the host's time that goes on starting the fabric."""
    return minimum(work.host_ms, platform.host.call_us / 1000) if work.runs_on == "fabric" else 0.0
