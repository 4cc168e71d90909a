"""Read the reports of AMD's and Intel's tools, each recognised by its content."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree import ElementTree

from dse.files.errors import InputError
from dse.files.text import read_text
from dse.hardware.resources import Resources

# None stands for a figure that the tool could not work out.
Values: TypeAlias = dict[str, str | float | None]

MAX_REPORT_BYTES = 32 * 2**20

_XML_WORDS = {
    "tool_version": "ReportVersion/Version",
    "part": "UserAssignments/Part",
    "top": "UserAssignments/TopModelName",
}
_XML_LATENCY = "PerformanceEstimates/SummaryOfOverallLatency"
_XML_NUMBERS = {
    "clock_ns": "UserAssignments/TargetClockPeriod",
    "estimated_clock_ns": "PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod",
    "latency_min_cycles": f"{_XML_LATENCY}/Best-caseLatency",
    "latency_cycles": f"{_XML_LATENCY}/Worst-caseLatency",
    "interval_cycles": f"{_XML_LATENCY}/Interval-max",
}

_SUMMARY_COLUMNS = {"Latency(cycles)": "latency_cycles", "Interval": "interval_cycles"}

# By column. Versions before 2020 end at the interval.
_COSIM_COLUMNS = {
    2: "latency_min_cycles",
    3: "latency_avg_cycles",
    4: "latency_cycles",
    7: "interval_cycles",
    8: "total_cycles",
}

_HIERARCHY = "Utilization by Hierarchy"

_NUMBER = re.compile(r"[<~]?(\d[\d,]*(?:\.\d+)?(?:e\+?\d\d?)?)(?![\w.])")
_UNKNOWN = ("?", "undef", "NA", "N/A", "-")
_RESOURCES = {"bram_18k": "BRAM", "dsp": "DSP", "ff": "FF", "lut": "LUT", "uram": "URAM"}


class FlowStage(StrEnum):
    """Where a figure comes from, the most trustworthy first."""

    MEASURED = "measured"
    IMPLEMENTED = "implemented"
    SYNTHESIZED = "synthesized"
    KERNEL = "kernel alone"  # without the interconnect and the shell
    COSIM = "co-simulation"
    HLS = "HLS estimate"


@dataclass(frozen=True)
class Report:
    path: Path
    kind: str
    stage: FlowStage
    values: Values

    def number(self, key: str) -> float:
        """Return a figure, or 0 if the report does not give it."""
        return value if isinstance(value := self.values.get(key), int | float) else 0

    @property
    def resources(self) -> Resources:
        """The counts of one of AMD's reports."""
        counts = {name: self.number(name) for name in ("dsp", "uram", "lut", "ff")}
        return Resources(ram_blocks=self.number("bram_18k") / 2, **counts)

    def to_dict(self) -> dict[str, Any]:
        return {"file": str(self.path), "kind": self.kind, "stage": self.stage, **self.values}


def read_report(path: str | Path) -> Report:
    """Return what a vendor's report says."""
    if report := recognise(Path(path)):
        return report
    kinds = ", ".join(dict.fromkeys(kind for kind, _, _ in _READERS))
    raise InputError(f"{path}: not a report that dse reads. Give one of these: {kinds}.")


def recognise(path: Path) -> Report | None:
    """Return what a report says, or None if the file is no report of a known kind."""
    text = read_text(path, MAX_REPORT_BYTES)
    for kind, signature, read in _READERS:
        if re.search(signature, text, re.MULTILINE):
            try:
                return Report(path, kind, *read(text))
            except ValueError as error:
                fix = "Give the whole file, as the tool wrote it."
                raise InputError(f"{path}: {kind} report, but {error}. {fix}") from error
    return None


