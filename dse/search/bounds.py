"""A lower bound on each design's score, raised from a floor to the formula's, then SimPy's."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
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
from dse.hardware.resources import Resources, active_mj, board_w, dram_mj
from dse.predict.evaluate import SHORTEST_FRAME_MS, evaluate
from dse.predict.mapping import BATCH_VALUES, Stack, best_choices, floor_costs, mapping_at, stacks
from dse.predict.results import LayerResult, Result
from dse.schedule import Numbers
from dse.search.goal import Figures, Goal, chip_share
from dse.search.tables import DesignTable, Mask, Rows, spread, timing_key

# Rows times tasks in a stack, on average: enough to hide Python's overhead.
_STACK_TASKS = 48
# A design that meets a limit exactly must not be ruled out by the rounding of its sums.
_ROUNDING = 1 - 1e-6
# The parts of a `Cost`, and then which of its candidates the task's mapping is.
_TIME, _TRAFFIC, _HOST, _FREE, _BACKGROUND, _CLOSING, _GAIN, _CHOICE = range(8)


@dataclass
class Findings:
    """What is known of tasks on some hardware, whichever table's graph has them."""

    # By hardware and then by task: costs by part and column, and the candidates of the choices.
    costs: dict[Hashable, dict[str, tuple[Numbers, Candidates]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    simulated: dict[Hashable, LayerResult] = field(default_factory=dict)


Shared: TypeAlias = dict[Hashable, Findings]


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


class BoundedTable:
    """A table's designs. One that is out of play has the bound `inf`.

    Until the table is sized it has one column, which has the least size of any of its buffers.
    """

    def __init__(
        self,
        table: DesignTable,
        floors: NDArray[Any],
        goal: Goal,
        budget: Resources,
        shared: Shared,
    ) -> None:
        """`floors` is by part, row and kind."""
        self.table, self.is_sized, self._floors = table, False, floors
        self._goal, self._budget, self._shared = goal, budget, shared
        self._frame = frame = _frame(table.graph)
        closing_ms, gain_ms = self._floors[_CLOSING:]
        hidden_ms = np.minimum(closing_ms[:, frame.firsts], gain_ms[:, frame.seconds])
        # The parts that add up: the costs of the tasks done, and floors for the rest.
        self._summed = _BACKGROUND if goal.overlaps_frames else _HOST
        self._totals = (self._floors[: self._summed] @ frame.counts)[..., None]
        self._totals[_TIME, :, 0] -= hidden_ms @ frame.pair_counts
        self._is_done = np.zeros(self._floors.shape[1:], bool)
        self.is_costed, self.is_begun = np.zeros((2, len(hidden_ms)), bool)
        # For a row: the costs by part, kind and column; SimPy's time by task and column, or NaN.
        self._costs: dict[int, Numbers] = {}
        self._simulated_ms: dict[int, Numbers] = {}
        # What a row's choices count among, by task. Each batch of rows has its own.
        self._candidates: dict[int, dict[str, Candidates]] = defaultdict(dict)
        self._fastest_and_smallest: tuple[Rows, Numbers, Numbers] | None = None
        self._take_sizes(table.least_resources, np.asarray(table.least_resources.within(budget)))

    def size(self) -> None:
        """Give the table its columns, and rule out the designs that are over the budget."""
        if not self.is_sized:
            table, self.is_sized = self.table, True
            used = table.resources()
            self._totals = np.repeat(self._totals, table.shape[1], axis=2)
            fits = table.is_offered & used.within(self._budget)
            self._take_sizes(used, fits & (not table.template.shortfalls(table.graph)))

    @property
    def fits(self) -> bool:
        """Whether any design is within the budget."""
        self.size()
        return bool(self._fits.any())

    def below(self, rows: Rows, cutoff: float, most_share: float = np.inf) -> Mask:
        return (self.bounds[rows] < cutoff) & (self.chip_share[rows] < most_share)

    def cost(self, rows: Rows, cutoff: float = np.inf, most_share: float = np.inf) -> None:
        """Replace floors by the formula, task by task, until a row's bound reaches `cutoff`.

        Only designs smaller than `most_share` keep a row going.
        """
        self.size()
        rows = rows[~self.is_costed[rows] & self.below(rows, cutoff, most_share).any(axis=1)]
        if not len(rows):
            return
        for row in rows[~self.is_begun[rows]]:
            shape = _CHOICE + 1, len(self._frame.kinds), self.table.shape[1]
            self._costs[row] = np.zeros(shape, np.float32)
            self._costs[row][:_CHOICE] = self._floors[:, row, :, None]
        self.is_begun[rows] = True
        self._recall(rows)
        # A batch tries the candidates of all its rows, so it has no more rows than it needs.
        rows, step = (
            np.sort(rows),
            max(1, _STACK_TASKS * self._stacks // max(1, len(self._frame.kinds))),
        )
        for start in range(0, len(rows), step):
            self._cost_batch(rows[start : start + step], cutoff, most_share)
        self._update(rows)

    def simulate(self, row: int, column: int) -> Result:
        """Simulate a costed design, and raise the bounds of those that differ only in buffers.

        A task takes the same time in both if it has the same tiles, as its neighbours do.
        """
        frame, findings = self._frame, self._findings
        candidates, mappings, marks = self._candidates[row], {}, []
        times, choices = self._costs[row][[_TIME, _CHOICE], :, column].tolist()
        for key, time_ms, choice in zip(frame.places, times, choices, strict=True):
            mappings[key] = mapping_at(candidates[key], int(choice))
            marks.append((self._hardware[row], key, time_ms, *mappings[key].values()))
        around = [None, *(marks[kind] for kind in frame.order), None]
        keys = {task.layer.name: tuple(around[at : at + 3]) for at, task in enumerate(frame.tasks)}
        known = {name: findings.simulated[k] for name, k in keys.items() if k in findings.simulated}
        table, design = self.table, self.table.design(row, column)
        result = evaluate(table.source, table.platform, design, "event", mappings, known)
        layers = {layer.layer.name: layer for layer in result.layers}
        findings.simulated |= {key: layers[name] for name, key in keys.items()}
        times_ms = [layers[name].time_ms + layers[name].contention_ms for name in keys]
        self._learn(row, column, np.array(times_ms))
        return result

    def figures(self, rows: Rows) -> Figures[Numbers]:
        """Return the formula's figures, or for a row that is not costed, what floors give."""
        time_ms, moving_mj = self._time_and_energy(rows)
        return self._figures(rows, time_ms, moving_mj, self._base_w[rows] + moving_mj / time_ms)

    def best_figures(self, row: int) -> tuple[float, float] | tuple[None, None]:
        """Return the latency and the power of a row's best design that fits and meets the goal."""
        figures = self.figures(np.array([row]))
        is_good = self._fits[row] & self._goal.admits(figures)
        best = 0, np.where(is_good, self._goal.score(figures), np.inf).argmin()
        if not is_good[best]:
            return None, None
        return float(figures.latency_ms[best]), float(figures.power_w[best])

    def fastest_and_smallest(self) -> tuple[Rows, Numbers, Numbers]:
        """Return the rows in play, with the least time and the least size of each."""
        if self._fastest_and_smallest is None:
            rows = np.flatnonzero(np.isfinite(self.row_bounds))
            is_in_play = np.isfinite(self.bounds[rows])
            time_ms, share = (
                np.where(is_in_play, each[rows], np.inf).min(axis=1)
                for each in (self._totals[_TIME], self.chip_share)
            )
            self._fastest_and_smallest = rows, time_ms / self.table.template.copies, share
        return self._fastest_and_smallest

    def estimates(self, rows: Rows) -> Numbers:
        """Return the score of `figures`, for the designs in play that meet the goal by them."""
        figures = self.figures(rows)
        is_good = np.isfinite(self.bounds[rows]) & self._goal.admits(figures)
        return np.where(is_good, self._goal.score(figures), np.inf)

    @cached_property
    def _findings(self) -> Findings:
        return self._shared.setdefault(timing_key(self.table.designs), Findings())

    @cached_property
    def _stacks(self) -> int:
        """The fewest stacks that the kinds of task make."""
        stackings = map(self.table.template.stacking, self._frame.kinds)
        return len({each.key if each else kind for kind, each in enumerate(stackings)})

    @cached_property
    def _hardware(self) -> list[tuple[float, ...]]:
        columns = [values.tolist() for values in self.table.hardware.values()]
        return list(zip(*columns, strict=True)) or [()]

    def _take_sizes(self, used: Resources, fits: Mask) -> None:
        table, platform = self.table, self.table.platform
        added = used - Resources.of(platform.shell)
        designs = table.designs if self.is_sized else table.outlined()
        cycles = spread(designs.active_cycles(table.source, platform), table.shape)
        self.chip_share, self._base_w, self._active_mj = (
            np.broadcast_to(each, fits.shape)
            for each in (
                chip_share(used, platform.chip),
                board_w(platform.power, added, table.template.clock_mhz, 0, 1),
                active_mj(platform.power, added, cycles if self.is_sized else cycles[:, :1]),
            )
        )
        # Open designs are within the budget, and not yet simulated.
        self._is_open, self._fits = fits.copy(), fits
        self._is_exact = np.zeros(fits.shape, bool)
        self.bounds, self.row_bounds = np.zeros(fits.shape), np.zeros(len(fits))
        self._update(np.arange(len(fits)))

    def _recall(self, rows: Rows) -> None:
        """Take the costs that other tables found."""
        places = self._frame.places
        for row in rows:
            known = self._findings.costs[self._hardware[row]]
            keys = [x for x in known if x in places and not self._is_done[row, places[x]]]
            if keys:
                self._candidates[row] |= {key: known[key][1] for key in keys}
                costs = np.stack([known[key][0] for key in keys], axis=1)
                self._take_costs(np.array([row]), np.array([places[x] for x in keys]), costs[None])

    def _cost_batch(self, rows: Rows, cutoff: float, most_share: float) -> None:
        """The slowest tasks come first, so that a poor row is ruled out early."""
        frame, designs = self._frame, self.table.designs_by_axes(rows)
        in_order = np.argsort(-self._floors[_TIME, rows].sum(axis=0) * frame.counts)
        undone = [frame.kinds[k] for k in in_order[~self._is_done[rows][:, in_order].all(axis=0)]]
        for stack in stacks(designs, undone, len(rows)):
            self._cost_stack(rows, designs, stack)
            if cutoff < np.inf or most_share < np.inf:
                self._update(rows)
                is_in_play = self.below(rows, cutoff, most_share).any(axis=1)
                if not is_in_play.all():
                    if not len(rows := rows[is_in_play]):
                        return
                    designs = self.table.designs_by_axes(rows)

    def _cost_stack(self, rows: Rows, designs: Design, stack: Stack) -> None:
        table, kinds = self.table, np.array([self._frame.places[x.signature] for x in stack.tasks])
        cost, choice, is_held = best_choices(designs, stack, table.platform)
        if not np.all(is_held):
            shape = len(rows), *table.buffer_axes, len(kinds)
            self._is_open[rows] &= np.broadcast_to(is_held, shape).all(-1).reshape(len(rows), -1)
        parts = np.zeros((_CHOICE + 1, len(rows), *table.buffer_axes, len(kinds)), np.float32)
        for part, values in zip(parts, (*cost, choice), strict=True):
            if np.ndim(values) or values:
                part[...] = values
        by_row = parts.reshape(len(parts), len(rows), -1, len(kinds)).transpose(1, 0, 3, 2)
        self._take_costs(rows, kinds, by_row)
        among = {x.signature: each for x, each in zip(stack.tasks, stack.candidates, strict=True)}
        for row in rows:
            known, costs = self._findings.costs[self._hardware[row]], self._costs[row]
            self._candidates[row] |= among
            for (key, candidates), kind in zip(among.items(), kinds.tolist(), strict=True):
                known[key] = costs[:, kind], candidates

    def _take_costs(self, rows: Rows, kinds: Rows, found: NDArray[Any]) -> None:
        """`found` is by row, part, kind and column."""
        frame, is_new = self._frame, np.zeros(len(self._frame.kinds), bool)
        is_new[kinds] = True
        pairs = np.flatnonzero(is_new[frame.firsts] | is_new[frame.seconds])
        firsts, seconds = frame.firsts[pairs], frame.seconds[pairs]
        counts, pair_counts = frame.counts[kinds], frame.pair_counts[pairs]

        def hidden_ms(costs: Numbers) -> Any:
            return pair_counts @ np.minimum(costs[_CLOSING, firsts], costs[_GAIN, seconds])

        for row, new in zip(rows.tolist(), found, strict=True):
            costs, totals = self._costs[row], self._totals[:, row]
            totals += counts @ new[: self._summed] - counts @ costs[: self._summed, kinds]
            totals[_TIME] += hidden_ms(costs)
            costs[:, kinds] = new
            totals[_TIME] -= hidden_ms(costs)
        self._is_done[rows[:, None], kinds] = True

    def _learn(self, row: int, column: int, times_ms: Numbers) -> None:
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
        least_ms = costs[_TIME]
        least_ms[1:] -= np.minimum(closing_ms[:-1], costs[_GAIN, 1:])
        time_ms = np.where(is_known, known_ms, least_ms).sum(axis=0)
        self._totals[_TIME, row] = np.maximum(self._totals[_TIME, row], time_ms)
        # The totals leave out work in the background that outlasts the last task, and the waits
        # of frames in flight for one another.
        is_exact = is_known.all(axis=0) & ~costs[_BACKGROUND].any(axis=0)
        self._is_exact[row] = is_exact & (not self._goal.overlaps_frames)
        self._is_open[row, column] = False
        self._update(np.array([row]))

    def _time_and_energy(self, rows: Rows) -> tuple[Numbers, Numbers]:
        """Return the time from one batch to the next, and the energy that does not grow with it."""
        time_ms, traffic_bytes, *parts = self._totals[:, rows]
        design = self.table.template
        if parts and design.batches_in_flight > 1:
            host_ms, free_ms = parts
            time_ms = np.maximum(host_ms, (time_ms - free_ms) / design.copies)
        moving_mj = self._active_mj[rows] + dram_mj(self.table.platform.power, traffic_bytes)
        return np.maximum(time_ms, SHORTEST_FRAME_MS), moving_mj

    def _figures(
        self, rows: Rows, time_ms: Numbers, moving_mj: Numbers, power_w: Numbers
    ) -> Figures[Numbers]:
        frames = self.table.template.frames
        energy_mj = (self._base_w[rows] * time_ms + moving_mj) / frames
        latency_ms = np.maximum(time_ms, self._totals[_TIME, rows])
        return Figures(latency_ms, time_ms / frames, power_w, energy_mj, self.chip_share[rows])

    def _update(self, rows: Rows) -> None:
        """Power falls as the time rises, so a bound on the time gives none on the power.

        But a design that meets the goal is slow enough to keep within the watts, and no slower
        than the frame rate allows.
        """
        goal, base_w = self._goal, self._base_w[rows]
        time_ms, moving_mj = self._time_and_energy(rows)
        most_ms = goal.max_frame_ms * self.table.template.frames
        power_w = base_w + moving_mj / np.where(self._is_exact[rows], time_ms, most_ms)
        if goal.max_watts:
            time_ms = np.maximum(time_ms, moving_mj / (goal.max_watts - base_w).clip(1e-12))
        least = self._figures(rows, time_ms, moving_mj, power_w)
        may_meet = self._is_open[rows] & (goal.excess(least) * _ROUNDING <= 1)
        self.bounds[rows] = np.where(may_meet, goal.score(least), np.inf)
        self.row_bounds[rows] = self.bounds[rows].min(axis=1)
        self.is_costed[rows] = self._is_done[rows].all(axis=1) & self.is_begun[rows]
        self._fastest_and_smallest = None
        # Of the rows that are not costed, and of those that are.
        self.least_bounds = tuple(
            float(self.row_bounds.min(where=part, initial=np.inf))
            for part in (~self.is_costed, self.is_costed)
        )


def bounded_tables(
    family: Sequence[DesignTable], goal: Goal, budget: Resources, shared: Shared
) -> Iterator[BoundedTable]:
    """Give floors to tables of one family that have the same rows."""
    first, frames = family[0], [_frame(table.graph) for table in family]
    kinds = {task.signature: task for frame in frames for task in frame.kinds}
    places = {signature: place for place, signature in enumerate(kinds)}
    designs, tasks, rows = first.outlined(), [*kinds.values()], first.shape[0]
    # They take most of a search's memory.
    floors = np.zeros((_CHOICE, rows, 1, len(tasks)), np.float32)
    for start in range(0, len(tasks), step := max(1, BATCH_VALUES // rows)):
        parts = floor_costs(designs, tasks[start : start + step], first.platform)
        for floor, part in zip(floors, parts, strict=True):
            floor[..., start : start + step] = part
    for table, frame in zip(family, frames, strict=True):
        own = floors[:, :, 0].take([places[key] for key in frame.places], axis=-1)
        yield BoundedTable(table, own, goal, budget, shared)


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
