"""The constants that a user's builds may determine, with their physical bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from dse.engines import Design
from dse.engines.hls.engine import TiledDesign
from dse.hardware import Logic, Platform, Power

# It takes this many different builds to tell one cause of an error from another.
BUILDS_TO_TELL_APART = 3
TIMES = ("latency_ms", "cycles")
_MOST_FACTOR = 4
_ENERGIES = [f"power.{name}" for name in Power.model_fields if name.endswith("_pj")]
_LUT_COSTS = [f"logic.{name}" for name in Logic.model_fields if "lut" in name.split("per_")[0]]


@dataclass(frozen=True)
class Unknown:
    """One constant; or, with several keys, the factor that scales them together."""

    name: str
    keys: tuple[str, ...]
    present: tuple[float, ...]
    low: float
    high: float
    least_builds: int = BUILDS_TO_TELL_APART
    # Where its effect may bend: shares of the way to the upper bound or, if negative, the lower.
    bends: tuple[float, ...] = ()
    # Nobody has measured it, so it takes any error that the builds cannot pin on another.
    is_guess: bool = False

    @property
    def is_factor(self) -> bool:
        return self.name not in self.keys

    @property
    def start(self) -> float:
        return 1.0 if self.is_factor else self.present[0]

    @property
    def trials(self) -> list[float]:
        """The values between which its effect is nearly straight."""
        start = self.start
        between = (
            start + share * (self.high - start if share > 0 else start - self.low)
            for share in self.bends
        )
        return sorted({self.low, start, self.high, *between})

    def changes(self, value: float) -> dict[str, float]:
        values = [value * each for each in self.present] if self.is_factor else [value]
        return dict(zip(self.keys, values, strict=True))

    def as_written(self, value: float) -> dict[str, float]:
        """Return its changes to the digits that the platform's file gets."""
        changes = self.changes(value).items()
        return {key: round(x) if key.endswith("_dsp") else float(f"{x:.4g}") for key, x in changes}


@dataclass(frozen=True)
class Topic:
    """Figures, and the unknowns that may explain their errors, the likeliest first."""

    figures: tuple[str, ...]
    # The relative scatter expected of these figures about the model. Assumed.
    scatter: float
    unknowns: Sequence[Unknown]


def topics(board: Platform, designs: Sequence[Design] = ()) -> list[Topic]:
    """Return the topics in the order in which they are fitted: power needs size and time.

    dse's own kernel takes its size from its RTL twin, so if it is among the `designs`, the ratios
    are fitted in place of the costs of logic.
    """

    def value(key: str) -> float:
        return float(attrgetter(key)(board))

    def within(key: str, low: float, high: float, builds: int = BUILDS_TO_TELL_APART) -> Unknown:
        now = value(key)
        return Unknown(key, (key,), (now,), min(low, now), max(min(high, 1e9), now), builds)

    def near(key: str, builds: int = BUILDS_TO_TELL_APART) -> Unknown:
        return within(key, value(key) / _MOST_FACTOR, value(key) * _MOST_FACTOR, builds)

    def together(name: str, keys: Sequence[str], builds: int = BUILDS_TO_TELL_APART) -> Unknown:
        keys = tuple(filter(value, keys)) or tuple(keys)
        return Unknown(name, keys, tuple(map(value, keys)), 1 / _MOST_FACTOR, _MOST_FACTOR, builds)

    luts = [together("the LUT costs", _LUT_COSTS, builds=1), *map(near, _LUT_COSTS)]
    rate = board.memory.sustained_gb_s
    latencies = [
        within(f"memory.{direction}_latency_{unit}", 0, most)
        for direction in ("read", "write")
        for unit, most in (("ns", 2000), ("cycles", 300))
    ]
    # A camera or a display must still leave the accelerator some.
    background_gb_s = max((design.background_mb_s for design in designs), default=0) / 1000
    bandwidth = within("memory.sustained_gb_s", max(rate / 10, 1.1 * background_gb_s), rate * 1.5)
    # Memory hides behind computing until it becomes the slower of the two.
    time = [
        *(replace(latency, bends=(1 / 8, 3 / 8)) for latency in latencies),
        replace(bandwidth, bends=(-0.95, -0.88, -0.78, -0.6, -0.3, 0.1)),
        within("host.call_us", 0, 5000),
        within("host.operation_ns", 0, 50),
        within("host.overhead_ns_per_byte", 0, 20),
    ]
    if board.link:
        rates = together("the link's rates", ("link.to_card_gb_s", "link.to_host_gb_s"))
        time.append(replace(rates, bends=(-0.7, -0.35, 0.2)))
    idle = within("power.board_idle_w", 0, 4 * board.power.board_idle_w + 10, builds=1)
    board_power = [
        replace(idle, is_guess=board.power.board_idle_is_assumed),
        together("the fabric's energies", _ENERGIES),
        # From below stacked memory to above DDR3.
        within("power.dram_pj_per_byte", 20, 2000),
    ]
    dsps, ffs = [within("logic.control_dsp", 0, 200, builds=1)], [near("logic.ff_per_lut", 1)]
    if any(isinstance(design, TiledDesign) for design in designs):
        dsps, luts, ffs = ([near(f"hls.{name}_ratio", 1)] for name in ("dsp", "lut", "ff"))
    return [
        Topic(("dsp",), 0.001, dsps),
        Topic(("lut",), 0.02, luts),
        Topic(("ff",), 0.02, ffs),
        Topic(TIMES, 0.02, time),
        Topic(("static_w",), 0.005, [near("power.static_w", builds=1)]),
        Topic(("processor_w",), 0.005, [near("power.processor_w", builds=1)]),
        Topic(
            ("chip_power_w",),
            0.02,
            [together("the fabric's energies", _ENERGIES, builds=1), *map(near, _ENERGIES)],
        ),
        Topic(("power_w",), 0.02, board_power),
    ]
