"""What an engine tells the rest of dse."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, cast

from numpy import ndarray
from pydantic import field_validator

from dse.files.errors import suggest
from dse.files.settings import Settings
from dse.graph import Graph, Precision, Task
from dse.graph.memory import peak_activation_bytes
from dse.graph.passes import PASSES, apply_passes
from dse.hardware import Achieved, Chip, Hls, Platform
from dse.hardware.platform import Amount, ClockMhz
from dse.hardware.resources import Resources
from dse.schedule import Condition, Number, Numbers, Work, maximum
from dse.schedule.formula import Formula
from dse.schedule.timing import Timing, shared_timing

# How one task is laid on the hardware, such as its tile sizes.
LayerMapping: TypeAlias = Mapping[str, Number]
# The mappings among which a task may choose: entry i of every array makes up one.
Candidates: TypeAlias = dict[str, Numbers]


@dataclass(frozen=True)
class Space:
    """The values that a search may give to a design's keys. It takes every combination."""

    # Keys that change the shape of the schedule. The engine sees one value at a time.
    structure: dict[str, Sequence[Any]] = field(default_factory=dict)
    # Numbers that change the time. The engine sees arrays of them.
    hardware: dict[str, Sequence[float]] = field(default_factory=dict)
    # Numbers that only decide which mappings fit, solved by array for each choice of the above.
    buffers: dict[str, Sequence[float]] = field(default_factory=dict)
    # Larger values for keys of those two, added if the best design has the largest one listed.
    beyond: dict[str, Sequence[float]] = field(default_factory=dict)


class Cost(NamedTuple):
    """What a task adds to a frame."""

    time_ms: Number
    traffic_bytes: Number
    # All the host's time, and the part of `time_ms` for which a core is free for other frames.
    host_ms: Number = 0.0
    free_ms: Number = 0.0
    # Host time that runs beside the tasks that follow.
    background_ms: Number = 0.0
    # Two tasks overlap by at most the closing of the first, and the gain of the second.
    closing_ms: Number = 0.0
    gain_ms: Number = 0.0


@dataclass(frozen=True)
class MappedTask:
    """A task, as one design runs it."""

    task: Task
    mapping: LayerMapping
    work: Work
    # The task before does part of its opening.
    is_helped: bool = False


class Stacking(NamedTuple):
    """Tasks with equal keys differ only in their sizes, and are costed in one pass.

    `holds` and `work` then get the first task, and the candidates of all. Each has its own task's
    sizes as further columns.
    """

    key: Hashable
    sizes: dict[str, int]


def is_rtl(table: Mapping[str, Any]) -> bool:
    """Return whether a design's keys ask for the RTL core."""
    return str(table.get("flow", "")).strip().lower() == "rtl"


