"""The steps of a frame, on whole tensors: operations of the accelerator, and layers of the host."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from dse.engines.tiled.activations import StoreStage, score_activations, store_stages
from dse.engines.tiled.job import Job, job_for
from dse.graph import Graph, Layer, Op, Task
from dse.graph.levels import known_levels
from dse.graph.memory import find_buffers

# The accelerator copies each input of these into its place.
JOINS = (Op.CONCAT, Op.DETECT)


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
class Operation:
    """One pass of the accelerator over memory. It names tensors by their layers."""

    job: Job
    # The task's layer, and those fused after it.
    layers: tuple[Layer, ...]
    source: str
    # The map, its 2 x 2 max pool, or both. The two have one format.
    targets: tuple[str, ...]
    # The residual, or the vector that scales.
    operand: str | None = None
    # The channels of the target that it writes. A join takes one operation for each input.
    channels: slice = field(default_factory=lambda: slice(None))
    # What the loader does to `source`.
    gate: Gate | None = None

    @property
    def head(self) -> Layer:
        return self.layers[0]

    @property
    def stages(self) -> tuple[StoreStage, StoreStage]:
        return store_stages(self.layers)

    @property
    def reads(self) -> tuple[str, ...]:
        vector = self.gate.vector if self.gate else None
        return tuple(name for name in (self.source, self.operand, vector) if name)


@dataclass(frozen=True)
class Step:
    """A task that the accelerator runs, or with no operations a layer that the host runs."""

    layer: Layer
    operations: tuple[Operation, ...] = ()

    @property
    def targets(self) -> tuple[str, ...]:
        return self.operations[0].targets if self.operations else (self.layer.name,)

    @property
    def reads(self) -> tuple[str, ...]:
        read = tuple(name for operation in self.operations for name in operation.reads)
        return read or self.layer.inputs


@dataclass(frozen=True)
class Lowered:
    """A prepared graph, as the steps of one frame."""

    graph: Graph
    steps: tuple[Step, ...]

    @cached_property
    def operations(self) -> list[Operation]:
        return [operation for step in self.steps for operation in step.operations]

    @cached_property
    def shared_tensors(self) -> set[str]:
        """Those in the accelerator's memory, and so in its numbers. The rest are the host's floats.

        An input that the file rounds is among them, since the driver rounds it.
        """
        touched = {name for each in self.operations for name in (*each.reads, *each.targets)}
        touched |= {name for name in known_levels(self.graph) if self.graph[name].op is Op.INPUT}
        buffers = (buffer.first_channels for buffer in find_buffers(self.graph))
        return {name for names in buffers if not touched.isdisjoint(names) for name in names}


def lower(graph: Graph, lanes: int) -> Lowered:
    """Return the steps of a prepared graph, on hardware whose words hold `lanes` channels."""
    steps = []
    for task in graph.tasks:
        if task.layer.in_place:
            continue
        if job := job_for(task, lanes):
            steps.append(Step(task.layer, _operations(task, job)))
        else:
            steps += map(Step, task.layers)
    return Lowered(graph, tuple(steps))


def _operations(task: Task, job: Job) -> tuple[Operation, ...]:
    head, layers = task.layer, (task.layer, *task.fused)
    if head.op in JOINS:
        ends = [0, *accumulate(shape.channels for shape in head.input_shapes)]
        *copies, last = (
            Operation(call, layers, source, task.written, channels=slice(start, end))
            for call, source, start, end in zip(
                job.calls, head.inputs, ends, ends[1:], strict=False
            )
        )
        return *copies, replace(last, layers=(head, *score_activations(head), *task.fused))
    inner = {layer.name for layer in layers}
    source, operand, *_ = *(name for x in layers for name in x.inputs if name not in inner), None
    if head.is_gate:
        _, source, operand = Gate.of(head)
    gate = Gate.of(*task.on_read) if task.on_read else None
    return (Operation(job, layers, gate.map if gate else source, task.written, operand, gate=gate),)
