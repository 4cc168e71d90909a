"""The trade-off around the winner: a sample of designs of every size."""

from collections.abc import Sequence

import moocore
import numpy as np

from dse.predict.results import Result
from dse.search.block import Block
from dse.search.goal import Goal, Objective, figures_of
from dse.search.ranking import Ranking

_SIZE_CLASSES = 12
_ROWS_PER_CLASS = 3
_FRONT_POINTS = 8


def cost_every_size(blocks: Sequence[Block]) -> None:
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
