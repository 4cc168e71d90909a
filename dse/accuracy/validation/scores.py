"""Each build's predictions beside its published figures, and the error over all builds."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from dse.accuracy.fitting import Metric, Sample
from dse.accuracy.validation.measurements import BuildRole, Comparison, PublishedBuild, families
from dse.predict.error_range import stored_accuracy
from dse.predict.results import Result

SIZES: tuple[Metric, ...] = ("dsp", "bram36", "lut", "ff")
# The figures that have an error over all builds.
SCORED: tuple[Metric, ...] = ("latency_ms", "power_w", *SIZES)


@dataclass(frozen=True)
class ValidatedBuild:
    build: PublishedBuild
    sample: Sample
    # Predicted with constants that were fitted without this build's group.
    left_out: Mapping[Metric, float] = field(default_factory=dict)

    @cached_property
    def result(self) -> Result:
        return self.sample.result()

    @cached_property
    def predicted(self) -> dict[Metric, float]:
        return self.sample.figures(self.result)

    @cached_property
    def published(self) -> dict[Metric, float]:
        """The source's figures, with two operations to a MAC, and the rates that they imply."""
        given = self.build.published
        rates: dict[Metric, float] = {}
        if "latency_ms" in given:
            rates["gops"] = 2e-6 * self.result.graph.macs / given["latency_ms"]
            if "power_w" in given and "power_w" not in self.build.doubtful:
                rates["gops_per_w"] = rates["gops"] / given["power_w"]
        scale = 2 / self.build.operations_per_mac
        return rates | {
            name: value * scale if name.startswith("gops") else value
            for name, value in given.items()
        }

    @property
    def floor_ms(self) -> float:
        """The time if no multiplier were ever idle."""
        return (
            self.result.mac_utilization * self.result.cycles / (1e3 * self.sample.design.clock_mhz)
        )

    @property
    def is_below_floor(self) -> bool:
        return self.published.get("latency_ms", self.floor_ms) < self.floor_ms

    @property
    def trusted(self) -> dict[Metric, float]:
        """The published figures that count in the error."""
        build = self.build
        if build.role not in (BuildRole.FITTED, BuildRole.WEAK, BuildRole.SCORED):
            return {}
        doubted = set(build.doubtful)
        if build.role is BuildRole.WEAK or self.is_below_floor:
            doubted.add("latency_ms")
        if build.resource_stage == "hls":
            doubted.update(SIZES)
        return {
            name: build.published[name]
            for name in SCORED
            if build.published.get(name) and name in self.predicted and name not in doubted
        }

    @property
    def fitted(self) -> dict[Metric, float]:
        """The published figures that constants are fitted to."""
        return {} if self.build.role is BuildRole.SCORED else self.trusted

    def error(self, name: Metric) -> float | None:
        """Return the relative error, without this build's group in the fit if it is in it."""
        predicted = self.left_out.get(name, self.predicted.get(name))
        published = self.published.get(name)
        return predicted / published - 1 if published and predicted is not None else None

    @property
    def layers(self) -> list[Comparison]:
        """Each layer's time in ms, if the source gives them."""
        predicted = {cost.layer.name: cost.time_ms for cost in self.result.layers}
        return [Comparison(name, predicted[name], ms) for name, ms in self.build.layers_ms.items()]

    @property
    def notes(self) -> list[str]:
        notes = [self.build.note] if self.build.note else []
        if self.is_below_floor:
            notes.append(
                f"The published time is below the {self.floor_ms:.4g} ms that its multipliers "
                "need, so it is neither fitted nor scored."
            )
        if self.build.doubtful:
            notes.append(f"Doubtful, so not scored: {', '.join(self.build.doubtful)}.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        described = {"id", "model", "platform", "role", "covers", "resource_stage", "source"}
        return {
            **self.build.model_dump(mode="json", include=described),
            "group": self.build.related_group,
            "predicted": self._with_utilization(self.predicted),
            "published": self._with_utilization(self.published),
            "left_out": dict(self.left_out),
            "error": {name: self.error(name) for name in self.published},
            "fitted": list(self.fitted),
            "scored": list(self.trusted),
            "floor_ms": self.floor_ms,
            "notes": self.notes,
            "layers": [
                {"name": each.name, "predicted_ms": each.predicted, "published_ms": each.published}
                for each in self.layers
            ],
        }

    def utilization(self, figures: Mapping[Metric, float]) -> float | None:
        """Return the multipliers' busy share of the whole time, the host's part included."""
        return self.floor_ms / figures["latency_ms"] if "latency_ms" in figures else None

    def _with_utilization(self, figures: Mapping[Metric, float]) -> dict[str, float]:
        share = self.utilization(figures)
        return {str(name): figures[name] for name in figures} | (
            {"mac_utilization": share} if share else {}
        )


class Score(NamedTuple):
    """Absolute relative errors."""

    cases: int
    mean: float
    worst: float


@dataclass(frozen=True)
class Validation:
    rows: tuple[ValidatedBuild, ...]
    rtl: tuple[Comparison, ...]
    # By the title of their family.
    comparisons: dict[str, list[Comparison]]
    # dse's own RTL core beside its builds, by the name of the score.
    core: dict[str, list[Comparison]]

    def __getitem__(self, build_id: str) -> ValidatedBuild:
        return {row.build.id: row for row in self.rows}[build_id]

    @property
    def scores(self) -> dict[str, Score]:
        """The error of each kind of figure. A fitted build counts with its group left out."""
        layers = (layer for row in self.rows for layer in row.layers)
        return {
            **{name: _score(each.error for each in found) for name, found in self.core.items()},
            "rtl_cycles": _score(layer.error for layer in self.rtl),
            "layer_ms": _score(layer.error for layer in layers),
            **{name: figure_score(self.rows, name) for name in SCORED},
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "scores": {name: found._asdict() for name, found in self.scores.items()},
            "builds": [row.to_dict() for row in self.rows],
            "constants": [constant.model_dump() for constant in stored_accuracy().constants],
            "comparisons": [
                {"family": title, **asdict(comparison), "error": comparison.error}
                for title, comparisons in self.comparisons.items()
                for comparison in comparisons
            ],
            "rtl": [asdict(comparison) for comparison in self.rtl],
            "core": {name: list(map(asdict, found)) for name, found in self.core.items()},
        }


def _score(errors: Iterable[float | None]) -> Score:
    sizes = [abs(error) for error in errors if error is not None]
    return Score(len(sizes), fmean(sizes), max(sizes))


def figure_score(rows: Iterable[ValidatedBuild], name: Metric) -> Score:
    """Rows that repeat one bitstream's figure count once."""
    distinct = {
        (row.build.related_group, row.trusted[name]): row.error(name)
        for row in rows
        if name in row.trusted
    }
    return _score(distinct.values())


def build_rows(left_out: dict[str, Any]) -> tuple[ValidatedBuild, ...]:
    builds = (build for family in families() for build in family.builds)
    return tuple(
        ValidatedBuild(build, build.sample(), left_out.get(build.id, {})) for build in builds
    )
