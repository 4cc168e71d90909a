"""Sums over a schedule."""

from dse.schedule.arithmetic import Number, total
from dse.schedule.nodes import Direction, Node, Repeat, Serial, Transfer


def leaves(node: Node) -> dict[Node, Number]:
    """Return every leaf of the tree, with the number of times that it runs."""
    if not (node.children or isinstance(node, Serial)):
        return {node: 1}
    counts: dict[Node, Number] = {}
    for repeats, child in node.counted_children():
        for leaf, count in leaves(child).items():
            counts[leaf] = counts.get(leaf, 0) + repeats * count
    return counts


def moved_bytes(node: Node, direction: Direction | None = None) -> Number:
    """Return the traffic to external memory, in one direction or in both."""
    return _bytes_within(node, direction, {})


def _bytes_within(node: Node, direction: Direction | None, known: dict[Node, Number]) -> Number:
    if isinstance(node, Transfer):
        return node.bytes if direction in (None, node.direction) else 0
    if isinstance(node, Repeat):
        return node.count * _bytes_within(node.body, direction, known)
    if node not in known:
        movers = (child for child in node.children if child.uses_memory)
        known[node] = total(_bytes_within(child, direction, known) for child in movers)
    return known[node]
