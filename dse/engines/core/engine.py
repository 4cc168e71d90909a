"""The RTL core's two engines, put together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, reduce
from math import prod
from operator import and_
from typing import Any, Literal, Self, get_args

import numpy as np
from pydantic import Field

from dse.engines.core.candidates import candidates
from dse.engines.core.effort import Room
from dse.engines.core.floor import job_floors
from dse.engines.core.hardware import (
    DEEPEST_BUFFER,
    NORM_FUNCTIONS,
    CoreHardware,
    OptionalUnit,
    bits_for,
    kernel_parts,
)
from dse.engines.core.prefetch import CoreWork, repeated, with_prefetches
from dse.engines.core.schedule import Steps, weight_load
from dse.engines.core.size import (
    core_resources,
    interconnect,
    least_core_resources,
    supported_clock_mhz,
    unshared_luts,
)
from dse.engines.core.space import core_spaces, kernel_spaces
from dse.engines.core.staging import Placement, place_maps, staged_job
from dse.engines.core.tiling import (
    Tiling,
    fixed_tile,
    frames_together,
    kept_entries,
    repeats,
    resized,
    stacking,
    tiling,
    unrolled,
)
from dse.engines.core.tokens import norm_unit
from dse.engines.design import Candidates, Cost, LayerMapping, MappedTask, Space, Stacking
from dse.engines.host_kernels import kernel_work, maintenance_ms
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.job import Job, Mode, direct_multiplies
from dse.engines.winograd.error import MAX_ERROR, error_note, measured_error
from dse.engines.winograd.form import Form, shared_form
from dse.files.errors import InfeasibleError
from dse.files.settings import validate
from dse.graph import Graph, Precision, Task
from dse.graph.graph import remembered
from dse.graph.passes.moves import moves_as_products
from dse.graph.passes.tokens import tokens_as_pixels
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources
from dse.schedule import (
    Condition,
    Node,
    Number,
    Work,
    ceil_div,
    largest,
    maximum,
    minimum,
    total,
    where,
)
from dse.schedule.formula import Formula


class TiledCore(CoreHardware):
    """The core with direct convolution alone."""

    @property
    def summary(self) -> str:
        used = len(set(self.master_ports.values()))
        ports = f"{used} x {self.word_bits}-bit port{'s' * (used > 1)}"
        kind = f"Winograd {self.form}," if self.form else "tiled,"
        paired, sides = "paired " * self.paired, f"{self.tn} x {self.tm}"
        arrays = f"{self.tp} {paired}arrays of {sides}" if self.tp > 1 else f"{paired}{sides} array"
        maps = f", {self.map_bytes / 1024:,g} KiB of maps" * bool(self.map_depth)
        weights = ", every weight on chip" * self.keeps_weights
        cores = f" in each of {self.cores} cores" * (self.cores > 1)
        batch = f", batches of {self.batch}" * (self.batch > 1)
        tiles = f"{self.tr} x {self.tc} tiles"
        return f"RTL {kind} {arrays}{cores}, {tiles}, {ports}{maps}{weights}{batch}"

    def prepare(self, graph: Graph) -> Graph:
        if self.is_rtl:
            graph = tokens_as_pixels(graph, self.lanes, self.bits)
        graph = super().prepare(moves_as_products(graph, self.lanes, self.bits))
        return self.placement(graph).graph if self.map_depth else graph

    def placement(self, graph: Graph) -> Placement:
        tile = self.form.tile if self.form else 1
        room = Room(
            self.lanes, self.word_bytes, self.frame_map_words, self.tp, tile, self.max_recompute
        )
        return place_maps(graph, room)

    def job(self, task: Task) -> Job | None:
        """Return the job of one band, with the places of its maps."""
        return staged_job(task, self.lanes)

    def jobs(self, graph: Graph) -> list[Job]:
        """Return the different jobs that the core does for a prepared graph."""
        return _distinct_jobs(graph, self.lanes)

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        """Hardware that is not yet built gains the units, widths and depths that a model needs."""
        if self.keeps_weights and not all(job.has_keepable_weights for job in self.jobs(graph)):
            raise InfeasibleError(
                f"{graph.name} resamples maps or multiplies by tensors that it computes, which "
                "needs the weight buffers. Set keeps_weights = false."
            )
        if self.units is None:
            return self._grown_for(graph)
        if lacking := self.lacks(graph):
            raise InfeasibleError(
                f"This design, as built, cannot run {graph.name}, which needs "
                f"{' and '.join(lacking)}. For new hardware, delete `units` from the design."
            )
        return self

    def as_new_for(self, graph: Graph) -> Self:
        """Any `units` are spares, beside those that the model needs."""
        return self if self.units is None else self._grown_for(graph)

    def _grown_for(self, graph: Graph) -> Self:
        design = self.with_requantizer_for(graph)._with_fold_for(graph)
        return design.replace(**design._needs(graph))

    @property
    def has_chosen_fold(self) -> bool:
        return "fold_channels" in self.model_fields_set and self.fold_channels <= self.lanes

    def _with_fold_for(self, graph: Graph) -> Self:
        """Unless the design says otherwise, it folds the layer with the fewest channels."""
        if self.has_chosen_fold:
            return self
        counts = [job.foldable_channels for job in self.jobs(graph) if job.foldable_channels]
        return self.replace(fold_channels=min(counts, default=0))

    def _kept_depth(self, graph: Graph) -> Number:
        """Return the depth of a half at which the two hold all of a graph's weights."""
        if not self.keeps_weights:
            return 1
        jobs = filter(None, (self.job(task) for task in graph.tasks if not task.layer.in_place))
        return ceil_div(total(kept_entries(self, call) for job in jobs for call in job.calls), 2)

    def _needs(self, graph: Graph) -> dict[str, Any]:
        jobs = self.jobs(graph)
        folded = (x for x in jobs if self.may_fold(x))
        unfolded = (_least_needs(x) for x in jobs if not self.may_fold(x))
        least = [tuple(map(max, zip((1, 1, 1), *unfolded, strict=True)))]
        least += [tiling(self, job, fixed_tile(job, 1, 1)).needs for job in folded]
        fixed = [job for job in jobs if self._has_fixed_tile(job)]
        # A pool's square lies whole in a fixed tile.
        pool = max((job.pool for job in fixed), default=1)
        tc = maximum(self.tc, pool)
        tr = largest([self.tr, pool, *(ceil_div(need[2], tc) for need in least)])
        least += [tiling(self, job, fixed_tile(job, tr, tc)).needs for job in fixed]
        units = {*_graph_units(graph, self.lanes), *(self.units or ())}
        widest = max(map(self.needed_accumulator_bits, jobs), default=0)
        # In a search this is one array of many, and `resources` finds the depth for each.
        kept_depth = 1 if np.ndim(self.weight_depth) else self._kept_depth(graph)
        return {
            "units": tuple(unit for unit in get_args(OptionalUnit) if unit in units),
            **({"accumulator_bits": widest} if widest > self.built_accumulator_bits else {}),
            "input_depth": largest([self.input_depth, *(need[0] for need in least)]),
            "weight_depth": largest([self.weight_depth, kept_depth, *(need[1] for need in least)]),
            "tr": tr,
            "tc": tc,
        }

    @property
    def buffer_keys(self) -> tuple[str, ...]:
        return "input_depth", "weight_depth", *(("tr", "tc") if self.tiles == "best" else ())

    def _has_fixed_tile(self, job: Job) -> bool:
        """An upscale's phases would overhang a fixed tile's accumulators, so it picks its own.

        So does a norm, whose unit holds few pixels, and a resampling, whose weights grow with it.
        """
        picks_own = job.spreads or job.norm or job.resampled_axis is not None
        return self.tiles == "fixed" and not picks_own

    def needed_accumulator_bits(self, job: Job) -> int:
        """Return a width of accumulator that no weights or inputs of this job can overflow."""
        return self.bits if self.is_float else 2 * self.bits + bits_for(_terms(job, self.lanes))

    def lacks(self, graph: Graph) -> list[str]:
        """Return a phrase for each thing that a prepared graph needs and built hardware lacks."""
        needs = self._needs(graph)
        phrases = [f"the unit '{unit}'" for unit in needs.pop("units") if not self.has(unit)]
        built = {key: getattr(self, key) for key in needs}
        built["accumulator_bits"] = self.built_accumulator_bits
        phrases += [f"{key} = {np.min(n):g}" for key, n in needs.items() if np.all(n > built[key])]
        if self.with_requantizer_for(graph).exact_requantizer and not self.exact_requantizer:
            phrases.append("exact_requantizer = true")
        return phrases

    def mappings(self, task: Task) -> Candidates:
        if not (job := self.job(task)) or job.staging.is_stored_before:
            return {}
        tile = self.form.tile if self.form and self.may_transform(job) else 1
        if self._has_fixed_tile(job):
            return {"winograd": np.arange(1.0 + (tile > 1))}
        return candidates(self, unrolled(job), tile, frames_together(self, job))

    def seen_by(self, task: Task) -> Self:
        """A fixed tile is cut down to the map, and with no choice the depths do not count."""
        job = self.job(task)
        if not job or not self._has_fixed_tile(job) or self.may_transform(job) or job.blocks:
            return self
        rows, columns = map(minimum, (self.tr, self.tc), job.swept[1:])
        return self.replace(tr=rows, tc=columns, input_depth=1, weight_depth=1)

    def stacking(self, task: Task) -> Stacking | None:
        """A task that hands the frame over also has the host's work, which is its own."""
        job = self.job(task)
        if not job or task.io_shapes or job.staging.is_stored_before or self._has_fixed_tile(job):
            return None
        return stacking(unrolled(job))

    def cut(self, job: Job, mapping: LayerMapping) -> Tiling:
        if "rows" in mapping:
            return tiling(self, resized(unrolled(job), mapping), mapping)
        return tiling(self, job, {**fixed_tile(job, self.tr, self.tc), **mapping})

    def holds(self, task: Task, mapping: LayerMapping) -> Condition:
        return reduce(and_, (self.cut(call, mapping).fits for call in self._job(task).calls))

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        job = self._job(task)
        cut = self.cut(job, mapping)
        method = f", {'Winograd' if cut.is_transformed else 'direct'}" * self.may_transform(job)
        folded = f", {cut.folded_taps} taps at once" if cut.folded_taps > 1 else ""
        bands = f", {job.staging.bands} bands" * (job.staging.bands > 1)
        kept = ", also pooled" * job.staging.stores_twice
        kept += ", stays on chip" * job.staging.target_on_chip
        return f"{cut.rows.piece} x {cut.columns.piece} tiles{method}{folded}{bands}{kept}"

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        if not (job := self.job(task)):
            return self._host_work(task, platform)
        if job.staging.is_stored_before:
            return Work("fused")
        calls = self._calls(job, mapping, platform)
        saving: Number = 1
        if self.form and (parts := kernel_parts(job)):
            products = prod(parts) * self.form.side**2 / self.form.tile**2
            saving = where(calls[0].cut.is_transformed, job.window.taps / products, 1)
        count = repeats(self, job)
        return CoreWork(
            "fabric",
            repeated(count, [call.schedule() for call in calls]),
            self._handover_ms(task, platform),
            multiplies=self.batch * direct_multiplies(task, self.lanes) / saving,
            opening=tuple(repeated(count, [step]) for step in calls[0].openings),
            closing=repeated(count, [calls[-1].closing]),
            calls=tuple(calls),
        )

    def steps(self, cut: Tiling, platform: Platform) -> Steps:
        return Steps(cut, self.timing(platform))

    def overlapped(self, tasks: list[MappedTask], formula: Formula) -> list[MappedTask]:
        return with_prefetches(tasks, formula)

    def _calls(self, job: Job, mapping: LayerMapping, platform: Platform) -> list[Steps]:
        return [self.steps(self.cut(call, mapping), platform) for call in job.calls]

    def floor(self, task: Task, platform: Platform) -> Work | None:
        """The host's share. `fabric_floors` has the rest."""
        if not self.job(task):
            return self._host_work(task, platform)
        return Work("fabric", host_ms=self._handover_ms(task, platform)) if task.io_shapes else None

    def fabric_floors(self, tasks: Sequence[Task], platform: Platform) -> Cost | None:
        jobs = [self.job(task) for task in tasks]
        if not (any_job := next(filter(None, jobs), None)):
            return None
        filled = [job or any_job for job in jobs]
        floors = job_floors(self, filled, self.timing(platform), self.weight_load)
        is_job = np.array([bool(job and not job.staging.is_stored_before) for job in jobs])
        return Cost(*(part * is_job for part in floors))

    def weight_load(self, words: Number) -> Node:
        return weight_load(self, words)

    def least_resources(self, graph: Graph, platform: Platform) -> Resources:
        units = self.units if self.units is not None else _graph_units(graph, self.lanes)
        return least_core_resources(self.replace(units=units), platform.chip) + interconnect(self)

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        design = self.replace(weight_depth=largest([self.weight_depth, self._kept_depth(graph)]))
        used = (
            core_resources(design, platform.chip)
            + unshared_luts(self, platform.chip)
            + interconnect(self)
        )
        if not np.ndim(deepest := largest(design.buffer_depths.values())):
            return used
        # A search goes by size alone, so to it a core that cannot be built overflows the chip.
        whole_chip = platform.chip.ram_blocks / self.achieved(platform).ram_blocks_ratio
        return used + Resources(ram_blocks=where(deepest > DEEPEST_BUFFER, whole_chip, 0))

    def shortfalls(self, graph: Graph) -> list[str]:
        return [
            f"needs {key} = {depth:,.0f}, and the core's buffers reach {DEEPEST_BUFFER:,}"
            for key, depth in self.buffer_depths.items()
            if self.is_rtl and depth > DEEPEST_BUFFER
        ]

    @classmethod
    def highest_clock_mhz(cls, chip: Chip) -> float:
        return supported_clock_mhz(chip)

    @classmethod
    def refusal(cls, graph: Graph, precision: Precision) -> str:
        is_rtl = cls.model_fields["flow"].default == "rtl"
        return "the RTL core computes in fixed point" * (is_rtl and precision is Precision.FP32)

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        is_float = pinned["precision"] is Precision.FP32
        if cls.model_fields["flow"].default == "hls":
            return kernel_spaces(graph, platform, pinned)
        return [] if is_float else core_spaces(cls, graph, platform, pinned)

    def is_buildable(self) -> Condition:
        """The array's sides are whole words, and its rows are shared equally among the ports."""
        is_whole = (self.tn % self.lanes == 0) & (self.tm % self.lanes == 0)
        return is_whole & (self.tn % self.weight_ports == 0) & (self.may_pair | (self.paired == 0))

    def _job(self, task: Task) -> Job:
        job = self.job(task)
        assert job, "only the core's jobs have mappings"
        return job

    def _handover_ms(self, task: Task, platform: Platform) -> float:
        """The host hands the frame over and starts the core, or takes the results."""
        if not task.io_shapes:
            return 0.0
        cache_ms = self.batch * maintenance_ms(task.io_shapes, platform, self.layout)
        return cache_ms + platform.host.call_us / 1000

    def _host_work(self, task: Task, platform: Platform) -> Work:
        """The core stops for it, and is started again."""
        work = kernel_work(task, platform, self.layout, self.max_candidates)
        return Work(
            "host",
            host_ms=self.batch * work.host_ms + platform.host.call_us / 1000,
            host_read_bytes=self.batch * work.host_read_bytes,
            host_write_bytes=self.batch * work.host_write_bytes,
        )


