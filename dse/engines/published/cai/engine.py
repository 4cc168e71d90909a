"""Separate Winograd and pointwise engines, put together."""

from dataclasses import replace

from dse.engines.design import LayerMapping
from dse.engines.host import host_work
from dse.engines.published.cai.hardware import CaiHardware
from dse.engines.published.cai.passes import chain_on_chip, join_predictors, outputs_first
from dse.engines.published.cai.schedule import task_schedule, useful_multiplies
from dse.engines.published.cai.size import system_resources
from dse.graph import Graph, Op, Task
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Work

_WEIGHTLESS_ON_FABRIC = (
    Op.MAX_POOL,
    Op.AVG_POOL,
    Op.ADD,
    Op.MULTIPLY,
    Op.ACTIVATION,
    Op.BATCH_NORM,
)


class CaiDesign(CaiHardware):
    """A controller in the fabric steps through the layers, so the host makes no call for each."""

    @property
    def summary(self) -> str:
        return (
            f"{self.winograd_engines} Winograd engines of {self.winograd_multipliers} multipliers "
            f"and {self.pointwise_engines} pointwise ones of {self.pointwise_multipliers}, "
            f"{self.tile} x {self.tile} tiles"
        )

    def prepare(self, graph: Graph) -> Graph:
        graph = chain_on_chip(super().prepare(graph))
        return outputs_first(join_predictors(graph) if self.predictors == "host" else graph)

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        engines = (
            "Winograd" if self.is_winograd(c) else "pointwise" for c in task.layers if c.macs
        )
        return ", then ".join(engines)

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        decodes = task.layers[-1].op is Op.DETECT
        if not decodes and (task.layer.weights or task.layer.op in _WEIGHTLESS_ON_FABRIC):
            return Work(
                "fabric", task_schedule(self, task), multiplies=useful_multiplies(self, task)
            )
        return replace(host_work(task, platform, self.precision), host_in_background=decodes)

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return system_resources(self, platform)
