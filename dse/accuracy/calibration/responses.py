"""How the builds' figures move with each unknown: a quick stand-in for the simulation."""

from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dse.accuracy.calibration.builds import Evidence
from dse.accuracy.calibration.trial_boards import TrialBoards
from dse.accuracy.calibration.unknowns import Unknown
from dse.accuracy.fitting import NOISE, Fit, FreeConstant, fit
from dse.hardware import Platform, load_platform
from dse.schedule import Condition, Numbers


class Moves(NamedTuple):
    """One unknown's values as tried, each with a row of the changes that it makes."""

    tried: list[float]
    changes: Numbers

    def at(self, value: float) -> Numbers:
        upper = min(max(bisect(self.tried, value), 1), len(self.tried) - 1)
        low, high = self.tried[upper - 1], self.tried[upper]
        share = (value - low) / (high - low)
        moved: Numbers = (1 - share) * self.changes[upper - 1] + share * self.changes[upper]
        return moved

    def bent(self, start: float, value: float, extra: Numbers) -> "Moves":
        """Return them with `extra` added at `value` and beyond it, and nothing at `start`."""
        tried = sorted({*self.tried, value})
        shares = np.clip((np.array(tried) - start) / (value - start), 0, 1)
        return Moves(tried, np.array([self.at(x) for x in tried]) + np.outer(shares, extra))


@dataclass(frozen=True)
class Responses:
    """Each array has an entry for each figure. The unknowns' moves are taken to add up."""

    # The relative scatter expected of the figures.
    scatter: float
    observed: Numbers
    predicted: Numbers
    # By the unknown's name.
    moves: dict[str, Moves]

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def weight(self) -> float:
        return (NOISE / self.scatter) ** 2

    @cached_property
    def builds(self) -> Numbers:
        """The different builds' predictions. Rows with the same one only repeat a measurement."""
        return np.array(sorted(set(self.predicted.tolist())))

    def only(self, is_kept: Condition) -> Self:
        moves = {name: Moves(x.tried, x.changes[:, is_kept]) for name, x in self.moves.items()}
        return replace(
            self, observed=self.observed[is_kept], predicted=self.predicted[is_kept], moves=moves
        )

    def figures(self, values: Mapping[str, float]) -> Numbers:
        return sum((self.moves[name].at(value) for name, value in values.items()), self.predicted)

    def errors(self, values: Mapping[str, float]) -> Numbers:
        errors: Numbers = np.maximum(self.figures(values), self.predicted / 100) / self.observed - 1
        return errors

    def through(self, values: Mapping[Unknown, float], simulated: Numbers) -> Self:
        """Return responses that give these figures at these values.

        What these ones miss there is put down to the unknown that moves the figures most.
        """
        shares = {
            unknown: np.abs(self.moves[unknown.name].at(value) / self.predicted).sum()
            for unknown, value in values.items()
            if value != unknown.start
        }
        if not shares:
            return self
        main = max(shares, key=shares.__getitem__)
        missed = simulated - self.figures({u.name: value for u, value in values.items()})
        bent = self.moves[main.name].bent(main.start, values[main], missed)
        return replace(self, moves=self.moves | {main.name: bent})

    def reach(self, unknown: Unknown) -> float:
        """Return the most that an unknown can move a figure, as a share of it."""
        return float(np.max(np.ptp(self.moves[unknown.name].changes, axis=0) / self.predicted))

    def fit(self, starts: Mapping[Unknown, float]) -> Fit:
        return fit([self], [FreeConstant(u.name, u.low, u.high, at) for u, at in starts.items()])


def trace_responses(
    evidence: Iterable[Evidence], board: Platform, unknowns: Sequence[Unknown], scatter: float
) -> Responses:
    """Predict each figure on the board, and then with a few values of each unknown in turn."""
    trials = [(u, value) for u in unknowns for value in u.trials if value != u.start]
    boards = TrialBoards([board, *(load_platform(board, u.changes(value)) for u, value in trials)])
    rows = [(reading.value, *build.predict_each(reading, boards)) for build, reading, _ in evidence]
    observed, predicted, *columns = np.transpose(rows)
    found = dict(zip(trials, columns, strict=True))
    moves = {
        u.name: Moves(
            u.trials, np.array([found.get((u, x), predicted) - predicted for x in u.trials])
        )
        for u in unknowns
    }
    return Responses(scatter, observed, predicted, moves)
