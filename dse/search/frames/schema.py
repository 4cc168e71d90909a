"""The tables of a pipeline file."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ByteSize, Field, StringConstraints, model_validator

from dse.files.errors import suggest
from dse.files.settings import Settings

# Of stages, of resources, of buffers and of exclusions.
MAX_ITEMS = 32
MAX_COPIES = 16
# The scheduler counts whole nanoseconds; the ceiling is a day.
MIN_STAGE_MS, MAX_STAGE_MS = 1e-6, 86_400_000

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1, max_length=40)
]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_ITEMS)]
Milliseconds = Annotated[float, Field(ge=MIN_STAGE_MS, le=MAX_STAGE_MS, strict=True)]


def _whole_size(size: Any) -> Any:
    """Pydantic would stop at a comma, and read "1,024 KiB" as one byte."""
    if not re.fullmatch(r"\s*\d*\.?\d+\s*(([kmgt]i?)?b)?\s*", str(size), re.IGNORECASE):
        raise ValueError("Write a count of bytes with no separators, or a size such as '147 KiB'")
    return size


Bytes = Annotated[ByteSize, Field(le=2**50), BeforeValidator(_whole_size)]


class FrameBuffer(Settings):
    """Memory for a frame's data, held from the start of its writer to the end of its readers."""

    size: Bytes
    copies: int = Field(default=1, ge=1, le=MAX_COPIES)


class FrameStage(Settings):
    """One step of each frame. Its time is `ms`, or that of `model` on `platform`."""

    on: Name
    # The other places that a search may try.
    may_run_on: Names = ()
    # Resources that it keeps busy wherever it runs.
    holds: Names = ()
    # The stage above, if left out.
    after: Names | None = None
    reads: Names = ()
    writes: Names = ()
    ms: Milliseconds | None = None
    # Its time in the places where that differs.
    ms_on: dict[Name, Milliseconds] = Field(default={}, max_length=MAX_ITEMS)
    model: str = ""
    platform: str = ""
    # The best that a search finds, if left out.
    design: str = ""
    input_shape: str | None = None
    outputs: str | tuple[str, ...] | None = None
    # As `--set` takes them.
    changes: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        simulated = any(
            (self.model, self.platform, self.design, self.input_shape, self.outputs, self.changes)
        )
        if simulated if self.ms else not (self.model and self.platform):
            raise ValueError("Give either ms, or a model and a platform to simulate")
        return self

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.on, *self.may_run_on)))


class Exclusion(Settings):
    """A stage that must not overlap any use of a resource."""

    stage: Name
    while_busy: Name
    # The places where the rule applies; all, if left out.
    on: Names = ()


class Pipeline(Settings):
    title: str = ""
    # Shown with every result: where the times come from.
    notes: tuple[str, ...] = ()
    # Each does one thing at a time.
    resources: Names
    max_bytes: Bytes | None = None
    buffers: dict[Name, FrameBuffer] = Field(default={}, max_length=MAX_ITEMS)
    stages: dict[Name, FrameStage] = Field(min_length=1, max_length=MAX_ITEMS)
    exclusions: tuple[Exclusion, ...] = Field(default=(), max_length=MAX_ITEMS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_names()
        for buffer in self.buffers:
            writers = [name for name, stage in self.stages.items() if buffer in stage.writes]
            if len(writers) != 1:
                raise ValueError(
                    f"buffer '{buffer}' is written by {' and '.join(writers) or 'no stage'}. "
                    "List it in the writes of one stage, and in the reads of those that use it"
                )
        self._check_order()
        return self

    @cached_property
    def writers(self) -> dict[str, str]:
        return {buffer: name for name, stage in self.stages.items() for buffer in stage.writes}

    @cached_property
    def users(self) -> dict[str, list[str]]:
        """The stages that write or read each buffer."""
        return {
            buffer: [name for name, s in self.stages.items() if buffer in s.reads + s.writes]
            for buffer in self.buffers
        }

    @cached_property
    def before(self) -> dict[str, list[str]]:
        """The stages that must finish a frame before each may begin it."""
        before: dict[str, list[str]] = {}
        for name, stage in self.stages.items():
            named = list(before)[-1:] if stage.after is None else stage.after
            sources = [self.writers[buffer] for buffer in stage.reads if buffer not in stage.writes]
            before[name] = list(dict.fromkeys((*named, *sources)))
        return before

    @cached_property
    def order(self) -> tuple[str, ...]:
        return tuple(TopologicalSorter(self.before).static_order())

    def _check_names(self) -> None:
        for name, stage in self.stages.items():
            where = f"stage '{name}'"
            _check_known(where, "resource", (*stage.places, *stage.holds), self.resources)
            _check_known(where, "resource", stage.ms_on, self.resources)
            _check_known(where, "buffer", stage.reads + stage.writes, self.buffers)
            _check_known(where, "stage", stage.after or (), self.stages)
        for number, rule in enumerate(self.exclusions, 1):
            where = f"exclusion {number}"
            _check_known(where, "stage", [rule.stage], self.stages)
            _check_known(where, "resource", (rule.while_busy, *rule.on), self.resources)

    def _check_order(self) -> None:
        try:
            linked = {self.order[0]}
        except CycleError as error:
            raise ValueError(
                f"stages wait for each other in a cycle: {' -> '.join(error.args[1])}. "
                "Remove one after or reads; a stage with no after follows the one above it"
            ) from error
        for _ in self.stages:
            for name, before in self.before.items():
                if linked.intersection((name, *before)):
                    linked.update((name, *before))
        if apart := [name for name in self.stages if name not in linked]:
            raise ValueError(
                f"nothing links stage '{apart[0]}' to '{self.order[0]}', so they share no frame. "
                "Link them with after or a buffer"
            )


def _check_known(where: str, kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            fix = suggest(name, known).removesuffix(".") if known else f"Declare it in {kind}s"
            raise ValueError(f"{where} names an unknown {kind}, '{name}'. {fix}")
