"""Which of the known figures a constant may be fitted to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dse.accuracy.calibration.builds import Build, Reading
from dse.accuracy.calibration.unknowns import topics
from dse.accuracy.reports import Stage
from dse.hardware import Platform

# A figure this many times its prediction, or as far below it, is in another unit or design.
_ABSURD_FACTOR = 10
_CHIP_POWER = ("chip_power_w", "static_w", "processor_w")


class Evidence(NamedTuple):
    build: Build
    reading: Reading
    # Why no constant is fitted to it; empty if it is used.
    unused: str


def weigh(builds: Sequence[Build], board: Platform) -> Iterator[Evidence]:
    """Yield every known figure. Of a build's several readings of one, only the best is used."""
    fittable = {figure for topic in topics(board) for figure in topic.figures}
    for build in builds:
        used = set()
        for reading in build.readings(board):
            unused = _other_stage(reading) or _implausible(build, reading, board)
            if not unused and reading.figure not in fittable:
                unused = "follows a rule with no constant"
            elif not unused and reading.figure in used:
                unused = "another report gives it"
            elif not unused:
                used.add(reading.figure)
            yield Evidence(build, reading, unused)


def _other_stage(reading: Reading) -> str:
    match reading.stage:
        case Stage.HLS:
            return "dse predicts implemented counts"
        case Stage.COSIM:
            return "its memory is not the board's"
        case Stage.KERNEL if reading.figure in ("lut", "ff"):
            return "lacks the interconnect"
        case Stage.SYNTHESIZED if reading.figure in _CHIP_POWER:
            return "estimated before placement"
    return ""


def _implausible(build: Build, reading: Reading, board: Platform) -> str:
    predicted = build.predict(reading, board)
    if not predicted / _ABSURD_FACTOR < reading.value < predicted * _ABSURD_FACTOR:
        return f"{build.name} is {_ABSURD_FACTOR} times off or more: check its unit and design"
    result = build.result(board)
    floor_cycles = result.mac_utilization * result.cycles
    floors = {"cycles": floor_cycles, "latency_ms": floor_cycles / (1000 * build.design.clock_mhz)}
    if reading.value < floors.get(reading.figure, 0):
        return f"{build.name} is faster than its multipliers allow: check its clock"
    return ""
