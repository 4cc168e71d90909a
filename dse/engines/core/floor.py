"""What no tiling of a job can beat, for all of a model's jobs at once. A search skips by it."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dse.engines.core.hardware import MOST_FOLDED_TAPS, CoreHardware, kernel_parts
from dse.engines.core.schedule import transfer
from dse.engines.core.tiling import frames_together, repeats
from dse.engines.core.tokens import measuring_steps
from dse.engines.design import Cost
from dse.engines.tiled.job import Job, Mode
from dse.graph.graph import remembered
from dse.schedule import Direction, Loop, Node, Number, Numbers, Overlap, Repeat, moved_bytes
from dse.schedule.formula import Formula
from dse.schedule.timing import Timing


class _Counts(NamedTuple):
    """Of one group of a job, in one frame. Stacked, each is an array with an entry for each job."""

    groups: Any
    mixes: Any
    source_planes: Any
    height: Any
    width: Any
    target_planes: Any
    swept_pixels: Any
    # The most arrays that a frame can keep at work.
    patches: Any
    taps: Any
    # With every phase of an upscale, or every output along a resampled axis.
    most_taps: Any
    kernel_parts: Any
    kernel_rows: Any
    foldable_channels: Any
    has_stored_weights: Any
    read_words: Any
    measured_words: Any
    stored_words: Any
    store_cycles: Any
    residual_words: Any
    source_on_chip: Any
    residual_on_chip: Any
    target_on_chip: Any


def job_floors(
    design: CoreHardware, jobs: Sequence[Job], timing: Timing, weight_load: Callable[[Number], Node]
) -> Cost:
    """Every value moves once, and all overlaps but the first load and the last store.

    The last axis has an entry for each job. `weight_load` moves that many words on each port.
    """
    job, formula = _Counts(*np.array([_counts(each) for each in jobs], float).T), Formula(timing)
    frames, times, transforms = np.array(
        [(frames_together(design, x), repeats(design, x), design.may_transform(x)) for x in jobs]
    ).T
    arrays = np.minimum(design.tp, frames * job.patches)
    taps, trips, most_taps, words_each = _methods(design, job, frames, arrays, transforms > 0)
    banks = np.where(
        job.mixes, design.output_banks, np.minimum(design.input_banks, design.output_banks)
    )
    passes = np.ceil(job.target_planes / banks)
    passes = passes * np.where(job.mixes, np.ceil(job.source_planes / design.input_banks), 1)
    loads_weights = not design.keeps_weights
    entries = passes * taps * job.mixes * loads_weights
    entry_words = words_each * banks * np.where(job.mixes, design.tn / design.weight_ports, 1)

    def move(unit: str, direction: Direction, words: Numbers, is_on_chip: Numbers) -> list[Node]:
        words = frames * words / arrays
        in_dram = transfer(design, unit, direction, words, 0, 1, arrays)
        return [Loop(unit, words * is_on_chip), Repeat((1 - is_on_chip) * (words > 0), in_dram)]

    stored_entries = entries * job.has_stored_weights
    weights = transfer(design, "weights", "read", stored_entries * entry_words, 0)
    loads = Overlap(
        *move("input", "read", job.read_words, job.source_on_chip),
        Repeat(stored_entries > 0, weights),
    )
    stores = Overlap(
        Loop("store", frames * job.store_cycles / arrays),
        *move("store", "write", job.stored_words, job.target_on_chip),
        *move("store", "read", job.residual_words, job.residual_on_chip),
    )
    moves = Overlap(loads, stores)
    ii = formula.cycles(Loop("compute", 2)) - 1
    compute = passes * trips * ii + design.paired * design.is_rtl * entries
    step = 1 if design.is_float else np.maximum(1, design.compute_cycles - ii)

    # Every step also fetches the next, which is most of a tiny job's time.
    fetch = formula.cycles(transfer(design, "program", "read", design.step_words, 0))
    last_step = np.maximum(step, fetch)
    loading, storing = formula.cycles(loads), formula.cycles(stores)
    before_closing = np.maximum(
        fetch + job.groups * np.maximum(compute + step, fetch), job.groups * loading + last_step
    )

    def with_ends(ends: Number, least: Number) -> Any:
        """More steps make the first load and the last store shorter, but each fills the array."""
        steps = np.maximum(1, np.sqrt(ends / (job.groups * step)))
        computing = job.groups * (compute + steps * step) + ends / steps
        return np.maximum(computing, least).min(axis=-2, keepdims=True)

    closing = np.maximum(fetch, 0 if design.is_float else design.lane_cycles)
    least = np.maximum(before_closing + closing, job.groups * formula.cycles(moves))
    whole = with_ends(loading + storing, least)
    first_weights = formula.cycles(weight_load(passes * most_taps * entry_words))
    gain = np.max(first_weights, axis=-2, keepdims=True) * job.has_stored_weights * loads_weights
    # No other unit works while the norm unit measures.
    measuring = Overlap(*move("input", "read", job.measured_words, job.source_on_chip))
    to_ms = timing.milliseconds(times)
    return Cost(
        time_ms=(whole + formula.cycles(measuring)) * to_ms,
        traffic_bytes=np.min(moved_bytes(moves), axis=-2, keepdims=True) * job.groups * times,
        closing_ms=(whole - with_ends(loading, before_closing)) * to_ms,
        gain_ms=gain * to_ms,
    )


def _methods(
    design: CoreHardware, job: _Counts, frames: Numbers, arrays: Numbers, transforms: Any
) -> tuple[Any, ...]:
    """Return a pass's least taps, its trips, its most taps, and the words that a weight takes.

    The last axis but one has an entry for direct convolution, and then for Winograd's.
    """
    folded = np.clip(design.tn // np.maximum(1, job.foldable_channels), 1, MOST_FOLDED_TAPS)
    folded_taps = job.kernel_rows * np.ceil(job.taps / job.kernel_rows / folded)
    taps = np.atleast_2d(np.where(job.foldable_channels, folded_taps, job.taps))
    direct: tuple[Any, ...] = (
        taps,
        taps * np.ceil(frames * job.swept_pixels / arrays),
        job.most_taps[None],
        1,
    )
    if not (form := design.form):
        return direct
    tiles = frames * np.ceil(job.height / form.tile) * np.ceil(job.width / form.tile)
    points: Any = form.side**2 * job.kernel_parts
    winograd = points, points * np.ceil(tiles / arrays), points, design.transformed_words
    is_winograd = transforms & np.array([[False], [True]])
    return tuple(np.where(is_winograd, *pair) for pair in zip(winograd, direct, strict=True))


@remembered
def _counts(job: Job) -> _Counts:
    source, target, stored, staging = job.source, job.target, job.stored, job.staging
    phases = job.window.stride[0] * job.window.stride[1] if job.spreads else 1
    if job.resampled_axis is not None:
        phases = 2 * phases + target[1 + job.resampled_axis]
    return _Counts(
        groups=job.groups,
        mixes=job.mode is Mode.MIX,
        source_planes=source.channels,
        height=target.height,
        width=target.width,
        target_planes=target.channels,
        swept_pixels=job.swept.pixels,
        patches=target.channels if job.is_global else target.pixels,
        taps=job.taps_per_output,
        most_taps=job.taps_per_output * phases,
        kernel_parts=prod(kernel_parts(job) or ()),
        kernel_rows=job.window.kernel[0],
        foldable_channels=job.foldable_channels,
        has_stored_weights=job.has_stored_weights,
        read_words=(job.norm_planes or source.channels)
        * (1 if job.spreads else min(source.pixels, job.swept.pixels)),
        measured_words=measuring_steps(job) * source.size,
        stored_words=stored.size,
        store_cycles=stored.size
        * (1 if job.has_residual else job.pool**2)
        * (1 + staging.stores_twice),
        residual_words=stored.size * job.has_residual,
        source_on_chip=any(staging.sources_on_chip),
        residual_on_chip=staging.residual_on_chip,
        target_on_chip=staging.target_on_chip,
    )
