"""What a calibration finds, and the platform file that records it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import tomlkit
from tomlkit.items import Table

from dse.accuracy.reports import FlowStage, Report
from dse.files.settings import RENAMED_KEYS, to_toml
from dse.files.text import read_text
from dse.hardware import Platform

_HEAD = '# Written by dse calibrate. Constants that it changed are marked "fitted".\n'


@dataclass(frozen=True)
class Verdict:
    """One constant: what became of it, and why."""

    key: str
    before: float
    after: float
    fitted: bool = False
    # One standard deviation of a fitted value.
    spread: float | None = None
    note: str = ""


@dataclass(frozen=True)
class BuildFigure:
    """One figure of one build, beside its predictions before and after."""

    build: str
    figure: str
    stage: FlowStage
    value: float
    before: float
    after: float
    # Why no constant was fitted to it; empty if it was used.
    unused: str = ""


@dataclass(frozen=True)
class MeanError:
    """The mean absolute relative error of one figure at one stage."""

    figure: str
    stage: FlowStage
    builds: int
    before: float
    after: float
    # Of builds left out of the fit in turn, where there are enough.
    left_out: float | None
    unused: str


@dataclass(frozen=True)
class Calibration:
    """With reports alone there is no platform, and only `reports` is filled."""

    reports: list[Report]
    platform: Platform | None = None
    # The text of the new platform file.
    toml: str = ""
    constants: list[Verdict] = field(default_factory=list)
    comparisons: list[BuildFigure] = field(default_factory=list)
    left_out: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The targets that the reports say were missed: an II, the clock, the chip's size.
    shortcomings: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[MeanError]:
        groups: dict[tuple[str, FlowStage, str], list[BuildFigure]] = defaultdict(list)
        for row in sorted(self.comparisons, key=lambda row: bool(row.unused)):
            groups[row.figure, row.stage, row.unused].append(row)
        return [
            MeanError(
                figure,
                stage,
                len(rows),
                fmean(abs(row.before / row.value - 1) for row in rows),
                fmean(abs(row.after / row.value - 1) for row in rows),
                None if unused else self.left_out.get(figure),
                unused,
            )
            for (figure, stage, unused), rows in groups.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "platform": self.platform and self.platform.model_dump(mode="json"),
            "constants": list(map(asdict, self.constants)),
            "errors": list(map(asdict, self.errors)),
            "comparisons": list(map(asdict, self.comparisons)),
            "reports": [report.to_dict() for report in self.reports],
            "notes": self.notes,
            "shortcomings": self.shortcomings,
        }


def platform_toml(board: Platform, verdicts: Iterable[Verdict], sources: Sequence[Path]) -> str:
    """`sources` are the files that the board was read from; their remarks carry over."""
    table = board.model_dump(mode="json", exclude={"name"}, exclude_none=True)
    document = tomlkit.parse(to_toml(table))
    remarks = {
        verdict.key: f"{verdict.note}; was {verdict.before:g}"
        for verdict in verdicts
        if verdict.fitted
    }
    inherited = [_items(tomlkit.parse(read_text(path))) for path in sources]
    for key, item in _items(document).items():
        old = next((items[key] for items in inherited if key in items), None)
        if old is not None and old == item:
            remarks.setdefault(key, old.trivia.comment.lstrip("# "))
        if remarks.get(key):
            item.comment(remarks[key])
    return _HEAD + tomlkit.dumps(document)


def _items(document: tomlkit.TOMLDocument) -> dict[str, Any]:
    return {
        f"{name}.{RENAMED_KEYS.get(f'{name}.{key}', key)}".lower(): table.item(key)
        for name, table in document.items()
        if isinstance(table, Table)
        for key in table
    }