def _csynth_xml(text: str) -> tuple[FlowStage, Values]:
    """`csynth.xml` of Vivado HLS and Vitis HLS."""
    # A DOCTYPE could declare entities that expand without limit or read other files.
    if "<!DOCTYPE" in text:
        raise ValueError("it has a DOCTYPE, which the tools never write")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(f"its XML is broken ({error})") from error
    counts = {item.tag: item.text or "-" for item in root.findall("AreaEstimates/Resources/*")}
    return FlowStage.HLS, {
        **{key: cell for key, path in _XML_WORDS.items() if (cell := root.findtext(path))},
        **{
            key: number_in(cell)
            for key, path in _XML_NUMBERS.items()
            if (cell := root.findtext(path))
        },
        **_hls_resources(counts),
    }


def _csynth(text: str) -> tuple[FlowStage, Values]:
    """`<top>_csynth.rpt` of Vivado HLS and Vitis HLS."""
    # Newer versions put the latency in seconds between the cycles and the interval.
    match table_after(text, "Timing")[1], table_after(text, "Latency")[-1]:
        case [_, target, estimated, *_], [least, most, *_, interval, _]:
            cells = {
                "clock_ns": target,
                "estimated_clock_ns": estimated,
                "latency_min_cycles": least,
                "latency_cycles": most,
                "interval_cycles": interval,
            }
        case _:
            raise ValueError("its timing tables lack columns")
    header, *rows = table_after(text, "Utilization Estimates")
    total = next((row for row in rows if row[0] == "Total"), [])
    return FlowStage.HLS, {
        **_identity(text),
        **{key: number_in(cell) for key, cell in cells.items()},
        **_hls_resources(dict(zip(header, total, strict=False))),
    }


def _csynth_summary(text: str) -> tuple[FlowStage, Values]:
    """`csynth.rpt` of Vitis HLS: one table of all modules and loops, the top one first."""
    rows = table_after(text, "Performance & Resource Estimates")
    top = next((index for index, row in enumerate(rows) if row[0].startswith("+")), None)
    if top is None:
        raise ValueError("its table has no module")
    # A column's name is split over the header's rows.
    cells = {
        "".join(names).replace(" ", ""): cell
        for *names, cell in zip(*rows[: top + 1], strict=False)
    }
    times: Values = {
        key: number_in(cells[name]) for name, key in _SUMMARY_COLUMNS.items() if name in cells
    }
    _require(times, "latency_cycles")
    return FlowStage.HLS, _identity(text) | times | _hls_resources(cells)


def _cosim(text: str) -> tuple[FlowStage, Values]:
    """`<top>_cosim.rpt`: the cycles of each call in RTL co-simulation."""
    rows = table_after(text, "Simulation tool")
    ran = [row for row in rows if len(row) > 4 and row[1] not in ("", "NA", "Status")]
    if not ran:
        raise ValueError("no language in it was simulated")
    row = ran[-1]
    cycles = {
        key: number_in(row[column]) for column, key in _COSIM_COLUMNS.items() if column < len(row)
    }
    return FlowStage.COSIM, {"status": row[1], **cycles}


def _export(text: str) -> tuple[FlowStage, Values]:
    """`<top>_export.rpt` and `export_impl.rpt`: Vivado's counts for the kernel by itself."""
    counts = _numbers(text, bram_18k="BRAM", dsp="DSP", ff="FF", lut="LUT", uram="URAM")
    clocks = _numbers(
        text,
        clock_ns="CP required|Target",
        synthesized_clock_ns="CP achieved post-synthesis|Post-Synthesis",
        achieved_clock_ns="CP achieved post-implementation|CP achieved|Post-Route",
    )
    _require(counts, "bram_18k", "dsp", "ff", "lut")
    return FlowStage.KERNEL, _identity(text) | clocks | counts


def _utilization(text: str) -> tuple[FlowStage, Values]:
    """Vivado's `report_utilization`."""
    counts = _top_instance(text) if _HIERARCHY in text else _site_types(text)
    _require(counts, "lut", "ff", "bram_tiles", "dsp")
    # A tile is a 36 Kb block.
    halves = {"bram_18k": round(2 * float(counts["bram_tiles"] or 0))}
    return _vivado_stage(text), {**_identity(text), **counts, **halves}


