"""Ping-pong: stages that work at once on successive items, as HLS builds from one loop body."""

from collections import deque
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from dse.hardware.arithmetic import Number, minimum, total
from dse.schedule.nodes import NOTHING, Node, Overlap, Repeat, Serial, Wait

# A number of equal items, such as full tiles or edge tiles, with the stages that each goes through.
Items: TypeAlias = tuple[Number, Sequence[Node]]


def pipelined(items: Sequence[Items], step_cycles: int = 0) -> Node:
    """Return the schedule with doubled buffers, where each step adds `step_cycles` of control."""
    steps = ping_pong_steps(items)
    busy = _repeats(*((count, _together(step)) for step, count in steps.items()))
    return Serial(busy, Wait(step_cycles * total(steps.values()))) if step_cycles else busy


def in_turn(items: Sequence[Items]) -> Node:
    """Return the schedule with single buffers, where each stage waits for the one before."""
    return _repeats(*((count, Serial(*stages)) for count, stages in items))


def ping_pong_steps(items: Sequence[Items]) -> dict[tuple[Node, ...], Number]:
    """Count the steps in which stage k works on the item that entered k steps before.

    Equal steps are counted together, so the tree grows with the kinds of item, not their number.
    With two stages the counts may be arrays. An entry may then be zero only if its items have the
    same second stage as those before.
    """
    depth = len(items[0][1])
    bubble: Sequence[Node] = (NOTHING,) * depth
    in_flight = deque([bubble] * depth, maxlen=depth)
    steps: dict[tuple[Node, ...], Number] = {}
    for left, stages in (*items, (depth - 1, bubble)):
        if depth > 2 and isinstance(left, np.ndarray):
            raise TypeError("a pipeline of over two stages takes plain counts, not arrays")
        for entered in range(1, depth + 1):
            if not _is_any(left):
                break
            count = left if entered == depth else minimum(left, 1)
            in_flight.appendleft(stages)
            step = tuple(item[stage] for stage, item in enumerate(in_flight))
            steps[step] = steps[step] + count if step in steps else count
            left = left - count
    return steps


def _together(stages: Sequence[Node]) -> Node:
    """Overlap the stages that have work."""
    busy = [stage for stage in stages if stage is not NOTHING]
    return busy[0] if len(busy) == 1 else Overlap(*busy)


def _repeats(*counted: tuple[Number, Node]) -> Node:
    """Repeat each node in turn. One that never runs is left out, so a search need not cost it."""
    return Serial(*(Repeat(count, node) for count, node in counted if _is_any(count)))


def pieces(whole: int, size: int) -> list[tuple[int, int]]:
    """Cut a length into full pieces and an edge piece, and return each kind's count and size."""
    full, edge = divmod(whole, size)
    return [(count, piece) for count, piece in ((full, size), (1, edge)) if count and piece]


def _is_any(count: Number) -> bool:
    """NumPy is slow on a plain number, and this is called for every step of every schedule."""
    return bool(np.count_nonzero(count) if isinstance(count, np.ndarray) else count)
