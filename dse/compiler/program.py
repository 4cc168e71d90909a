"""What the host does in a frame: where each tensor lies, and the steps that fill them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from dse.engines.tiled.activations import score_activations
from dse.engines.tiled.job import Job
from dse.engines.tiled.tiling import Tiling
from dse.graph import Graph, Layer, Op, Shape, Task
from dse.graph.memory import find_buffers
from dse.schedule import Node

# The kernel copies each input of these into its place.
JOINS = (Op.CONCAT, Op.DETECT)


class Tensor(NamedTuple):
    shape: Shape
    # Tensors that in-place layers join share a buffer, and with it one fixed-point format.
    buffer: int
    # One that the kernel never touches stays in the host's own memory, as floats.
    on_host: bool
    # In words of the shared memory, or in floats of the host's.
    address: int


class Gate(NamedTuple):
    """The names of a multiplication, and of the map and the vector that it reads."""

    product: str
    map: str
    vector: str

    @classmethod
    def of(cls, layer: Layer) -> "Gate":
        is_map_first = layer.input_shape == layer.output_shape
        return cls(layer.name, *layer.inputs[:: 1 if is_map_first else -1])


@dataclass(frozen=True, eq=False)
class Call:
    """One run of the kernel. It names tensors by their layers."""

    job: Job
    cut: Tiling[int]
    # The task's layer, those fused after it, and the cancelled quantisers whose clamps follow.
    layers: tuple[Layer, ...]
    source: str
    target: str
    # The residual, or the vector that scales.
    operand: str | None
    # Where a copy starts in its source and in its target.
    source_plane: int = 0
    target_plane: int = 0
    # The map that `target` is the pool of, if it is written too. The two have one format.
    unpooled: str | None = None
    # What the loader does to `source`.
    gate: Gate | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.unpooled, self.target) if self.unpooled else (self.target,)


@dataclass(frozen=True)
class Step:
    """A task that the kernel runs, or a single layer that the host runs."""

    layer: Layer
    target: str
    calls: tuple[Call, ...] = ()
    schedule: Node | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        return self.calls[0].targets if self.calls else (self.target,)


def task_calls(
    graph: Graph, task: Task, cuts: list[tuple[Job, Tiling[int]]], lanes: int
) -> list[Call]:
    head, target = task.layer, task.layers[-1].name
    layers = (head, *task.fused, *clamps_after(graph, target))
    if head.op in JOINS:
        starts = accumulate((job.target.channels for job, _ in cuts), initial=0)
        *copies, last = (
            Call(job, cut, layers, source, target, None, target_plane=start)
            for (job, cut), source, start in zip(cuts, head.inputs, starts, strict=False)
        )
        return [*copies, replace(last, layers=(head, *score_activations(head), *layers[1:]))]
    inner = {layer.name for layer in layers}
    source, operand, *_ = *(name for x in layers for name in x.inputs if name not in inner), None
    if head.is_gate:
        _, source, operand = Gate.of(head)
    gate = Gate.of(*task.on_read) if task.on_read else None
    return [
        Call(
            *cuts[0],
            layers,
            gate.map if gate else source,
            target,
            operand,
            source_plane=head.first_channel // lanes,
            unpooled=task.written[0] if len(task.written) > 1 else None,
            gate=gate,
        )
    ]


def clamps_after(graph: Graph, name: str) -> Iterator[Layer]:
    """Yield the cancelled quantisers that every use of a tensor goes through.

    Exporters drop a ReLU that such a quantiser's range implies, so the range must be kept.
    """
    while len(readers := graph.readers[name]) == 1 and name not in graph.outputs:
        if not (readers[0].in_place and readers[0].op in (Op.QUANTIZE, Op.DEQUANTIZE)):
            return
        yield readers[0]
        name = readers[0].name


def place_tensors(
    graph: Graph, steps: list[Step], word_addresses: dict[str, int]
) -> dict[str, Tensor]:
    touched = {
        name
        for step in steps
        for call in step.calls
        for name in (call.source, call.operand, call.gate and call.gate.vector, *call.targets)
    }
    # The layers inside a chain that the host runs have no buffer in the shared memory.
    inner = [step.target for step in steps if step.target not in word_addresses]
    buffers = [buffer.first_channels for buffer in find_buffers(graph)]
    tensors, floats = {}, 0
    for index, members in enumerate([*buffers, *({name: 0} for name in inner)]):
        on_host, start = touched.isdisjoint(members), floats
        for name, channel in members.items():
            shape = graph[name].output_shape
            address = start + channel * shape.pixels if on_host else word_addresses[name]
            tensors[name] = Tensor(shape, index, on_host, address)
            floats = max(floats, address + shape.size) if on_host else floats
    return {layer.name: tensors[layer.name] for layer in graph.layers if layer.name in tensors}
