"""The Pareto front: a spread of designs from small to large, each simulated."""

from collections.abc import Sequence

import moocore
import numpy as np

from dse.predict.results import Result
from dse.schedule import Numbers
from dse.search.bounds import BoundedTable, Ends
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
    if not (tables := [x for x in tables if min(x.least_bounds) < np.inf]):
        return
    ends = [bounded.fastest_and_smallest() for bounded in tables]
    shares = np.concatenate([each.chip_share for each in ends]).clip(1e-9)
    edges = np.geomspace(shares.min(), shares.max(), _SIZE_CLASSES + 1)[1:-1]
    merits, is_sized = _least_merits(ends, edges), np.array([x.is_sized for x in tables])
    while True:
        chosen = _table_of_each_class(merits * (1 + ~is_sized * _UNSIZED_MARGIN))
        if not (unsized := [at for at in chosen if not is_sized[at]]):
            break
        for at in unsized:
            tables[at].size()
            ends[at], is_sized[at] = tables[at].fastest_and_smallest(), True
        merits[:, unsized] = _least_merits([ends[at] for at in unsized], edges)
    for at, classes in chosen.items():
        order = np.argsort(_merit(ends[at]), kind="stable")
        rows, own_classes = ends[at].rows[order], np.digitize(ends[at].chip_share[order], edges)
        tables[at].cost(np.concatenate([rows[own_classes == x][:_ROWS_PER_CLASS] for x in classes]))


def _merit(ends: Ends) -> Numbers:
    """Of rows with one time, the smaller comes first."""
    return ends.time_ms * (1 + 1e-9 * ends.chip_share)


def _least_merits(ends: Sequence[Ends], edges: Numbers) -> Numbers:
    """Return a row for each class of size, and a column for each table."""
    merits = np.full((_SIZE_CLASSES, len(ends)), np.inf)
    owners = np.repeat(np.arange(len(ends)), [len(each.rows) for each in ends])
    joined = Ends(*map(np.concatenate, zip(*ends, strict=True)))
    np.minimum.at(merits, (np.digitize(joined.chip_share, edges), owners), _merit(joined))
    return merits


def _table_of_each_class(merits: Numbers) -> dict[int, list[int]]:
    """Each further table takes as long to cost as many rows, so a near tie stays with the last."""
    classes: dict[int, list[int]] = {}
    margins = np.full(merits.shape[1], 1 + _NEW_TABLE_MARGIN)
    for size_class, of_tables in enumerate(merits):
        if of_tables[best := int((of_tables * margins).argmin())] < np.inf:
            classes.setdefault(best, []).append(size_class)
            margins[best] = 1
    return classes


def front_objectives(goal: Goal) -> tuple[Objective, ...]:
    """A lone objective is set against latency, or one of speed against power."""
    if len(goal.objectives) > 1:
        return goal.objectives
    return (
        *goal.objectives,
        "power" if goal.objectives[0] in ("latency", "throughput") else "latency",
    )
