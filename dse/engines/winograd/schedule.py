"""What Winograd changes in the tiled kernel's schedule: the compute loop, and the weights."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from dse.engines.design import Candidates, LayerMapping
from dse.engines.tiled.candidates import candidates
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.schedule import compute_loop, may_slide
from dse.engines.tiled.tiling import Tiling
from dse.engines.winograd.form import Form, Part
from dse.engines.winograd.hardware import WinogradHardware, is_winograd
from dse.graph import Shape
from dse.schedule import Condition, Loop, Number, ceil_div, maximum, where

# Assumed: the pipeline stages that the four transform passes and the division add.
TRANSFORM_DEPTH_CYCLES = 16


@dataclass(frozen=True)
class MappedJob(Job):
    """A job whose weights are transformed in some of its mappings."""

    weight_words: Number = 0

    @property
    def weight_taps(self) -> Number:
        return self.weight_words


def mapped(design: WinogradHardware, job: Job, mapping: LayerMapping) -> MappedJob:
    transformed = design.form.multiplies(job.window) * design.words_per_weight
    words = where(is_winograd(mapping), transformed, job.weight_taps)
    return MappedJob(**vars(job), weight_words=words)


@lru_cache(maxsize=2**12)
def both_candidates(job: Job, tile: int) -> Candidates:
    """Return the direct candidates, then Winograd ones whose sides are whole tiles if they can."""
    planes, height, width = job.target
    padded = Shape(planes, *(tile * ceil_div(size, tile) for size in (height, width)))
    direct, whole = candidates(job), candidates(replace(job, target=padded, pools=(tile,)))
    clipped = {"rows": whole["rows"].clip(max=height), "columns": whole["columns"].clip(max=width)}
    columns = {key: np.append(direct[key], (whole | clipped)[key]) for key in direct}
    counts = len(direct["rows"]), len(whole["rows"])
    return columns | {"winograd": np.repeat([0.0, 1.0], counts)}


def either_loop(
    design: WinogradHardware, job: Job, cut: Tiling[Number], winograd: Condition
) -> Loop:
    direct = compute_loop(design, job, cut)
    return replace(
        direct,
        trips=where(winograd, _trips(design.form, job, cut), direct.trips),
        depth=direct.depth + TRANSFORM_DEPTH_CYCLES * winograd,
    )


def _trips(form: Form, job: Job, cut: Tiling[Number]) -> Number:
    """A tile that hangs over the edge costs as much as a whole one."""
    tiles = ceil_div(cut.rows, form.tile) * ceil_div(cut.columns, form.tile)
    slices = cut.outputs.slices * (cut.inputs.slices if job.mode is Mode.MIX else 1)
    lag = sum(_lag_trips(form, part) for part in form.parts(job.window))
    return slices * (tiles * form.multiplies(job.window)) + lag


def _lag_trips(form: Form, part: Part) -> int:
    """On each side of the array, one pass waits for a whole row and one for a whole tile."""
    rows, columns = form.positions(part)
    return 2 * (columns + rows * columns)


def best_speedup(design: WinogradHardware, job: Job) -> Number:
    """Return the most by which Winograd can shorten the direct computation."""
    if may_slide(job):
        return 1  # No form saves more than the nine multipliers of a sliding window gain.
    form, (planes, height, width) = design.form, job.target
    tiles = ceil_div(height, form.tile) * ceil_div(width, form.tile)
    saving = form.saving(job.window) * height * width / (tiles * form.tile**2)
    passes = ceil_div(planes, design.winograd_columns // design.lanes)
    return maximum(1, saving * ceil_div(planes, design.output_banks) / passes)
