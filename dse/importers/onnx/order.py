"""The order of an ONNX graph's nodes, and of its input's axes."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from onnx import GraphProto, NodeProto

from dse.files.errors import InputError
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST

MAX_NODES = 100_000
_NEED_CHANNELS_FIRST = ("Conv", "Pool", "BatchNormalization", "SpaceToDepth")


def label(node: NodeProto) -> str:
    return str(node.name or next(iter(node.output), "") or node.op_type)


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise InputError(f"it has more than {MAX_NODES:,} nodes. Export a part of the model.")


def nested(node: NodeProto) -> Iterator[NodeProto]:
    """Yield a node and then those of its subgraphs."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from nested(inner)


def reads(node: NodeProto) -> list[str]:
    return [name for each in nested(node) for name in each.input]


def in_running_order(graph: GraphProto) -> list[NodeProto]:
    """Return the nodes in the file's order, except that each follows those it reads."""
    nodes = list(graph.node)
    check_node_count(len(nodes))
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    sorter = TopologicalSorter(
        {at: [makers[n] for n in reads(node) if n in makers] for at, node in enumerate(nodes)}
    )
    try:
        sorter.prepare()
    except CycleError as error:
        name = label(nodes[error.args[1][0]])
        raise InputError(f"node {name!r} depends on its own output. Remove the cycle.") from error
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for at in sorter.get_ready():
            heappush(ready, at)
        at = heappop(ready)
        ordered.append(nodes[at])
        sorter.done(at)
    return ordered


def is_channels_last(name: str, dims: Sequence[int | None], nodes: Sequence[NodeProto]) -> bool:
    """Whether an input is NHWC, to judge by the first node that cares about its axes."""
    reached = {name}
    for node in nodes:
        if node.op_type == "Shape" or reached.isdisjoint(node.input):
            continue
        if node.op_type == "Transpose":
            return any(tuple(each.ints) == TO_CHANNELS_FIRST for each in node.attribute)
        if any(word in node.op_type for word in _NEED_CHANNELS_FIRST):
            return False
        if node.op_type in ("Reshape", "Flatten"):
            break
        reached.update(node.output)
    # Grey and colour images have few channels.
    return len(dims) == 4 and dims[3] in (1, 3) and dims[1] not in (1, 3)
