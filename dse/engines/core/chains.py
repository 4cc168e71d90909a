"""Chains of jobs that take turns on bands of rows, so that the maps between them stay on chip."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dse.engines.core.accesses import Access, Accesses, Map
from dse.engines.core.effort import (
    Effort,
    Room,
    band_effort,
    band_traffic,
    job_cycles,
    stored_words,
)
from dse.engines.core.hardware import MOST_ARRAYS, kernel_parts
from dse.engines.tiled.job import Job
from dse.graph.graph import remembered
from dse.schedule import Number, ceil_div, maximum, minimum

# Each band repeats every layer's start and finish, so more than this never pays.
_MOST_BANDS = 64
_ARRAYS = np.arange(1.0, MOST_ARRAYS + 1)[:, None]


@dataclass(frozen=True, eq=False)
class Chain:
    """Jobs that take turns. Each reads what the one before it made, and nothing else does."""

    accesses: tuple[Access, ...]
    bands: int
    # In one band: of the first source, and then of what each job stores.
    rows: tuple[int, ...]

    @property
    def jobs(self) -> list[Job]:
        return [access.job for access in self.accesses]

    @property
    def band_words(self) -> list[int]:
        """Of each map between two jobs."""
        return list(map(stored_words, self.jobs[:-1], self.rows[1:]))

    @property
    def words(self) -> int:
        """A job's source and target lie at the two ends of this much room."""
        sizes = self.band_words
        return max(map(sum, zip(sizes, [*sizes[1:], 0], strict=True)))

    def first_rows(self, band: int) -> list[int]:
        """Return where each of `rows` starts. A band that would hang over an edge moves inwards."""
        firsts = [min(band * self.rows[-1], self.jobs[-1].stored.height - self.rows[-1])]
        for job, rows in zip(self.jobs[::-1], self.rows[-2::-1], strict=True):
            first = first_input(job, 0, firsts[0] * job.pool)
            firsts.insert(0, int(np.clip(first, 0, job.source.height - rows)))
        return firsts


class _Band:
    """One job's part in a chain, for each height of band."""

    def __init__(self, accesses: Accesses, place: int, rows: Any) -> None:
        self.access, self.rows, self._lanes = accesses.order[place], rows, accesses.lanes
        self.source_rows = _source_rows(self.access.job, rows * self.access.job.pool)
        self.traffic = band_traffic(accesses, self.access, self.source_rows, rows)
        self.touched = frozenset(each for each, _ in self.traffic)

    @remembered
    def cycles(self, on_chip: frozenset[Map], tile: int, word_bytes: int) -> Any:
        """Return a row for each count of arrays, which costs little more than one would."""
        words = sum(n for each, n in self.traffic if each not in on_chip)
        return job_cycles(self._effort(tile), words, _ARRAYS, word_bytes)

    @remembered
    def _effort(self, tile: int) -> Effort:
        return band_effort(self.access, self._lanes, tile, self.source_rows, self.rows)


@dataclass(eq=False)
class Banding:
    """Some jobs in a row. Every array has an entry for each height of band, from the lowest."""

    places: range
    jobs: list[_Band]
    links: list[Map]
    bands: Any
    words: list[float]
    # The share of their work that the jobs repeat.
    recompute: Any

    @cached_property
    def touched(self) -> frozenset[Map]:
        return frozenset().union(*(job.touched for job in self.jobs))

    @remembered
    def chain(self, height: int) -> Chain:
        rows = self.jobs[0].source_rows, *(job.rows for job in self.jobs)
        accesses = tuple(job.access for job in self.jobs)
        return Chain(accesses, int(self.bands[height]), tuple(int(x[height]) for x in rows))

    @cached_property
    def may_transform(self) -> bool:
        return any(kernel_parts(job.access.job) for job in self.jobs)

    def fastest(self, held: frozenset[Map], heights: int, room: Room) -> tuple[float, int]:
        """Return the least cycles of the first heights, and which of them has it."""
        tile = room.tile if self.may_transform else 1
        cycles = self._cycles(held, tile, room.word_bytes, room.max_recompute)[room.arrays - 1]
        height = int(cycles[:heights].argmin())
        return cycles.item(height), height

    @remembered
    def _cycles(self, held: frozenset[Map], tile: int, word_bytes: int, recompute: float) -> Any:
        on_chip = held.union(self.links)
        each = (job.cycles(on_chip & job.touched, tile, word_bytes) for job in self.jobs)
        return np.where(self.recompute <= recompute, self.bands * sum(each), np.inf)


@remembered
def bandings(accesses: Accesses, first: int, last: int) -> list[Banding]:
    """Return each chain that ends with a job, from the shortest."""
    height, found = accesses.order[last].job.stored.height, []
    rows = np.array(sorted({ceil_div(height, n) for n in range(2, _MOST_BANDS + 1)}), float)
    bands, jobs, links = np.ceil(height / rows), list[_Band](), list[Map]()
    words: Any = 0
    later_words = work = repeated = 0
    for place in range(last, first - 1, -1):
        access, job = accesses.order[place], accesses.order[place].job
        layer = accesses.task(access).layer
        own_work = max(layer.macs, layer.output_shape.size)
        work += own_work
        repeated = repeated + own_work * (bands * rows / job.stored.height - 1)
        jobs = [_Band(accesses, place, rows), *jobs]
        if place < last:
            own_words = stored_words(job, rows)
            words, later_words = maximum(words, own_words + later_words), own_words
            links, places = [accesses.homes[access.target], *links], range(place, last + 1)
            found.append(Banding(places, jobs, links, bands, words.tolist(), repeated / work))
        rows = jobs[0].source_rows
    return found


def first_input(job: Job, axis: int, output: Any) -> Any:
    """Return the first input that an output needs along an axis. It may lie in the padding."""
    stride, padding = job.window.stride[axis], job.window.padding[axis]
    if not job.spreads:
        return output * stride - padding
    return (output + padding) // stride - (ceil_div(job.window.kernel[axis], stride) - 1)


def _source_rows(job: Job, rows: Number) -> Any:
    stride, needed = job.window.stride[0], job.window.span(0, rows)
    if job.spreads:
        needed = ceil_div(rows + stride - 1, stride) + ceil_div(job.window.kernel[0], stride) - 1
    return minimum(job.source.height, needed)


def reads_every_row(job: Job) -> bool:
    last = first_input(job, 0, job.target.height - 1) + job.window.span(0) - 1
    reaches_ends = first_input(job, 0, 0) <= 0 and last >= job.source.height - 1
    return not job.spreads and reaches_ends and job.window.span(0) >= job.window.stride[0]
