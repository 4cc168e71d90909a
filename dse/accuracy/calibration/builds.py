"""A user's build, and each figure that is known of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dse.accuracy.reports import Report, Stage
from dse.engines import Design
from dse.files.errors import InputError
from dse.graph import Graph
from dse.hardware import Platform, load_platform
from dse.hardware.resources import LABELS, Resources
from dse.predict.evaluate import evaluate, used_resources
from dse.predict.results import Result

# The figure that each value of a report gives.
_REPORTED = {
    **{name: name for name in LABELS},
    "bram_18k": "ram_blocks",
    "alut": "lut",
    "total_cycles": "cycles",
    "total_power_w": "chip_power_w",
    "static_power_w": "static_w",
    "processor_power_w": "processor_w",
}
# The die, without maker, package or speed grade: xc7z020-clg400-1 and 7z020clg484-1 are both 7z020.
_AMD_DEVICE = re.compile(r"(?:x[acq])?(\d?[a-z]+\d+)")


@dataclass(frozen=True)
class Reading:
    figure: str
    value: float
    stage: Stage


@dataclass(eq=False)
class Build:
    """One design as it was built, and run on one model."""

    name: str
    graph: Graph
    design: Design
    # Platform keys that hold for this build only.
    board_changes: Mapping[str, Any] = field(default_factory=dict)
    given: Sequence[Reading] = ()
    reports: Sequence[Report] = ()
    _timed: dict[object, Result] = field(default_factory=dict, repr=False)

    def readings(self, board: Platform) -> list[Reading]:
        """Return every known figure, the most trustworthy first."""
        reported = (reading for report in self.reports for reading in _readings(report, board))
        readings = dict.fromkeys((*self.given, *reported))
        return sorted(readings, key=lambda reading: list(Stage).index(reading.stage))

    def result(self, board: Platform) -> Result:
        """Return the prediction. It is simulated again only if the board's timing has changed."""
        board = load_platform(board, self.board_changes)
        timing = board.model_dump_json(exclude={"logic", "power"})
        if timing not in self._timed:
            self._timed[timing] = evaluate(self.graph, board, self.design)
        timed = self._timed[timing]
        used = used_resources(timed.design, self._prepared, board)
        return replace(timed, platform=board, resources=used)

    def predict(self, reading: Reading, board: Platform) -> float:
        """Return the predicted figure, covering what the reading covers."""
        result = self.result(board)
        board, used = result.platform, result.resources
        if reading.stage in (Stage.KERNEL, Stage.HLS):
            used = used - Resources.of(board.shell)
        holder = next(part for part in (used, result, board.power) if hasattr(part, reading.figure))
        return float(getattr(holder, reading.figure))

    @cached_property
    def _prepared(self) -> Graph:
        return self.design.prepare(self.graph)


def _readings(report: Report, board: Platform) -> Iterator[Reading]:
    _check_chip(report, board)
    if report.values.get("status", "Pass") != "Pass":
        raise InputError(f"{report.path}: this co-simulation did not pass. Leave it out.")
    for key, value in report.values.items():
        if key in _REPORTED and isinstance(value, int | float) and value:
            yield Reading(_REPORTED[key], value / 2 if key == "bram_18k" else value, report.stage)


def _check_chip(report: Report, board: Platform) -> None:
    part = str(report.values.get("part", ""))
    vendor = "intel" if report.kind == "Quartus" else "amd"
    devices = {found[1] for p in (part, board.chip.part) if (found := _AMD_DEVICE.match(p.lower()))}
    if vendor != board.chip.vendor or len(devices) > 1:
        raise InputError(
            f"{report.path}: this {report.kind} report is for {part or 'another chip'}, but "
            f"{board.name} has {board.chip.part}. Give that board with -p."
        )
