"""Choose the fewest constants that explain the errors. The others are left alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dse.accuracy.calibration.builds import Build, Reading
from dse.accuracy.calibration.unknowns import BUILDS_TO_TELL_APART, Unknown
from dse.accuracy.fitting import NOISE, Fit, FreeConstant, fit
from dse.hardware import Platform, load_platform

MOST_CONSTANTS = 3
# Each added constant must lower the squared error by this many variances: 2.2 standard deviations.
EVIDENCE = 5
# The expected scatter counts as this many builds when the real scatter is estimated.
_PRIOR_BUILDS = 2
_FOLDS = 4
# An unknown that moves no figure by this share, anywhere within its bounds, cannot be seen.
_LEAST_REACH = 0.01


@dataclass(frozen=True)
class Response:
    """How one figure of one build moves with each unknown. The moves are taken to add up.

    This stands in for the simulation, so that many explanations of an error can be tried quickly.
    """

    weight: float
    observed: float
    predicted: float
    # For each unknown: the values tried, and the change in the figure at each.
    moves: dict[str, tuple[list[float], list[float]]]

    def errors(self, values: Mapping[str, float]) -> list[float]:
        moved = sum(float(np.interp(value, *self.moves[name])) for name, value in values.items())
        return [max(self.predicted + moved, self.predicted / 100) / self.observed - 1]

    def reach(self, unknown: Unknown) -> float:
        """Return the most that an unknown can move the figure, as a share of it."""
        return float(np.ptp(self.moves[unknown.name][1]) / self.predicted)


@dataclass(frozen=True)
class Explanation:
    """Values for some unknowns, and the squared error that they leave."""

    misfit: float
    values: dict[Unknown, float]


@dataclass(frozen=True)
class ConstantChoice:
    """The builds of one topic, with the unknowns that are on offer."""

    responses: Sequence[Response]
    unknowns: Sequence[Unknown]
    scatter: float

    @property
    def builds(self) -> list[float]:
        """The different builds. Rows with the same prediction only repeat a measurement."""
        return sorted({response.predicted for response in self.responses})

    def obstacle(self, unknown: Unknown) -> str:
        """Return why these builds cannot determine an unknown, if they cannot."""
        if max(response.reach(unknown) for response in self.responses) < _LEAST_REACH:
            return "these builds do not depend on it"
        if len(self.builds) < unknown.least_builds:
            return f"it takes {unknown.least_builds} different builds, not {len(self.builds)}"
        return ""

    def best(self) -> Explanation:
        chosen = self._explanation({})
        for count in range(1, min(MOST_CONSTANTS, max(1, len(self.builds) // 2)) + 1):
            found = list(self._explanations(combinations(self._open(), count)))
            if not found:
                break
            closest = min(found, key=lambda each: each.misfit)
            variance = self._variance(closest)
            if chosen.misfit - closest.misfit > EVIDENCE * variance * (count - len(chosen.values)):
                # Of explanations that are as good as each other, the first is the likeliest.
                chosen = next(each for each in found if each.misfit <= closest.misfit + variance)
        return chosen

    def rivals(self, chosen: Explanation, unknown: Unknown) -> list[Unknown]:
        """Return the unknowns that would explain the builds about as well in one's place."""
        kept = [other for other in chosen.values if other != unknown]
        swaps = ((*kept, other) for other in self._open() if other not in chosen.values)
        # The responses are too coarse to rule out a rival within the expected scatter.
        limit = chosen.misfit + EVIDENCE * max(self._variance(chosen), self.scatter**2)
        return [list(each.values)[-1] for each in self._explanations(swaps) if each.misfit < limit]

    def left_out_error(self) -> float | None:
        """Return the mean error of builds that had no part in choosing or fitting constants."""
        builds = self.builds
        if len(builds) <= BUILDS_TO_TELL_APART:
            return None
        errors = []
        for fold in range(_FOLDS):
            out = builds[fold::_FOLDS]
            kept = [response for response in self.responses if response.predicted not in out]
            chosen = ConstantChoice(kept, self.unknowns, self.scatter).best()
            errors += _errors([r for r in self.responses if r.predicted in out], chosen.values)
        return float(np.mean(np.abs(errors)))

    def _open(self) -> list[Unknown]:
        return [unknown for unknown in self.unknowns if not self.obstacle(unknown)]

    def _explanations(self, sets: Iterator[tuple[Unknown, ...]]) -> Iterator[Explanation]:
        """Fit each set of unknowns that share no key, and keep it if all are determined."""
        for unknowns in sets:
            keys = [key for unknown in unknowns for key in unknown.keys]
            if len(keys) > len(set(keys)):
                continue
            found = fit_responses(self.responses, {each: self._start(each) for each in unknowns})
            if not found.undetermined:
                yield self._explanation({each: found.values[each.name] for each in unknowns})

    def _start(self, unknown: Unknown) -> float:
        """A rate that hides behind computing gives the fit no slope, so start where it shows."""
        if min(unknown.bends, default=0) >= 0:
            return unknown.start
        tried = (unknown.start, *self.responses[0].moves[unknown.name][0])
        return min(tried, key=lambda value: self._explanation({unknown: value}).misfit)

    def _explanation(self, values: dict[Unknown, float]) -> Explanation:
        return Explanation(float(np.sum(np.log1p(_errors(self.responses, values)) ** 2)), values)

    def _variance(self, explanation: Explanation) -> float:
        spare = len(self.responses) - len(explanation.values)
        return (explanation.misfit + _PRIOR_BUILDS * self.scatter**2) / (spare + _PRIOR_BUILDS)


def _errors(responses: Sequence[Response], values: Mapping[Unknown, float]) -> list[float]:
    named = {unknown.name: value for unknown, value in values.items()}
    return [response.errors(named)[0] for response in responses]


def response_of(
    build: Build,
    reading: Reading,
    board: Platform,
    scatter: float,
    around: Mapping[Unknown, float],
) -> Response:
    """Simulate a build at a few values of each unknown, around the given ones."""
    moved = [unknown.changes(value) for unknown, value in around.items() if value != unknown.start]
    board = load_platform(board, {key: value for each in moved for key, value in each.items()})
    predicted = build.predict(reading, board)
    moves = {}
    for unknown, value in around.items():
        tried = unknown.trials(value)
        boards = (load_platform(board, unknown.changes(each)) for each in tried)
        moves[unknown.name] = tried, [build.predict(reading, each) - predicted for each in boards]
    return Response((NOISE / scatter) ** 2, reading.value, predicted, moves)


def fit_responses(responses: Sequence[Response], starts: Mapping[Unknown, float]) -> Fit:
    return fit(
        responses, [FreeConstant(u.name, u.low, u.high, start) for u, start in starts.items()]
    )
