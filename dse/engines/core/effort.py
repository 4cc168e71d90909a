"""A rough estimate of a job's time, by which maps and chains are chosen.

One choice serves every size of array and every board, so the estimate assumes both.
"""

from typing import Any, NamedTuple, TypeAlias

from dse.engines.core.accesses import Access, Accesses, Map
from dse.engines.core.hardware import kernel_parts
from dse.engines.tiled.job import Job, Mode
from dse.graph.graph import remembered
from dse.schedule import Number, ceil_div, maximum, minimum

# All assumed: the channels along an array's sides, and a Zynq's DRAM at the usual clocks.
_ARRAY_CHANNELS = 16
_DRAM_BYTES_PER_CYCLE = 24
# A job's first load and last store, in which the arrays wait.
_TURN_CYCLES = 800
# Of the arrays' time or the DRAM's, whichever is less, the share that the other does not hide.
_EXPOSED_SHARE = 0.25
# What a window's tiles load, over what their map holds.
_HALO = 1.25

# The words that each map moves if it lies in the DRAM.
Traffic: TypeAlias = list[tuple[Map, Any]]


class Room(NamedTuple):
    """What a choice of maps and chains depends on."""

    lanes: int
    word_bytes: int
    # Of the map memory, for one frame.
    words: int
    arrays: int
    # Winograd's, or 1.
    tile: int
    max_recompute: float


class Effort(NamedTuple):
    """Of one band of a job, on one array."""

    busy_cycles: Number
    weight_words: Number


def job_cycles(effort: Effort, map_words: Number, arrays: Number, word_bytes: int) -> Any:
    dram = (effort.weight_words + map_words) / minimum(arrays, _DRAM_BYTES_PER_CYCLE / word_bytes)
    busy = effort.busy_cycles / arrays
    return _TURN_CYCLES + maximum(busy, dram) + _EXPOSED_SHARE * minimum(busy, dram)


@remembered
def whole_efforts(accesses: Accesses, tile: int) -> list[Effort]:
    return [band_effort(x, accesses.lanes, tile, *_heights(x.job)) for x in accesses.order]


@remembered
def job_traffic(accesses: Accesses) -> list[Traffic]:
    return [band_traffic(accesses, x, *_heights(x.job)) for x in accesses.order]


def band_effort(access: Access, lanes: int, tile: int, source_rows: Number, rows: Number) -> Effort:
    """`tile` is Winograd's, or 1."""
    job, banks, height = access.job, _banks(lanes), rows * access.job.pool
    passes = job.groups * _input_passes(job, lanes) * ceil_div(job.target.channels, banks)
    taps, positions = job.taps_per_output, height * job.target.width
    if tile > 1 and (parts := kernel_parts(job)):
        taps = parts[0] * parts[1] * (tile + 2) ** 2
        positions = ceil_div(height, tile) * ceil_div(job.target.width, tile)
    trips = stored_words(job, rows) * job.pool**2
    busy = maximum(passes * taps * positions, maximum(_read_words(job, lanes, source_rows), trips))
    weights = passes * taps * banks * (banks * lanes if job.mode is Mode.MIX else 1)
    return Effort(busy + trips if access.unpooled else busy, weights)


def band_traffic(accesses: Accesses, access: Access, source_rows: Number, rows: Number) -> Traffic:
    job, planes = access.job, [accesses.planes(name) for name in access.sources]
    read, stored = _read_words(job, accesses.lanes, source_rows), stored_words(job, rows)
    moved = [
        *((name, read * (n / sum(planes))) for name, n in zip(access.sources, planes, strict=True)),
        *((name, stored) for name in (access.target, access.residual) if name),
        *([(access.unpooled, stored * job.pool**2)] if access.unpooled else []),
    ]
    return [(accesses.homes[name], words) for name, words in moved]


def stored_words(job: Job, rows: Any) -> Any:
    return job.groups * job.stored.channels * job.stored.width * rows


def _read_words(job: Job, lanes: int, source_rows: Number) -> Number:
    words = job.groups * job.source.channels * job.source.width * source_rows
    if job.window.taps == 1 or job.spreads or job.is_global:
        return words
    # More pieces of inputs than two do not stay while the outputs go by.
    reloads = (
        ceil_div(job.target.channels, 2 * _banks(lanes)) if _input_passes(job, lanes) > 2 else 1
    )
    return words * (_HALO * reloads)


def _banks(lanes: int) -> int:
    return max(1, _ARRAY_CHANNELS // lanes)


def _input_passes(job: Job, lanes: int) -> int:
    return ceil_div(job.source.channels, _banks(lanes)) if job.mode is Mode.MIX else 1


def _heights(job: Job) -> tuple[int, int]:
    return job.source.height, job.stored.height
