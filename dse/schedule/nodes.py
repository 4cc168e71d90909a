"""The nodes of a schedule. Any `Number` in them may be an array, with one entry a design.

A leaf's `unit` names the piece of hardware at work, such as "input", "weights", "compute" or
"store". Reports use it to say what bounds a layer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from dse.schedule.arithmetic import Number

Direction: TypeAlias = Literal["read", "write"]


class Node:
    """Something that takes time. Nodes are never changed, so a tree may hold one many times."""

    children: tuple["Node", ...] = ()

    @cached_property
    def uses_memory(self) -> bool:
        return isinstance(self, Transfer) or any(child.uses_memory for child in self.children)

    def counted_children(self) -> Iterator[tuple[Number, "Node"]]:
        """Yield each child with the number of times that it runs."""
        return ((1, child) for child in self.children)


@dataclass(eq=False)
class Wait(Node):
    """Cycles in control states."""

    cycles: Number
    unit: str = "control"


@dataclass(eq=False)
class Loop(Node):
    """A pipelined loop, which starts a trip every `ii` cycles and takes `depth` for each."""

    unit: str
    trips: Number
    ii: Number = 1
    depth: Number = 1

    @property
    def cycles(self) -> Number:
        return self.trips * self.ii + (self.depth - self.ii)


@dataclass(eq=False)
class Transfer(Node):
    """Data to or from external memory: `blocks` blocks of `runs` runs of `words` adjacent words.

    Blocks are dealt in turn to `ports` ports, counted from `port`, which work side by side.
    On one port, each run waits for the one before and pays the memory's latency.
    """

    unit: str
    direction: Direction
    words: Number
    word_bytes: int
    runs: Number = 1
    blocks: Number = 1
    port: int = 0
    ports: Number = 1
    # The master's own fixed cost of a run.
    setup_cycles: Number = 0
    # Above 1 if the master takes or offers words slower than the port could.
    cycles_per_word: Number = 1
    # The master's limits; the port's apply if they are lower.
    burst_words: int = 256
    outstanding: int = 16

    @cached_property
    def bytes(self) -> Number:
        return self.blocks * self.word_bytes * self.runs * self.words


class Serial(Node):
    """Steps that run one after another."""

    def __init__(self, *steps: Node) -> None:
        self.children = steps


class Overlap(Node):
    """Stages in lock step: all start together, and the last to finish ends the step."""

    def __init__(self, *stages: Node) -> None:
        self.children = stages


class Repeat(Node):
    """A body that runs `count` times, which may be none."""

    def __init__(self, count: Number, body: Node) -> None:
        self.count = count
        self.body = body
        self.children = (body,)

    def counted_children(self) -> Iterator[tuple[Number, Node]]:
        yield self.count, self.body


NOTHING = Serial()
