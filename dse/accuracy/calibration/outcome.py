"""What a calibration finds."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from dse.accuracy.reports import Report, Stage
from dse.hardware import Platform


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
class Comparison:
    """One figure of one build, beside its predictions before and after."""

    build: str
    figure: str
    stage: Stage
    value: float
    before: float
    after: float
    # Why no constant was fitted to it; empty if it was used.
    unused: str = ""


@dataclass(frozen=True)
class Error:
    """The mean absolute relative error of one figure at one stage."""

    figure: str
    stage: Stage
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
    comparisons: list[Comparison] = field(default_factory=list)
    left_out: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[Error]:
        groups: dict[tuple[str, Stage, str], list[Comparison]] = defaultdict(list)
        for row in sorted(self.comparisons, key=lambda row: bool(row.unused)):
            groups[row.figure, row.stage, row.unused].append(row)
        return [
            Error(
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
        }
