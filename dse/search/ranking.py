"""Choose the designs to simulate: those that may beat the best, and a spread along the front."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import moocore
import numpy as np

from dse.graph import Graph
from dse.predict.evaluate import evaluate
from dse.predict.results import Result
from dse.search.goal import Goal, Objective, figures_of
from dse.search.tables import BoundedTable

# A design that cannot beat the best by this much is not worth costing.
TOLERANCE = 0.005
# Between designs this close in score, the smaller is tried first.
_SIZE_PREFERENCE = 0.003

_SIZE_CLASSES = 12
_ROWS_PER_CLASS = 3
_FRONT_POINTS = 8


@dataclass
class Ranking:
    graph: Graph
    goal: Goal
    blocks: Sequence[BoundedTable]
    # The simulated designs that meet the goal.
    results: list[Result] = field(default_factory=list)

    @property
    def best(self) -> Result | None:
        return min(self.results, key=self.goal.order, default=None)

    @property
    def cutoff(self) -> float:
        """The bound below which a design still deserves a look."""
        best = self.best
        return self.goal.order(best)[0] / (1 + TOLERANCE) if best else np.inf

    @property
    def proved_gap(self) -> float:
        """No design of the space beats the best by more than this fraction."""
        if not self.results:
            return 0.0
        least = min(block.bounds.min() for block in self.blocks)
        return max(0.0, float(self.cutoff * (1 + TOLERANCE) / least - 1))

    def simulate_leaders(self, most: int) -> None:
        """Simulate up to `most` costed designs that might beat the best."""
        for _ in range(most):
            leaders = [leader for block in self.blocks if (leader := self._leader(block))]
            if not leaders:
                return
            self.simulate(*min(leaders, key=lambda leader: leader[0])[1:])

    def simulate(self, block: BoundedTable, row: int, column: int) -> None:
        result = evaluate(self.graph, block.table.platform, block.table.design(row, column))
        if self.goal.admits(figures_of(result)):
            self.results.append(result)
        # Larger buffers with the same time use the same tiles, so they need no simulation either.
        figures = block.figures(np.array([row]))
        time_ms, share = figures.latency_ms[0], figures.chip_share[0]
        block.bounds[row, (time_ms == time_ms[column]) & (share >= share[column])] = np.inf

    def _leader(self, block: BoundedTable) -> tuple[float, BoundedTable, int, int] | None:
        rows = np.flatnonzero(block.is_costed & (block.bounds.min(axis=1) < self.cutoff))
        if not len(rows):
            return None
        bounds = np.where(block.bounds[rows] < self.cutoff, block.bounds[rows], np.inf)
        merit = bounds * (1 + _SIZE_PREFERENCE * block.figures(rows).chip_share)
        row, column = np.unravel_index(merit.argmin(), merit.shape)
        return merit[row, column], block, int(rows[row]), int(column)


def cost_every_size(blocks: Sequence[BoundedTable]) -> None:
    """Cost the hardware with the best floors in each class of size, small to large."""
    rows = [np.flatnonzero(np.isfinite(block.bounds).any(axis=1)) for block in blocks]
    if not any(map(len, rows)):
        return
    figures = [block.figures(some) for block, some in zip(blocks, rows, strict=True)]
    size = np.log(np.concatenate([part.chip_share.min(axis=1) for part in figures]).clip(1e-9))
    time_ms = np.concatenate([part.latency_ms.min(axis=1) for part in figures])
    classes = np.digitize(size, np.linspace(size.min(), size.max(), _SIZE_CLASSES + 1)[1:-1])
    order = np.lexsort((size, time_ms))
    chosen = np.zeros(len(size), bool)
    for size_class in range(_SIZE_CLASSES):
        chosen[order[classes[order] == size_class][:_ROWS_PER_CLASS]] = True
    ends = np.cumsum([len(some) for some in rows])
    for block, some, picks in zip(blocks, rows, np.split(chosen, ends[:-1]), strict=True):
        block.cost(some[picks])


def simulate_front(rankings: Sequence[Ranking], goal: Goal) -> None:
    """Simulate evenly spaced designs of the formula's Pareto front over all engines."""
    blocks = [(ranking, block) for ranking in rankings for block in ranking.blocks]
    points, places = [], []
    for index, (_, block) in enumerate(blocks):
        rows = np.flatnonzero(block.is_costed)
        row, column = np.nonzero(np.isfinite(block.bounds[rows]))
        figures = block.figures(rows)
        axes = [figures.score(axis)[row, column] for axis in _axes(goal)]
        points.append(np.column_stack(axes))
        places.append(np.column_stack([np.full(len(row), index), rows[row], column]))
    if not any(map(len, points)):
        return
    scores, place = np.concatenate(points), np.concatenate(places)
    is_front = moocore.is_nondominated(scores)
    position, place = np.log(scores[is_front].clip(1e-9)), place[is_front]
    # Spaced along the line from one end of the front to the other, with each axis scaled alike.
    position = (position - position.min(axis=0)) / (np.ptp(position, axis=0) + 1e-12)
    along = position[:, 0] - position[:, 1]
    marks = np.linspace(along.min(), along.max(), _FRONT_POINTS)
    for index, row, column in place[np.unique(np.abs(along - marks[:, None]).argmin(axis=1))]:
        ranking, block = blocks[index]
        ranking.simulate(block, row, column)


def pareto(results: Sequence[Result], goal: Goal) -> list[Result]:
    """Return the results that no other beats on every axis, the fastest first."""
    scores = [[figures_of(result).score(axis) for axis in _axes(goal)] for result in results]
    is_front = moocore.is_nondominated(np.array(scores))
    front = [result for result, keep in zip(results, is_front, strict=True) if keep]
    return sorted(front, key=lambda result: result.latency_ms)


def _axes(goal: Goal) -> tuple[Objective, ...]:
    """A lone objective is set against latency, or latency against power."""
    if len(goal.objectives) > 1:
        return goal.objectives
    return (*goal.objectives, "power" if goal.objectives == ("latency",) else "latency")
