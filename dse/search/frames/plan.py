"""One choice of placement and buffering, and the limits that it sets on the frame time."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from dse.search.frames.schema import Pipeline

NS_PER_MS = 10**6


@dataclass(frozen=True)
class Plan:
    pipeline: Pipeline
    # Where each stage runs, and how many copies each buffer has.
    places: dict[str, str]
    copies: dict[str, int]

    @classmethod
    def as_written(cls, pipeline: Pipeline) -> Self:
        places = {name: stage.on for name, stage in pipeline.stages.items()}
        copies = {name: buffer.copies for name, buffer in pipeline.buffers.items()}
        return cls(pipeline, places, copies)

    def with_single_copies(self) -> Self:
        return replace(self, copies=dict.fromkeys(self.copies, 1))

    @property
    def buffer_bytes(self) -> int:
        return sum(self.pipeline.buffers[name].size * count for name, count in self.copies.items())

    @property
    def is_within_budget(self) -> bool:
        return self.pipeline.max_bytes is None or self.buffer_bytes <= self.pipeline.max_bytes

    @cached_property
    def times_ns(self) -> dict[str, int]:
        return {
            name: round(NS_PER_MS * stage.ms_on.get(self.places[name], stage.ms or 0))
            for name, stage in self.pipeline.stages.items()
        }

    @cached_property
    def held(self) -> dict[str, set[str]]:
        """The resources that each stage keeps busy."""
        stages = self.pipeline.stages
        return {name: {place, *stages[name].holds} for name, place in self.places.items()}

    @cached_property
    def exclusions(self) -> list[tuple[str, str]]:
        """The rules in force: each a stage, and a resource that must be idle while it runs."""
        return [
            (rule.stage, rule.while_busy)
            for rule in self.pipeline.exclusions
            if not rule.on or self.places[rule.stage] in rule.on
        ]

    @property
    def contradictions(self) -> list[tuple[str, str]]:
        """The exclusions that a stage breaks merely by running."""
        return [(stage, idle) for stage, idle in self.exclusions if idle in self.held[stage]]

    @cached_property
    def busy_ns(self) -> Counter[str]:
        """How long each resource works on a frame."""
        busy: Counter[str] = Counter()
        for name, resources in self.held.items():
            for resource in resources:
                busy[resource] += self.times_ns[name]
        return busy

    @property
    def resource_limits_ns(self) -> dict[str, float]:
        """Frame times that no buffering beats, by their cause."""
        return {
            **{name: self.busy_ns[name] for name in self.pipeline.resources},
            **{
                f"{stage} taking turns with {idle}": self.busy_ns[idle] + self.times_ns[stage]
                for stage, idle in self.exclusions
            },
        }

    @property
    def limits_ns(self) -> dict[str, float]:
        """Frame times that no schedule of this plan beats, by their cause."""
        return self.resource_limits_ns | {
            f"buffer {name}": self.lifetime_ns(name) / count for name, count in self.copies.items()
        }

    def lifetime_ns(self, buffer: str) -> int:
        """Return how long a frame holds a copy if it never waits."""
        pipeline, ends_ns = self.pipeline, dict[str, int]()
        for name in pipeline.order:
            starts_ns = [ends_ns[other] for other in pipeline.before[name] if other in ends_ns]
            if starts_ns or name == pipeline.writers[buffer]:
                ends_ns[name] = max(starts_ns, default=0) + self.times_ns[name]
        return max(ends_ns[name] for name in pipeline.users[buffer])

    def changes_from(self, other: "Plan") -> list[str]:
        """Return what differs from another plan, in words."""
        moves = [
            f"{name} on {place}"
            for name, place in self.places.items()
            if place != other.places[name]
        ]
        return moves + [
            f"{count} {'copy' if count == 1 else 'copies'} of {name}"
            for name, count in self.copies.items()
            if count != other.copies[name]
        ]
