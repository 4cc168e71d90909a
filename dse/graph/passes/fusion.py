"""Passes that do a layer's work on the way into or out of another layer."""

import re
from collections.abc import Sequence

from dse.graph import Graph, Layer, Op, Task, Window
from dse.graph.layer import QUANTIZERS
from dse.graph.passes.marks import marked

# The chains that one pass over memory can do, spelt with the letters of `_letter`.
_CHAINS = re.compile(r"CB*A?(RA?|P)?|[BRPH]A?")
# Far more than any export needs; it keeps the passes linear in the number of layers.
_LONGEST_CHAIN = 24
_LETTERS = {
    **dict.fromkeys((Op.CONV, Op.CONV_TRANSPOSE, Op.DENSE), "C"),
    **dict.fromkeys((Op.ADD, Op.MULTIPLY, Op.MAX_POOL, Op.AVG_POOL), "H"),
    **dict.fromkeys(QUANTIZERS, ""),
    Op.BATCH_NORM: "B",
    Op.ACTIVATION: "A",
}


def fold_batch_norms(graph: Graph, channel_multiple: int = 1) -> Graph:
    return _fuse(graph, Op.BATCH_NORM)


def fuse_activations(graph: Graph, channel_multiple: int = 1) -> Graph:
    """A quantiser that did not cancel is a function of one value too."""
    return _fuse(graph, Op.ACTIVATION, *QUANTIZERS)


def fuse_residuals(graph: Graph, channel_multiple: int = 1) -> Graph:
    return _fuse(graph, Op.ADD)


def fuse_pools(graph: Graph, channel_multiple: int = 1) -> Graph:
    return _fuse(graph, Op.MAX_POOL)


def spelling(chain: Sequence[Layer]) -> str:
    return "".join(map(_letter, chain))


def _letter(layer: Layer) -> str:
    """R is a residual add, P a halving max pool, and H any other layer that can only lead."""
    if layer.op is Op.ADD and layer.input_shapes == (layer.output_shape,) * 2:
        return "R"
    channels, height, width = layer.output_shape
    halves = layer.input_shape == (channels, 2 * height, 2 * width)
    if layer.op is Op.MAX_POOL and halves and layer.window == Window((2, 2), (2, 2)):
        return "P"
    return _LETTERS.get(layer.op, "?")


def _is_one_task(chain: Sequence[Layer]) -> bool:
    return len(chain) <= _LONGEST_CHAIN and bool(_CHAINS.fullmatch(spelling(chain)))


def _fuse(graph: Graph, *ops: Op) -> Graph:
    """Append each task led by one of `ops` to the task that feeds it, where the chain allows."""
    position = {layer.name: index for index, layer in enumerate(graph.layers)}
    private = {name for name, readers in graph.readers.items() if len(readers) == 1}
    private -= set(graph.outputs)
    chains: dict[str, Sequence[Layer]] = {}  # by the name of the last layer
    for task in graph.tasks:
        chain = task.layers
        if task.layer.op in ops and not task.layer.in_place:
            # Of two branches, the later takes the add, so that the other is not kept waiting.
            for source in sorted(task.layer.inputs, key=position.__getitem__, reverse=True):
                feeders = _feeders(chains, private, source)
                joined = (*(layer for end in feeders for layer in chains[end]), *chain)
                if feeders and _is_one_task(joined):
                    chain = joined
                    for end in feeders:
                        del chains[end]
                    break
        chains[chain[-1].name] = chain
    heads = {layer.name: head.name for head, *fused in chains.values() for layer in fused}
    return marked(graph, "fused_into", heads)


def _feeders(chains: dict[str, Sequence[Layer]], private: set[str], name: str) -> list[str]:
    """Return the ends of the task behind `name` and of the quantisers between, if private."""
    ends = []
    for _ in range(_LONGEST_CHAIN):
        if name not in chains or name not in private:
            break
        ends.append(name)
        head = chains[name][0]
        if head.op not in QUANTIZERS:
            return ends[::-1]
        name = head.inputs[0]
    return []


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
