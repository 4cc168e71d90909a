"""Bounded least squares: the values of a platform's constants that best explain measured builds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol, TypeAlias, get_args

import numpy as np

from dse.engines import Design
from dse.graph import Graph, Op
from dse.hardware import Platform, load_platform
from dse.predict.evaluate import evaluate, used_resources
from dse.predict.results import Method, Result
from dse.schedule import Numbers

SizeMetric: TypeAlias = Literal["dsp", "bram36", "ram_blocks", "lut", "ff"]
Metric: TypeAlias = Literal[
    "latency_ms", "cycles", "power_w", "chip_power_w", "gops", "gops_per_w", SizeMetric
]

# The relative scatter assumed of a measurement, against which a constant's prior is weighed.
NOISE = 0.03
# A constant is determined if the data shrink its uncertainty to this share of the prior's.
DETERMINED_SHARE = 0.5
# The step for slopes, as a share of the bounds. A small one would see no change in a whole count.
_STEP = 0.02


@dataclass(frozen=True)
class FreeConstant:
    """A key of a platform, such as "memory.read_latency_ns", with its physical bounds."""

    key: str
    low: float
    high: float
    # What is believed before the data.
    prior: float


class Observation(Protocol):
    """Measured figures, and their relative errors under given values of the constants."""

    @property
    def weight(self) -> float: ...

    def errors(self, values: Mapping[str, float]) -> list[float] | Numbers: ...


@dataclass(frozen=True)
class Sample:
    """One build, with the figures that a fit should match."""

    graph: Graph
    platform: Platform
    design: Design
    measured: Mapping[Metric, float]
    # What the measured time does not cover.
    leaves_out: tuple[Op, ...] = ()
    fabric_only: bool = False
    # The measured "power_w" is a vendor's estimate for the chip.
    power_is_chips: bool = False
    # Above 1 for a figure that is known better than `NOISE`.
    weight: float = 1

    def result(self, values: Mapping[str, float] | None = None, method: Method = "event") -> Result:
        """Return the whole prediction, with these constants in place of the platform's."""
        return evaluate(self.graph, load_platform(self.platform, values), self.design, method)

    def figures(self, result: Result) -> dict[Metric, float]:
        """Return a result's figures, covering what the measurement covers."""
        latency_ms = result.latency_ms - sum(
            cost.time_ms for cost in result.layers if cost.layer.op in self.leaves_out
        )
        if self.fabric_only:
            latency_ms = result.cycles / (1000 * result.design.clock_mhz)
            result = replace(result, latency_ms=latency_ms)
        gops = 2e-6 * result.graph.macs * result.design.frames / latency_ms
        power_w = result.chip_power_w if self.power_is_chips else result.power_w
        counts = result.resource_counts
        return {
            "latency_ms": latency_ms,
            "cycles": result.cycles,
            "power_w": power_w,
            "chip_power_w": result.chip_power_w,
            "gops": gops,
            "gops_per_w": gops / power_w,
            **{name: counts[name] for name in get_args(SizeMetric) if name in counts},
        }

    def errors(self, values: Mapping[str, float]) -> list[float]:
        """Return the relative error of each measured figure."""
        if set(self.measured) <= set(get_args(SizeMetric)):
            predicted = self.size(load_platform(self.platform, values))
        elif all(key.startswith("power.") for key in values):
            board = load_platform(self.platform, values)
            predicted = self.figures(replace(self._by_formula, platform=board))
        else:
            predicted = self.figures(self.result(values, "formula"))
        return [predicted[name] / measured - 1 for name, measured in self.measured.items()]

    def size(self, platform: Platform) -> dict[Metric, float]:
        """The size alone, which is far quicker to find than the time."""
        design = self.design.sized_for(self._prepared, platform)
        counts = used_resources(design, self._prepared, platform).plain_counts()
        return {name: counts[name.replace("bram36", "ram_blocks")] for name in get_args(SizeMetric)}

    @cached_property
    def _by_formula(self) -> Result:
        return self.result(method="formula")

    @cached_property
    def _prepared(self) -> Graph:
        return self.design.prepare(self.graph)


@dataclass(frozen=True)
class Fit:
    values: dict[str, float]
    # One standard deviation of each value.
    spreads: dict[str, float]
    # The keys whose values come more from the prior than from the data.
    undetermined: tuple[str, ...]


def fit(samples: Sequence[Observation], constants: Sequence[FreeConstant]) -> Fit:
    """Return the constants, shared by all the samples' platforms, with the least squared error.

    Each has a weak prior, so one that the data say nothing about stays there.
    """
    from scipy.optimize import least_squares

    keys = [constant.key for constant in constants]
    low, high, priors = np.array([(c.low, c.high, c.prior) for c in constants]).T
    # Positions run from 1 at the lower bound to 2 at the upper, as the solver's steps are relative.
    start = 1 + np.clip((priors - low) / (high - low), 0, 1)
    prior_spread = 12**-0.5  # of a value that is equally likely anywhere within its bounds

    def named(values: Numbers) -> dict[str, float]:
        return dict(zip(keys, values.tolist(), strict=True))

    def residuals(position: Numbers) -> Numbers:
        values = named(low + (position - 1) * (high - low))
        misses = (np.log1p(each.errors(values)) * each.weight**0.5 / NOISE for each in samples)
        return np.concatenate([*misses, (position - start) / prior_spread])

    steps = [_STEP] * len(keys)
    found = least_squares(
        residuals, start, bounds=(1, 2), diff_step=steps, ftol=1e-3, xtol=1e-3, max_nfev=12
    )
    slopes = np.asarray(found.jac, float)
    spreads = np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))
    shares = named(spreads / prior_spread)
    return Fit(
        values=named(low + (found.x - 1) * (high - low)),
        spreads=named(spreads * (high - low)),
        undetermined=tuple(key for key in keys if shares[key] > DETERMINED_SHARE),
    )
