"""A user's build, the figures known of it, and which of them a constant may be fitted to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dse.accuracy.calibration.predictor import Predictor
from dse.accuracy.calibration.trial_boards import TrialBoards
from dse.accuracy.calibration.unknowns import TIMES, topics
from dse.accuracy.hls_modules import Module, read_modules
from dse.accuracy.reports import FlowStage, Report
from dse.engines import Design
from dse.files.errors import InputError
from dse.hardware import Platform
from dse.hardware.resources import LABELS, Resources
from dse.predict.results import Result
from dse.schedule import Numbers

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

# A figure this many times its prediction, or as far below it, is in another unit or design.
_ABSURD_FACTOR = 10
_CHIP_POWER = ("chip_power_w", "static_w", "processor_w")


@dataclass(frozen=True)
class Reading:
    figure: str
    value: float
    stage: FlowStage


@dataclass(eq=False)
class Build:
    """One design as it was built, and run on one model."""

    name: str
    # Shared by the rows that repeat a build.
    predictor: Predictor
    given: Sequence[Reading] = ()
    reports: Sequence[Report] = ()

    @property
    def design(self) -> Design:
        return self.predictor.design

    @property
    def flow(self) -> str:
        """The platform's table of what the tools achieved for it. A vendor's core has none."""
        if self.design.is_vendor_core:
            return ""
        return "rtl" if self.design.is_rtl else "hls"

    def readings(self, board: Platform) -> list[Reading]:
        """Return every known figure, the most trustworthy first."""
        # HLS writes a report for each module, and the top one's counts include the others'.
        estimates = [report for report in self.reports if report.stage is FlowStage.HLS]
        top = max(estimates, key=lambda report: report.number("lut"), default=None)
        whole = (report for report in self.reports if report is top or report not in estimates)
        reported = (reading for report in whole for reading in _readings(report, board))
        readings = dict.fromkeys((*self.given, *reported))
        return sorted(readings, key=lambda reading: list(FlowStage).index(reading.stage))

    def predict(self, reading: Reading, board: Platform) -> float:
        """Return the predicted figure, covering what the reading covers."""
        return _figure(self.predictor.result(board), reading)

    def predict_each(self, reading: Reading, boards: TrialBoards) -> Numbers:
        if reading.figure in TIMES:
            return self.predictor.times(reading.figure, boards)
        return np.array([_figure(result, reading) for result in self.predictor.results(boards)])

    @cached_property
    def modules(self) -> list[Module]:
        """What the HLS reports say of the loops and paths."""
        targets = self.design.clock_mhz, getattr(self.design, "ii", 1)
        return [module for report in self.reports for module in read_modules(report, *targets)]


class Evidence(NamedTuple):
    build: Build
    reading: Reading
    # Why no constant is fitted to it; empty if it is used.
    unused: str


def weigh(builds: Sequence[Build], board: Platform) -> Iterator[Evidence]:
    """Yield every known figure. Of a build's several readings of one, only the best is used."""
    fittable = {figure for topic in topics(board) for figure in topic.figures} | LABELS.keys()
    for build in builds:
        used = set()
        for reading in build.readings(board):
            unused = _other_stage(reading) or _implausible(build, reading, board)
            if not unused and reading.figure not in fittable:
                unused = "follows a rule with no constant"
            elif not unused and reading.figure in LABELS and not build.flow:
                unused = "the vendor's tables give its size"
            elif not unused and reading.figure in used:
                unused = "another report gives it"
            elif not unused:
                used.add(reading.figure)
            yield Evidence(build, reading, unused)


def _figure(result: Result, reading: Reading) -> float:
    if reading.figure not in LABELS:
        power = result.platform.power
        return float(getattr(power if hasattr(power, reading.figure) else result, reading.figure))
    used = result.resources
    if reading.stage in (FlowStage.KERNEL, FlowStage.HLS):
        used = used - Resources.of(result.platform.shell)
    return float(getattr(used, reading.figure))


def _readings(report: Report, board: Platform) -> Iterator[Reading]:
    _check_chip(report, board)
    if report.values.get("status", "Pass") != "Pass":
        raise InputError(f"{report.path}: this co-simulation did not pass. Leave it out.")
    for key, value in report.values.items():
        if key in _REPORTED and isinstance(value, int | float) and value:
            yield Reading(_REPORTED[key], value / 2 if key == "bram_18k" else value, report.stage)


def _check_chip(report: Report, board: Platform) -> None:
    part = str(report.values.get("part", ""))
    if "logic_elements" in report.values:
        raise InputError(
            f"{report.path}: this report is for the {report.values.get('family', part)} family, "
            "which is made of logic elements. dse models only Intel's families with ALMs, such as "
            "Cyclone V. To see its counts, leave out -m, -d and --out."
        )
    vendor = "intel" if report.kind == "Quartus" else "amd"
    devices = {found[1] for p in (part, board.chip.part) if (found := _AMD_DEVICE.match(p.lower()))}
    if vendor != board.chip.vendor or len(devices) > 1:
        raise InputError(
            f"{report.path}: this {report.kind} report is for {part or 'another chip'}, but "
            f"{board.name} has {board.chip.part}. Give that board with -p."
        )


def _other_stage(reading: Reading) -> str:
    match reading.stage:
        case FlowStage.HLS:
            return "an estimate, which can only raise the size"
        case FlowStage.COSIM:
            return "its memory is not the board's"
        case FlowStage.KERNEL if reading.figure in ("lut", "ff"):
            return "lacks the interconnect"
        case FlowStage.SYNTHESIZED if reading.figure in _CHIP_POWER:
            return "estimated before placement"
    return ""


def _implausible(build: Build, reading: Reading, board: Platform) -> str:
    result = build.predictor.result(board)
    predicted = _figure(result, reading)
    if not predicted / _ABSURD_FACTOR < reading.value < predicted * _ABSURD_FACTOR:
        return f"{build.name} is {_ABSURD_FACTOR} times off or more: check its unit and design"
    if reading.figure not in TIMES:
        return ""
    floor_cycles = result.mac_utilization * result.cycles
    floors = {"cycles": floor_cycles, "latency_ms": floor_cycles / (1000 * result.design.clock_mhz)}
    if reading.value < floors[reading.figure]:
        return f"{build.name} is faster than its multipliers allow: check its clock"
    return ""
