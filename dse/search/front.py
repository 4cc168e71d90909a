"""The Pareto front: a spread of designs from small to large, each simulated."""

from collections.abc import Sequence

import moocore
import numpy as np

from dse.predict.results import Result
from dse.search.bounds import BoundedTable
from dse.search.goal import Goal, Objective
from dse.search.ranking import TIE, Place, Ranking

_SIZE_CLASSES = 10
_ROWS_PER_CLASS = 2
_FRONT_POINTS = 8
# How much faster by its floors hardware must be for the front to turn to its table.
_NEW_TABLE_MARGIN, _UNSIZED_MARGIN = 0.15, 0.1


def sample_front(rankings: Sequence[Ranking], goal: Goal) -> None:
    """Simulate evenly spaced designs of the formula's Pareto front over all engines."""
    _cost_every_size([bounded for ranking in rankings for bounded in ranking.tables])
    tables = [(ranking, x) for ranking in rankings for x in ranking.tables if x.is_costed.any()]
    points, places = [], []
    for index, (_, bounded) in enumerate(tables):
        rows = np.flatnonzero(bounded.is_costed)
        row, column = np.nonzero(np.isfinite(bounded.estimates(rows)))
        figures = bounded.figures(rows)
        points.append(
            np.column_stack([figures.score(axis)[row, column] for axis in front_objectives(goal)])
        )
        places.append(np.column_stack([np.full(len(row), index), rows[row], column]))
    if not any(map(len, points)):
        return
    scores, place = np.concatenate(points), np.concatenate(places)
    best = min(ranking.best_score for ranking in rankings)
    is_front = moocore.is_nondominated(scores)
    is_tie, place = scores[is_front, 0] <= best * (1 + TIE), place[is_front]
    position = np.log(scores[is_front].clip(1e-9))
    # Spaced along the line from one end of the front to the other, with each axis scaled alike.
    position = (position - position.min(axis=0)) / (np.ptp(position, axis=0) + 1e-12)
    along = position[:, 0] - position[:, 1]
    marks = np.linspace(along.min(), along.max(), _FRONT_POINTS)
    chosen = np.flatnonzero(np.bincount(np.abs(along - marks[:, None]).argmin(axis=1)))
    for index, row, column in place[chosen[~is_tie[chosen]]]:
        ranking, bounded = tables[index]
        ranking.simulate(Place(bounded, row, column))


def pareto(results: Sequence[Result], winner: Result, goal: Goal) -> list[Result]:
    """Return the results that no other beats on every axis, the fastest first.

    The winner stands for all that tie with it.
    """
    most_tied = goal.order(winner)[0] * (1 + TIE)
    results = [winner, *(result for result in results if goal.order(result)[0] > most_tied)]
    scores = [
        [goal.figures(result).score(axis) for axis in front_objectives(goal)] for result in results
    ]
    is_front = moocore.is_nondominated(np.array(scores))
    front = [result for result, keep in zip(results, is_front, strict=True) if keep]
    return sorted(front, key=lambda result: goal.figures(result).frame_ms)


def _cost_every_size(tables: Sequence[BoundedTable]) -> None:
    """Cost the hardware with the best bounds in each class of size, small to large."""
    while True:
        chosen = _fastest_of_each_size(tables)
        if all(bounded.is_sized for bounded in chosen):
            break
        for bounded in chosen:
            bounded.size()
    for bounded, rows in chosen.items():
        bounded.cost(np.array(rows))


def _fastest_of_each_size(tables: Sequence[BoundedTable]) -> dict[BoundedTable, list[int]]:
    """Each further table takes as long to cost as many rows, so a near tie stays with the last."""
    points = [(bounded, *bounded.fastest_and_smallest()) for bounded in tables]
    points = [point for point in points if len(point[1])]
    if not points:
        return {}
    owner = np.repeat(np.arange(len(points)), [len(point[1]) for point in points])
    row, time_ms, share = (np.concatenate([point[n] for point in points]) for n in (1, 2, 3))
    size = np.log(share.clip(1e-9))
    classes = np.digitize(size, np.linspace(size.min(), size.max(), _SIZE_CLASSES + 1)[1:-1])
    is_costly = np.array([not bounded.is_sized for bounded, *_ in points]) * _UNSIZED_MARGIN
    chosen: dict[BoundedTable, list[int]] = {}
    is_new = np.ones(len(points))
    for size_class in np.flatnonzero(np.bincount(classes)):
        members = np.flatnonzero(classes == size_class)
        merit = time_ms[members] * (1 + is_costly + is_new * _NEW_TABLE_MARGIN)[owner[members]]
        best = owner[members[np.lexsort((size[members], merit))[0]]]
        members = members[owner[members] == best]
        fastest = members[np.lexsort((size[members], time_ms[members]))[:_ROWS_PER_CLASS]]
        chosen.setdefault(points[best][0], []).extend(row[fastest])
        is_new[best] = 0
    return chosen


def front_objectives(goal: Goal) -> tuple[Objective, ...]:
    """A lone objective is set against latency, or one of speed against power."""
    if len(goal.objectives) > 1:
        return goal.objectives
    return (
        *goal.objectives,
        "power" if goal.objectives[0] in ("latency", "throughput") else "latency",
    )
