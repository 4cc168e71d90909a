"""Layers in the order in which they can run, and the tasks that they form."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, wraps
from typing import Any, TypeAlias, TypeVar, cast

from dse.graph.layer import MOVE, Layer, Op, Shape
from dse.graph.terminals import Terminal

# A model's name or path, its input shape, and the outputs if it is cut.
Source: TypeAlias = tuple[str, str | None] | tuple[str, str | None, tuple[str, ...]]


class Precision(StrEnum):
    INT8 = "int8"
    INT16 = "int16"
    FP32 = "fp32"

    @property
    def bits(self) -> int:
        return {"int8": 8, "int16": 16, "fp32": 32}[self]

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @classmethod
    def _missing_(cls, value: object) -> "Precision | None":
        return cls.__members__.get(str(value).strip().upper())


@dataclass(frozen=True)
class Task:
    """One pass over memory: a layer, and the chain of layers fused into it."""

    layer: Layer
    fused: tuple[Layer, ...] = ()
    # The names of those among them that are outputs of the graph.
    outputs: tuple[str, ...] = ()
    # The maps that the caller supplies to it or takes from it: the frame, and the results.
    io_shapes: tuple[Shape, ...] = ()

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.layer, *self.fused)

    @property
    def output_shape(self) -> Shape:
        return self.layers[-1].output_shape

    def find(self, *ops: Op) -> Layer | None:
        """Return the first fused layer with one of these operators."""
        return next((layer for layer in self.fused if layer.op in ops), None)

    @cached_property
    def signature(self) -> str:
        """Equal for tasks that cost the same. It is text because text keeps its hash."""
        return "".join([repr(self.io_shapes), *(layer.signature for layer in self.layers)])


@dataclass(frozen=True)
class Graph:
    """A network or filter. Every layer, `Op.INPUT` ones included, comes after those it reads."""

    name: str
    layers: tuple[Layer, ...]
    outputs: tuple[str, ...]
    # What the file is quantised to, rounded up; None for a float model.
    precision: Precision | None = None
    # The first input as the file writes it, where the layers hold its axes in another order.
    written_input: Shape | None = None
    # The arguments with which `load_model` reads it again, where they are known to give this graph.
    source: Source | None = field(default=None, compare=False)
    # The inputs and the outputs, from a file that has its own names, shapes or order for them.
    terminals: tuple[tuple[Terminal, ...], tuple[Terminal, ...]] | None = None

    @property
    def input_terminals(self) -> tuple[Terminal, ...]:
        """The file's inputs in its order, without any that no output depends on."""
        if self.terminals:
            return self.terminals[0]
        return tuple(Terminal.of(layer) for layer in self.layers if layer.op is Op.INPUT)

    @property
    def output_terminals(self) -> tuple[Terminal, ...]:
        """The file's outputs in its order. `outputs` names the layers behind them, each once."""
        if self.terminals:
            return self.terminals[1]
        return tuple(Terminal.of(self[name]) for name in self.outputs)

    @property
    def notes(self) -> list[str]:
        notes = [
            f"The input '{each.name}' is a batch of {each.batch:,}. All figures are for one frame."
            for each in self.input_terminals
            if each.batch > 1
        ]
        if any(self[name].function == "select" for name in self.outputs):
            notes.append("The file ends by picking values. The outputs are what it picks from.")
        return notes

    def __getitem__(self, name: str) -> Layer:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.layers}

    def is_output(self, name: str) -> bool:
        return name in self._output_names

    @cached_property
    def _output_names(self) -> frozenset[str]:
        return frozenset(self.outputs)

    @cached_property
    def readers(self) -> dict[str, list[Layer]]:
        """The layers that read each layer's output."""
        readers: dict[str, list[Layer]] = {layer.name: [] for layer in self.layers}
        for layer in self.layers:
            for name in layer.inputs:
                readers[name].append(layer)
        return readers

    def upstream_of(self, *ops: Op) -> set[str]:
        """Return the layers whose values reach a layer with one of these operators."""
        found: set[str] = set()
        for layer in reversed(self.layers):
            if (layer.op in ops and layer.function != MOVE) or layer.name in found:
                found.update(layer.inputs)
        return found

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """The work in order. A task runs where its last layer stood, when every input is ready."""
        chains: dict[str, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            if layer.op is not Op.INPUT:
                head = layer.fused_into or layer.name
                chains[head] = [*chains.pop(head, []), layer]
        # In a SCALE-Sim topology each layer has an input of its own, so no frame is handed over.
        has_frame = len(self.layers) - sum(map(len, chains.values())) < max(2, len(chains))
        # A detector's decoding comes last, so that its raw maps outlive the frame.
        ordered = sorted(chains.values(), key=lambda chain: bool(chain[0].heads))
        outputs = [tuple(x.name for x in chain if self.is_output(x.name)) for chain in ordered]
        # A task that is done in place costs nothing, so the nearest other one takes its maps.
        taker = next((at for at, chain in enumerate(ordered) if not chain[0].in_place), 0)
        maps = defaultdict(list, {taker: [x.output_shape for x in self.layers if not x.inputs]})
        for at, chain in enumerate(ordered):
            taker = taker if chain[0].in_place else at
            maps[taker] += (self[name].output_shape for name in outputs[at])
        return tuple(
            Task(chain[0], tuple(chain[1:]), outputs[at], tuple(maps[at]) * has_frame)
            for at, chain in enumerate(ordered)
        )

    @cached_property
    def distinct_tasks(self) -> dict[str, Task]:
        """One task for each signature, so that what costs the same is costed once."""
        return {task.signature: task for task in self.tasks}

    @property
    def input_shape(self) -> Shape:
        return next(layer.output_shape for layer in self.layers if layer.op is Op.INPUT)

    @property
    def output_shapes(self) -> list[Shape]:
        return [self[name].output_shape for name in self.outputs]

    @cached_property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @cached_property
    def weights(self) -> int:
        return sum(layer.weights for layer in self.layers)


def marked(graph: Graph, field: str, values: Mapping[str, Any]) -> Graph:
    """Set one field of the layers that `values` names."""
    changes = {name: new for name, new in values.items() if new != getattr(graph[name], field)}
    if not changes:
        return graph
    layers = tuple(
        replace(layer, **{field: changes[layer.name]}) if layer.name in changes else layer
        for layer in graph.layers
    )
    return replace(graph, layers=layers)


Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(function: Function) -> Function:
    """Keep results on the first argument, so that they, and a model's weights, go when it does."""

    name, missing = f"{function.__module__}.{function.__qualname__}", object()

    @wraps(function)
    def lookup(owner: object, *arguments: object) -> Any:
        if (results := owner.__dict__.get(name)) is None:
            results = owner.__dict__[name] = {}
        if (found := results.get(arguments, missing)) is missing:
            found = results[arguments] = function(owner, *arguments)
        return found

    return cast(Function, lookup)
