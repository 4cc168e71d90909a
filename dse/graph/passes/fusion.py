"""Passes that do a layer's work on the way into or out of another layer."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

from dse.graph import Graph, Layer, Op, Task, Window
from dse.graph.graph import marked
from dse.graph.layer import ADDITIONS, PRODUCTS, QUANTIZERS, WEIGHTED


class Role(Enum):
    """What a layer can be in a chain."""

    WEIGHTED = auto()
    ON_TOKENS = auto()  # a product, a norm over channels or a gather
    RESAMPLE = auto()
    BATCH_NORM = auto()
    ACTIVATION = auto()
    RESIDUAL = auto()  # a sum or a product of two maps of one shape, of which one may be constant
    HALVING_POOL = auto()  # a 2 x 2 max pool
    LEADER = auto()  # any other add, multiplication or pool, which can only come first
    OTHER = auto()


# One pass over memory does the first role of a row, then any of the others in their order.
# Only batch norms may repeat, and a quantiser may stand anywhere but before one.
CHAINS = (
    (Role.WEIGHTED, Role.BATCH_NORM, Role.ACTIVATION, Role.RESIDUAL, Role.ACTIVATION),
    (Role.WEIGHTED, Role.BATCH_NORM, Role.ACTIVATION, Role.HALVING_POOL),
    (Role.ON_TOKENS, Role.BATCH_NORM, Role.ACTIVATION, Role.RESIDUAL, Role.ACTIVATION),
    (Role.RESAMPLE, Role.ACTIVATION, Role.RESIDUAL, Role.ACTIVATION),
    (Role.BATCH_NORM, Role.ACTIVATION),
    (Role.RESIDUAL, Role.ACTIVATION),
    (Role.HALVING_POOL, Role.ACTIVATION),
    (Role.LEADER, Role.ACTIVATION),
    (Role.ACTIVATION,),
    (Role.OTHER,),
)
# Far more than any export needs; it keeps the passes linear in the number of layers.
_LONGEST_CHAIN = 24
_ROLES = {
    **dict.fromkeys(WEIGHTED, Role.WEIGHTED),
    **dict.fromkeys((Op.ADD, Op.MULTIPLY, Op.MAX_POOL, Op.AVG_POOL), Role.LEADER),
    **dict.fromkeys((*PRODUCTS, Op.CHANNEL_NORM, Op.GATHER), Role.ON_TOKENS),
    **dict.fromkeys((Op.ADD_CONSTANT, Op.MULTIPLY_MAPS), Role.RESIDUAL),
    Op.RESAMPLE: Role.RESAMPLE,
    Op.BATCH_NORM: Role.BATCH_NORM,
    Op.ACTIVATION: Role.ACTIVATION,
}


def fold_batch_norms(graph: Graph, channel_multiple: int = 1) -> Graph:
    return _fuse(graph, Op.BATCH_NORM)


def fuse_activations(graph: Graph, channel_multiple: int = 1) -> Graph:
    """A quantiser is a function of one value too."""
    return _fuse(graph, Op.ACTIVATION, *QUANTIZERS)


def fuse_residuals(graph: Graph, channel_multiple: int = 1) -> Graph:
    return _fuse(graph, *ADDITIONS)


def fuse_pools(graph: Graph, channel_multiple: int = 1) -> Graph:
    return _fuse(graph, Op.MAX_POOL)


def role(layer: Layer) -> Role:
    if layer.op is Op.ADD and layer.input_shapes == (layer.output_shape,) * 2:
        return Role.RESIDUAL
    channels, height, width = layer.output_shape
    halves = layer.input_shape == (channels, 2 * height, 2 * width)
    if layer.op is Op.MAX_POOL and halves and layer.window == Window((2, 2), (2, 2)):
        return Role.HALVING_POOL
    return _ROLES.get(layer.op, Role.OTHER)


def _is_one_task(chain: Sequence[Layer]) -> bool:
    head, *rest = working = [layer for layer in chain if not layer.in_place]
    if len(chain) > _LONGEST_CHAIN or any(layer.on_host for layer in chain):
        return False
    if any((a.op, b.op) == (Op.QUANTIZE, Op.BATCH_NORM) for a, b in pairwise(working)):
        return False
    if head.op in PRODUCTS and not all(map(_suits_product, rest)):
        return False
    # A layer that may yet become a view takes only a quantiser that changes its values.
    if role(head) is Role.OTHER and not rest:
        return False
    roles = [role(head), *(role(layer) for layer in rest if layer.op not in QUANTIZERS)]
    roles[1:] = [b for a, b in pairwise(roles) if not a is b is Role.BATCH_NORM]
    if any(a is b is Role.ACTIVATION for a, b in pairwise(roles)):
        return False
    return any(roles[0] is row[0] and _is_in_order(roles, row) for row in CHAINS)


def _suits_product(layer: Layer) -> bool:
    """A product reads two maps already, and has no stored weights to hold a gain's sign."""
    if layer.op is Op.BATCH_NORM:
        return bool(layer.coefficients) and layer.coefficients[0] > 0
    return layer.op not in (Op.ADD, Op.MULTIPLY_MAPS)


def _is_in_order(roles: Sequence[Role], row: Sequence[Role]) -> bool:
    remaining = iter(row)
    return all(each in remaining for each in roles)


def _fuse(graph: Graph, *ops: Op) -> Graph:
    """Append each task led by one of `ops` to the task that feeds it, where the chain allows."""
    position = {layer.name: index for index, layer in enumerate(graph.layers)}
    private = {name for name, readers in graph.readers.items() if len(readers) == 1}
    private -= set(graph.outputs)
    chains: dict[str, Sequence[Layer]] = {}  # by the name of the last layer
    for task in graph.tasks:
        chain = task.layers
        # Of two branches, the later takes the add, so that the other is not kept waiting.
        sources = sorted(task.layer.inputs, key=position.__getitem__, reverse=True)
        for source in sources if task.layer.op in ops else ():
            before = chains.get(source) if source in private else None
            if before and not before[0].in_place and _is_one_task((*before, *chain)):
                chain = (*chains.pop(source), *chain)
                break
        chains[chain[-1].name] = chain
    heads = {layer.name: head.name for head, *fused in chains.values() for layer in fused}
    return marked(graph, "fused_into", heads)


_CONVOLUTIONS = (Op.CONV, Op.CONV_TRANSPOSE)


def fuse_crops(graph: Graph, channel_multiple: int = 1) -> Graph:
    """A convolution makes only the part of its map that a crop keeps."""
    heads = {
        crop.name: task.layer.name
        for task in filter(_ends_plainly, graph.tasks)
        if (crop := _only_reader(graph, task.layers[-1]))
        and crop.function == "crop"
        and _stands_alone(graph, crop)
    }
    return marked(graph, "fused_into", heads)


def _stands_alone(graph: Graph, layer: Layer) -> bool:
    """Whether a layer is the accelerator's, and is a task by itself."""
    is_joined = any(after.fused_into == layer.name for after in graph.readers[layer.name])
    return not (is_joined or layer.fused_into or layer.on_host)


def _ends_plainly(task: Task) -> bool:
    """Whether this is a convolution with nothing after it but functions of one value."""
    ends = (layer.op in (Op.BATCH_NORM, Op.ACTIVATION, *QUANTIZERS) for layer in task.fused)
    return task.layer.op in _CONVOLUTIONS and all(ends)


def _only_reader(graph: Graph, layer: Layer) -> Layer | None:
    readers = graph.readers[layer.name]
    is_private = len(readers) == 1 and not graph.is_output(layer.name)
    return readers[0] if is_private and not (layer.on_host or readers[0].on_host) else None
