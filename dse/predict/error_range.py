"""How far to trust a prediction: the summary that `dse validate --refit` stores."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from dse.engines import Design
from dse.files.bundled import data_folder
from dse.files.settings import Settings, read_toml, validate
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources

# Builds on dse's engines, on a board where another core was timed or on any board; builds on
# engines of their own; and AMD's timings of its DPU.
Likeness: TypeAlias = Literal["timed", "untimed", "own", "dpu"]
# The constants as fitted without some builds: by what is left out, then by scope, then by key.
Folds: TypeAlias = dict[str, dict[str, dict[str, float]]]

# How far Yosys was from Vivado on one public accelerator (github.com/ucaszyzy/project).
_YOSYS_BESIDE_VIVADO = {"lut": 0.03, "ff": 0.08}
# No board has timed the host's kernels, whose cycles are a model's and whose memory is assumed.
# They are assumed to lie within this factor, beyond the error of published builds' hosts.
_HOST_KERNEL_FACTOR = 1.5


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
    # What the builds with a measured time cover.
    platforms: tuple[str, ...]
    families: tuple[str, ...]
    most_multipliers: int
    # The boards on which several cores were timed, so that each checks the others' constants.
    timed_platforms: tuple[str, ...]
    # For each figure, the factor within which nine in ten left-out cases lie.
    factors: dict[Likeness, dict[str, float]]
    constants: tuple[FittedConstant, ...]
    folds: Folds

    def like_factors(self, platform: Platform, design: Design) -> dict[str, float]:
        """Return the factors of the published builds that are most like this case."""
        if design.is_vendor_core:
            return self.factors["dpu"]
        is_timed = platform.name in self.timed_platforms
        return self.factors["own" if design.is_own else "timed" if is_timed else "untimed"]

    def caveats(self, platform: Platform, design: Design) -> list[str]:
        """Return a sentence on what lies outside the validated builds, if anything does."""
        outside = []
        if _is_our_kernel(design):
            outside.append("dse's HLS kernel, which is still unbuilt")
        elif design.multipliers > self.most_multipliers:
            outside.append(f"over {self.most_multipliers:,} multipliers")
        if platform.family not in self.families:
            outside.append("this family of chips")
        elif platform.name not in self.platforms:
            outside.append("this board, though some have its family of chips")
        reasons = ", or ".join(outside)
        note = f"The errors may be larger than the ranges say, since no timed build has {reasons}."
        return [note] * bool(outside)


def error_ranges(
    figures: Mapping[str, float],
    platform: Platform,
    design: Design,
    compute_ms: float,
    kernels_ms: float = 0,
) -> dict[str, ErrorRange]:
    """Return where the true figures lie nine times in ten, going by cases like this one.

    `kernels_ms` is the time of the host's layers.
    """
    accuracy = stored_accuracy()
    factors = dict(accuracy.like_factors(platform, design))
    # Only a board can check the model of its memory and its host. So the share of the time that
    # waits for those takes the error of published builds, and the rest that of the core's model.
    waiting = 1 - compute_ms / figures["latency_ms"]
    board_factor = 1 + waiting * (factors["latency_ms"] - 1)
    if design.is_rtl:
        factors |= _core_size_factors(platform.chip)
        factors["latency_ms"] = _core_cycles_factor() * board_factor
    elif _is_our_kernel(design):
        # No tool has built it, so it is as uncertain as a family that no fit has seen.
        unseen = accuracy.factors["untimed"]["latency_ms"]
        factors["latency_ms"] = _core_cycles_factor() * board_factor * unseen
    if design.is_rtl or _is_our_kernel(design):
        factors["latency_ms"] *= 1 + kernels_ms / figures["latency_ms"] * (_HOST_KERNEL_FACTOR - 1)
    ranges = _ranges(figures, factors)
    low_w, high_w = ranges["power_w"]
    return ranges | {"power_w": ErrorRange(max(low_w, platform.power.board_idle_w), high_w)}


def surely_within(chip: Chip) -> Resources:
    """Return the largest predicted size of an HLS kernel whose whole range lies inside the chip."""
    counts = Resources.of(chip).counts()
    tops = _ranges(dict.fromkeys(counts, 1), stored_accuracy().factors["untimed"])
    return Resources(*(n // tops[name].high if name in tops else n for name, n in counts.items()))


def _is_our_kernel(design: Design) -> bool:
    """Whether this is the HLS twin of the RTL core, whose model is the core's."""
    return design.keeps_headroom and not design.is_own


def _core_cycles_factor() -> float:
    from dse.engines.core.size import measured

    return 1 / (1 - measured().worst_cycles)


def _core_size_factors(chip: Chip) -> dict[str, float]:
    """The RTL core's own syntheses give these, except on Intel's chips."""
    from dse.engines.core.size import fabric_of, measured

    if chip.vendor == "intel":
        return {}
    worst = dict(measured().fit(fabric_of(chip)).worst)
    worst["bram36"] = worst.pop("ram_blocks")
    if chip.vendor == "amd":
        worst |= {name: worst[name] + gap for name, gap in _YOSYS_BESIDE_VIVADO.items()}
    return {name: 1 / (1 - error) for name, error in worst.items()}


def core_caveat(chip: Chip) -> str:
    sized = "sized from AMD cells" if chip.vendor == "intel" else "synthesised with Yosys"
    return (
        f"This core's model comes from builds simulated in Verilator and {sized}, not from a board."
    )


def _ranges(predicted: Mapping[str, float], factors: Mapping[str, float]) -> dict[str, ErrorRange]:
    factors = {**factors, "ram_blocks": factors["bram36"]}
    return {
        name: ErrorRange(value / factors[name], value * factors[name])
        for name, value in predicted.items()
        if name in factors
    }


def accuracy_path() -> Path:
    return data_folder("experiments") / "accuracy.toml"


@cache
def stored_accuracy() -> Accuracy:
    return validate(Accuracy, read_toml(accuracy_path()), accuracy_path())
