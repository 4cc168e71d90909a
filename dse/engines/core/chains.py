"""Choose the maps that stay whole, and the chains of jobs that take turns on bands of rows.

The choice is the least of a rough estimate of time. One choice serves every size of array and every
board, so the estimate assumes both. The schedule then prices what was chosen.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dse.engines.core.accesses import Access, Accesses, Map
from dse.engines.core.hardware import MOST_ARRAYS, kernel_parts
from dse.engines.tiled.job import Job, Mode
from dse.graph.graph import remembered
from dse.schedule import Number, ceil_div, maximum, minimum

# Each band repeats every layer's start and finish, so more than this never pays.
_MOST_BANDS = 64
_LONGEST_CHAIN = 8
# The sets of maps on chip that are followed from each job to the next.
_PLANS_KEPT = 12
# All assumed: the channels along an array's sides, and a Zynq's DRAM at the usual clocks.
_ARRAY_CHANNELS = 16
_DRAM_BYTES_PER_CYCLE = 24
# A job's first load and last store, in which the arrays wait.
_TURN_CYCLES = 800
# Of the arrays' time or the DRAM's, whichever is less, the share that the other does not hide.
_EXPOSED_SHARE = 0.25
# What a window's tiles load, over what their map holds.
_HALO = 1.25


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


@dataclass(frozen=True)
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
        return list(map(_stored_words, self.jobs[:-1], self.rows[1:]))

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


class Plan(NamedTuple):
    cycles: float
    whole: tuple[Map, ...] = ()
    # By the places of their jobs in `Accesses.order`.
    chains: tuple[tuple[range, Chain], ...] = ()


class _Effort(NamedTuple):
    """Of one band of a job."""

    # On one array.
    busy_cycles: Number
    weight_words: Number
    # What each map moves if it lies in the DRAM.
    map_words: list[tuple[Map, Number]]

    def cycles(self, on_chip: Collection[Map], arrays: Number, word_bytes: int) -> Any:
        words = sum((n for each, n in self.map_words if each not in on_chip), self.weight_words)
        dram = words / minimum(arrays, _DRAM_BYTES_PER_CYCLE / word_bytes)
        busy = self.busy_cycles / arrays
        return _TURN_CYCLES + maximum(busy, dram) + _EXPOSED_SHARE * minimum(busy, dram)


@dataclass
class _Banding:
    """Some jobs in a row. Every array has an entry for each height of band."""

    places: range
    accesses: tuple[Access, ...]
    bands: Any
    rows: list[Any]
    efforts: list[_Effort]
    links: list[Map]
    words: list[float]
    # The share of their work that the jobs repeat.
    recompute: Any

    @cached_property
    def touched(self) -> set[Map]:
        return {each for effort in self.efforts for each, _ in effort.map_words}

    @remembered
    def chain(self, index: int) -> Chain:
        return Chain(self.accesses, int(self.bands[index]), tuple(int(x[index]) for x in self.rows))

    @remembered
    def cycles(self, held: frozenset[Map], word_bytes: int, max_recompute: float) -> Any:
        """Return a row for each count of arrays, which costs little more than one would."""
        on_chip, arrays = held.union(self.links), np.arange(1.0, MOST_ARRAYS + 1)[:, None]
        cycles = self.bands * sum(x.cycles(on_chip, arrays, word_bytes) for x in self.efforts)
        return np.where(self.recompute <= max_recompute, cycles, np.inf).tolist()


def first_input(job: Job, axis: int, output: Any) -> Any:
    """Return the first input that an output needs along an axis. It may lie in the padding."""
    stride, padding = job.window.stride[axis], job.window.padding[axis]
    if not job.spreads:
        return output * stride - padding
    return (output + padding) // stride - (ceil_div(job.window.kernel[axis], stride) - 1)


def best_plan(accesses: Accesses, room: Room) -> Plan:
    return _Planner(accesses, room).best()


class _Planner:
    """Dynamic programming along the jobs. Its state is the set of whole maps on chip."""

    def __init__(self, accesses: Accesses, room: Room) -> None:
        self.accesses, self.order, self.room = accesses, accesses.order, room
        self.crowded = accesses.crowded(room.words)
        self.born: list[list[Map]] = [[] for _ in self.order]
        for each in accesses.maps:
            self.born[each.life.start] += [each] * (each.words <= room.words)
        self._link = cache(accesses.link)
        self._whole_efforts = _whole_efforts(accesses, room.tile)

    def best(self) -> Plan:
        plans: list[dict[frozenset[Map], Plan]] = [{frozenset(): Plan(0)}]
        for place in range(len(self.order)):
            found: dict[frozenset[Map], Plan] = {}
            longer = [self._in_bands(x, plans[x.places.start]) for x in self._bandings(place)]
            for choices in (self._alone(place, plans[place]), *longer):
                for held, plan in choices:
                    live = frozenset(each for each in held if each.life.stop > place + 1)
                    if live not in found or plan.cycles < found[live].cycles:
                        found[live] = plan
            plans.append(dict(sorted(found.items(), key=lambda x: x[1].cycles)[:_PLANS_KEPT]))
        return plans[-1][frozenset()]

    def _alone(
        self, place: int, plans: dict[frozenset[Map], Plan]
    ) -> Iterator[tuple[frozenset[Map], Plan]]:
        room, born, effort = self.room, self.born[place], self._whole_efforts[place]
        sure = [each for each in born if each not in self.crowded]
        for new in _subsets([each for each in born if each in self.crowded]):
            for live, plan in plans.items():
                held = live.union(sure, new)
                if _words(held) <= room.words:
                    cycles = plan.cycles + effort.cycles(held, room.arrays, room.word_bytes)
                    yield held, Plan(cycles, (*plan.whole, *sure, *new), plan.chains)

    def _in_bands(
        self, banding: _Banding, plans: dict[frozenset[Map], Plan]
    ) -> Iterator[tuple[frozenset[Map], Plan]]:
        born = [x for place in banding.places for x in self.born[place] if x not in banding.links]
        room = self.room
        for new in _subsets(born):
            for live, plan in plans.items():
                held = live.union(new)
                if count := bisect_right(banding.words, room.words - _words(held)):
                    table = banding.cycles(
                        held & banding.touched, room.word_bytes, room.max_recompute
                    )
                    cycles = table[room.arrays - 1]
                    if (least := min(cycles[:count])) < np.inf:
                        chain = banding.places, banding.chain(cycles.index(least))
                        chains = (*plan.chains, chain)
                        yield held, Plan(plan.cycles + least, (*plan.whole, *new), chains)

    def _bandings(self, last: int) -> list[_Banding]:
        first = last
        while first and last - first + 1 < _LONGEST_CHAIN and self._may_extend(first, last):
            first -= 1
        is_possible = first < last and self.order[last].job.stored.height > 1
        return _bandings(self.accesses, first, last, self.room.tile) if is_possible else []

    def _may_extend(self, first: int, last: int) -> bool:
        """Whether a chain may take the job before its first."""
        if not self.room.max_recompute or self._link(first - 1) not in self.crowded:
            return False
        if not (unpooled := self.order[first - 1].unpooled):
            return True
        # Others read that map later, so the bands must leave none of its rows out.
        later, home = self.order[first : last + 1], self.accesses.homes[unpooled]
        is_used = any(name in home.offsets for access in later for name in access.names)
        return not is_used and all(_reads_every_row(access.job) for access in later)


@remembered
def _bandings(accesses: Accesses, first: int, last: int, tile: int) -> list[_Banding]:
    """Return each chain that ends with a job, from the shortest. Lower bands come first."""
    height, found = accesses.order[last].job.stored.height, []
    rows: list[Any] = [
        np.array(sorted({ceil_div(height, n) for n in range(2, _MOST_BANDS + 1)}), float)
    ]
    bands, efforts, links = ceil_div(height, rows[0]), list[_Effort](), list[Map]()
    words: Any = 0
    later_words = work = repeated = 0
    for place in range(last, first - 1, -1):
        access, job = accesses.order[place], accesses.order[place].job
        layer = accesses.task(access).layer
        own_work = max(layer.macs, layer.output_shape.size)
        work += own_work
        repeated = repeated + own_work * (bands * rows[0] / job.stored.height - 1)
        rows = [_source_rows(job, rows[0] * job.pool), *rows]
        efforts = [_effort(accesses, tile, access, *rows[:2]), *efforts]
        if place < last:
            own_words = _stored_words(job, rows[1])
            words, later_words = maximum(words, own_words + later_words), own_words
            links = [accesses.homes[access.target], *links]
            run = range(place, last + 1), accesses.order[place : last + 1]
            found.append(
                _Banding(*run, bands, rows, efforts, links, words.tolist(), repeated / work)
            )
    return found


@remembered
def _whole_efforts(accesses: Accesses, tile: int) -> list[_Effort]:
    return [
        _effort(accesses, tile, x, x.job.source.height, x.job.stored.height) for x in accesses.order
    ]


def _effort(
    accesses: Accesses, tile: int, access: Access, source_rows: Number, rows: Number
) -> _Effort:
    job, homes, lanes = access.job, accesses.homes, accesses.lanes
    banks, mixes = max(1, _ARRAY_CHANNELS // lanes), job.mode is Mode.MIX
    input_passes = ceil_div(job.source.channels, banks) if mixes else 1
    output_passes = ceil_div(job.target.channels, banks)
    passes, height = job.groups * input_passes * output_passes, rows * job.pool
    taps, positions = job.taps_per_output, height * job.target.width
    if tile > 1 and (parts := kernel_parts(job)):
        taps = parts[0] * parts[1] * (tile + 2) ** 2
        positions = ceil_div(height, tile) * ceil_div(job.target.width, tile)
    has_halo = job.window.taps > 1 and not (job.spreads or job.is_global)
    read = job.groups * job.source.channels * job.source.width * source_rows
    read = read * (_HALO if has_halo else 1)
    if has_halo and input_passes > 2:  # They do not stay while the outputs go by.
        read = read * ceil_div(output_passes, 2)
    stored = _stored_words(job, rows)
    trips = stored * job.pool**2
    busy = maximum(passes * taps * positions, maximum(read, trips))
    planes = [accesses.planes(name) for name in access.sources]
    moved = [
        *((name, read * (n / sum(planes))) for name, n in zip(access.sources, planes, strict=True)),
        *((name, stored) for name in (access.target, access.residual) if name),
    ]
    if access.unpooled:
        busy, moved = busy + trips, [*moved, (access.unpooled, trips)]
    weights = passes * taps * banks * (banks * lanes if mixes else 1)
    return _Effort(busy, weights, [(homes[name], n) for name, n in moved])


def _subsets(maps: list[Map]) -> Iterator[tuple[Map, ...]]:
    return (each for size in range(len(maps) + 1) for each in combinations(maps, size))


def _words(maps: Collection[Map]) -> int:
    return sum(each.words for each in maps)


def _stored_words(job: Job, rows: Any) -> Any:
    return job.groups * job.stored.channels * job.stored.width * rows


def _source_rows(job: Job, rows: Number) -> Number:
    stride, needed = job.window.stride[0], job.window.span(0, rows)
    if job.spreads:
        needed = ceil_div(rows + stride - 1, stride) + ceil_div(job.window.kernel[0], stride) - 1
    return minimum(job.source.height, needed)


def _reads_every_row(job: Job) -> bool:
    last = first_input(job, 0, job.target.height - 1) + job.window.span(0) - 1
    reaches_ends = first_input(job, 0, 0) <= 0 and last >= job.source.height - 1
    return not job.spreads and reaches_ends and job.window.span(0) >= job.window.stride[0]
