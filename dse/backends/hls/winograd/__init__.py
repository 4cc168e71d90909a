"""The Winograd kernel: the tiled kernel's project, with templates that extend its own."""

from typing import Any

import numpy as np

from dse.backends.hls.tiled.accelerator import Accelerator, Call
from dse.engines import Design, LayerMapping
from dse.engines.tiled.job import Job
from dse.engines.tiled.tiling import Tiling
from dse.engines.winograd import WinogradDesign, size
from dse.engines.winograd.adders import twos
from dse.engines.winograd.hardware import is_winograd
from dse.engines.winograd.schedule import MappedJob, mapped
from dse.graph import Graph, Task
from dse.graph.executor.functions import Array
from dse.hardware import Platform


class WinogradAccelerator(Accelerator):
    packages = ("dse.backends.hls.winograd", *Accelerator.packages)
    design: WinogradDesign

    def __init__(self, graph: Graph, platform: Platform, design: Design) -> None:
        super().__init__(graph, platform, design)
        self.buffers |= {buffer.name: buffer for buffer in size.tile_buffers(self.design)}

    def cuts(self, task: Task, mapping: LayerMapping) -> list[tuple[Job, Tiling[int]]]:
        if not (job := self.design.winograd_job(task)):
            return super().cuts(task, mapping)
        [(_, cut)] = super().cuts(task, self.design.completed(job, mapping))
        return [(mapped(self.design, job, mapping) if is_winograd(mapping) else job, cut)]

    def stored_weights(self, call: Call, weights: Array) -> Array:
        """The positions of each part take the place of a kernel's taps, the low byte first."""
        if not is_transformed(call):
            return weights
        form, wide = self.design.form, weights.astype(np.int32)
        parts = [
            form.transformed(wide, part).reshape(*weights.shape[:2], -1).astype("<i2")
            for part in form.parts(call.job.window)
        ]
        return np.concatenate(parts, -1).view(weights.dtype)

    def walk(self, call: Call) -> str:
        return "WINOGRAD" if is_transformed(call) else super().walk(call)

    def template_values(self) -> dict[str, Any]:
        design, platform = self.design, self.platform
        inputs, outputs = size.passes(design, self.jobs)
        on_dsps = design.resources_on_dsps(self.graph, platform)
        return {
            "passes": {"InputMatrix": inputs, "OutputMatrix": outputs},
            "scale_shift": 2 * twos(design.form.scale),
            "division": size.division(design),
            "soft_multipliers": size.soft_multipliers(design, on_dsps, platform),
            "transformed_calls": sum(map(is_transformed, self.calls)),
        }


def is_transformed(call: Call) -> bool:
    return isinstance(call.job, MappedJob)
