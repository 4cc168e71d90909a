"""What `dse pipeline` finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from dse.files.settings import to_toml
from dse.search.frames.plan import NS_PER_MS
from dse.search.frames.scheduler import MAX_FRAMES, SHOWN_FRAMES, Timeline
from dse.search.frames.search import TOLERANCE


class Improvement(NamedTuple):
    """One step of a search, with its gain and its cost."""

    changes: list[str]
    frame_ms: float
    gain_ms: float
    added_bytes: int


class Bar(NamedTuple):
    """A time during which a stage keeps a resource busy."""

    resource: str
    stage: str
    frame: int
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class FrameLoop:
    """The steady state of a pipeline: as written, or as the last step of a search leaves it."""

    name: str
    runs: Sequence[Timeline]
    # Whether no plan within the budget is faster; None without a search.
    is_proved_best: bool | None = None

    @property
    def run(self) -> Timeline:
        return self.runs[-1]

    @property
    def title(self) -> str:
        if self.steps:
            return f"{self.name}, improved by a search"
        return self.run.plan.pipeline.title or self.name

    @property
    def frame_ms(self) -> float:
        return self.run.frame_ms

    @property
    def fps(self) -> float:
        return 1000 / self.frame_ms

    @property
    def latency_ms(self) -> float:
        return self.run.latency_ms

    @property
    def buffer_bytes(self) -> int:
        return self.run.plan.buffer_bytes

    @property
    def loads(self) -> dict[str, float]:
        """The share of the time that each resource is busy."""
        plan, frame_ns = self.run.plan, self.run.frame_ns
        return {name: min(1, plan.busy_ns[name] / frame_ns) for name in plan.pipeline.resources}

    @property
    def bottleneck(self) -> str:
        limits_ns = self.run.plan.limits_ns
        tightest_ns = max(limits_ns.values())
        causes = " and ".join(cause for cause, ns in limits_ns.items() if ns == tightest_ns)
        if tightest_ns >= self.run.frame_ns * (1 - TOLERANCE):
            return causes
        return f"{causes} for {tightest_ns / self.run.frame_ns:.0%}, and waits between stages"

    @property
    def steps(self) -> list[Improvement]:
        return [
            Improvement(
                new.plan.changes_from(old.plan),
                new.frame_ms,
                old.frame_ms - new.frame_ms,
                new.plan.buffer_bytes - old.plan.buffer_bytes,
            )
            for old, new in pairwise(self.runs)
        ]

    @property
    def notes(self) -> list[str]:
        notes = list(self.run.plan.pipeline.notes)
        if not self.run.repeats:
            notes.append(
                f"The schedule does not repeat within {MAX_FRAMES} frames. The figures are those "
                f"of the last {len(self.run.steady)}, and the latency may still grow."
            )
        if self.is_proved_best is not None:
            notes.append(
                f"This is within {TOLERANCE:.1%} of the best placement and buffering allowed."
                if self.is_proved_best
                else "This is the best plan found; a faster one is not ruled out."
            )
        return notes

    @property
    def bars(self) -> list[Bar]:
        """The last few frame times of the run, counted from zero."""
        run = self.run
        end_ns = run.ends_ns[-1]
        start_ns = run.ends_ns[-1 - SHOWN_FRAMES]
        return [
            Bar(
                resource,
                span.stage,
                span.frame,
                max(0, span.start_ns - start_ns) / NS_PER_MS,
                (min(span.end_ns, end_ns) - start_ns) / NS_PER_MS,
            )
            for span in run.spans
            if span.end_ns > start_ns and span.start_ns < end_ns
            for resource in sorted(run.plan.held[span.stage])
        ]

    def to_dict(self) -> dict[str, Any]:
        plan = self.run.plan
        figures = "frame_ms fps latency_ms buffer_bytes bottleneck loads is_proved_best notes"
        return {
            "pipeline": self.name,
            **{name: getattr(self, name) for name in figures.split()},
            "period_frames": len(self.run.steady) if self.run.repeats else None,
            "stages": [
                {"name": name, "on": place, "ms": plan.times_ns[name] / NS_PER_MS}
                for name, place in plan.places.items()
            ],
            "buffers": [
                {"name": name, "bytes": int(buffer.size), "copies": plan.copies[name]}
                for name, buffer in plan.pipeline.buffers.items()
            ],
            "steps": [step._asdict() for step in self.steps],
        }

    def to_toml(self) -> str:
        """Return a pipeline file of the final plan, with every stage's time written in."""
        plan = self.run.plan
        table = plan.pipeline.model_dump(mode="json", exclude_unset=True)
        for name, stage in plan.pipeline.stages.items():
            places = {"may_run_on": stage.places} if stage.may_run_on else {}
            table["stages"][name] |= {"on": plan.places[name], **places}
        for name, count in plan.copies.items():
            table["buffers"][name]["copies"] = count
        return to_toml(table | {"title": self.title})
