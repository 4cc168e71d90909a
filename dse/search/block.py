"""The designs of one structure as arrays: a row for each hardware, a column for its buffers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dse.engines import Design, Space
from dse.evaluate import used_resources
from dse.files.settings import validate
from dse.graph import Graph
from dse.mapping import Cost, best_cost, floor_cost
from dse.platform import Platform
from dse.power import board_w
from dse.resources import Resources
from dse.schedule import Number
from dse.search.goal import Figures, Goal, chip_share

Rows = NDArray[np.intp]
# Rows costed at once: enough to hide Python's overhead, few enough to stay in the cache.
_BATCH_ROWS = 128


class Block:
    """Keeps a lower bound on every design's score, and raises it to the formula's on request."""

    def __init__(
        self, template: Design, space: Space, graph: Graph, platform: Platform, goal: Goal
    ) -> None:
        self.template, self.platform, self.goal = template, platform, goal
        self.graph = template.prepare(graph)
        self.hardware = _combinations(space.hardware)
        self._buffers = _combinations(space.buffers)
        buffers = {key: values[:, None] for key, values in self._buffers.items()}
        self._sized = template.replace(**buffers).sized_for(self.graph, platform)
        self._keep(_spread(self._designs().is_buildable(), (_length(self.hardware), 1))[:, 0])
        self.size = _length(self.hardware) * _length(self._buffers)
        self.used = self._resources()

    def admit(self) -> bool:
        """Drop the rows over budget and bound the rest; return whether any is left."""
        budget = self.goal.budget(self.platform.chip)
        fits = self.used.within(budget)
        kept = fits.any(axis=1)
        if not kept.any() or self.template.shortfalls(self.graph):
            return False
        self._keep(kept)
        self.used, self._fits = _rows_of(self.used, kept), fits[kept]
        counts = Counter(task.signature for task in self.graph.tasks)
        designs = self._designs()
        floors = [
            (task, counts[signature], floor_cost(designs, task, self.platform))
            for signature, task in {task.signature: task for task in self.graph.tasks}.items()
        ]
        # The largest tasks go first, so that a hopeless row shows itself early.
        self._tasks = sorted(floors, key=lambda item: -item[1] * float(np.mean(item[2].time_ms)))
        self._time_ms, self._traffic_bytes = np.zeros((2, *self._fits.shape))
        for _, count, floor in floors:
            self._time_ms += count * _spread(floor.time_ms, (len(self._fits), 1))
            self._traffic_bytes += count * _spread(floor.traffic_bytes, (len(self._fits), 1))
        self._tasks_done = np.zeros(len(self._fits), int)
        self.bounds = self._bounds(np.arange(len(self._fits)))
        return True

    @property
    def is_costed(self) -> NDArray[np.bool_]:
        return np.asarray(self._tasks_done == len(self._tasks))

    def cost(self, rows: Rows, cutoff: float = np.inf) -> None:
        """Replace floors by the formula, task by task, until a row's bound reaches `cutoff`."""
        rows = rows[~self.is_costed[rows]]
        for index, (task, count, floor) in enumerate(self._tasks):
            rows = rows[self.bounds[rows].min(axis=1) < cutoff]
            due = rows[self._tasks_done[rows] == index]
            for start in range(0, len(due), _BATCH_ROWS):
                batch = due[start : start + _BATCH_ROWS]
                cost = best_cost(self._designs(batch), task, self.platform)
                self._add(batch, count, cost, floor)
                self.bounds[batch] = self._bounds(batch)

    def figures(self, rows: Rows) -> Figures:
        """Return the formula's figures, or for a row that is not costed, their floors."""
        used, time_ms = _rows_of(self.used, rows), np.maximum(self._time_ms[rows], 1e-6)
        added = used - Resources.of(self.platform.shell)
        traffic_bytes = self._traffic_bytes[rows]
        power_w = board_w(
            self.platform.power, added, self.template.clock_mhz, traffic_bytes, time_ms
        )
        return Figures(time_ms, power_w, chip_share(used, self.platform.chip))

    def design(self, row: int, column: int) -> Design:
        values = {key: values[row].item() for key, values in self.hardware.items()}
        values |= {key: values[column].item() for key, values in self._buffers.items()}
        table = self.template.model_dump(exclude_unset=True) | values
        return validate(type(self.template), table, "search")

    def _bounds(self, rows: Rows) -> NDArray[np.float64]:
        figures = self.figures(rows)
        # Until a row is costed, its memory's share of the power may yet prove to be near nothing.
        added = _rows_of(self.used, rows) - Resources.of(self.platform.shell)
        least_w = board_w(self.platform.power, added, self.template.clock_mhz, 0, 1)
        least = figures._replace(
            power_w=np.where(self.is_costed[rows, None], figures.power_w, least_w)
        )
        objective = self.goal.objectives[0]
        score = (least if objective == "power" else figures).score(objective)
        return np.where(self._fits[rows] & self.goal.admits(least), score, np.inf)

    def _add(self, rows: Rows, count: int, cost: Cost, floor: Cost) -> None:
        for totals, exact, least in zip(
            (self._time_ms, self._traffic_bytes), cost, floor, strict=False
        ):
            least = _spread(least, (len(totals), 1))[rows]
            totals[rows] += count * (_spread(exact, (len(rows), totals.shape[1])) - least)
        self._tasks_done[rows] += 1

    def _designs(self, rows: Rows | slice = slice(None)) -> Design:
        hardware = {key: values[rows, None, None] for key, values in self.hardware.items()}
        return self._sized.replace(**hardware)

    def _resources(self) -> Resources:
        used = used_resources(self._designs(), self.graph, self.platform)
        shape = (_length(self.hardware), _length(self._buffers))
        return Resources(*(_spread(count, shape) for count in used.counts().values()))

    def _keep(self, rows: NDArray[np.bool_]) -> None:
        self.hardware = {key: values[rows] for key, values in self.hardware.items()}


def blocks(
    engine: type[Design], graph: Graph, platform: Platform, goal: Goal, pinned: dict[str, Any]
) -> Iterator[Block]:
    """Yield the engine's designs, with every pinned key held at its value."""
    spaces = engine.spaces(graph, platform, pinned)
    for space in spaces:
        structure, hardware, buffers = (
            {key: [pinned[key]] if key in pinned else values for key, values in axes.items()}
            for axes in (space.structure, space.hardware, space.buffers)
        )
        first = {key: values[0] for key, values in (hardware | buffers).items()}
        for values in product(*structure.values()):
            table = first | dict(zip(structure, values, strict=True)) | pinned
            template = validate(engine, table, "--set")
            yield Block(template, Space({}, hardware, buffers), graph, platform, goal)


def _combinations(axes: dict[str, Sequence[float]]) -> dict[str, NDArray[np.float64]]:
    grids = np.meshgrid(*(np.array(values, float) for values in axes.values()), indexing="ij")
    return {key: grid.ravel() for key, grid in zip(axes, grids, strict=True)}


def _length(columns: dict[str, NDArray[np.float64]]) -> int:
    return len(next(iter(columns.values()), [None]))


def _spread(values: Number, shape: tuple[int, int]) -> NDArray[Any]:
    """Return an engine's numbers as rows by columns, without the axis kept for mappings."""
    return np.broadcast_to(values, (*shape, 1))[..., 0]


def _rows_of(used: Resources, rows: NDArray[Any]) -> Resources:
    return Resources(*(counts[rows] for counts in used.counts().values()))
