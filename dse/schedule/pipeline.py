"""A software pipeline: the ping-pong that HLS builds from several calls in one loop body."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import TypeAlias

from dse.schedule.nodes import NOTHING, Node, Overlap, Repeat, Serial, Wait

# A number of equal items, such as full tiles or edge tiles, with the stages that each goes through.
Items: TypeAlias = tuple[int, Sequence[Node]]


def pipelined(items: Sequence[Items], step_cycles: int = 0) -> Node:
    """Return the steps in which stage k works on the item that entered k steps before.

    Equal steps are counted together, so the tree grows with the kinds of item, not their number.
    """
    depth = len(items[0][1])
    bubble: Sequence[Node] = (NOTHING,) * depth
    in_flight = deque([bubble] * depth, maxlen=depth)
    steps: Counter[tuple[Node, ...]] = Counter()
    for count, stages in (*items, (depth - 1, bubble)):
        for entered in range(min(count, depth)):
            in_flight.appendleft(stages)
            step = tuple(item[stage] for stage, item in enumerate(in_flight))
            steps[step] += count - entered if entered == depth - 1 else 1
    busy = (Repeat(count, Overlap(*step)) for step, count in steps.items())
    return Serial(*busy, Wait(step_cycles * steps.total()))


def pieces(whole: int, size: int) -> list[tuple[int, int]]:
    """Cut a length into full pieces and an edge piece, and return each kind's count and size."""
    full, edge = divmod(whole, size)
    return [(count, piece) for count, piece in ((full, size), (1, edge)) if count and piece]