class Design(Settings, ABC):
    """One accelerator: the keys of its design file, and what that hardware does.

    In a search the numbers are NumPy arrays that broadcast, one entry a design, so methods use
    the arithmetic of `dse.schedule` and branch only on the keys of `Space.structure`.
    """

    # Whether a search leaves room on the chip for the error in its size.
    keeps_headroom: ClassVar[bool] = False
    # Whether its project makes the clock that the design names, so that a search may lower it.
    # Its size must then be the same at every clock.
    makes_own_clock: ClassVar[bool] = False
    # Whether it is a vendor's finished core, which has run on boards and has no project here.
    is_vendor_core: ClassVar[bool] = False
    # Numbers that change the shape of the schedule, and so are never arrays.
    structure_keys: ClassVar[tuple[str, ...]] = ()
    # Keys that change a task's work only by how `prepare` marks it, so that a search shares costs.
    staging_keys: ClassVar[tuple[str, ...]] = ()
    # What a search for throughput gives the key `cores`, if the engine has it.
    core_counts: ClassVar[tuple[int, ...]] = ()

    engine: str
    title: str = ""
    precision: Precision = Precision.INT16
    clock_mhz: ClockMhz
    # Memory traffic of the logic around the accelerator, such as a camera or a display.
    background_mb_s: Amount = 0
    passes: tuple[str, ...] = tuple(PASSES)

    @field_validator("passes")
    @classmethod
    def _check_passes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.lower() for name in names)
        known = dict.fromkeys((*PASSES, *cls.model_fields["passes"].default))
        if unknown := set(names) - set(known):
            raise ValueError(suggest(min(unknown), known).removesuffix("."))
        return names

    @classmethod
    def class_for(cls, table: dict[str, Any]) -> "type[Design]":
        """Return the class that reads this design file, for an engine that has several."""
        return cls

    @abstractmethod
    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        """Return what the fabric and the host do for one task."""

    @abstractmethod
    def resources(self, graph: Graph, platform: Platform) -> Resources:
        """Return the implemented size, without the platform's shell."""

    @property
    @abstractmethod
    def multipliers(self) -> Number:
        """The most multiplications that the hardware can start in a cycle."""

    def fewest_multiplies(self, graph: Graph) -> float:
        """Return the multiplications of a frame, with all that the algorithm can save."""
        return graph.macs

    def active_cycles(self, graph: Graph, platform: Platform) -> Number:
        """Return how many cycles of a fully busy integer design a call's arithmetic costs."""
        activity = platform.power.float_activity if self.precision is Precision.FP32 else 1
        multipliers = maximum(self.copies * self.multipliers, 1)
        return activity * self.frames * self.fewest_multiplies(graph) / multipliers

    @property
    def buffer_keys(self) -> tuple[str, ...]:
        """The keys that only decide which mappings fit. A grid costs all their values at once."""
        return ()

    @property
    def frames(self) -> int:
        """The frames that each task's work covers: the key `batch`, if the engine has one."""
        return int(getattr(self, "batch", 1))

    @property
    def copies(self) -> int:
        """The cores, each with frames of its own. `work` and `resources` are those of one."""
        return 1

    @property
    def one_copy(self) -> Self:
        return self

    @property
    def batches_in_flight(self) -> int:
        """While a core runs one, the host works on another."""
        return 2 * self.copies

    @property
    def summary(self) -> str:
        """The design in a few words."""
        return self.title or self.engine

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        """What a reader of any result must know about this design."""
        return []

    def prepare(self, graph: Graph) -> Graph:
        """Return the graph with the layers marked that this hardware fuses or does in place."""
        return apply_passes(graph, self.passes)

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        """Return the design with any size settled that depends on the prepared graph or board."""
        return self

    def as_new_for(self, graph: Graph) -> Self:
        """Return the design as a search offers it, which is never taken as already built."""
        return self

    @classmethod
    def suits(cls, chip: Chip) -> bool:
        """Return whether the engine can exist on this chip. Most need an FPGA's fabric."""
        return chip.lut > 0

    @classmethod
    def keeps_function(cls, graph: Graph, precision: Precision) -> bool:
        """Return whether a search may choose the engine unasked: it takes the model's inputs."""
        return True

    @classmethod
    def refusal(cls, graph: Graph, precision: Precision) -> str:
        """Return why the engine cannot run the model, as a phrase, if it can tell."""
        return ""

    @classmethod
    def highest_clock_mhz(cls, chip: Chip) -> float:
        """Return the clock that the depth of its logic supports, where that has been measured."""
        return math.inf

    def working_bytes(self, graph: Graph) -> int:
        """Return the most main memory that a prepared graph's activations take."""
        return self.frames * peak_activation_bytes(graph, self.precision)

    def shortfalls(self, graph: Graph) -> list[str]:
        """Return a phrase for each fixed memory that a prepared graph overflows."""
        return []

    def mappings(self, task: Task) -> Candidates:
        """Return the task's candidate mappings, if it has a choice."""
        return {}

    def holds(self, task: Task, mapping: LayerMapping) -> Condition:
        """Return whether the buffers hold this mapping. A design that holds none is ruled out."""
        return True

    def seen_by(self, task: Task) -> Self:
        """Return a design on which the task costs the same, without what it has no use for."""
        return self

    def stacking(self, task: Task) -> Stacking | None:
        """Return how the task is costed along with others, if it can be."""
        return None

    def overlapped(self, tasks: list[MappedTask], formula: Formula) -> list[MappedTask]:
        """Return a frame's tasks, once work has moved from each into the one before it.

        A task may gain no more than its `Work.opening` allows. The one before takes at least that
        long over its `Work.closing`.
        """
        return tasks

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        """Return the mapping in a few words."""
        return ", ".join(f"{key} {value}" for key, value in mapping.items())

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        """Return what a search may try; nothing if this engine does not suit the graph or board.

        `pinned` holds the keys that are fixed, always with `precision` and `clock_mhz`.
        """
        return []

    def is_buildable(self) -> Condition:
        """Return whether the combination of searched values makes sense."""
        return True

    def floor(self, task: Task, platform: Platform) -> Work | None:
        """Return work that no mapping beats in time or traffic, so that a search can skip."""
        return None

    def fabric_floors(self, tasks: Sequence[Task], platform: Platform) -> Cost | None:
        """Return what to add to each task's `floor`, along the last axis, which is quicker.

        Without `closing_ms` the time is still a floor, and no mapping gains more than `gain_ms`.
        """
        return None

    def least_resources(self, graph: Graph, platform: Platform) -> Resources | None:
        """Return a size that no buffers get below. A search then puts off `sized_for`."""
        return None

    def timing(self, platform: Platform) -> Timing:
        """Every layer asks, and a board is slow to hash, so the last answer is kept."""
        board, timing = vars(self).get("_timing", (None, None))
        if board is not platform:
            memory, link, achieved = platform.memory, platform.link, self.achieved(platform)
            hls = achieved if isinstance(achieved, Hls) else None
            timing = shared_timing(memory, self.clock_mhz, self.background_mb_s, link, hls)
            vars(self)["_timing"] = platform, timing
        return cast(Timing, timing)

    @property
    def is_rtl(self) -> bool:
        return getattr(self, "flow", "") == "rtl"

    @property
    def is_own(self) -> bool:
        """Whether the engine is a user's Python file."""
        return self.engine.endswith(".py")

    def achieved(self, platform: Platform) -> Achieved:
        """Return what the user's tools make of such a design on this board."""
        return platform.rtl if self.is_rtl else platform.hls

    def clocked_for(self, platform: Platform) -> Self:
        """Return the design at a clock no faster than the tools achieved on this board."""
        highest = self.achieved(platform).highest_clock_mhz
        return self.replace(clock_mhz=highest) if self.clock_mhz > highest else self

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Yield the keys and their values. Pydantic would add what properties have cached."""
        return ((key, self.__dict__[key]) for key in type(self).model_fields)

    @cached_property
    def varying(self) -> dict[str, Numbers]:
        """The keys that hold a value for each of many designs."""
        return {key: value for key, value in self if isinstance(value, ndarray)}

    def replace(self, **changes: object) -> Self:
        """Return a copy with these keys changed and not checked, so that they may be arrays."""
        return self.model_copy(update=changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic would copy what was cached for the old keys."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[cached]
        return copy
