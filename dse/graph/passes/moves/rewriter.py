"""Walk a graph, and keep each moved tensor as picks from a map until some layer needs it."""

import numpy as np

from dse.graph import Graph, Layer, Op, Parameters, Shape
from dse.graph.detectors.outputs import box_decoder, is_yolo
from dse.graph.executor.run import fit_shortcut
from dse.graph.graph import remembered
from dse.graph.layer import HOST_ONLY, PRODUCTS, QUANTIZERS, WEIGHTED
from dse.graph.levels import changes_nothing, keeps_values, known_levels
from dse.graph.memory import is_aligned
from dse.graph.passes.maps import Maps
from dse.graph.passes.movement import only_repeats_values
from dse.graph.passes.moves import channels, resampling
from dse.graph.passes.moves.channels import Picked
from dse.graph.passes.moves.patterns import (
    Lines,
    Pattern,
    Picks,
    Spread,
    find_pattern,
    rearranged,
)

_BY_CONSTANT = {"add": Op.ADD_CONSTANT, "multiply": Op.MULTIPLY_MAPS}
# A nearest upscale with more takes fewer weights one axis at a time.
_MOST_PHASES = 64


@remembered
def moves_as_products(graph: Graph, lanes: int, bits: int) -> Graph:
    if not any(_is_candidate(layer, lanes) for layer in graph.layers):
        return graph
    return _Rewriter(graph, lanes, bits).rewrite()


def _is_candidate(layer: Layer, lanes: int) -> bool:
    """Whether the array cannot run it as it is, but may in another form."""
    match layer.op:
        case Op.REARRANGE:
            return layer.function not in ("reshape", "crop")
        case Op.CONCAT | Op.SLICE:
            return not is_aligned(layer, lanes)
        case Op.RESIZE:
            phases = layer.output_shape.pixels / layer.input_shape.pixels
            return phases > _MOST_PHASES or not only_repeats_values(layer)
        case Op.AVG_POOL:
            return not (layer.window_is_inside or layer.function == "count_padding")
        case Op.ADD:
            return layer.input_shapes != (layer.output_shape,) * 2
        case Op.MULTIPLY:
            return not layer.is_gate
        case Op.ELEMENTWISE:
            if layer.inputs[1:]:
                return layer.function == "subtract"
            is_by_channel = (layer.view or ())[1:] == (1, 1)
            return layer.function in _BY_CONSTANT or (layer.function == "prelu" and is_by_channel)
    return False


