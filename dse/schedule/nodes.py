"""The nodes of a schedule. Any `Number` in them may be an array, with one entry a design.

A leaf's `unit` names the piece of hardware at work, such as "input", "weights", "compute" or
"store". Reports use it to say what bounds a layer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from dse.schedule.arithmetic import Number

Direction: TypeAlias = Literal["read", "write"]


class Node:
    """Something that takes time. Nodes are never changed, so a tree may hold one many times."""

    children: tuple["Node", ...] = ()
    uses_memory = False

    def __init__(self, *children: "Node") -> None:
        self.children = children
        for child in children:
            if not isinstance(child, Node):
                kind = type(child).__name__
                raise TypeError(f"a schedule holds nodes of dse.schedule, not a {kind}")
            self.uses_memory |= child.uses_memory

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

    uses_memory = True

    def __post_init__(self) -> None:
        self.bytes: Number = self.blocks * self.word_bytes * self.runs * self.words


class Serial(Node):
    """Steps that run one after another."""


class Overlap(Node):
    """Stages in lock step: all start together, and the last to finish ends the step."""


class Repeat(Node):
    """A body that runs `count` times, which may be none."""

    def __init__(self, count: Number, body: Node) -> None:
        super().__init__(body)
        self.count = count
        self.body = body

    def counted_children(self) -> Iterator[tuple[Number, Node]]:
        yield self.count, self.body


NOTHING = Serial()
