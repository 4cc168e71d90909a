"""Make the prediction meet the times of one or two builds, which cannot say why it was off."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from dse.accuracy.calibration.builds import Evidence
from dse.accuracy.calibration.outcome import Verdict
from dse.accuracy.calibration.unknowns import BUILDS_TO_TELL_APART, Unknown
from dse.hardware import Platform, load_platform

# A time this near to its prediction changes nothing, and a constant that moves it less is not used.
_CLOSE = 0.005
_II_KEY, _MOST_II = "hls.compute_ii", 16


class TimeCorrection:
    """The likeliest constant that can take up the whole error does; else several, in turn."""

    def __init__(self, times: Sequence[Evidence], board: Platform) -> None:
        self._times, self._board = times, board
        self._is_slower = self._error({}) < 0
        # For the user, beside the constants.
        self.notes: list[str] = []

    def verdicts(self, unknowns: Sequence[Unknown]) -> Iterator[Verdict]:
        if abs(self._error({})) < _CLOSE:
            return
        able = [unknown for unknown in unknowns if self._reaches(unknown, {})]
        is_fabric_open = any(unknown.name.startswith("memory.") for unknown in unknowns)
        changes = self._higher_ii() if is_fabric_open and not able else {}
        for unknown in able[:1] or unknowns:
            error, at_bound = self._error(changes), changes | unknown.changes(self._bound(unknown))
            if abs(error) < _CLOSE:
                break
            if self._reaches(unknown, changes):
                changes |= self._solved(unknown, changes)
            elif abs(self._error(at_bound) - error) > _CLOSE:
                changes = at_bound
        self._explain(changes, able[1:])
        befores = {k: v for unknown in unknowns for k, v in unknown.changes(unknown.start).items()}
        befores[_II_KEY] = self._board.hls.compute_ii
        for key, value in changes.items():
            note = "takes up the measured time's error; too few builds to know the cause"
            yield Verdict(key, befores[key], float(f"{value:.4g}"), fitted=True, note=note)

    def _error(self, changes: Mapping[str, float]) -> float:
        board = load_platform(self._board, changes)
        return fmean(math.log(b.predict(time, board) / time.value) for b, time, _ in self._times)

    def _bound(self, unknown: Unknown) -> float:
        is_rate = unknown.keys[0].endswith("gb_s")
        return unknown.high if self._is_slower != is_rate else unknown.low

    def _reaches(self, unknown: Unknown, changes: dict[str, float]) -> bool:
        return (self._error(changes | unknown.changes(self._bound(unknown))) > 0) == self._is_slower

    def _solved(self, unknown: Unknown, changes: dict[str, float]) -> dict[str, float]:
        from scipy.optimize import brentq

        def error(value: float) -> float:
            return self._error(changes | unknown.changes(value))

        return unknown.changes(brentq(error, unknown.start, self._bound(unknown), rtol=1e-3))

    def _higher_ii(self) -> dict[str, float]:
        """What no memory or host explains is a missed II, unless a report gives the loops."""
        builds = [time.build for time in self._times]
        if any(b.design.is_rtl or any(module.loops for module in b.modules) for b in builds):
            return {}
        ii = first = self._board.hls.compute_ii
        while ii < _MOST_II and self._error({_II_KEY: ii + 1}) < _CLOSE:
            ii += 1
        return {_II_KEY: ii} if ii > first else {}

    def _explain(self, changes: Mapping[str, float], rivals: Sequence[Unknown]) -> None:
        if changes:
            others = ", ".join(rival.name for rival in rivals)
            self.notes.append(
                f"{', '.join(changes)} took up the error in time. One or two times correct their "
                "own designs alone, and do not determine the cause"
                + f": {others} would do as well" * bool(others)
                + f". That takes {BUILDS_TO_TELL_APART} different builds."
            )
        if abs(left := math.expm1(self._error(changes))) > 2 * _CLOSE:
            self.notes.append(
                f"No constants within their physical bounds give that time: {left:+.0%} is left. "
                "Check the design and its clock."
            )