class _Rewriter:
    def __init__(self, graph: Graph, lanes: int, bits: int) -> None:
        self.graph, self.bits, self.maps = graph, bits, Maps(lanes)
        self.levels = known_levels(graph)
        self.before_weights = graph.upstream_of(*WEIGHTED, *PRODUCTS)
        self.before_quantizers = graph.upstream_of(Op.QUANTIZE)
        has_heads = any(layer.op is Op.DETECT for layer in graph.layers)
        self.is_detector = has_heads or is_yolo(graph) or bool(box_decoder(graph))
        self.picked: dict[str, Picked] = {}
        self.written: dict[str, Layer] = {}
        # The host's results, and what follows them up to a layer that multiplies.
        self.hosted: set[str] = set()

    def rewrite(self) -> Graph:
        for old in self.graph.layers:
            self._visit(old)
        return self.maps.in_place_of(self.graph)

    def _visit(self, old: Layer) -> None:
        name, maps = old.name, self.maps
        follows_host = not self.hosted.isdisjoint(old.inputs)
        new = self._rewritten(old) if self._may_rewrite(old, follows_host) else None
        is_hosted = new is None and old.op in HOST_ONLY and not keeps_values(old)
        if is_hosted or (follows_host and old.op not in (*WEIGHTED, *PRODUCTS)):
            self.hosted.add(name)
        new = new or self._passed(old) or maps.like(old, self._inputs(old), old.output_shape)
        self.picked[name] = new if isinstance(new, Picked) else Picked.of(new)
        if self.graph.is_output(name) and (held := self._written(name)).name != name:
            self.picked[name] = Picked.of(maps.named(held, name))

    def _inputs(self, old: Layer) -> list[Layer]:
        return [self._written(name) for name in old.inputs]

    def _written(self, name: str) -> Layer:
        if name not in self.written:
            self.written[name] = channels.written(self.maps, name, self.picked[name])
        return self.written[name]

    def _may_rewrite(self, old: Layer, follows_host: bool) -> bool:
        """A decoder stays as it is, and so does light work among the host's own layers."""
        if not _is_candidate(old, self.maps.lanes):
            return False
        if self.is_detector and (follows_host or old.name not in self.before_weights):
            return False
        readers = self.graph.readers[old.name]
        feeds_host = bool(readers) and all(map(_stays_on_host, readers))
        if (follows_host or feeds_host) and old.op is not Op.RESIZE:
            return False
        return not self.levels or self._keeps_integers(old)

    def _keeps_integers(self, old: Layer) -> bool:
        """Whether the new layers can give a quantised file's own integers."""
        given = [self.levels.get(name) for name in old.inputs]
        if not all(x and not x.is_per_channel and x.lowest <= 0 <= x.highest for x in given):
            return False
        if old.op is Op.AVG_POOL or old.name in self.levels:
            return old.name in self.levels
        if old.op in (Op.CONCAT, Op.RESIZE):
            readers = self.graph.readers[old.name]
            is_rounded = (x.op is Op.QUANTIZE and x.coefficients for x in readers)
            return not self.graph.is_output(old.name) and all(is_rounded)
        return old.name in self.before_quantizers and len(old.inputs) == 2

    def _passed(self, old: Layer) -> Picked | Layer | None:
        """Return what a layer makes of picks that it does not need written."""
        given = [self.picked[name] for name in old.inputs]
        if all(each.is_source for each in given):
            return None
        picked, maps = given[0], self.maps
        if old.op is Op.SLICE:
            return picked.taken(old.first_channel + np.arange(old.output_shape.channels))
        if old.op in QUANTIZERS and changes_nothing(self.graph, old):
            return picked
        if old.op is Op.QUANTIZE and old.coefficients and picked.source.op is Op.CONCAT:
            source, name = picked.source, f"{old.name}/planes"
            return picked._replace(source=maps.like(old, [source], source.output_shape, name=name))
        return channels.folded(maps, old, picked)

    def _rewritten(self, old: Layer) -> Picked | Layer | None:
        """Return None to keep the layer as it is."""
        maps, name, first = self.maps, old.name, old.inputs[0]
        match old.op:
            case Op.SLICE:
                places = old.first_channel + np.arange(old.output_shape.channels)
                return self.picked[first].taken(places)
            case Op.CONCAT:
                return channels.joined(maps, name, [self.picked[each] for each in old.inputs])
            case Op.REARRANGE:
                return self._rearranged(old)
            case Op.RESIZE if old.input_shape.pixels == 1:
                return self._expanded(name, first, old.output_shape)
            case Op.RESIZE if self.levels and old.function != "nearest":
                if old.function != "linear":
                    return None
                return resampling.rounded_once(maps, old, self._written(first), self.bits)
            case Op.RESIZE:
                taps, function = resampling.resizing_taps(old), old.function
            case Op.AVG_POOL:
                taps, function = resampling.averaging_taps(old), "linear"
            case Op.ELEMENTWISE if not old.inputs[1:]:
                return _with_constant(maps, old, self._written(first))
            case _:
                return self._combined(old)
        return resampling.resampled(maps, name, self._written(first), taps, function)

    def _rearranged(self, old: Layer) -> Picked | Layer | None:
        if not (found := rearranged(old)):
            return None
        (pattern, seen), maps, name = found, self.maps, old.name
        if seen == old.input_shape:
            return self._applied(name, old.inputs[0], pattern)
        if not isinstance(pattern, Picks):
            return None
        source = channels.reshaped(maps, f"{name}/before", self._inputs(old)[0], seen)
        moved = channels.written(maps, f"{name}/blocks", Picked(source, pattern))
        return channels.reshaped(maps, f"{name}/after", moved, old.output_shape)

    def _applied(self, name: str, source: str, pattern: Pattern | None) -> Picked | Layer | None:
        maps = self.maps
        match pattern:
            case Picks() if pattern.keeps_pixels(self.graph[source].output_shape):
                return self.picked[source].taken(pattern.channels)
            case Picks():
                return Picked(self._written(source), pattern)
            case Spread():
                return channels.spread(maps, name, self._written(source), pattern)
            case Lines():
                taps = resampling.line_taps(pattern)
                return resampling.resampled(maps, name, self._written(source), taps, "nearest")
        return None

    def _combined(self, old: Layer) -> Layer | None:
        """A sum or a product of maps of one shape, or a map times a vector."""
        maps, shape = self.maps, old.output_shape
        is_gate = old.op is Op.MULTIPLY and min(x.pixels for x in old.input_shapes) == 1
        op = Op.MULTIPLY if is_gate else Op.MULTIPLY_MAPS if old.op is Op.MULTIPLY else Op.ADD
        # Only a shift follows a product of maps, which cannot give a file's own steps.
        if self.levels and op is Op.MULTIPLY_MAPS:
            return None
        operands = []
        for name, given in zip(old.inputs, old.input_shapes, strict=True):
            wanted = Shape(shape.channels) if is_gate and given.pixels == 1 else shape
            if not (operand := self._expanded(f"{old.name}/expanded", name, wanted)):
                return None
            operands.append(operand)
        if old.function == "subtract":
            operands[1] = maps.scaled(operands[1], -1, 0, f"{old.name}/negated")
        return maps.add(old.name, op, operands, shape)

    def _expanded(self, name: str, source: str, shape: Shape) -> Layer | None:
        """Return an operand with this shape. One that does not broadcast is a Darknet shortcut."""
        given, maps = self.graph[source].output_shape, self.maps
        if any(size not in (1, full) for size, full in zip(given, shape, strict=True)):
            index = fit_shortcut(1 + np.arange(given.size).reshape(given), shape) - 1
            fitted = self._applied(name, source, find_pattern(index, given))
            return channels.written(maps, name, fitted) if isinstance(fitted, Picked) else fitted
        places = [np.arange(full) % size for size, full in zip(given, shape, strict=True)]
        if given.channels == shape.channels:
            layer = self._written(source)
        else:
            layer = channels.written(maps, name, self.picked[source].taken(places[0]))
        taps = resampling.line_taps(Lines(*places[1:]))
        return resampling.resampled(maps, name, layer, taps, "nearest")


def _with_constant(maps: Maps, old: Layer, source: Layer) -> Layer:
    """A constant map is a residual. PReLU is x + (1 - slope) * relu(-x)."""
    shape = old.output_shape

    def constant() -> Parameters:
        return {"constant": np.broadcast_to(old.load_parameters()["constant"], shape)}

    def gains() -> Parameters:
        return {"weights": 1 - constant()["constant"][:, None, :1, :1]}

    if op := _BY_CONSTANT.get(old.function):
        return maps.add(old.name, op, [source], shape, parameters=old.parameters and constant)
    below = maps.scaled(source, -1, 0, f"{old.name}/negated")
    below = maps.add(f"{old.name}/below", Op.ACTIVATION, [below], shape, function="relu")
    others = {"groups": shape.channels, "parameters": old.parameters and gains}
    below = maps.add(f"{old.name}/slopes", Op.CONV, [below], shape, **others)
    return maps.add(old.name, Op.ADD, [below, source], shape)


def _stays_on_host(layer: Layer) -> bool:
    if layer.op is Op.REARRANGE:
        return layer.function != "crop" and not rearranged(layer)
    return layer.op in (Op.NORMALIZE, Op.REDUCE, Op.MATMUL)
