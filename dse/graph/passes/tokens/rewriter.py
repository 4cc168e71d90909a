"""Walk a graph, and keep each tensor as a view of a map until some layer needs it written."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dse.graph import Graph, Layer, Op, Parameters, Shape, Window
from dse.graph.executor import source_index
from dse.graph.executor.functions import Array
from dse.graph.graph import remembered
from dse.graph.layer import CORE_ONLY, NORM_CHANNEL_BITS, WEIGHTED
from dse.graph.levels import known_levels
from dse.graph.passes.maps import Maps
from dse.graph.passes.tokens import constants
from dse.graph.passes.tokens.products import add_product
from dse.graph.passes.tokens.spelt_norms import Norm, input_view, spelt_norms
from dse.graph.passes.views import ZERO, View, counts_to, ranked, used

_MOVERS = (Op.REARRANGE, Op.SLICE, Op.CONCAT)
_POINTWISE = (Op.ACTIVATION, Op.BATCH_NORM, Op.ELEMENTWISE, Op.ADD, Op.MULTIPLY)
_POOLS = {"mean": Op.AVG_POOL, "max": Op.MAX_POOL}


@remembered
def tokens_as_pixels(graph: Graph, lanes: int, bits: int) -> Graph:
    """A quantised file stays as it is, since it says how its norms and products round."""
    ops = {layer.op for layer in graph.layers}
    kinds = (Op.MATMUL, Op.NORMALIZE, Op.REDUCE, Op.ELEMENTWISE, Op.REARRANGE)
    if ops.isdisjoint(kinds) or not ops.isdisjoint(CORE_ONLY) or known_levels(graph):
        return graph
    return _Rewriter(graph, lanes, bits).rewrite()


class _Rewriter:
    def __init__(self, graph: Graph, lanes: int, bits: int) -> None:
        self.graph, self.bits, self.maps = graph, bits, Maps(lanes)
        self.norms = spelt_norms(graph)
        self.views: dict[str, View] = {}
        # The tensors that a new layer holds just as the old one did.
        self.kept: dict[str, Layer] = {}
        self.hidden = graph.upstream_of(*WEIGHTED, Op.MATMUL)
        # Views are followed up to the first convolution after tokens, and so not into a decoder.
        self.followed = set(self.norms)
        for layer in graph.layers:
            is_after = layer.op is not Op.CONV and not self.followed.isdisjoint(layer.inputs)
            if is_after or _wants_tokens(layer):
                self.followed.add(layer.name)
        # The weighted layers among these are split, into one for each operand of a product.
        self.projections: set[str] = set()
        for layer in reversed(graph.layers):
            if layer.name in self.followed:
                self.followed.update(layer.inputs)
            passes_on = layer.op in (Op.REARRANGE, Op.SLICE, Op.BATCH_NORM, Op.ACTIVATION)
            if layer.op is Op.MATMUL or (passes_on and layer.name in self.projections):
                self.projections.update(layer.inputs)

    def rewrite(self) -> Graph:
        graph = self.graph
        uses = Counter(name for layer in graph.layers for name in layer.inputs)
        uses.update(norm.layer.inputs[0] for norm in self.norms.values())
        for old in graph.layers:
            self._visit(old)
            uses.subtract(old.inputs)
            for name in {name for name in old.inputs if not uses[name]}:
                del self.views[name]
        return self.maps.in_place_of(graph)

    def _visit(self, old: Layer) -> None:
        name, maps, is_output = old.name, self.maps, self.graph.is_output(old.name)
        maps.name = name
        # An output's name is for the layer that holds it in the file's order.
        view = self._rewritten(replace(old, name=f"{name}/tokens") if is_output else old, name)
        is_kept = view is None or (old.op in _MOVERS and self._are_kept(old))
        if view is not None:
            self.views[name] = view
            if view.is_identity:
                self.kept[name], is_kept = view.source, False
            elif is_kept:
                is_kept = not self._gathers(old, view)
        if is_kept:
            self.kept[name] = maps.like(old, [*map(self._exact, old.inputs)], old.output_shape)
            self.views.setdefault(name, View.of(self.kept[name]))
        if is_output and (held := self._exact(name)).name != name:
            self.kept[name] = maps.named(held, name)
            self.views[name] = View.of(self.kept[name])
        elif name in self.projections and old.op in (*WEIGHTED, Op.BATCH_NORM, Op.ACTIVATION):
            self.kept.pop(name, None)

    def _are_kept(self, old: Layer) -> bool:
        return all(name in self.kept for name in old.inputs)

    def _gathers(self, old: Layer, view: View) -> bool:
        """Whether a mover only picks pixels, which the core can do."""
        grid = view.reshaped(old.output_shape.channels, -1).grid
        is_whole = bool(grid and counts_to(grid.channels, view.source.output_shape.channels))
        return is_whole and old.function != "crop"

    def _exact(self, name: str) -> Layer:
        if name in self.kept:
            return self.kept[name]
        shape = self.graph[name].output_shape
        return self.maps.build(self.views[name].reshaped(shape.channels, -1), shape[1:])

    def _rewritten(self, old: Layer, name: str) -> View | None:
        """Return None to keep the layer as it is."""
        if name in self.norms and (normalized := self._normalized(old, self.norms[name])):
            return normalized
        if old.op is Op.MATMUL:
            left, right = (self.views[each] for each in old.inputs)
            return add_product(self.maps, old.name, left, right, self._keys_are_rows(name))
        if old.op is Op.NORMALIZE:
            is_last = name not in self.hidden and old.output_shape.size == input_view(old)[1]
            return None if is_last else self._normalized(old, _as_norm(old))
        if old.op in (Op.REDUCE, Op.AVG_POOL, Op.MAX_POOL):
            return self._reduced(old)
        adds = constants.has_constant(old) and old.function == "add" and name in self.hidden
        if self._are_kept(old) and name not in self.followed and not (adds or old.op is Op.DENSE):
            return None
        if old.op in _MOVERS:
            return self._moved(old)
        if old.op is Op.DENSE:
            return self._dense(old)
        is_in_order = all(self.views[each].is_identity for each in old.inputs)
        if old.op not in _POINTWISE or (is_in_order and not constants.has_constant(old)):
            return None
        return self._combined(old) if old.inputs[1:] else self._mapped(old)

    def _moved(self, old: Layer) -> View | None:
        views, shape = [self.views[name] for name in old.inputs], old.output_shape
        source = views[0].source
        if any(view.source is not source for view in views) or any(old.coefficients):
            return None
        if old.op is Op.SLICE:
            if self._are_kept(old) and views[0].is_identity:
                return None
            return views[0].taken(old.first_channel + np.arange(shape.channels))
        if old.function == "reshape" and not old.parameters:
            return views[0].reshaped(*shape)
        index = np.arange(shape.size).reshape(shape)
        if old.op is Op.REARRANGE:
            index = source_index(old, old.load_parameters())
        channel, pixel = (
            np.concatenate([*(places.ravel() for places in each), [ZERO]], dtype=np.int32)[index]
            for each in ([view.channel for view in views], [view.pixel for view in views])
        )
        view = View(source, channel, pixel)
        return self._filled(view) if ZERO in pixel else view

    def _filled(self, view: View) -> View | None:
        """Zeros that take up whole pixels, as a class token's place does, come from a gather."""
        shape = Shape(*view.pixel.shape)
        for axis in range(3):
            outer, inner = int(np.prod(shape[:axis])), int(np.prod(shape[axis + 1 :]))
            lines = view.lines(outer, shape[axis], inner)
            channel = np.where(lines.pixel == ZERO, lines.channel.max(1)[:, None], lines.channel)
            if replace(lines, channel=channel).grid:
                sides = (*shape[:axis], *shape[axis + 1 :])
                layer = self.maps.build(replace(lines, channel=channel), sides)
                return View.of(layer).unlined(outer, inner, shape)
        return None

    def _dense(self, old: Layer) -> View | None:
        view, pixels = self.views[old.inputs[0]], old.output_shape.pixels
        matrix, order, places = _sorted(view.reshaped(-1, pixels))
        grids, count = self.maps.grids(matrix), view.source.output_shape.channels
        if view.is_identity or not grids:
            return None
        columns = order
        if len(grids) == 1 and len(order) == len(used(matrix.channel)) >= count / 2:
            # Channels that it does not read get zero weights.
            columns = np.full(count, ZERO)
            columns[grids[0].channels] = order
            matrix = View.at(view.source, np.arange(count)[:, None], grids[0].pixels)
        source = self.maps.build(matrix)
        shape = source.output_shape._replace(channels=old.output_shape.channels)

        def load() -> Parameters:
            given = old.load_parameters()
            return given | {"weights": given["weights"][:, columns] * (columns != ZERO)}

        loader = old.parameters if counts_to(columns, len(order)) else old.parameters and load
        layer = self.maps.like(old, [source], shape, parameters=loader)
        return View.at(layer, np.arange(shape.channels)[:, None], places).reshaped(
            *old.output_shape
        )

    def _mapped(self, old: Layer) -> View | None:
        """A function of one tensor is applied where its values lie."""
        view, maps = self.views[old.inputs[0]], self.maps
        channels, pixels = used(view.channel), used(view.pixel)
        if len(channels) * len(pixels) > view.pixel.size:
            return None
        source = maps.build(View.at(view.source, channels[:, None], pixels))
        view = View(source, ranked(view.channel, channels), ranked(view.pixel, pixels))
        layer = constants.applied(maps, old, view)
        return replace(view, source=layer) if layer else None

    def _combined(self, old: Layer) -> View | None:
        """The operand that was computed last decides what the channels are."""
        maps, shape = self.maps, old.output_shape
        if any(
            n not in (1, full) for x in old.input_shapes for n, full in zip(x, shape, strict=True)
        ):
            return None
        views = [self.views[name].expanded(shape) for name in old.inputs]
        lead = max(
            views,
            key=lambda x: (
                min(x.source.output_shape.size, shape.size),
                x.source.name not in maps.hosted,
                maps.places[x.source.name],
            ),
        )
        channels, pixels = used(lead.channel), used(lead.pixel)
        if len(channels) * len(pixels) != shape.size:
            return None
        channel, pixel = ranked(lead.channel, channels), ranked(lead.pixel, pixels)
        places = np.full((len(channels), len(pixels)), ZERO)
        places[channel, pixel] = np.arange(shape.size).reshape(shape)
        if ZERO in places:
            return None
        matrices = [view.reshaped(-1).taken(places) for view in views]
        sides = maps.build(lead.reshaped(-1).taken(places)).output_shape[1:]
        operands = [
            self._operand(matrix, sides, may_repeat=index > 0)
            for index, matrix in enumerate(matrices)
        ]
        return View(maps.like(old, operands, operands[0].output_shape), channel, pixel)

    def _operand(self, matrix: View, sides: tuple[int, ...], may_repeat: bool) -> Layer:
        """One value for each channel, or for each pixel, is not written out."""
        if may_repeat and (grid := matrix.grid):
            if not np.ptp(grid.pixels):
                return self.maps.build(matrix.moved(lambda places: places[:, :1]), (1, 1))
            if not np.ptp(grid.channels):
                matrix = matrix.moved(lambda places: places[:1])
        return self.maps.build(matrix, sides)

    def _normalized(self, old: Layer, norm: Norm) -> View | None:
        maps, layer = self.maps, norm.layer
        outer, count, inner = input_view(layer)
        if (
            layer.function not in ("softmax", "layer", "rms")
            or not 1 < count <= 2**NORM_CHANNEL_BITS
        ):
            return None
        view = self.views[layer.inputs[0]]
        # A computed mask adds numbers that dwarf the scores.
        is_hosted = layer.function == "softmax" and view.source.name in maps.hosted
        if is_hosted and self._are_kept(layer):
            return None
        matrix, order, places = _sorted(view.lines(outer, count, inner))
        if not maps.grids(matrix):
            return None
        source = maps.build(matrix)
        if layer.function == "softmax":
            source = constants.levelled(maps, source)
        op = Op.NORMALIZE if is_hosted and view.source.op is not Op.REARRANGE else Op.CHANNEL_NORM
        new = maps.like(layer, [source], source.output_shape, name=old.name, op=op, view=None)
        if norm.gain != 1:
            new = maps.scaled(new, norm.gain)
        lines = View.at(new, np.argsort(order)[:, None], places)
        return lines.unlined(outer, inner, old.output_shape)

    def _reduced(self, old: Layer) -> View | None:
        view, maps = self.views[old.inputs[0]], self.maps
        if old.op is not Op.REDUCE and (
            view.is_identity or old.window.kernel != old.input_shape[1:] or any(old.window.padding)
        ):
            return None
        outer, count, inner = input_view(old)
        changes: dict[str, Any]
        if old.function == "argmax" and 1 < count <= 2 ** min(self.bits, NORM_CHANNEL_BITS):
            matrix = view.lines(outer, count, inner)
            if outer * inner == 1 or view.source.name in maps.hosted or not maps.grids(matrix):
                return None
            source = maps.build(matrix)
            shape, changes = source.output_shape._replace(channels=1), {"op": Op.ARGMAX}
        elif old.op is not Op.REDUCE or (old.function in _POOLS and not view.is_identity):
            if not (grid := view.lines(outer, count, inner).transposed(1, 0).grid):
                return None
            source = maps.build(View.at(view.source, grid.channels[:, None], np.sort(grid.pixels)))
            shape, window = Shape(outer * inner), Window(source.output_shape[1:])
            changes = {"op": _POOLS.get(old.function, old.op), "function": "", "window": window}
        else:
            return None
        return View.of(maps.like(old, [source], shape, view=None, **changes)).reshaped(
            *old.output_shape
        )

    def _keys_are_rows(self, name: str) -> bool:
        """Whether the softmax that follows a product runs down its columns."""
        while readers := self.graph.readers[name]:
            layer = readers[0]
            if layer.op is Op.NORMALIZE:
                return input_view(layer)[2] > 1
            if layer.op not in _POINTWISE:
                break
            name = layer.name
        return False


def _wants_tokens(layer: Layer) -> bool:
    is_norm = layer.op is Op.NORMALIZE and layer.function in ("layer", "l2")
    return (
        is_norm or layer.op is Op.MATMUL or (layer.op is Op.DENSE and layer.output_shape.pixels > 1)
    )


def _as_norm(layer: Layer) -> Norm:
    if layer.function != "l2":
        return Norm(layer)
    count = input_view(layer)[1]
    return Norm(replace(layer, function="rms", coefficients=(1e-24 / count,)), count**-0.5)


def _sorted(matrix: View) -> tuple[View, Array, Array]:
    """Return a matrix in the order of memory, which row each was, and where each column went."""
    rows = np.lexsort((matrix.channel[:, 0], matrix.pixel[:, 0]))
    columns = np.argsort(matrix.pixel[rows[0]], kind="stable")
    matrix = matrix.taken(rows).transposed(1, 0).taken(columns).transposed(1, 0)
    return matrix, rows, np.argsort(columns)
