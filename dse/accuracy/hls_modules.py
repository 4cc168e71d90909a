"""What an HLS synthesis report says of each module: its longest path, loops and memories."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from dse.accuracy.reports import MAX_REPORT_BYTES, FlowStage, Report, number_in, table_after
from dse.files.errors import InputError
from dse.files.text import read_text

# Vitis HLS keeps this share of a period for routing, unless it is told otherwise (UG1399).
_VITIS_UNCERTAINTY = 0.27
# Reports round the target and the uncertainty to two places.
_ROUNDING_NS = 0.011
_LOOP_KINDS = re.compile(
    "(?P<compute>compute)|(?P<load>load|input|weight|fetch|read)|(?P<store>store|output|write|requanti)"
)


class Shares(NamedTuple):
    least: float
    median: float
    most: float


# Vivado's count over the HLS estimate, in 16 public builds of neural networks. DSPs and RAM are
# taken as estimated, which is their median.
IMPLEMENTED_SHARES = {"lut": Shares(0.33, 0.43, 0.71), "ff": Shares(0.19, 0.65, 1.0)}


class PipelinedLoop(NamedTuple):
    name: str
    module: str
    ii: int
    target_ii: int

    @property
    def key(self) -> str:
        """The key of a platform's `hls` table that holds its II, going by its name."""
        kind = _LOOP_KINDS.search(f"{self.name} {self.module}".lower())
        return f"{kind.lastgroup if kind else 'compute'}_ii"

    def __str__(self) -> str:
        return f"Loop '{self.name}' in {self.module} has II={self.ii}, not {self.target_ii}"


class ReportedMemory(NamedTuple):
    name: str
    core: str
    bits: float


@dataclass
class Module:
    name: str
    # Its longest path, which may be in a module inside it; and what the clock leaves for one.
    path_ns: float
    budget_ns: float
    loops: list[PipelinedLoop] = field(default_factory=list)
    memories: list[ReportedMemory] = field(default_factory=list)
    # The module of each instance in it.
    children: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        loops = ", ".join(f"'{loop.name}'" for loop in self.loops[:4])
        return self.name + f" (loop{'s' * (len(self.loops) > 1)} {loops})" * bool(loops)

    @property
    def miss_text(self) -> str:
        return (
            f"A path in {self} takes {self.path_ns:.4g} ns, "
            f"where the clock leaves {self.budget_ns:.3g} ns"
        )


def read_modules(report: Report, clock_mhz: float, ii: int = 1) -> list[Module]:
    """Return a report's modules. The design's clock and II stand in for targets that it omits."""
    if report.stage is not FlowStage.HLS:
        return []
    text, top = read_text(report.path, MAX_REPORT_BYTES), str(report.values.get("top", "the top"))
    try:
        if "== Synthesis Summary Report" in text:
            return _summary_modules(text, (1 - _VITIS_UNCERTAINTY) * 1000 / clock_mhz, ii)
        read = _xml_module if "<profile" in text else _text_module
        return [read(text, top, ii)]
    except (ValueError, LookupError) as error:
        raise InputError(
            f"{report.path}: a table of its loops or memories is damaged ({error}). "
            "Give the whole file, as the tool wrote it."
        ) from error


def slow_modules(modules: Sequence[Module], accepted_ns: float = 0) -> list[Module]:
    """Return the innermost modules that miss the clock, the slowest first."""
    paths_ns = {module.name: module.path_ns for module in modules}
    slow = {
        module.name: module
        for module in modules
        if module.path_ns > max(module.budget_ns, accepted_ns) + _ROUNDING_NS
        if all(paths_ns.get(child, 0) < module.path_ns for child in module.children)
    }
    return sorted(slow.values(), key=lambda module: -module.path_ns)


def _text_module(text: str, name: str, ii: int) -> Module:
    clock = (number_in(cell) or 0 for cell in table_after(text, "Timing")[1][1:4])
    target_ns, path_ns, uncertainty_ns = clock
    performance, _, utilisation = text.partition("Utilization Estimates")
    loops = [
        PipelinedLoop(loop.lstrip("-+ "), name, int(achieved), int(number_in(target) or ii))
        for loop, *_, achieved, target, _, is_pipelined in _detail(performance, "Loop")
        if is_pipelined == "yes" and achieved.isdigit()
    ]
    memories = [
        ReportedMemory(memory, core, number_in(bits) or 0)
        for memory, core, *_, bits in _detail(utilisation, "Memory")[1:]
        if core
    ]
    children = [row[1] for row in _detail(utilisation, "Instance")[1:] if row[1]]
    return Module(name, path_ns, target_ns - uncertainty_ns, loops, memories, children)


def _detail(text: str, title: str) -> list[list[str]]:
    """Return the rows under a title, where "N/A" stands for none."""
    heading = rf"\* {title}: *\n(?= *\+-)"
    return table_after(text, heading) if re.search(heading, text) else []


def _xml_module(text: str, name: str, ii: int) -> Module:
    root = ElementTree.fromstring(text.lstrip())
    target_ns, path_ns, uncertainty_ns = (
        number_in(root.findtext(f".//{tag}") or "-") or 0
        for tag in ("TargetClockPeriod", "EstimatedClockPeriod", "ClockUncertainty")
    )
    loops = [
        PipelinedLoop(loop.tag, name, int(achieved), ii)
        for loop in root.iterfind(".//SummaryOfLoopLatency//*[PipelineII]")
        if (achieved := loop.findtext("PipelineII", "").strip()).isdigit()
    ]
    return Module(name, path_ns, target_ns - uncertainty_ns, loops)


def _summary_modules(text: str, budget_ns: float, ii: int) -> list[Module]:
    """Indentation gives the hierarchy, and a module's slack gives its longest path."""
    modules: list[Module] = []
    enclosing: dict[int, Module] = {}
    for depth, is_module, name, cells in _summary_rows(text):
        enclosing = {level: module for level, module in enclosing.items() if level < depth}
        parent = enclosing[max(enclosing)] if enclosing else None
        if is_module:
            slack_ns = 0 if cells["Slack"] == "-" else float(cells["Slack"])
            modules.append(Module(name, budget_ns - slack_ns, budget_ns))
            enclosing[depth] = modules[-1]
            if parent:
                parent.children.append(name)
        elif parent and cells["Pipelined"] == "yes" and cells["Interval"].isdigit():
            parent.loops.append(PipelinedLoop(name, parent.name, int(cells["Interval"]), ii))
    return modules


def _summary_rows(text: str) -> Iterator[tuple[int, bool, str, dict[str, str]]]:
    table = table_after(text, "Performance & Resource Estimates")
    marks = re.findall(r"^ *\|( *)([+o]) ([^|]+)\|", text, re.MULTILINE)
    body = [row for row in table if re.match("[+o] ", row[0])]
    columns = ["".join(words) for words in zip(*table[: -len(body)], strict=True)]
    for (indent, mark, name), row in zip(marks, body, strict=False):
        yield len(indent), mark == "+", name.strip(" *"), dict(zip(columns, row, strict=True))
