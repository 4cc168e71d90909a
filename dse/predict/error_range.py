"""How far to trust a prediction: the summary that `dse validate --refit` stores."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dse.engines import Design
from dse.files.bundled import data_folder
from dse.files.settings import Settings, read_toml, validate
from dse.hardware import Platform


class ErrorRange(NamedTuple):
    low: float
    high: float


class FittedConstant(Settings):
    owners: tuple[str, ...]
    key: str
    value: float
    bounds: tuple[float, float]
    # Otherwise the builds do not halve the uncertainty that its bounds leave.
    is_determined: bool


class Accuracy(Settings):
    # The largest relative error of each figure, on builds that were left out of the fit.
    worst: dict[str, float]
    # What the builds with a measured time cover. A design is named by its class.
    platforms: tuple[str, ...]
    families: tuple[str, ...]
    designs: tuple[str, ...]
    most_multipliers: int
    constants: tuple[FittedConstant, ...]
    # By build, the figures predicted with its group left out of the fit.
    left_out: dict[str, dict[str, float]]

    def ranges(self, predicted: Mapping[str, float]) -> dict[str, ErrorRange]:
        """Return the true values of which each prediction would be within the worst error."""
        worst = self.worst | {"ram_blocks": self.worst["bram36"]}
        return {
            name: ErrorRange(value / (1 + worst[name]), value / (1 - worst[name]))
            for name, value in predicted.items()
            if name in worst
        }

    def caveats(self, platform: Platform, design: Design) -> list[str]:
        """Return a sentence on what lies outside the validated builds, if anything does."""
        outside = []
        if type(design).__name__ not in self.designs:
            outside.append("this hardware (dse's kernels are unbuilt)")
        elif design.multipliers > self.most_multipliers:
            outside.append(f"over {self.most_multipliers:,} multipliers")
        if platform.family not in self.families:
            outside.append("this family of chips")
        elif platform.name not in self.platforms:
            outside.append("this board (only its family)")
        reasons = " or ".join(outside)
        return [f"Errors may be larger: no timed build has {reasons}."] * bool(outside)


def accuracy_path() -> Path:
    return data_folder("experiments") / "accuracy.toml"


@cache
def stored_accuracy() -> Accuracy:
    return validate(Accuracy, read_toml(accuracy_path()), accuracy_path())