class WinogradCore(TiledCore):
    """The core on which a 3 x 3 convolution runs by Winograd or directly, as is faster."""

    engine: str = "winograd"
    # The m and r of F(m x m, r x r).
    tile: Literal[2, 4] = 2
    kernel: Literal[3] = 3
    # A search takes no form whose measured error is larger.
    max_error: float = Field(default=MAX_ERROR, ge=0)

    @cached_property
    def form(self) -> Form:
        return shared_form(self.tile, self.kernel)

    def fewest_multiplies(self, graph: Graph) -> float:
        return _fewest_multiplies(graph, self.form)

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        return [
            error_note(self.form, self.precision, self.max_error),
            *super().notes(graph, platform),
        ]

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        """The tiled core's spaces with each accurate form, if some layer can use one."""
        if pinned["precision"] is Precision.FP32:
            return []
        spaces = super().spaces(graph, platform, pinned)
        keys = {key: pinned[key] for key in ("precision", "max_error") if key in pinned}
        asked = validate(cls, keys | {"tn": 1, "tm": 1, "clock_mhz": 1}, "--set")
        tiles = [
            tile
            for tile in (2, 4)
            if measured_error(shared_form(tile, 3), asked.precision) <= asked.max_error
            if min(pinned.get("tile", tile), 4) == tile
            if not pinned.get("paired") or asked.replace(tile=tile, tn=2).may_pair
        ]
        if not tiles or not any(map(asked.may_transform, asked.jobs(graph))):
            return []
        return [replace(each, structure=each.structure | {"tile": tiles}) for each in spaces]


