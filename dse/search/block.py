"""A lower bound on the score of every design in a table, which costing raises to the formula's."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from dse.evaluate import SHORTEST_FRAME_MS
from dse.mapping import best_cost, floor_cost
from dse.power import board_w, dram_mj
from dse.resources import Resources
from dse.search.designs import DesignTable, Rows, spread
from dse.search.goal import Figures, Goal, chip_share

# Rows costed at once: enough to hide Python's overhead, few enough to stay in the cache.
_BATCH_ROWS = 128


class Block:
    """The rows of a table that fit the budget with some buffers. A design out of play has `inf`."""

    def __init__(self, table: DesignTable, used: Resources, goal: Goal) -> None:
        platform = table.platform
        fits = used.within(goal.budget(platform.chip))
        is_kept = fits.any(axis=1)
        self.table, self._goal, self._fits = table.only(is_kept), goal, fits[is_kept]
        used = Resources(*(counts[is_kept] for counts in used.counts().values()))
        self._chip_share = chip_share(used, platform.chip)
        added = used - Resources.of(platform.shell)
        self._least_w = board_w(platform.power, added, table.template.clock_mhz, 0, 1)

        counts = Counter(task.signature for task in table.graph.tasks)
        designs, column = self.table.designs(), (len(self._fits), 1)
        self._tasks = [
            (task, counts[signature], np.array([spread(part, column) for part in floor[:2]]))
            for signature, task in {task.signature: task for task in table.graph.tasks}.items()
            for floor in [floor_cost(designs, task, platform)]
        ]
        # The largest tasks go first, so that a hopeless row shows itself early.
        self._tasks.sort(key=lambda item: -item[1] * item[2][0].mean())
        self._tasks_done = np.zeros(len(self._fits), int)
        # Time in ms and traffic in bytes: exact for the tasks done, floors for the rest.
        self._totals = np.zeros((2, *self._fits.shape))
        self._totals += sum(count * floor for _, count, floor in self._tasks)
        self.bounds = self._bounds(np.arange(len(self._fits)))

    @property
    def is_costed(self) -> NDArray[np.bool_]:
        return np.asarray(self._tasks_done == len(self._tasks))

    def cost(self, rows: Rows, cutoff: float = np.inf) -> None:
        """Replace floors by the formula, task by task, until a row's bound reaches `cutoff`."""
        rows = rows[~self.is_costed[rows]]
        for index, (task, count, floor) in enumerate(self._tasks):
            rows = rows[self.bounds[rows].min(axis=1) < cutoff]
            if not len(rows):
                return
            due = rows[self._tasks_done[rows] == index]
            for start in range(0, len(due), _BATCH_ROWS):
                batch = due[start : start + _BATCH_ROWS]
                cost = best_cost(self.table.designs(batch), task, self.table.platform)
                exact = [spread(part, (len(batch), self._fits.shape[1])) for part in cost[:2]]
                self._totals[:, batch] += count * (exact - floor[:, batch])
                self._tasks_done[batch] += 1
                self.bounds[batch] = self._bounds(batch)

    def figures(self, rows: Rows) -> Figures:
        """Return the formula's figures, or for a row that is not costed, what floors give."""
        time_ms, traffic_bytes = self._totals[:, rows]
        time_ms = np.maximum(time_ms, SHORTEST_FRAME_MS)
        dram_w = dram_mj(self.table.platform.power, traffic_bytes) / time_ms
        return Figures(time_ms, self._least_w[rows] + dram_w, self._chip_share[rows])

    def _bounds(self, rows: Rows) -> NDArray[np.float64]:
        figures, objective = self.figures(rows), self._goal.objectives[0]
        # Until a row is costed it may prove so slow that its memory draws next to nothing.
        least_w = np.where(self.is_costed[rows, None], figures.power_w, self._least_w[rows])
        least = figures._replace(power_w=least_w)
        score = (least if objective == "power" else figures).score(objective)
        return np.where(self._fits[rows] & self._goal.admits(least), score, np.inf)
