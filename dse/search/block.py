"""A lower bound on the score of every design in a table, which costing raises to the formula's."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dse.graph import Task
from dse.hardware.power import board_w, dram_mj
from dse.hardware.resources import Resources
from dse.predict.evaluate import SHORTEST_FRAME_MS
from dse.predict.mapping import best_cost, floor_cost
from dse.schedule import Numbers
from dse.search.designs import DesignTable, Rows, spread
from dse.search.goal import Figures, Goal, chip_share

# Rows costed at once: enough to hide Python's overhead, few enough to stay in the cache.
_BATCH_ROWS = 128


@dataclass(frozen=True)
class _Part:
    """A task, how often it occurs, and its floors for each row."""

    task: Task
    count: int
    floor_ms: NDArray[np.float32]
    floor_bytes: NDArray[np.float32]

    def floor(self, rows: Rows | slice) -> Numbers:
        return np.array([self.floor_ms[rows], self.floor_bytes[rows]], float)


def _parts(table: DesignTable) -> list[_Part]:
    """Return the different tasks, the largest first, so that a hopeless row shows itself early."""
    counts = Counter(task.signature for task in table.graph.tasks)
    designs, column, parts = table.designs(), (table.shape[0], 1), []
    for task in table.graph.distinct_tasks.values():
        # Floors are most of a search's memory, and need few digits.
        floors = floor_cost(designs, task, table.platform)[:2]
        floor_ms, floor_bytes = (spread(np.asarray(f, np.float32), column) for f in floors)
        parts.append(_Part(task, counts[task.signature], floor_ms, floor_bytes))
    return sorted(parts, key=lambda part: -part.count * float(part.floor_ms.mean()))


class Block:
    """The rows of a table that fit the budget with some buffers. A design out of play has `inf`."""

    def __init__(self, table: DesignTable, used: Resources, goal: Goal) -> None:
        platform = table.platform
        fits = np.asarray(used.within(goal.budget(platform.chip)))
        is_kept = np.asarray(fits.any(axis=1))
        self.table, self._goal, self._fits = table.only(is_kept), goal, fits[is_kept]
        used = Resources(*(np.asarray(counts)[is_kept] for counts in used.counts().values()))
        self._chip_share = np.asarray(chip_share(used, platform.chip))
        added = used - Resources.of(platform.shell)
        self._least_w = np.asarray(board_w(platform.power, added, table.template.clock_mhz, 0, 1))

        self._parts = _parts(self.table)
        self._parts_done = np.zeros(len(self._fits), int)
        # Time in ms and traffic in bytes: exact for the parts done, floors for the rest.
        self._totals = np.zeros((2, *self._fits.shape))
        self._totals += sum(part.count * part.floor(slice(None)) for part in self._parts)
        self.bounds = self._bounds(np.arange(len(self._fits)))

    @property
    def is_costed(self) -> NDArray[np.bool_]:
        return np.asarray(self._parts_done == len(self._parts))

    def cost(self, rows: Rows, cutoff: float = np.inf) -> None:
        """Replace floors by the formula, task by task, until a row's bound reaches `cutoff`."""
        rows = rows[~self.is_costed[rows]]
        for index, part in enumerate(self._parts):
            rows = rows[self.bounds[rows].min(axis=1) < cutoff]
            if not len(rows):
                return
            due = rows[self._parts_done[rows] == index]
            for start in range(0, len(due), _BATCH_ROWS):
                batch = due[start : start + _BATCH_ROWS]
                cost = best_cost(self.table.designs(batch), part.task, self.table.platform)
                exact = [spread(amount, (len(batch), self._fits.shape[1])) for amount in cost[:2]]
                self._totals[:, batch] += part.count * (exact - part.floor(batch))
                self._parts_done[batch] += 1
                self.bounds[batch] = self._bounds(batch)

    def figures(self, rows: Rows) -> Figures[Numbers]:
        """Return the formula's figures, or for a row that is not costed, what floors give."""
        time_ms, traffic_bytes = self._totals[:, rows]
        time_ms = np.maximum(time_ms, SHORTEST_FRAME_MS)
        dram_w = dram_mj(self.table.platform.power, traffic_bytes) / time_ms
        return Figures(time_ms, self._least_w[rows] + dram_w, self._chip_share[rows])

    def _bounds(self, rows: Rows) -> Numbers:
        figures, objective = self.figures(rows), self._goal.objectives[0]
        # Until a row is costed it may prove so slow that its memory draws next to nothing.
        least_w = np.where(self.is_costed[rows, None], figures.power_w, self._least_w[rows])
        least = replace(figures, power_w=least_w)
        score = (least if objective == "power" else figures).score(objective)
        return np.where(self._fits[rows] & self._goal.admits(least), score, np.inf)
