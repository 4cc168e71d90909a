"""The Winograd engine, put together."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from dse.engines.design import Candidates, Design, LayerMapping, Space, is_rtl
from dse.engines.memories import LUTRAM_DEPTH
from dse.engines.tiled.candidates import fixed_tile
from dse.engines.tiled.engine import TiledDesign
from dse.engines.tiled.floor import floor_schedule
from dse.engines.tiled.job import Job, direct_multiplies, job_for
from dse.engines.tiled.schedule import layer_schedule
from dse.engines.tiled.tiling import tiling
from dse.engines.winograd.error import error_note
from dse.engines.winograd.hardware import WinogradHardware, helps, is_winograd
from dse.engines.winograd.schedule import best_speedup, both_candidates, either_loop, mapped
from dse.engines.winograd.size import datapath_resources, softened
from dse.engines.winograd.space import winograd_spaces
from dse.graph import Graph, Task
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Condition, Work, ceil_div, where

_CORE = "dse.engines.core.engine:WinogradCore"


class WinogradDesign(WinogradHardware, TiledDesign):
    """A tiled accelerator on which each layer runs by Winograd or directly, as is faster."""

    @property
    def summary(self) -> str:
        columns = (
            f" on {self.winograd_columns:g} columns" if self.winograd_columns < self.tm else ""
        )
        return super().summary.replace("tiled", f"Winograd {self.form}{columns},", 1)

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        return [error_note(self.form, self.precision, self.max_error)]

    @classmethod
    def class_for(cls, table: dict[str, Any]) -> type[Design]:
        return resolve_name(_CORE) if is_rtl(table) else cls

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        """The two bytes of a transformed int8 weight lie in separate memories, read at once."""
        sized = super().sized_for(graph, platform)
        if self.words_per_weight == 1:
            return sized
        step = self.words_per_weight * LUTRAM_DEPTH
        return sized.replace(weight_depth=step * ceil_div(sized.weight_depth, step))

    def winograd_job(self, task: Task) -> Job | None:
        """Return the task's job, if it is a convolution that Winograd might speed up."""
        job = job_for(task, self.lanes)
        return job if job and task.layer.macs and helps(self.form, job) else None

    def mappings(self, task: Task) -> Candidates:
        if not (job := self.winograd_job(task)):
            return super().mappings(task)
        if self.tiles == "fixed":
            return {"winograd": np.arange(2.0)}
        return both_candidates(job, self.tile)

    def holds(self, task: Task, mapping: LayerMapping) -> Condition:
        if not (job := self.winograd_job(task)):
            return super().holds(task, mapping)
        return self.holds_job(mapped(self, job, mapping), self.completed(job, mapping))

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        if not (job := self.winograd_job(task)):
            return super().describe(task, mapping)
        tiles = super().describe(task, self.completed(job, mapping))
        return f"{tiles}, {'Winograd' if is_winograd(mapping) else 'direct'}"

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        if not (job := self.winograd_job(task)):
            return super().work(task, platform, mapping)
        cut, winograd = tiling(self, job, self.completed(job, mapping)), is_winograd(mapping)
        compute = either_loop(self, job, cut, winograd)
        work = self.kernel_calls(
            task, platform, layer_schedule(self, mapped(self, job, mapping), cut, compute)
        )
        saving = where(winograd, self.form.saving(job.window), 1)
        return replace(work, multiplies=direct_multiplies(task, job) / saving)

    def floor(self, task: Task, platform: Platform) -> Work:
        if not (job := self.winograd_job(task)):
            return super().floor(task, platform)
        return self.kernel_calls(task, platform, floor_schedule(self, job, best_speedup(self, job)))

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return softened(self, self.resources_on_dsps(graph, platform), platform)

    def resources_on_dsps(self, graph: Graph, platform: Platform) -> Resources:
        """Return the size with every multiplier in a DSP block."""
        datapath = datapath_resources(self, self.jobs(graph), platform)
        return super().resources(graph, platform) + datapath

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        return winograd_spaces(cls, graph, platform, pinned)

    def completed(self, job: Job, mapping: LayerMapping) -> LayerMapping:
        """With fixed tiles, a mapping says only whether the layer is transformed."""
        return mapping if "rows" in mapping else {**fixed_tile(job, self.tr, self.tc), **mapping}