def _site_types(text: str) -> Values:
    return _numbers(
        text,
        lut=r"(?:Slice|CLB) LUTs\*?",
        ff="(?:Slice |CLB )?Registers",
        bram_tiles="Block RAM Tile",
        dsp="DSPs|DSP Slices",
        uram="URAM",
    )


def _top_instance(text: str) -> Values:
    header, top, *_ = table_after(text, _HIERARCHY)
    cells = dict(zip(header, top, strict=False))
    names = {"Total LUTs": "lut", "FFs": "ff", "URAM": "uram"}
    names |= {name: "dsp" for name in cells if name.startswith("DSP")}
    counts: Values = {key: number_in(cells[name]) for name, key in names.items() if name in cells}
    if {"RAMB36", "RAMB18"} <= set(cells):
        counts["bram_tiles"] = (number_in(cells["RAMB36"]) or 0) + (
            number_in(cells["RAMB18"]) or 0
        ) / 2
    return counts


def _power(text: str) -> tuple[FlowStage, Values]:
    """Vivado's `report_power`: an estimate for the chip, without DRAM, regulators or board."""
    watts = _numbers(
        text,
        total_power_w=r"Total On-Chip Power \(W\)",
        dynamic_power_w=r"Dynamic \(W\)",
        static_power_w=r"Device Static \(W\)",
        processor_power_w="PS[789]",
    )
    _require(watts, "total_power_w", "dynamic_power_w", "static_power_w")
    confidence = _words(text, confidence="Confidence Level")
    return _vivado_stage(text), {**_identity(text), **watts, **confidence}


def _timing(text: str) -> tuple[FlowStage, Values]:
    """Vivado's `report_timing_summary`: the worst slack of any clock, negative if it is missed."""
    if not (found := re.search(r"WNS\(ns\).*\n[- ]+\n *(-?\d+\.\d+) ", text)):
        raise ValueError("it gives no worst slack")
    stage = _vivado_stage(text) if "Design State" in text else FlowStage.IMPLEMENTED
    values: Values = {**_identity(text), "slack_ns": float(found[1])}
    # The Intra Clock Table names the clock with that slack, and the Clock Summary has its period.
    clock = re.search(rf"^ *([^\s\d-]\S*) +{re.escape(found[1])} ", text, re.MULTILINE)
    row = clock and re.search(rf"^ *{re.escape(clock[1])} +{{.*}} +(\d+\.\d+) ", text, re.MULTILINE)
    return stage, values | ({"slack_clock_ns": float(row[1])} if row else {})


def _quartus(text: str) -> tuple[FlowStage, Values]:
    """Quartus's fitter summary, and the `acl_quartus_report.txt` that OpenCL makes from it."""
    counts = _numbers(
        text,
        alut="ALUTs|Combinational ALUT usage for logic",
        alm=r"Logic utilization(?: \(in ALMs\))?",
        logic_elements="Total logic elements",
        combinational_functions="Total combinational functions",
        multipliers_9_bit="Embedded Multiplier 9-bit elements",
        ff="Registers|Total registers|Total dedicated logic registers",
        dsp="DSP blocks|Total DSP Blocks",
        ram_blocks="RAM blocks|Total RAM Blocks",
        memory_bits="Memory bits|Total (?:block )?memory bits",
        clock_mhz="Actual clock freq",
        fmax_mhz="Kernel fmax",
    )
    head = _words(text, family="Family", part="Device", top="Top-level Entity Name")
    needed = ("ff",) if "logic_elements" in counts else ("alm", "ff", "dsp")
    return FlowStage.IMPLEMENTED, {**head, **_require(counts, *needed)}


