"""The DPU's keys, what it leaves to the host, and the cost of AMD's runtime."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import model_validator

from dse.engines.core.candidates import candidates
from dse.engines.core.engine import TiledCore
from dse.engines.core.tiling import Tiling, resized, stacking, tiling
from dse.engines.design import Candidates, LayerMapping, MappedTask, Space, Stacking
from dse.engines.host import host_work
from dse.engines.host_kernels import mark_host_work
from dse.engines.published.dpu.schedule import DpuSteps, RowTiling
from dse.engines.published.dpu.size import SIZES, design_name, dpu_resources, size_name
from dse.engines.tiled.job import Job
from dse.graph import Graph, Layer, Op, Precision, Task
from dse.graph.graph import marked, remembered
from dse.graph.passes import apply_passes
from dse.graph.passes.floats import keep_in_floats
from dse.hardware import Achieved, Chip, Platform
from dse.hardware.platform import Amount
from dse.hardware.resources import Resources
from dse.schedule import Work
from dse.schedule.formula import Formula

# The limits of Vitis AI's target descriptions. A larger max pool can be made of smaller ones.
_LARGEST_KERNEL = {Op.CONV: 16, Op.CONV_TRANSPOSE: 16, Op.AVG_POOL: 8}
_LARGEST_STRIDE = 8
_ACTIVATIONS = ("relu", "leaky_relu", "clip")
# The core's keys for which the DPU has no choice.
_FIXED = {
    "precision": Precision.INT8,
    "weight_loaders": 2,
    "batch": 1,
    "paired": False,
    "keeps_weights": False,
    "tiles": "best",
}


class RuntimeLoad(NamedTuple):
    """What AMD's runtime does for a task."""

    calls: int
    input_values: int
    output_values: int


class Dpu(TiledCore):
    """One core, with channel augmentation, depthwise convolution and leaky ReLU."""

    is_vendor_core: ClassVar[bool] = True
    makes_own_clock: ClassVar[bool] = False

    engine: str = "dpu"
    flow: Literal["vendor"] = "vendor"  # type: ignore[assignment]
    # To start a layer and to end it.
    layer_cycles: Amount = 0
    # The runtime's time to start the DPU, and for each value that it hands over or takes back.
    call_us: Amount = 0
    input_ns: Amount = 0
    output_ns: Amount = 0

    @model_validator(mode="after")
    def _check_arrays(self) -> Self:
        if (self.tp, self.tn) not in SIZES or self.tn != self.tm:
            sizes = ", ".join(design_name(*size) for size in SIZES)
            raise ValueError(f"AMD has no DPU with this tp, tn and tm. Take one of {sizes}")
        for key, value in _FIXED.items():
            if getattr(self, key) != value:
                raise ValueError(f"the DPU always has {key} = {str(value).lower()}. Set that")
        return self

    @cached_property
    def lanes(self) -> int:
        """Its banks are as wide as the array, whatever the port."""
        return self.tn

    @property
    def summary(self) -> str:
        return f"AMD's DPU {size_name(self.tp, self.tn)}"

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        notes = ["This is dse's prediction of the DPU with Vitis AI 1.4, its runtime included."]
        on_fabric = (x for task in self.prepare(graph).tasks if self.job(task) for x in task.layers)
        functions = {x.function for x in on_fabric if x.op is Op.ACTIVATION}
        if lacking := sorted(functions - {*_ACTIVATIONS}):
            notes.append(
                f"The DPU lacks {', '.join(lacking)}. Its time is for the model retrained with "
                "ReLU there, and would be longer for the model as it is."
            )
        return notes + super().notes(graph, platform)

    def prepare(self, graph: Graph) -> Graph:
        """Its maps lie pixel by pixel, so they join at any channel."""
        graph = apply_passes(keep_in_floats(_as_compiled(graph), True), self.passes)
        graph = mark_host_work(graph, self.lanes, self.max_candidates > 0)
        return self.placement(graph).graph if self.map_depth else graph

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        """AMD's library screens a detector's scores as dse's driver does, but shares no kernel."""
        if self.job(task) or task.layer.heads:
            return super().work(task, platform, mapping)
        return host_work(task, platform, self.precision)

    def may_fold(self, job: Job) -> bool:
        """Channel augmentation takes a kernel's row if that fills at most two words."""
        return super().may_fold(job) and job.foldable_channels * job.window.kernel[1] <= 2 * self.tn

    def mappings(self, task: Task) -> Candidates:
        return candidates(self, job, 1) if (job := self.job(task)) else {}

    def stacking(self, task: Task) -> Stacking | None:
        return stacking(job) if (job := self.job(task)) and not task.io_shapes else None

    def cut(self, job: Job, mapping: LayerMapping) -> Tiling:
        return RowTiling(**vars(tiling(self, resized(job, mapping), mapping)))

    def steps(self, cut: Tiling, platform: Platform) -> DpuSteps:
        return DpuSteps(cut, self.timing(platform), self.layer_cycles)

    def overlapped(self, tasks: list[MappedTask], formula: Formula) -> list[MappedTask]:
        """The runtime takes the place of dse's driver."""
        linked = super().overlapped(tasks, formula)
        for at, load in enumerate(runtime_loads(tasks)):
            work = linked[at].work
            host_ms = self.runtime_ms(load) + (work.runs_on == "host") * work.host_ms
            if host_ms != work.host_ms:
                linked[at] = replace(linked[at], work=replace(work, host_ms=host_ms))
        return linked

    def runtime_ms(self, load: RuntimeLoad) -> float:
        values_ns = load.input_values * self.input_ns + load.output_values * self.output_ns
        return load.calls * self.call_us * 1e-3 + values_ns * 1e-6

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return dpu_resources(self.tp, self.tn, platform)

    def achieved(self, platform: Platform) -> Achieved:
        return Achieved()

    @classmethod
    def suits(cls, chip: Chip) -> bool:
        return chip.vendor == "amd"

    @classmethod
    def highest_clock_mhz(cls, chip: Chip) -> float:
        return math.inf

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        return []


