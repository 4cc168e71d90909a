"""Passes for hardware whose loader and store can do more than move a map."""

from dse.graph import Graph, Layer, Op, Task
from dse.graph.layer import QUANTIZERS
from dse.passes.fusion import spelling
from dse.passes.marks import marked

_CONVOLUTIONS = (Op.CONV, Op.CONV_TRANSPOSE)


def fuse_crops(graph: Graph, channel_multiple: int = 1) -> Graph:
    """A convolution makes only the part of its map that a crop keeps."""
    heads = {
        crop.name: task.layer.name
        for task in filter(_ends_plainly, graph.tasks)
        if (crop := _only_reader(graph, task.layers[-1])) and crop.function == "crop"
    }
    return marked(graph, "fused_into", heads)


def fuse_shared_pools(graph: Graph, channel_multiple: int = 1) -> Graph:
    """The store writes a map that has other uses, then its pool, if the pool reads it first."""
    heads = {
        pool.name: task.layer.name
        for task in filter(_ends_plainly, graph.tasks)
        if not _only_reader(graph, task.layers[-1])
        for pool in graph.readers[task.layers[-1].name][:1]
        if spelling([pool]) == "P" and _stands_alone(graph, pool)
    }
    return marked(marked(graph, "fused_into", heads), "keeps_input", dict.fromkeys(heads, True))


def fuse_gates(graph: Graph, channel_multiple: int = 1) -> Graph:
    """A squeeze-and-excitation gate scales its map as the next convolution loads it."""
    heads = {
        gate.name: reader.name
        for gate in graph.layers
        if gate.is_gate and (reader := _only_reader(graph, gate)) and reader.op is Op.CONV
    }
    return marked(graph, "fused_into", heads)


def _stands_alone(graph: Graph, layer: Layer) -> bool:
    """Whether nothing is fused into a layer, and no quantiser limits its range."""
    readers = graph.readers[layer.name]
    return not any(after.fused_into == layer.name or after.op in QUANTIZERS for after in readers)


def _ends_plainly(task: Task) -> bool:
    """Whether this is a convolution with nothing after it but functions of one value."""
    return task.layer.op in _CONVOLUTIONS and set(spelling(task.fused)) <= set("BA")


def _only_reader(graph: Graph, layer: Layer) -> Layer | None:
    readers = graph.readers[layer.name]
    return readers[0] if len(readers) == 1 and layer.name not in graph.outputs else None
