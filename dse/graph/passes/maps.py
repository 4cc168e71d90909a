"""The new graph of a rewriting pass, and the cheapest layers that turn a view into a map."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from dse.graph import Graph, Layer, Op, Parameters, Shape
from dse.graph.builder import GraphBuilder
from dse.graph.executor.functions import Array
from dse.graph.layer import HOST_ONLY, PRODUCTS, WEIGHTED
from dse.graph.passes.views import ZERO, Grid, View, counts_to

Loader: TypeAlias = Callable[[], Parameters] | None

_WIRING = ("name", "op", "inputs", "input_shapes", "output_shape")
# A merge of 4 x 4 patches takes this many gathers.
_MOST_GATHERS = 16


class Maps:
    """The layers of the new graph."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self._builder = lanes, GraphBuilder()
        self.layers = self._builder.layers
        # Each layer's place in the order in which they were added.
        self.places: dict[str, int] = {}
        # Helpers are named after the layer that first needs them.
        self.name = ""
        # The host's results, and what follows them up to a layer that multiplies.
        self.hosted: set[str] = set()
        self._made: dict[Hashable, Layer] = {}

    def add(self, name: str, op: Op, inputs: Sequence[Layer], shape: Shape, **others: Any) -> Layer:
        layer = self._builder.add(name, op, inputs, shape, **others)
        self.places[layer.name] = len(self.places)
        follows = op not in (*WEIGHTED, *PRODUCTS) and not self.hosted.isdisjoint(layer.inputs)
        if op in (Op.INPUT, *HOST_ONLY) or follows:
            self.hosted.add(layer.name)
        return layer

    def like(self, old: Layer, inputs: Sequence[Layer], shape: Shape, **changes: Any) -> Layer:
        kept = {x.name: getattr(old, x.name) for x in fields(old) if x.name not in _WIRING}
        kept |= {"name": old.name, "op": old.op}
        return self.add(inputs=inputs, shape=shape, **(kept | changes))

    def scaled(self, source: Layer, gain: float, offset: float = 0, name: str = "") -> Layer:
        shape = source.output_shape
        values = {"scale": np.full(shape.channels, gain), "bias": np.full(shape.channels, offset)}
        others = {"coefficients": (gain, offset), "parameters": partial(dict, values)}
        return self.add(name or f"{source.name}/gain", Op.BATCH_NORM, [source], shape, **others)

    def in_place_of(self, graph: Graph) -> Graph:
        """Return the graph with those of the new layers that its outputs need, and its inputs."""
        needed = {*graph.outputs, *(layer.name for layer in graph.layers if not layer.inputs)}
        for layer in reversed(self.layers.values()):
            if layer.name in needed:
                needed.update(layer.inputs)
        layers = tuple(layer for layer in self.layers.values() if layer.name in needed)
        return graph if layers == graph.layers else replace(graph, layers=layers)

    def named(self, layer: Layer, name: str) -> Layer:
        """Return the same values under an output's name, at no cost."""
        if layer.name == f"{name}/tokens":
            self.layers[name] = replace(self.layers.pop(layer.name), name=name)
            self.places[name] = len(self.places)
            self.hosted |= {name} if layer.name in self.hosted else set()
            return self.layers[name]
        return self.add(name, Op.REARRANGE, [layer], layer.output_shape, function="reshape")

    def source_of(self, layer: Layer) -> Layer:
        return self.layers[layer.inputs[0]]

    def grids(self, matrix: View) -> list[Grid]:
        """Return the blocks of rows that the core gathers, or none if only the host could."""
        if grid := matrix.grid:
            return [grid]
        cuts = [0, *np.flatnonzero(np.diff(matrix.pixel[:, 0])) + 1, len(matrix.pixel)]
        if len(cuts) > _MOST_GATHERS + 1 or any(cut % self.lanes for cut in cuts[:-1]):
            return []
        grids = [matrix.taken(np.arange(*ends)).grid for ends in pairwise(cuts)]
        return list(filter(None, grids)) * all(grids)

    def build(self, matrix: View, sides: tuple[int, ...] | None = None) -> Layer:
        """Return the map whose channels are the rows. By default any height and width will do."""
        source, (rows, columns) = matrix.source, matrix.channel.shape
        grids = self.grids(matrix)
        if not sides:
            is_whole = len(grids) == 1 and counts_to(grids[0].pixels, source.output_shape.pixels)
            sides = source.output_shape[1:] if is_whole else (1, columns)
        shape = Shape(rows, *sides)
        parts = [self.gather(self.select(source, x.channels), x.pixels, sides) for x in grids]
        if len(parts) > 1:
            return self._helper("joined", Op.CONCAT, parts, shape, ())
        if parts:
            return parts[0]
        index = (matrix.channel * source.output_shape.pixels + matrix.pixel).astype(np.int32)
        others = {"function": "transpose", "parameters": lambda: {"index": index.reshape(shape)}}
        return self._helper("reordered", Op.REARRANGE, [source], shape, index.tobytes(), **others)

    def gather(self, source: Layer, pixels: Array, sides: tuple[int, ...]) -> Layer:
        shape = Shape(source.output_shape.channels, *sides)
        if shape == source.output_shape and counts_to(pixels, shape.pixels):
            return source
        if source.op is Op.GATHER:
            return self.gather(self.source_of(source), _picked(source.pixels, pixels, ZERO), sides)
        listed = tuple(pixels.tolist())
        return self._helper("pixels", Op.GATHER, [source], shape, listed, pixels=listed)

    def hoisted(self, layer: Layer) -> Layer:
        """Gather before the dense layer, where queries, keys and values can share that."""
        if layer.op is not Op.GATHER or ZERO in layer.pixels:
            return layer
        chain = [self.source_of(layer)]
        while chain[-1].op in (Op.BATCH_NORM, Op.ACTIVATION):
            chain.append(self.source_of(chain[-1]))
        if (
            chain[-1].op is not Op.DENSE
            or not 1 < len(layer.pixels) <= chain[-1].output_shape.pixels
        ):
            return layer
        sides = layer.output_shape[1:]
        layer = self.gather(self.source_of(chain[-1]), np.array(layer.pixels), sides)
        for old in reversed(chain):
            shape = Shape(old.output_shape.channels, *sides)
            layer = self.like(old, [layer], shape, name=f"{old.name}/gathered")
        return layer

    def select(self, source: Layer, channels: Array) -> Layer:
        """Return these channels. Where it can, the layer that makes them makes only those."""
        count = source.output_shape.channels
        if counts_to(channels, count):
            return source
        shape, key = source.output_shape._replace(channels=len(channels)), channels.tobytes()
        if source.op is Op.SLICE:
            within = _picked(np.arange(count) + source.first_channel, channels, ZERO)
            return self.select(self.source_of(source), within)
        if self._has_rows(source, ZERO in channels):
            if (source.name, key) not in self._made:
                before = self.source_of(source)
                self._made[source.name, key] = self.like(
                    source,
                    [before if source.weights else self.select(before, channels)],
                    shape,
                    name=source.name.partition("/part")[0] + "/part",
                    parameters=_rows(source.parameters, channels),
                )
            return self._made[source.name, key]
        first = int(channels[0])
        if counts_to(channels - first, len(channels)) and not first % self.lanes:
            return self._helper("channels", Op.SLICE, [source], shape, key, first_channel=first)

        def ones() -> Parameters:
            weights = np.equal.outer(channels, np.arange(count)).astype(np.float32)
            return {"weights": weights, "weight_step": np.ones(len(channels), np.float32)}

        return self._helper("channels", Op.DENSE, [source], shape, key, parameters=ones)

    def _has_rows(self, layer: Layer, needs_zeros: bool) -> bool:
        """Whether each channel comes from a row of weights, and meets no other channel since."""
        between = (Op.BATCH_NORM, Op.GATHER, *[Op.ACTIVATION] * (not needs_zeros))
        while layer.op in between:
            layer = self.source_of(layer)
        return layer.op in WEIGHTED and layer.groups == 1

    def _helper(
        self, role: str, op: Op, inputs: list[Layer], shape: Shape, key: Hashable, **others: Any
    ) -> Layer:
        """Two readers share one."""
        key = (op, shape, key, *(layer.name for layer in inputs))
        if key not in self._made:
            self._made[key] = self.add(f"{self.name}/{role}", op, inputs, shape, **others)
        return self._made[key]


def _picked(values: Any, places: Array, fill: float) -> Array:
    rows = np.asarray(values)[places]
    rows[places == ZERO] = fill
    return np.asarray(rows)


def _rows(load: Loader, channels: Array) -> Loader:
    """Return the loader of some output channels' parameters."""

    def load_rows() -> Parameters:
        assert load
        return {name: _picked(x, channels, name == "weight_step") for name, x in load().items()}

    return load and load_rows
