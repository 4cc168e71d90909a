"""Which hardware of a published tiled design does each layer."""

from dataclasses import replace

from dse.engines.design import LayerMapping
from dse.engines.host import call_ms, host_work
from dse.engines.published.tiled.hardware import PublishedHardware
from dse.engines.published.tiled.movers import unit_schedule
from dse.engines.published.tiled.schedule import convolution, pool
from dse.engines.published.tiled.size import core_resources
from dse.graph import Graph, Layer, Op, Shape, Task, Window
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Node, Repeat, Work


class PublishedDesign(PublishedHardware):
    """A tiled design with a `datapath`. What its hardware cannot do runs on the host."""

    @property
    def summary(self) -> str:
        return f"tiled {self.tn} x {self.tm} array, {self.tr} x {self.tc} tiles, own datapath"

    @property
    def multipliers(self) -> float:
        second = self.datapath.pointwise
        return (self.tn * self.tm + (second.tn * second.tm if second else 0)) / self.datapath.ii

    def prepare(self, graph: Graph) -> Graph:
        """A join that must be rescaled takes time, though its maps stay where they are."""
        graph = super().prepare(graph)
        if "concat" not in self.datapath.units:
            return graph
        layers = (
            replace(layer, in_place=False) if layer.op is Op.CONCAT else layer
            for layer in graph.layers
        )
        return replace(graph, layers=tuple(layers))

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        if not (schedule := self._schedule(task.layer)):
            return host_work(task, platform, self.precision)
        values = sum(shape.size for shape in (*task.layer.input_shapes, task.output_shape))
        flushed_bytes = self.datapath.flushes_cache * values * self.precision.bytes
        host_ms = call_ms(platform, self.datapath.software, flushed_bytes)
        return Work("fabric", schedule, host_ms=host_ms)

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return core_resources(self, graph, platform)

    def _schedule(self, layer: Layer) -> Node | None:
        path, source, target = self.datapath, layer.input_shape, layer.output_shape
        if layer.op in path.on_host:
            return None
        unit = next((unit for op, unit in path.units.items() if op == layer.op), None)
        if unit and (layer.op is not Op.RESIZE or layer.fast_upscale):
            return unit_schedule(self, unit, layer)
        match layer.op:
            case Op.CONV:
                source, target = (
                    shape._replace(channels=shape.channels // layer.groups)
                    for shape in (source, target)
                )
                return Repeat(layer.groups, self._convolution(source, layer.window, target))
            case Op.DENSE:
                source = Shape(source.size) if target.pixels == 1 else source
                return self._convolution(source, Window(), target)
            case Op.MAX_POOL if path.pool_cycles:
                return pool(self, source, layer.window, target)
            case Op.REARRANGE if path.pool_cycles and layer.function == "reorg":
                return pool(self, source, Window(), source)
        return None

    def _convolution(self, source: Shape, window: Window, target: Shape) -> Node:
        if window != Window() or not (second := self.pointwise_engine):
            return convolution(self, source, window, target)
        source, target = (Shape(shape.channels, 1, shape.pixels) for shape in (source, target))
        return convolution(second, source, window, target)
