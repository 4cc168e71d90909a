"""The nodes of a schedule. Any `Number` in them may be an array, with one entry a design.

A leaf's `unit` names the piece of hardware at work, such as "input", "weights", "compute" or
"store". Reports use it to say what bounds a layer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import ClassVar, Literal, TypeAlias

from dse.hardware.arithmetic import Number, times, total

Direction: TypeAlias = Literal["read", "write"]


class Node:
    """Something that takes time. Nodes are never changed, so a tree may hold one many times."""

    children: tuple["Node", ...] = ()
    # The children that use the memory.
    masters: Sequence["Node"] = ()
    uses_memory = False
    is_shared = False

    def __init__(self, *children: "Node") -> None:
        self.children = children
        try:
            self.masters = [child for child in children if child.uses_memory]
        except AttributeError as error:
            kind = type(error.obj).__name__
            raise TypeError(f"a schedule holds nodes of dse.schedule, not a {kind}") from None
        self.uses_memory = bool(self.masters)

    def counted_children(self) -> Iterator[tuple[Number, "Node"]]:
        """Yield each child with the number of times that it runs."""
        return ((1, child) for child in self.children)


@dataclass(eq=False)
class Wait(Node):
    """Cycles in control states."""

    cycles: Number
    unit: str = "control"


@dataclass(eq=False)
class HostStep(Node):
    """Time on the processor between the fabric's steps, such as starting the next one."""

    time_us: Number
    unit: ClassVar[str] = "host"


@dataclass(eq=False)
class Loop(Node):
    """A pipelined loop, which starts a trip every `ii` cycles and takes `depth` for each."""

    unit: str
    trips: Number
    ii: Number = 1
    depth: Number = 1

    @property
    def cycles(self) -> Number:
        return total([times(self.ii, self.trips), self.depth - self.ii])


@dataclass(eq=False)
class Transfer(Node):
    """Data to or from external memory: `blocks` blocks of `bursts` bursts of `words` words.

    Blocks are dealt in turn to `ports` ports, counted from `port`, which work side by side.
    A word may be narrower or wider than the port. Each burst pays the memory's latency.
    """

    unit: str
    direction: Direction
    words: Number
    word_bytes: int
    bursts: Number = 1
    blocks: Number = 1
    port: int = 0
    ports: Number = 1
    # The master's own fixed cost of a burst.
    setup_cycles: Number = 0
    # Above 1 if the master takes or offers words slower than the port could.
    cycles_per_word: Number = 1
    # The master cuts a burst into AXI requests of at most `burst_words`, and keeps `outstanding`
    # of them in flight. The port's limits apply if they are lower.
    burst_words: int = 256
    outstanding: int = 16
    _: KW_ONLY
    # A burst is requested without waiting for the one before, as a DMA moves a 2-D block.
    queued: bool = False
    # From one word of a burst to the next in memory, in words. Above 1, each is its own request.
    stride: int = 1
    # An HLS loop for which the tool makes no burst. It stalls until each word is answered.
    word_by_word: bool = False
    runs: InitVar[Number | None] = None  # Accepted for `bursts`.

    uses_memory = True

    def __post_init__(self, runs: Number | None) -> None:
        if runs is not None:
            self.bursts = runs
        self.bytes: Number = times(self.bursts, self.blocks * self.word_bytes) * self.words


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
NOTHING.is_shared = True


@dataclass(eq=False)
class Exchange(Node):
    """Buffers that cross the platform's link, both ways at once if the link can do that."""

    to_card_bytes: tuple[Number, ...] = ()
    to_host_bytes: tuple[Number, ...] = ()
    unit: str = "link"


Place: TypeAlias = Literal["fabric", "host", "fused", "in place"]


@dataclass(frozen=True)
class Work:
    runs_on: Place
    fabric: Node = NOTHING
    host_ms: Number = 0.0
    host_read_bytes: Number = 0
    host_write_bytes: Number = 0
    # The host's share runs beside later tasks, and only the end of the frame waits for it.
    host_in_background: bool = False
    # Useful multiplications on the array; None if they are the layer's MACs.
    multiplies: Number | None = None
    # The fabric's schedule among the host's calls and copies. What it adds is the host's time.
    hosted: Node | None = None
    # If the task before may do part of it: how `fabric` opens, and how it would open then.
    opening: tuple[Node, ...] = ()
    # The end of `fabric`, beside which that part of the next task may run.
    closing: Node = NOTHING

    @property
    def whole(self) -> Node:
        return self.hosted or self.fabric


def leaves(node: Node) -> dict[Node, Number]:
    """Return every leaf of the tree, with the number of times that it runs."""
    if not (node.children or isinstance(node, Serial)):
        return {node: 1}
    counts: dict[Node, Number] = {}
    for repeats, child in node.counted_children():
        for leaf, count in leaves(child).items():
            counts[leaf] = counts.get(leaf, 0) + repeats * count
    return counts


def moved_bytes(
    node: Node, direction: Direction | None = None, known: dict[Node, Number] | None = None
) -> Number:
    """Return the traffic to external memory, in one direction or in both.

    `known` keeps that of each node from one call to the next.
    """
    if isinstance(node, Transfer):
        return node.bytes if direction in (None, node.direction) else 0
    known = {} if known is None else known
    if isinstance(node, Repeat):
        return times(node.count, moved_bytes(node.body, direction, known))
    if (found := known.get(node)) is None:
        found = known[node] = total([moved_bytes(x, direction, known) for x in node.masters])
    return found
