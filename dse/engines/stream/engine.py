"""The streaming engine, put together."""

from typing import Any, Self

from dse.engines.design import LayerMapping, Space
from dse.engines.stream.filter import as_one_task, filter_of
from dse.engines.stream.hardware import Kernel, StreamHardware
from dse.engines.stream.notes import assumptions
from dse.engines.stream.schedule import dataflow, frame_work
from dse.engines.stream.size import kernel_resources
from dse.engines.stream.space import stream_spaces
from dse.files.errors import InputError
from dse.files.settings import validate
from dse.graph import Graph, Task
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Work, ceil_div


class StreamDesign(StreamHardware):
    """A kernel that takes a frame in once, and does all of a filter's layers as it passes."""

    @property
    def summary(self) -> str:
        lanes, units = self.pixels_per_clock, self.compute_units
        parts = [
            f"stream of {lanes} pixel{'s' * (lanes > 1)} a clock",
            f"{units} compute units" * (units > 1),
            f"copies overlapped in {self.strips} strips" * (self.strips > 1),
            "through memory" * (self.data_path == "memory"),
        ]
        return ", ".join(filter(None, parts))

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        return assumptions(self.kernel(graph, platform))

    def prepare(self, graph: Graph) -> Graph:
        return as_one_task(graph)

    def kernel(self, graph: Graph, platform: Platform) -> Kernel:
        return Kernel(filter_of(self.prepare(graph).tasks[0], self.precision), self, platform)

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        kernel = self.kernel(graph, platform)
        sized = self.replace(macs_per_pixel=max(1, ceil_div(graph.macs, kernel.filter.grid.pixels)))
        if self.data_path == "memory" or not isinstance(self.fifo_depth, dict):
            return sized
        return sized.replace(fifo_depth={fifo.name: fifo.depth for fifo in dataflow(kernel).fifos})

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        return frame_work(Kernel(filter_of(task, self.precision), self, platform))

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        return f"{len(task.layers)} stage{'s' * bool(task.fused)} at once"

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return kernel_resources(self.kernel(graph, platform))

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        try:
            stages = filter_of(as_one_task(graph).tasks[0], pinned["precision"])
        except InputError:
            return []
        known = {key: value for key, value in pinned.items() if key in cls.model_fields}
        return stream_spaces(Kernel(stages, validate(cls, known, "--set"), platform))
