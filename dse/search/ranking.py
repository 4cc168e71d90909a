"""Simulate costed designs in the order of their bounds, and keep the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dse.graph import Graph
from dse.predict.evaluate import evaluate
from dse.predict.results import Result
from dse.search.block import Block
from dse.search.goal import Goal, figures_of

# A design that cannot beat the best by this much is not worth costing.
TOLERANCE = 0.005
# Between designs this close in score, the smaller is tried first.
_SIZE_PREFERENCE = 0.003


@dataclass
class Ranking:
    graph: Graph
    goal: Goal
    blocks: Sequence[Block]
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

    def simulate(self, block: Block, row: int, column: int) -> None:
        result = evaluate(self.graph, block.table.platform, block.table.design(row, column))
        if self.goal.admits(figures_of(result)):
            self.results.append(result)
        # Larger buffers that give the very same time run the same tiles, so are settled too.
        figures = block.figures(np.array([row]))
        time_ms, share = figures.latency_ms[0], figures.chip_share[0]
        block.bounds[row, (time_ms == time_ms[column]) & (share >= share[column])] = np.inf

    def _leader(self, block: Block) -> tuple[float, Block, int, int] | None:
        rows = np.flatnonzero(block.is_costed & (block.bounds.min(axis=1) < self.cutoff))
        if not len(rows):
            return None
        bounds = np.where(block.bounds[rows] < self.cutoff, block.bounds[rows], np.inf)
        merit = bounds * (1 + _SIZE_PREFERENCE * block.figures(rows).chip_share)
        row, column = np.unravel_index(merit.argmin(), merit.shape)
        return merit[row, column], block, int(rows[row]), int(column)
