"""Run a plan in SimPy until it repeats itself.

Stages are not interrupted, and where several could start, the oldest frame goes first. That
frame never waits for a younger one's buffer, so no plan deadlocks.
"""

from collections.abc import Generator, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import simpy

from dse.search.frames.plan import NS_PER_MS, Plan

# A loop that has not repeated by then is averaged over the second half of its frames.
MAX_FRAMES = 600
# A timeline ends with at least this many steady frames, for its chart.
SHOWN_FRAMES = 3


class StageSpan(NamedTuple):
    """One stage's work on one frame."""

    stage: str
    frame: int
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Timeline:
    """What a plan does, from its first frame into its steady state."""

    plan: Plan
    spans: list[StageSpan]
    # When each frame began, and when each was complete.
    starts_ns: list[int]
    ends_ns: list[int]
    # The frames that the figures are taken from: one period, if the schedule repeats.
    steady: range
    repeats: bool

    @property
    def frame_ns(self) -> float:
        span_ns = self.ends_ns[self.steady[-1]] - self.ends_ns[self.steady[0] - 1]
        return span_ns / len(self.steady)

    @property
    def frame_ms(self) -> float:
        return self.frame_ns / NS_PER_MS

    @property
    def latency_ms(self) -> float:
        """The longest that a steady frame takes, from its first stage's start to its last's end."""
        return max(self.ends_ns[n] - self.starts_ns[n] for n in self.steady) / NS_PER_MS


def timeline_of(plan: Plan) -> Timeline:
    return _Scheduler(plan).run()


class _Scheduler:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._env = simpy.Environment()
        self._rivals = {name: _rivals(plan, name) for name in plan.places}
        self._followers = {name: _unbuffered_followers(plan, name) for name in plan.places}
        # The count of frames that each stage has finished, which is also its next frame.
        self._done = dict.fromkeys(plan.places, 0)
        self._running: dict[str, StageSpan] = {}
        self._spans: list[StageSpan] = []
        self._starts_ns: list[int] = []
        self._ends_ns: list[int] = []

    def run(self) -> Timeline:
        self._env.process(self._dispatch())
        steady, repeats = self._find_steady_frames()
        self._run_to(max(steady.stop, steady.start + SHOWN_FRAMES))
        return Timeline(self._plan, self._spans, self._starts_ns, self._ends_ns, steady, repeats)

    def _find_steady_frames(self) -> tuple[range, bool]:
        """Once a state is seen twice, the frames between the two repeat for ever."""
        seen: dict[Hashable, int] = {}
        for frames in range(1, MAX_FRAMES):
            self._run_to(frames)
            if period := frames - seen.setdefault(self._state(), frames):
                # Frames under way when the state was first seen may have begun before the period.
                first = len(self._starts_ns) - period
                return range(first, first + period), True
        return range(MAX_FRAMES // 2, MAX_FRAMES), False

    def _run_to(self, frames: int) -> None:
        while len(self._ends_ns) < frames:
            self._env.step()

    def _state(self) -> Hashable:
        """Each stage's lead in frames, and the time that each running stage has left."""
        ahead = tuple(done - len(self._ends_ns) for done in self._done.values())
        left_ns = {(name, span.end_ns - self._env.now) for name, span in self._running.items()}
        return ahead, frozenset(left_ns)

    def _dispatch(self) -> Generator[simpy.Event, Any, None]:
        while True:
            while ready := [name for name in self._done if self._may_start(name)]:
                self._start(min(ready, key=self._done.__getitem__))
            next_end_ns = min(span.end_ns for span in self._running.values())
            yield self._env.timeout(next_end_ns - self._env.now)
            for span in [span for span in self._running.values() if span.end_ns == next_end_ns]:
                del self._running[span.stage]
                self._done[span.stage] += 1
            if min(self._done.values()) > len(self._ends_ns):
                self._ends_ns.append(next_end_ns)

    def _may_start(self, name: str) -> bool:
        pipeline, done, frame = self._plan.pipeline, self._done, self._done[name]
        return (
            self._rivals[name].isdisjoint(self._running)
            and all(done[other] > frame for other in pipeline.before[name])
            and all(done[f] + (f in self._running) >= frame for f in self._followers[name])
            and all(
                frame - done[user] < self._plan.copies[buffer]
                for buffer in pipeline.stages[name].writes
                for user in pipeline.users[buffer]
            )
        )

    def _start(self, name: str) -> None:
        now_ns = int(self._env.now)
        span = StageSpan(name, self._done[name], now_ns, now_ns + self._plan.times_ns[name])
        self._running[name] = span
        self._spans.append(span)
        if span.frame == len(self._starts_ns):
            self._starts_ns.append(now_ns)


def _rivals(plan: Plan, name: str) -> set[str]:
    """Return the stages that cannot run while this one does, itself among them."""

    def bars(first: str, second: str) -> bool:
        idle = {resource for stage, resource in plan.exclusions if stage == first}
        return not plan.held[second].isdisjoint(plan.held[first] | idle)

    return {other for other in plan.places if bars(name, other) or bars(other, name)}


def _unbuffered_followers(plan: Plan, name: str) -> list[str]:
    """Return the stages that must begin a frame before this one may begin the next."""
    stages = plan.pipeline.stages
    return [
        other
        for other, before in plan.pipeline.before.items()
        if name in before and set(stages[name].writes).isdisjoint(stages[other].reads)
    ]
