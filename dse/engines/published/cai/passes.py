"""The layers that this accelerator does in one pass over memory, and their order."""

from dataclasses import replace

from dse.graph import Graph, Layer, Op, Task
from dse.graph.passes.marks import marked

_POOLS = (Op.MAX_POOL, Op.AVG_POOL)


def chain_on_chip(graph: Graph) -> Graph:
    """Pool a map as it is made, and hand upsampled and scaled maps straight to their reader."""
    heads = {layer.name: task.layer.name for task in graph.tasks for layer in task.layers}
    tasks = {task.layer.name: task for task in graph.tasks}
    moved: dict[str, str] = {}
    for task in graph.tasks:
        head = moved.get(task.layer.name, task.layer.name)
        for follower in _followers(graph, task):
            if heads[follower.name] == follower.name:
                moved |= {layer.name: head for layer in tasks[follower.name].layers}
    return marked(graph, "fused_into", moved)


def _followers(graph: Graph, task: Task) -> list[Layer]:
    readers = graph.readers[task.layers[-1].name]
    if task.layer.op is Op.CONV:
        return [layer for layer in readers if layer.op in _POOLS][:1]
    if task.layer.op is Op.CONV_TRANSPOSE or task.layer.is_gate:
        return _path_to_convolution(graph, task.layers[-1])
    return []


def _path_to_convolution(graph: Graph, layer: Layer) -> list[Layer]:
    """Return the crops and joins that lead to a map's only reader, with that convolution."""
    path: list[Layer] = []
    while len(graph.readers[layer.name]) == 1 and layer.name not in graph.outputs:
        path.append(layer := graph.readers[layer.name][0])
        if layer.op is Op.CONV:
            return path
        if layer.op is not Op.CONCAT and layer.function != "crop":
            break
    return []


def join_predictors(graph: Graph) -> Graph:
    """Make one task of each head's decoding, its last convolutions and their depthwise ones."""
    ending_in = {task.layers[-1].name: task for task in graph.tasks}

    def feeders(layer: Layer) -> list[Task]:
        private = (name for name in layer.inputs if len(graph.readers[name]) == 1)
        tasks = (ending_in[name] for name in private if name in ending_in)
        return [task for task in tasks if task.layer.op is Op.CONV]

    moved: dict[str, str] = {}
    for decode in (layer for layer in graph.layers if layer.op is Op.DETECT):
        last = feeders(decode)
        spatial = [task for end in last for task in feeders(end.layer) if task.layer.is_depthwise]
        names = {decode.name} | {layer.name for task in last + spatial for layer in task.layers}
        head, *rest = (layer.name for layer in graph.layers if layer.name in names)
        moved |= dict.fromkeys(rest, head)
    return marked(graph, "fused_into", moved)


def outputs_first(graph: Graph) -> Graph:
    """Finish each output before starting what only later ones need, so that the host can begin."""
    first_need = {name: index for index, name in enumerate(graph.outputs)}
    for layer in reversed(graph.layers):
        own = first_need.get(layer.name, len(graph.outputs))
        first_need[layer.name] = min(
            [own, *(first_need[r.name] for r in graph.readers[layer.name])]
        )
    layers = sorted(graph.layers, key=lambda layer: first_need[layer.name])
    return replace(graph, layers=tuple(layers))