def number_in(cell: str) -> float | None:
    """Return the number that a cell starts with, as in "3.65 ns" or "1,285 / 1,518"."""
    if cell.strip() in _UNKNOWN:
        return None
    if not (found := _NUMBER.match(cell.strip())) or len(found[1]) > 24:
        raise ValueError(f"'{cell.strip()[:40]}' stands where a number should")
    value = float(found[1].replace(",", ""))
    return int(value) if value.is_integer() else value


def _words(text: str, **labels: str) -> dict[str, str]:
    """Return the rest of the first line or cell that follows each label, if there is one."""
    found = {
        key: re.search(rf"^[ \t*|;]{{0,16}}(?:{label}) *[:|;][ \t]*([^|;\n]+)", text, re.MULTILINE)
        for key, label in labels.items()
    }
    return {key: match[1].strip() for key, match in found.items() if match}


def _numbers(text: str, **labels: str) -> Values:
    return {key: number_in(cell) for key, cell in _words(text, **labels).items()}


def _require(values: Values, *keys: str) -> Values:
    if missing := [key for key in keys if key not in values]:
        raise ValueError(f"it does not give {missing[0]}")
    return values


def table_after(text: str, heading: str) -> list[list[str]]:
    """Return the cells of each row of the first whole table below a heading."""
    start = re.search(heading, text)
    rows = []
    for line in map(str.strip, text[start.end() :].splitlines() if start else ()):
        if line.startswith("|") and line.endswith("|"):
            rows.append([cell.strip() for cell in line[1:-1].split("|")])
        elif rows and not line.startswith("+"):
            break
    if len(rows) < 2:
        raise ValueError(f"it has no table under '{heading}'")
    return rows


def _hls_resources(cells: Mapping[str, str]) -> Values:
    """Return counts from cells named as HLS names them: DSP may be DSP48E, and "-" is zero."""
    counts: Values = {
        key: number_in(cell) or 0
        for key, prefix in _RESOURCES.items()
        for name, cell in cells.items()
        if name.startswith(prefix)
    }
    return _require(counts, "bram_18k", "dsp", "ff", "lut")


def _identity(text: str) -> Values:
    """Return the tool's version, the part and the top module, from the head of an AMD report."""
    head = _words(
        text,
        tool_version="Tool Version|Version|Implementation tool",
        part="Device|Target device|Device target",
        top="Design",
    )
    if version := re.search(r"20\d\d\.\d(\.\d)?", head.get("tool_version", "")):
        head["tool_version"] = version[0]
    if top := re.search(r"Report (?:for|of) '(\w+)'", text):
        head["top"] = top[1]
    return {**head}


def _vivado_stage(text: str) -> FlowStage:
    state = _words(text, state="Design State").get("state", "").lower()
    is_placed = any(word in state for word in ("placed", "routed", "physopt"))
    return FlowStage.IMPLEMENTED if is_placed else FlowStage.SYNTHESIZED


# Each kind of report, the text that identifies it, and a reader that may raise `ValueError`.
_READERS = (
    ("HLS synthesis", r"<profile[\s>]", _csynth_xml),
    ("HLS synthesis", r"== (Vivado|Vitis) HLS Report for", _csynth),
    ("HLS synthesis", r"== Synthesis Summary Report of", _csynth_summary),
    ("co-simulation", r"^Simulation tool *:", _cosim),
    (
        "HLS export",
        r"#=== (Post-\w+ )?Resource usage ===|== (Place & Route|RTL Synthesis) Resource Summary",
        _export,
    ),
    ("Vivado utilisation", r"^Utilization Design Information", _utilization),
    ("Vivado power", r"^\| Total On-Chip Power \(W\)", _power),
    ("Vivado timing", r"^\| Design Timing Summary", _timing),
    (
        "Quartus",
        r"^[; ]{0,4}(Logic utilization( \(in ALMs\))?|Total logic elements) *[:;]",
        _quartus,
    ),
)
