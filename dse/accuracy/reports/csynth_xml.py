"""`csynth.xml` of Vivado HLS and Vitis HLS."""

import re
from xml.etree import ElementTree

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import hls_resources, number

KIND = "HLS synthesis"
SIGNATURE = re.compile(r"<profile[\s>]")
_WORDS = {
    "tool_version": "ReportVersion/Version",
    "part": "UserAssignments/Part",
    "top": "UserAssignments/TopModelName",
}
_LATENCY = "PerformanceEstimates/SummaryOfOverallLatency"
_NUMBERS = {
    "clock_ns": "UserAssignments/TargetClockPeriod",
    "estimated_clock_ns": "PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod",
    "latency_min_cycles": f"{_LATENCY}/Best-caseLatency",
    "latency_cycles": f"{_LATENCY}/Worst-caseLatency",
    "interval_cycles": f"{_LATENCY}/Interval-max",
}


def read(text: str) -> tuple[Stage, Values]:
    # Entities, which can expand without limit or name other files, are declared only there.
    if "<!DOCTYPE" in text:
        raise ValueError("it has a DOCTYPE, which the tools never write")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"its XML is broken ({error})") from error
    counts = {item.tag: item.text or "-" for item in root.findall("AreaEstimates/Resources/*")}
    return Stage.HLS, {
        **{key: cell for key, path in _WORDS.items() if (cell := root.findtext(path))},
        **{key: number(cell) for key, path in _NUMBERS.items() if (cell := root.findtext(path))},
        **hls_resources(counts),
    }
