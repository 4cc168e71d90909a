"""What each task costs on a table's designs: a floor at first, then the formula's, then SimPy's."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dse.engines import Design
from dse.engines.design import Candidates
from dse.graph import Graph, Task
from dse.graph.graph import remembered
from dse.predict.evaluate import evaluate
from dse.predict.mapping import BATCH_VALUES, Stack, best_choices, floor_costs, mapping_at, stacks
from dse.predict.results import LayerResult, Result
from dse.schedule import Numbers
from dse.search.tables import DesignTable, Mask, Rows, timing_key

# Rows times tasks in a stack, on average: enough to hide Python's overhead.
_STACK_TASKS = 48
# The parts of a `Cost`, and then which of its candidates the task's mapping is.
TIME, _TRAFFIC, _HOST, _FREE, _BACKGROUND, _CLOSING, _GAIN, _CHOICE = range(8)


@dataclass
class Findings:
    """What is known of tasks on some hardware, whichever table's graph has them."""

    # By hardware and then by task: costs by part and column, and the candidates of the choices.
    costs: dict[Hashable, dict[str, tuple[NDArray[Any], Candidates]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    simulated: dict[Hashable, LayerResult] = field(default_factory=dict)


Shared: TypeAlias = dict[Hashable, Findings]


class Floors(NamedTuple):
    """Those of a family's tables."""

    # By part, row and kind of task. They take most of a search's memory.
    costs: NDArray[np.float32]
    # Of each kind, by its signature.
    places: dict[str, int]


class _Frame(NamedTuple):
    """A graph's work. Tasks that cost the same are one kind."""

    kinds: list[Task]
    # Of each kind, by its signature.
    places: dict[str, int]
    counts: Numbers
    # In the order in which they run, and the kind of each.
    tasks: list[Task]
    order: Rows
    # Each pair of kinds of which the second follows the first, and how often it does.
    firsts: Rows
    seconds: Rows
    pair_counts: Numbers


class TaskCosts:
    """`totals` has a frame's time and traffic, by row and column, and never overstates them.

    With `overlaps_frames` it also has the host's time, and the part of that which frees the core.
    """

    def __init__(
        self, table: DesignTable, floors: Floors, overlaps_frames: bool, shared: Shared
    ) -> None:
        self._table, self._shared, self._frame = table, shared, _frame(table.graph)
        frame, self._family_floors = self._frame, floors.costs
        self._family_kinds = np.array([floors.places[key] for key in frame.places], int)
        own = floors.costs.take(self._family_kinds, axis=-1)
        hidden_ms = np.minimum(own[_CLOSING][:, frame.firsts], own[_GAIN][:, frame.seconds])
        self._summed = _BACKGROUND if overlaps_frames else _HOST
        self.totals = (own[: self._summed] @ frame.counts)[..., None]
        self.totals[TIME, :, 0] -= hidden_ms @ frame.pair_counts
        # The rows of which the formula has costed some task, and every task.
        self.is_begun, self.is_costed = np.zeros((2, len(hidden_ms)), bool)
        self._is_done = np.zeros(own.shape[1:], bool)
        # For a row: the costs by part, kind and column; SimPy's time by task and column, or NaN.
        self._costs: dict[int, Numbers] = {}
        self._simulated_ms: dict[int, Numbers] = {}
        # What a row's choices count among, by task. Each batch of rows has its own.
        self._candidates: dict[int, dict[str, Candidates]] = defaultdict(dict)

    @cached_property
    def batch_rows(self) -> int:
        """A batch tries the candidates of all its rows, so it has no more rows than it needs."""
        kinds = self._frame.kinds
        stackings = map(self._table.template.stacking, kinds)
        fewest_stacks = len({each.key if each else kind for kind, each in enumerate(stackings)})
        return max(1, _STACK_TASKS * fewest_stacks // max(1, len(kinds)))

    def add_columns(self) -> None:
        self.totals = np.repeat(self.totals, self._table.shape[1], axis=2)

    def begin(self, rows: Rows) -> None:
        """Make ready to cost these rows, and take the costs that other tables found."""
        places = self._frame.places
        for row in rows:
            if not self.is_begun[row]:
                shape = _CHOICE + 1, len(places), self._table.shape[1]
                self._costs[row], self.is_begun[row] = np.zeros(shape, np.float32), True
                self._costs[row][:_CHOICE] = self._family_floors[:, row, self._family_kinds, None]
            known = self._findings.costs[self._hardware[row]]
            if keys := [x for x in known if x in places and not self._is_done[row, places[x]]]:
                self._candidates[row] |= {key: known[key][1] for key in keys}
                costs = np.stack([known[key][0] for key in keys], axis=1)
                self._take(np.array([row]), np.array([places[x] for x in keys]), costs[None])
        self.is_costed[rows] = self._is_done[rows].all(axis=1)

    def stacks_left(self, rows: Rows, designs: Design) -> list[Stack]:
        """The slowest tasks come first, so that a poor row is ruled out early."""
        floors_ms = self._family_floors[TIME, rows].sum(axis=0)[self._family_kinds]
        in_order = np.argsort(-floors_ms * self._frame.counts)
        undone = in_order[~self._is_done[rows][:, in_order].all(axis=0)]
        return stacks(designs, [self._frame.kinds[kind] for kind in undone], len(rows))

    def cost(self, rows: Rows, designs: Design, stack: Stack) -> Mask:
        """Put a stack through the formula, and return which designs hold a mapping of each task."""
        table, kinds = self._table, np.array([self._frame.places[x.signature] for x in stack.tasks])
        cost, choice, is_held = best_choices(designs, stack, table.platform)
        parts = np.zeros((_CHOICE + 1, len(rows), *table.buffer_axes, len(kinds)), np.float32)
        for part, values in zip(parts, (*cost, choice), strict=True):
            if np.ndim(values) or values:
                part[...] = values
        by_row = parts.reshape(len(parts), len(rows), -1, len(kinds)).transpose(1, 0, 3, 2)
        self._take(rows, kinds, by_row)
        self.is_costed[rows] = self._is_done[rows].all(axis=1)
        among = {x.signature: each for x, each in zip(stack.tasks, stack.candidates, strict=True)}
        for row, found in zip(rows, by_row, strict=True):
            self._candidates[row] |= among
            known = self._findings.costs[self._hardware[row]]
            known |= {key: (found[:, at], among[key]) for at, key in enumerate(among)}
        return np.asarray(np.broadcast_to(is_held, parts.shape[1:]).all(-1)).reshape(len(rows), -1)

    def simulate(self, row: int, column: int) -> tuple[Result, Mask]:
        """Simulate a costed design. Return it, and the row's columns whose time is now known.

        A task takes the same time on other buffers if it has the same tiles, as its neighbours do.
        """
        frame, findings = self._frame, self._findings
        candidates, mappings, marks = self._candidates[row], {}, []
        times, choices = self._costs[row][[TIME, _CHOICE], :, column].tolist()
        for key, time_ms, choice in zip(frame.places, times, choices, strict=True):
            mappings[key] = mapping_at(candidates[key], int(choice))
            marks.append((self._hardware[row], key, time_ms, *mappings[key].values()))
        around = [None, *(marks[kind] for kind in frame.order), None]
        keys = {task.layer.name: tuple(around[at : at + 3]) for at, task in enumerate(frame.tasks)}
        known = {name: findings.simulated[k] for name, k in keys.items() if k in findings.simulated}
        table, design = self._table, self._table.design(row, column)
        result = evaluate(table.source, table.platform, design, "event", mappings, known)
        layers = {layer.layer.name: layer for layer in result.layers}
        findings.simulated |= {key: layers[name] for name, key in keys.items()}
        times_ms = [layers[name].time_ms + layers[name].contention_ms for name in keys]
        return result, self._learn(row, column, np.array(times_ms))

    @cached_property
    def _findings(self) -> Findings:
        return self._shared.setdefault(timing_key(self._table.designs), Findings())

    @cached_property
    def _hardware(self) -> list[tuple[float, ...]]:
        columns = [values.tolist() for values in self._table.hardware.values()]
        return list(zip(*columns, strict=True)) or [()]

    def _take(self, rows: Rows, kinds: Rows, found: NDArray[Any]) -> None:
        """`found` is by row, part, kind and column."""
        frame, is_new = self._frame, np.zeros(len(self._frame.kinds), bool)
        is_new[kinds] = True
        pairs = np.flatnonzero(is_new[frame.firsts] | is_new[frame.seconds])
        firsts, seconds = frame.firsts[pairs], frame.seconds[pairs]
        counts, pair_counts = frame.counts[kinds], frame.pair_counts[pairs]

        def hidden_ms(costs: Numbers) -> Any:
            return pair_counts @ np.minimum(costs[_CLOSING, firsts], costs[_GAIN, seconds])

        for row, new in zip(rows.tolist(), found, strict=True):
            costs, totals = self._costs[row], self.totals[:, row]
            totals += counts @ new[: self._summed] - counts @ costs[: self._summed, kinds]
            totals[TIME] += hidden_ms(costs)
            costs[:, kinds] = new
            totals[TIME] -= hidden_ms(costs)
        self._is_done[rows[:, None], kinds] = True

    def _learn(self, row: int, column: int, times_ms: Numbers) -> Mask:
        costs = self._costs[row][:, self._frame.order].astype(float)
        is_own_same = (costs == costs[..., [column]]).all(axis=0)
        is_same = is_own_same.copy()
        is_same[1:] &= is_own_same[:-1]
        is_same[:-1] &= is_own_same[1:]
        known_ms = self._simulated_ms[row] = np.where(
            is_same, times_ms[:, None] - costs[_BACKGROUND], self._simulated_ms.get(row, np.nan)
        )
        is_known = np.isfinite(known_ms)
        # A simulated time has in it what the task did for the next one.
        closing_ms = np.where(is_known, np.inf, costs[_CLOSING])
        least_ms = costs[TIME]
        least_ms[1:] -= np.minimum(closing_ms[:-1], costs[_GAIN, 1:])
        time_ms = np.where(is_known, known_ms, least_ms).sum(axis=0)
        self.totals[TIME, row] = np.maximum(self.totals[TIME, row], time_ms)
        # The totals leave out work in the background that outlasts the last task.
        return np.asarray(is_known.all(axis=0) & ~costs[_BACKGROUND].any(axis=0))


def family_floors(family: Sequence[DesignTable]) -> Floors:
    """Tables of one family that have the same rows share the floors of equal tasks."""
    first = family[0]
    kinds = {task.signature: task for table in family for task in _frame(table.graph).kinds}
    designs, tasks, rows = first.outlined, [*kinds.values()], first.shape[0]
    floors = np.zeros((_CHOICE, rows, 1, len(tasks)), np.float32)
    for start in range(0, len(tasks), step := max(1, BATCH_VALUES // rows)):
        parts = floor_costs(designs, tasks[start : start + step], first.platform)
        for floor, part in zip(floors, parts, strict=True):
            floor[..., start : start + step] = part
    return Floors(floors[:, :, 0], {signature: place for place, signature in enumerate(kinds)})


@remembered
def _frame(graph: Graph) -> _Frame:
    tasks = [task for task in graph.tasks if not task.layer.in_place]
    kinds = {task.signature: task for task in tasks}
    places = {signature: place for place, signature in enumerate(kinds)}
    order = [places[task.signature] for task in tasks]
    pairs = Counter(pairwise(order))
    firsts, seconds = np.array([*pairs], int).reshape(-1, 2).T
    counts = np.bincount(np.array(order, int)).astype(float)
    pair_counts = np.array([*pairs.values()], float)
    return _Frame(
        [*kinds.values()], places, counts, tasks, np.array(order, int), firsts, seconds, pair_counts
    )
