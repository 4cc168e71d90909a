"""One published build: its predictions beside its figures, and which of those count."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dse.accuracy.fitting import Metric, Sample
from dse.accuracy.validation.constants import Values, with_values
from dse.accuracy.validation.measurements import BuildRole, Comparison, PublishedBuild, families
from dse.predict.error_range import Folds
from dse.predict.results import Result

SIZES: tuple[Metric, ...] = ("dsp", "bram36", "lut", "ff")
# The figures that have an error over all builds.
SCORED: tuple[Metric, ...] = ("latency_ms", "power_w", *SIZES)


@dataclass(frozen=True)
class ValidatedBuild:
    build: PublishedBuild
    sample: Sample
    folds: Folds = field(default_factory=dict)

    @property
    def family_fold(self) -> str:
        return f"family {self.build.family}"

    @property
    def core_fold(self) -> str:
        return f"core {self.build.related_group}"

    @property
    def left_out(self) -> dict[Metric, float]:
        """What is scored: the time without its family in the fit, and the rest without its core."""
        time = {name: ms for name, ms in self.family_left_out.items() if name == "latency_ms"}
        return self.core_left_out | time

    @cached_property
    def family_left_out(self) -> dict[Metric, float]:
        """The figures that count, predicted with constants that its family has not touched."""
        return self._predicted_with(self.folds.get(self.family_fold, {}))

    @cached_property
    def core_left_out(self) -> dict[Metric, float]:
        """The same, with constants that the family's other cores have helped to fit."""
        values = self.folds.get(self.core_fold, {})
        is_alone = values == self.folds.get(self.family_fold, {})
        return self.family_left_out if is_alone else self._predicted_with(values)

    def _predicted_with(self, values: Values) -> dict[Metric, float]:
        if not self.trusted:
            return {}
        sample = with_values(self.sample, values)
        if sample.platform == self.sample.platform:
            figures = self.predicted
        elif set(self.trusted) <= set(SIZES):
            figures = sample.size(sample.platform)
        else:
            figures = sample.figures(sample.result())
        return {name: figures[name] for name in self.trusted}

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

    @cached_property
    def trusted(self) -> dict[Metric, float]:
        """The published figures that count in the error."""
        build = self.build
        doubted = set(build.doubtful)
        if build.role is BuildRole.CHECK:
            doubted.update(set(SCORED) - set(build.independent))
        elif build.role not in (BuildRole.FITTED, BuildRole.WEAK, BuildRole.SCORED):
            return {}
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
        """Return the relative error, which for a figure that counts is that of `left_out`."""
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
        described = {
            "id",
            "family",
            "model",
            "platform",
            "role",
            "covers",
            "resource_stage",
            "source",
        }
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


def build_rows(folds: Folds) -> tuple[ValidatedBuild, ...]:
    builds = (build for family in families() for build in family.builds)
    return tuple(ValidatedBuild(build, build.sample(), folds) for build in builds)
