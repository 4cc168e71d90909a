"""What is read from a report, and how far through the tools its figures were taken."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol, TypeAlias

# None stands for a figure that the tool could not work out.
Values: TypeAlias = dict[str, str | float | None]


class Stage(StrEnum):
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
    stage: Stage
    values: Values

    def to_dict(self) -> dict[str, Any]:
        return {"file": str(self.path), "kind": self.kind, "stage": self.stage, **self.values}


class Reader(Protocol):
    """A module that reads one layout of report."""

    KIND: str
    SIGNATURE: re.Pattern[str]

    def read(self, text: str) -> tuple[Stage, Values]:
        """Raise `ValueError` with a phrase for what is wrong."""
