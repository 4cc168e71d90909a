"""The KPU engine: each task is shared out between the KPU and a core."""

from dataclasses import replace
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from dse.engines.design import LayerMapping, Space
from dse.engines.kpu.core import core_work, plain_layer, scratch_bytes
from dse.engines.kpu.hardware import (
    LINE_PIXELS,
    WINDOW_TAPS,
    KpuHardware,
    is_output_stage,
    map_bytes,
)
from dse.graph import Graph, Layer, Op, Shape, Task
from dse.graph.memory import find_buffers
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources
from dse.schedule import Work

# The K210 data sheet: feature maps have a memory of their own, and weights stay in the general one.
_MAP_MEMORY_BYTES = 2 * 2**20
_GENERAL_MEMORY_BYTES = 6 * 2**20
_MAX_WEIGHT_BYTES = int(5.9 * 2**20)


class Split(NamedTuple):
    """A task's two shares. `conv` is None if the KPU has none."""

    conv: Layer | None
    # The map that the KPU leaves, and the layers that a core then runs.
    result: Shape
    on_core: list[Layer]


class KpuDesign(KpuHardware):
    @property
    def summary(self) -> str:
        return f"KPU of {self.multipliers} multipliers"

    @property
    def multipliers(self) -> int:
        return LINE_PIXELS * WINDOW_TAPS

    @classmethod
    def suits(cls, chip: Chip) -> bool:
        return chip.vendor == "kendryte"

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        return [Space()]

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return Resources()

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        return "KPU, then a core" if self._split(task).on_core else "KPU"

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        conv, _, on_core = self._split(task)
        rest = core_work(on_core, platform) if on_core else Work("host")
        if not conv:
            return rest
        host_ms = rest.host_ms + platform.host.call_us / 1000
        return replace(rest, runs_on="fabric", fabric=self.schedule(conv), host_ms=host_ms)

    def working_bytes(self, graph: Graph) -> int:
        """The general memory's share: the maps that the KPU is not using, and a core's floats."""
        changes = [0] * (len(graph.tasks) + 1)
        for buffer in find_buffers(graph):
            changes[buffer.first_task] += buffer.shape.size
            changes[buffer.last_task + 1] -= buffer.shape.size
        return max(
            live_bytes + self._extra_bytes(task)
            for task, live_bytes in zip(graph.tasks, accumulate(changes), strict=False)
        )

    def shortfalls(self, graph: Graph) -> list[str]:
        maps_bytes, name = max((self._maps_bytes(task), task.layer.name) for task in graph.tasks)
        weight_bytes = sum(map(self.weight_bytes, graph.layers))
        needs = [(maps_bytes, f"KPU memory for the maps of '{name}'", _MAP_MEMORY_BYTES)]
        if weight_bytes > _MAX_WEIGHT_BYTES:
            needs.append((weight_bytes, f"{self.precision} weights", _MAX_WEIGHT_BYTES))
        else:
            general_bytes = weight_bytes + self.working_bytes(graph)
            needs.append((general_bytes, "memory for weights and maps", _GENERAL_MEMORY_BYTES))
        return [
            f"needs {needed / 2**10:,.0f} KiB of {what}, more than the {available / 2**10:,.0f} "
            "available"
            for needed, what, available in needs
            if needed > available
        ]

    def _split(self, task: Task) -> Split:
        head, *fused = [task.layer, *(layer for layer in task.fused if not layer.in_place)]
        if head.in_place or not (conv := self.as_convolution(head)):
            return Split(None, task.output_shape, [] if head.in_place else [head, *fused])
        stages = list(takewhile(is_output_stage, fused))
        result, on_core = [head, *stages][-1].output_shape, fused[len(stages) :]
        # The KPU always pads evenly and to its smallest map, so a core cuts out what was asked for.
        is_padded_evenly = conv.window.padding == (conv.window.kernel[0] // 2,) * 2
        if not (is_padded_evenly and conv.output_shape == head.output_shape):
            on_core.insert(0, plain_layer(Op.REARRANGE, result))
        return Split(conv, result, on_core)

    def _maps_bytes(self, task: Task) -> int:
        conv, result, _ = self._split(task)
        return map_bytes(conv.input_shape) + map_bytes(result) if conv else 0

    def _extra_bytes(self, task: Task) -> int:
        conv, result, on_core = self._split(task)
        in_kpu = task.layer.input_shape.size + (0 if on_core else result.size) if conv else 0
        return (scratch_bytes(on_core) if on_core else 0) - in_kpu
