"""The tiled engine, put together."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, Self

from dse.engines.design import Candidates, Design, LayerMapping, Space, is_rtl
from dse.engines.host import host_work
from dse.engines.tiled.candidates import candidates, fixed_tile, needs
from dse.engines.tiled.floor import floor_schedule
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, direct_multiplies, job_for
from dse.engines.tiled.schedule import compute_loop, layer_schedule
from dse.engines.tiled.size import kernel_resources
from dse.engines.tiled.space import tiled_spaces
from dse.engines.tiled.tiling import tiling
from dse.graph import Graph, Task
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Condition, Node, Number, Serial, Work, ceil_div, largest, maximum

_PUBLISHED = "dse.engines.published.tiled.engine:PublishedDesign"
_CORE = "dse.engines.core.engine:TiledCore"


class TiledDesign(TiledHardware):
    """A tiled accelerator that runs one layer a call."""

    @classmethod
    def class_for(cls, table: dict[str, Any]) -> type[Design]:
        """A `datapath` table describes someone else's hardware, not the kernel that dse emits."""
        if "datapath" in table:
            return resolve_name(_PUBLISHED)  # type: ignore[no-any-return]
        return resolve_name(_CORE) if is_rtl(table) else cls

    @property
    def summary(self) -> str:
        ports = f"{self.ports} x {8 * self.word_bytes}-bit port{'s' * (self.ports > 1)}"
        return f"tiled {self.tn} x {self.tm} array, {self.tr} x {self.tc} tiles, {ports}"

    def jobs(self, graph: Graph) -> list[Job]:
        """Return the different jobs that the kernel does for a prepared graph."""
        tasks = (task for task in graph.distinct_tasks.values() if not task.layer.in_place)
        return [job for task in tasks if (job := job_for(task, self.lanes))]

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        """Buffers grow if they cannot hold some layer's smallest tile."""
        jobs, sized = self.jobs(graph), self.with_requantizer_for(graph)
        tile: tuple[Number, Number] = (1, 1)
        if self.tiles == "fixed":  # A pool's square lies whole in a tile.
            side = max((max(job.pools) for job in jobs), default=1)
            tile = maximum(self.tr, side), maximum(self.tc, side)
            sized = sized.replace(tr=tile[0], tc=tile[1])
        least = [needs(job, fixed_tile(job, *tile)) for job in jobs]
        return sized.replace(
            input_depth=largest([self.input_depth, *(need.inputs for need in least)]),
            weight_depth=largest([self.weight_depth, *(need.weights for need in least)]),
            tr=largest([sized.tr, *(ceil_div(need.accumulators, sized.tc) for need in least)]),
        )

    def mappings(self, task: Task) -> Candidates:
        job = job_for(task, self.lanes)
        return candidates(job) if job and self.tiles == "best" else {}

    def holds(self, task: Task, mapping: LayerMapping) -> Condition:
        job = job_for(task, self.lanes)
        assert job, "only the kernel's jobs have mappings"
        return self.holds_job(job, mapping)

    def holds_job(self, job: Job, mapping: LayerMapping) -> Condition:
        need = needs(job, mapping)
        return (
            (need.inputs <= self.input_depth)
            & (need.weights <= self.weight_depth)
            & (need.accumulators <= self.tr * self.tc)
        )

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        job = job_for(task, self.lanes)
        assert job, "only the kernel's jobs have mappings"
        cut = tiling(self, job, mapping or fixed_tile(job, self.tr, self.tc))
        return f"{cut.rows} x {cut.columns} tiles"

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        if not (job := job_for(task, self.lanes)):
            return host_work(task, platform, self.precision)
        schedules = []
        for call in job.calls:
            cut = tiling(self, call, mapping or fixed_tile(job, self.tr, self.tc))
            schedules.append(layer_schedule(self, call, cut, compute_loop(self, call, cut)))
        return replace(
            self.kernel_calls(task, platform, *schedules), multiplies=direct_multiplies(task, job)
        )

    def floor(self, task: Task, platform: Platform) -> Work:
        if not (job := job_for(task, self.lanes)):
            return host_work(task, platform, self.precision)
        return self.kernel_calls(task, platform, floor_schedule(self, job))

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return kernel_resources(self, self.jobs(graph), platform)

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        return tiled_spaces(graph, platform, pinned)

    def is_buildable(self) -> Condition:
        """The array's sides are whole words, and every port is used."""
        is_whole = (self.tn % self.lanes == 0) & (self.tm % self.lanes == 0)
        return is_whole & (maximum(self.input_ports, self.output_ports) == self.ports)

    def kernel_calls(self, task: Task, platform: Platform, *calls: Node) -> Work:
        """The host starts each call, and maintains the cache for the frame and results."""
        overhead_ns = task.io_values * self.precision.bytes * platform.host.overhead_ns_per_byte
        host_us = len(calls) * platform.host.call_us + overhead_ns / 1000
        return Work("fabric", Serial(*calls), host_ms=host_us / 1000)
