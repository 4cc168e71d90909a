"""Choose the fewest constants that explain the errors. The others are left alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from dse.accuracy.calibration.responses import Responses
from dse.accuracy.calibration.unknowns import BUILDS_TO_TELL_APART, Unknown
from dse.schedule import Numbers

MOST_CONSTANTS = 3
# Each added constant must lower the squared error by this many variances: 2.2 standard deviations.
EVIDENCE = 5
# The expected scatter counts as this many builds when the real scatter is estimated.
_PRIOR_BUILDS = 2
_FOLDS = 4
# An unknown that moves no figure by this share, anywhere within its bounds, cannot be seen.
_LEAST_REACH = 0.01
# Figures that differ by less than this share of their scatter are taken as the same.
_CLOSE = 0.1


@dataclass(frozen=True)
class Explanation:
    """Values for some unknowns, and the squared error that they leave."""

    misfit: float
    values: dict[Unknown, float]


@dataclass(frozen=True)
class ConstantChoice:
    """The builds of one topic, with the unknowns that are on offer."""

    responses: Responses
    unknowns: Sequence[Unknown]

    def obstacle(self, unknown: Unknown) -> str:
        """Return why these builds cannot determine an unknown, if they cannot."""
        if self.responses.reach(unknown) < _LEAST_REACH:
            return "these builds do not depend on it"
        if (builds := len(self.responses.builds)) < unknown.least_builds:
            return f"it takes {unknown.least_builds} different builds, not {builds}"
        return ""

    def best(self) -> Explanation:
        chosen = self.explanation({})
        for count in range(1, min(MOST_CONSTANTS, max(1, len(self.responses.builds) // 2)) + 1):
            found = list(self._explanations(combinations(self._open, count)))
            if not found:
                break
            closest = min(found, key=lambda each: each.misfit)
            variance = self._variance(closest)
            if chosen.misfit - closest.misfit > EVIDENCE * variance * (count - len(chosen.values)):
                guesses = [each for each in found if any(x.is_guess for x in each.values)]
                guess = min(guesses, key=lambda each: each.misfit, default=closest)
                if guess.misfit < self._rivals_misfit(closest):
                    found, closest = guesses or found, guess
                # Of explanations that are as good as each other, the first is the likeliest.
                chosen = next(each for each in found if each.misfit <= closest.misfit + variance)
        return chosen

    def explanation(self, values: dict[Unknown, float]) -> Explanation:
        return Explanation(float(np.sum(np.log1p(_errors(self.responses, values)) ** 2)), values)

    def is_as_good(self, one: Explanation, other: Explanation) -> bool:
        """Whether they take the same unknowns, and give all but the same figures."""
        gaps = _errors(self.responses, one.values) - _errors(self.responses, other.values)
        is_close = np.sqrt(np.mean(gaps**2)) < _CLOSE * self.responses.scatter
        return one.values.keys() == other.values.keys() and bool(is_close)

    def rivals(self, chosen: Explanation, unknown: Unknown) -> list[Unknown]:
        """Return the unknowns that would explain the builds about as well in one's place."""
        kept = [other for other in chosen.values if other != unknown]
        swaps = ((*kept, other) for other in self._open if other not in chosen.values)
        limit = self._rivals_misfit(chosen)
        return [list(each.values)[-1] for each in self._explanations(swaps) if each.misfit < limit]

    def left_out_error(self) -> float | None:
        """Return the mean error of builds that had no part in choosing or fitting constants."""
        builds = self.responses.builds
        if len(builds) <= BUILDS_TO_TELL_APART:
            return None
        errors: list[float] = []
        for fold in range(_FOLDS):
            is_out = np.isin(self.responses.predicted, builds[fold::_FOLDS])
            chosen = ConstantChoice(self.responses.only(~is_out), self.unknowns).best()
            errors += _errors(self.responses.only(is_out), chosen.values).tolist()
        return float(np.mean(np.abs(errors)))

    @cached_property
    def _open(self) -> list[Unknown]:
        return [unknown for unknown in self.unknowns if not self.obstacle(unknown)]

    def _explanations(self, sets: Iterator[tuple[Unknown, ...]]) -> Iterator[Explanation]:
        """Fit each set of unknowns that share no key, and keep it if all are determined."""
        for unknowns in sets:
            keys = [key for unknown in unknowns for key in unknown.keys]
            if len(keys) > len(set(keys)):
                continue
            found = self.responses.fit({each: self._start(each) for each in unknowns})
            if not found.undetermined:
                yield self.explanation({each: found.values[each.name] for each in unknowns})

    def _start(self, unknown: Unknown) -> float:
        """A rate that hides behind computing gives the fit no slope, so start where it shows."""
        if min(unknown.bends, default=0) >= 0:
            return unknown.start
        tried = (unknown.start, *self.responses.moves[unknown.name].tried)
        return min(tried, key=lambda value: self.explanation({unknown: value}).misfit)

    def _rivals_misfit(self, explanation: Explanation) -> float:
        """Return the misfit below which the builds cannot tell another explanation from this."""
        # The responses are too coarse to rule out a rival within the expected scatter.
        variance = max(self._variance(explanation), self.responses.scatter**2)
        return explanation.misfit + EVIDENCE * variance

    def _variance(self, explanation: Explanation) -> float:
        spare = len(self.responses) - len(explanation.values)
        return (explanation.misfit + _PRIOR_BUILDS * self.responses.scatter**2) / (
            spare + _PRIOR_BUILDS
        )


def _errors(responses: Responses, values: Mapping[Unknown, float]) -> Numbers:
    return responses.errors({unknown.name: value for unknown, value in values.items()})
