"""An ONNX graph's nodes: their order, their number and where they are from."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from onnx import GraphProto, NodeProto

from dse.files.errors import InputError

MAX_NODES = 100_000
STANDARD_DOMAINS = ("", "ai.onnx")
CHANNELS_LAST_DOMAIN = "qonnx.custom_op.channels_last"
_DOMAINS = (
    *(*STANDARD_DOMAINS, "com.microsoft", "onnx.brevitas", "finn.custom_op.general"),
    *("qonnx.custom_op.general", CHANNELS_LAST_DOMAIN),
)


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


def check_domains(nodes: Sequence[NodeProto]) -> None:
    if foreign := [node for node in nodes if node.domain not in _DOMAINS]:
        kinds = list(dict.fromkeys(node.op_type for node in foreign))[:10]
        raise InputError(
            f"node {label(foreign[0])!r} is from {foreign[0].domain!r}, whose operators are not "
            f"supported: {str(kinds)[1:-1]}. Give the model from before it was compiled."
        )