@remembered
def _fewest_multiplies(graph: Graph, form: Form) -> float:
    unit = (x for x in graph.layers if x.window.stride == (1, 1))
    suited = (x for x in unit if x.is_depthwise or x.window.kernel == (3, 3))
    return graph.macs - sum(x.macs * (1 - 1 / max(1, form.saving(x.window))) for x in suited)


@cache
def _one_bank() -> TiledCore:
    return TiledCore.model_construct(tn=1, tm=1, clock_mhz=1)


@remembered
def _least_needs(job: Job) -> tuple[Number, Number, Number]:
    """Return what the least tile needs of any array that does not fold the job."""
    return tiling(_one_bank(), job, fixed_tile(job, 1, 1)).needs


@remembered
def _distinct_jobs(graph: Graph, lanes: int) -> list[Job]:
    tasks = (task for task in graph.distinct_tasks.values() if not task.layer.in_place)
    return [job for task in tasks if (job := staged_job(task, lanes))]


@remembered
def _graph_units(graph: Graph, lanes: int) -> tuple[OptionalUnit, ...]:
    return tuple({unit for job in _distinct_jobs(graph, lanes) for unit in _units(job)})


def _units(job: Job) -> list[OptionalUnit]:
    first, second = job.activation_units
    needed: dict[OptionalUnit, bool] = {
        "table": first is ActivationUnit.TABLE,
        "residual": job.has_residual,
        "residual_slope": second is ActivationUnit.LEAKY,
        "residual_table": second is ActivationUnit.TABLE,
        "residual_product": job.multiplies_residual,
        "scale": job.scales,
        "product": bool(job.product),
        **{unit: unit == norm_unit(job) for unit in NORM_FUNCTIONS},
    }
    return [unit for unit, is_needed in needed.items() if is_needed]


def _terms(job: Job, lanes: int) -> int:
    """Return how many products one accumulator sums."""
    return job.window.taps * (job.source.channels * lanes if job.mode is Mode.MIX else 1)
