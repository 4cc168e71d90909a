"""A quick stand-in for the simulation, so that many explanations of an error can be tried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dse.accuracy.calibration.builds import Build, Reading
from dse.accuracy.calibration.unknowns import Unknown
from dse.accuracy.fitting import NOISE, Constant, Fit, Sample, fit
from dse.hardware import Platform, load_platform
from dse.predict.evaluate import Method


@dataclass(frozen=True, kw_only=True)
class Curves(Sample):
    """How one figure of one build moves with each unknown. The moves are taken to add up."""

    observed: float
    predicted: float
    # For each unknown: the values tried, and the change in the figure at each.
    moves: dict[str, tuple[list[float], list[float]]]

    def errors(self, values: Mapping[str, float], method: Method = "formula") -> list[float]:
        moved = sum(float(np.interp(value, *self.moves[name])) for name, value in values.items())
        return [max(self.predicted + moved, self.predicted / 100) / self.observed - 1]

    def reach(self, unknown: Unknown) -> float:
        """Return the most that an unknown can move the figure, as a share of it."""
        return float(np.ptp(self.moves[unknown.name][1]) / self.predicted)


def changes_for(values: Mapping[Unknown, float]) -> dict[str, float]:
    return {
        key: v for unknown, value in values.items() for key, v in unknown.changes(value).items()
    }


def trace(
    build: Build,
    reading: Reading,
    board: Platform,
    scatter: float,
    around: Mapping[Unknown, float],
) -> Curves:
    """Simulate a build at a few values of each unknown, around the given ones."""
    board = load_platform(board, changes_for({u: v for u, v in around.items() if v != u.start}))
    predicted = build.predict(reading, board)
    moves = {}
    for unknown, value in around.items():
        tried = unknown.trials(value)
        boards = (load_platform(board, unknown.changes(each)) for each in tried)
        moves[unknown.name] = tried, [build.predict(reading, each) - predicted for each in boards]
    return Curves(
        build.graph,
        board,
        build.design,
        {},
        weight=(NOISE / scatter) ** 2,
        observed=reading.value,
        predicted=predicted,
        moves=moves,
    )


def fit_curves(curves: Sequence[Curves], starts: Mapping[Unknown, float]) -> Fit:
    return fit(curves, [Constant(u.name, u.low, u.high, start) for u, start in starts.items()])
