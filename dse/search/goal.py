"""What a search wants, and what it must keep within."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Generic, Literal, TypeAlias, TypeVar

from pydantic import Field

from dse.engines import Design
from dse.files.settings import Settings
from dse.hardware import Chip
from dse.hardware.platform import Amount, Count, Shell
from dse.hardware.resources import Resources
from dse.predict.error_range import surely_within
from dse.predict.results import Result
from dse.schedule import Condition, Number, Numbers, maximum

Objective: TypeAlias = Literal[
    "latency", "throughput", "energy", "gops_per_w", "power", "resources"
]
Percent = Annotated[float, Field(gt=0, le=100)]
Positive = Annotated[float, Field(gt=0)]
F = TypeVar("F", float, Numbers)

# The figure that each objective makes least. For one model, the least energy is the most GOPS/W.
_SCORES: dict[Objective, str] = {
    "latency": "latency_ms",
    "throughput": "frame_ms",
    "energy": "energy_mj",
    "gops_per_w": "energy_mj",
    "power": "power_w",
    "resources": "chip_share",
}
_URAM_KBIT = 288


@dataclass(frozen=True)
class Figures(Generic[F]):
    """What goals are judged on, for one design or an array of them."""

    latency_ms: F
    # From one frame to the next.
    frame_ms: F
    power_w: F
    energy_mj: F
    # The mean of the shares of the chip's DSPs, RAM and LUTs.
    chip_share: F

    def score(self, objective: Objective) -> F:
        """Lower is better."""
        score: F = getattr(self, _SCORES[objective])
        return score


class Reserve(Shell):
    """What the user's own logic, such as a camera or a display, needs."""

    mb_s: Amount = 0


class Goal(Settings):
    """The first objective picks the winner; several are the axes of the Pareto front."""

    objectives: tuple[Objective, ...] = Field(default=("latency",), min_length=1)
    min_fps: Positive | None = None
    max_watts: Positive | None = None
    # Designs fuller than this seldom route or close timing.
    lut_percent: Percent = 80
    bram_percent: Percent = 90
    dsp_percent: Percent = 100
    max_dsp: Count | None = None
    max_bram: Count | None = None
    max_lut: Count | None = None
    # Kept free, inside the limits above, for the user's own logic.
    reserve: Reserve = Reserve.model_construct()

    @property
    def max_frame_ms(self) -> float:
        return 1000 / self.min_fps if self.min_fps else math.inf

    @property
    def overlaps_frames(self) -> bool:
        """Whether the rate, the power and the energy are those with several frames in flight."""
        return "throughput" in self.objectives

    @property
    def uses_cores(self) -> bool:
        """Whether more cores than one could win."""
        return self.overlaps_frames and self.objectives[0] != "latency"

    @property
    def rate_and_power(self) -> tuple[str, str]:
        """The names of the figures that `min_fps` and `max_watts` limit."""
        return (
            ("throughput_fps", "throughput_power_w") if self.overlaps_frames else ("fps", "power_w")
        )

    @property
    def weighs_power(self) -> bool:
        """Whether a lower clock could win. It is never faster, and no smaller."""
        return bool(self.max_watts or {*self.objectives} - {"latency", "throughput", "resources"})

    @property
    def constraints_text(self) -> str:
        """The frame rate and power asked for, to follow a noun."""
        fps = f" for {self.min_fps:g} fps" if self.min_fps else ""
        return fps + (f" within {self.max_watts:g} W" if self.max_watts else "")

    def budget(self, chip: Chip, design: Design | None = None) -> Resources:
        """Under the usual limits, a design that keeps headroom fits at its worst error."""
        safe = surely_within(chip) if design and design.keeps_headroom else Resources.of(chip)

        def limit(name: str, count: int, safe_count: Number) -> Number:
            percent, most = getattr(self, f"{name}_percent"), getattr(self, f"max_{name}")
            if most is None:
                is_usual = percent == Goal.model_fields[f"{name}_percent"].default
                most = safe_count if is_usual else count
            return min(math.floor(count * percent / 100), int(most))

        allowed = replace(
            safe,
            dsp=limit("dsp", chip.dsp, safe.dsp),
            ram_blocks=limit("bram", chip.ram_blocks, safe.ram_blocks),
            lut=limit("lut", chip.lut, safe.lut),
        )
        if self.max_lut is not None or self.lut_percent != Goal().lut_percent:
            allowed = replace(allowed, ff=chip.ff)  # They have no limit of their own to raise.
        left = allowed - Resources.of(self.reserve)
        return Resources(*(max(0, count) for count in left.counts().values()))

    def figures(self, result: Result) -> Figures[float]:
        fps, power_w = (getattr(result, name) for name in self.rate_and_power)
        share = float(chip_share(result.resources, result.platform.chip))
        return Figures(result.latency_ms, 1000 / fps, power_w, 1000 * power_w / fps, share)

    def score(self, figures: Figures[F]) -> F:
        return figures.score(self.objectives[0])

    def order(self, result: Result) -> tuple[float, float, float]:
        """A key that sorts the best design first, and of equals the smaller, then the faster."""
        figures = self.figures(result)
        return self.score(figures), figures.chip_share, figures.latency_ms

    def excess(self, figures: Figures[F]) -> Number:
        """Return the largest ratio of a figure to its limit."""
        slowness = figures.frame_ms / self.max_frame_ms
        return maximum(slowness, figures.power_w / (self.max_watts or math.inf))

    def admits(self, figures: Figures[F]) -> Condition:
        return self.excess(figures) <= 1


def chip_share(used: Resources, chip: Chip) -> Number:
    """RAM blocks and URAM count together, by their bits."""
    blocks_per_uram = _URAM_KBIT / chip.ram_block_kbit
    pairs = (
        (used.dsp, chip.dsp),
        (
            used.ram_blocks + blocks_per_uram * used.uram,
            chip.ram_blocks + blocks_per_uram * chip.uram,
        ),
        (used.lut, chip.lut),
    )
    return sum(count / max(1, available) for count, available in pairs) / len(pairs)