def runtime_loads(tasks: Sequence[MappedTask]) -> Iterator[RuntimeLoad]:
    """A tensor changes sides once, and the DPU starts again when it needs what the host made."""
    on_fabric: set[str] = set()
    crossed: set[str] = set()
    is_running = False
    for each in tasks:
        task, inner = each.task, {layer.name for layer in each.task.layers}
        sources = {
            name: shape.size
            for layer in task.layers
            for name, shape in zip(layer.inputs, layer.input_shapes, strict=True)
            if name not in inner
        }
        is_fabric = each.work.runs_on == "fabric"
        if task.layer.in_place:
            is_fabric, sources = not on_fabric.isdisjoint(sources), {}
        foreign = {x for x in sources if (x in on_fabric) != is_fabric} - crossed
        crossed |= foreign
        values = sum(sources[name] for name in foreign)
        if not is_fabric:
            is_running &= task.layer.in_place
            yield RuntimeLoad(0, 0, values)
            continue
        on_fabric |= inner
        results = sum(x.output_shape.size for x in task.layers if x.name in task.outputs)
        yield RuntimeLoad(bool(foreign) and not is_running, values, results)
        is_running |= bool(foreign)


@remembered
def _as_compiled(graph: Graph) -> Graph:
    """An average has one divisor everywhere, and what is too large goes to the host."""
    averages = {x.name: "count_padding" for x in graph.layers if x.op is Op.AVG_POOL}
    graph = marked(graph, "function", averages)
    return marked(graph, "on_host", {x.name: True for x in graph.layers if _is_too_large(x)})


def _is_too_large(layer: Layer) -> bool:
    window, largest = layer.window, _LARGEST_KERNEL.get(layer.op)
    return bool(largest and (max(window.kernel) > largest or max(window.stride) > _LARGEST_STRIDE))
