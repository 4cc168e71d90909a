"""The layers between a network's last trained layers and its outputs, which can run on probes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Self, TypeAlias

import numpy as np

from dse.graph import Graph, Layer, Op, Parameters, Terminal
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array
from dse.graph.layer import QUANTIZERS, WEIGHTED

# One frame's C x H x W values, by the names of their layers.
Arrays: TypeAlias = Mapping[str, Array]

POINTWISE = (Op.ADD, Op.MULTIPLY, Op.ELEMENTWISE, Op.ACTIVATION, Op.BATCH_NORM, Op.NORMALIZE)
# What a layer computes, without the marks of passes.
_definition = attrgetter(
    *("name", "op", "inputs", "output_shape", "window", "groups", "function", "coefficients"),
    *("first_channel", "view", "pixels", "parameters"),
)


@dataclass(frozen=True)
class Tail:
    """Two are equal if they compute the same, so a search probes it once for all of its designs."""

    # The layers that give the raw maps, and those that follow them.
    sources: tuple[Layer, ...] = field(compare=False)
    layers: tuple[Layer, ...] = field(compare=False)
    identity: tuple[object, ...]

    @classmethod
    def of(cls, graph: Graph, outputs: Iterable[Terminal]) -> Self:
        wanted, sources, layers = {output.layer for output in outputs}, [], []
        for layer in reversed(graph.layers):
            if layer.name in wanted and _is_raw_map(graph, layer):
                sources.append(layer)
            elif layer.name in wanted:
                layers.append(layer)
                wanted.update(layer.inputs)
        identity = *((x.name, x.output_shape) for x in sources), *map(_definition, layers)
        return cls(tuple(sources[::-1]), tuple(layers[::-1]), identity)

    @cached_property
    def parameters(self) -> dict[str, Parameters]:
        return {layer.name: _constants(layer) for layer in self.layers}

    def run(self, maps: Arrays) -> Arrays:
        """Return what each layer makes of these raw maps, with no quantiser's rounding."""
        values = dict(maps)
        for layer in self.layers:
            inputs = [values[name] for name in layer.inputs]
            if layer.op in QUANTIZERS:
                values[layer.name] = inputs[0]
            else:
                values[layer.name] = run_layer(layer, inputs, self.parameters[layer.name])
        return values


def origin(graph: Graph, name: str) -> Layer:
    """Return the layer that computed these values, before any rounding or reordering."""
    layer = graph[name]
    while layer.op in QUANTIZERS or (layer.op is Op.REARRANGE and len(layer.inputs) == 1):
        layer = graph[layer.inputs[0]]
    return layer


def _is_raw_map(graph: Graph, layer: Layer) -> bool:
    """The layer that weighs a distribution's bins belongs to the tail."""
    while layer.op in (Op.BATCH_NORM, *QUANTIZERS):
        layer = graph[layer.inputs[0]]
    if layer.op in WEIGHTED:
        return origin(graph, layer.inputs[0]).function != "softmax"
    return layer.op is Op.INPUT


def _constants(layer: Layer) -> Parameters:
    """A file that leaves its weights out may lack these too. Any usual value shows the form."""
    if layer.parameters:
        return layer.parameters()
    if layer.op in WEIGHTED:
        weights = np.arange(float(layer.weights)).reshape(layer.output_shape.channels, -1)
        return {"weights": weights if layer.op is Op.DENSE else weights[..., None, None]}
    usual = np.array(math.pi)
    return {"constant": usual, "scale": usual} if layer.op in POINTWISE else {}
