"""How far to trust a prediction: the summary that `dse validate --refit` stores."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dse.engines import Design
from dse.files.bundled import data_folder
from dse.files.settings import Settings, read_toml, validate
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources

# How far Yosys was from Vivado on one public accelerator (github.com/ucaszyzy/project).
_YOSYS_BESIDE_VIVADO = {"lut": 0.03, "ff": 0.08}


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
        return _ranges(predicted, self.worst | {"ram_blocks": self.worst["bram36"]})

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


def surely_within(chip: Chip) -> Resources:
    """Return the largest predicted size whose whole error range lies inside the chip."""
    counts = Resources.of(chip).counts()
    tops = stored_accuracy().ranges(dict.fromkeys(counts, 1))
    return Resources(*(n // tops[name].high if name in tops else n for name, n in counts.items()))


def core_ranges(
    figures: Mapping[str, float], compute_ms: float, chip: Chip
) -> dict[str, ErrorRange]:
    """Return the RTL core's ranges, from its own simulations and syntheses.

    Only a board can check its memory's and its host's figures, so the time that waits for those
    also takes the error of the published builds.
    """
    from dse.engines.core.size import fabric_of, measured

    latency_ms = figures["latency_ms"]
    waiting = 1 - compute_ms / latency_ms
    worst = {
        "latency_ms": measured().worst_cycles + waiting * stored_accuracy().worst["latency_ms"]
    }
    if chip.vendor != "intel":
        worst |= measured().fit(fabric_of(chip)).worst
        worst["bram36"] = worst["ram_blocks"]
    if chip.vendor == "amd":
        worst |= {name: worst[name] + gap for name, gap in _YOSYS_BESIDE_VIVADO.items()}
    return _ranges(figures, worst)


def core_caveat(chip: Chip) -> str:
    sized = "sized from AMD cells" if chip.vendor == "intel" else "synthesised with Yosys"
    return (
        f"This core's model comes from builds simulated in Verilator and {sized}, not from a board."
    )


def _ranges(predicted: Mapping[str, float], worst: Mapping[str, float]) -> dict[str, ErrorRange]:
    return {
        name: ErrorRange(value / (1 + worst[name]), value / (1 - worst[name]))
        for name, value in predicted.items()
        if name in worst
    }


def accuracy_path() -> Path:
    return data_folder("experiments") / "accuracy.toml"


@cache
def stored_accuracy() -> Accuracy:
    return validate(Accuracy, read_toml(accuracy_path()), accuracy_path())
