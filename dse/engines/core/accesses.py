"""The maps that each of the core's jobs reads and writes, and for how long each map is in use."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from math import gcd
from typing import NamedTuple

from dse.engines.tiled.job import Job, Mode, job_for, source_and_operand
from dse.graph import Graph, Op, Task
from dse.graph.graph import remembered
from dse.graph.memory import TensorBuffer, find_buffers
from dse.graph.passes.fusion import Role, role
from dse.schedule import ceil_div

# No piece of inputs straddles two parts, so parts that share only fewer channels would idle rows.
_LEAST_PIECE_CHANNELS = 16


class Access(NamedTuple):
    """The tensors that a job moves through the arrays' own units."""

    # In `Graph.tasks`. There are two if its store also does the pool that comes next.
    tasks: range
    job: Job
    # Several for a copy into a concatenation, or for a reader of one whose parts lie apart.
    sources: tuple[str, ...]
    residual: str | None
    target: str
    # With that pool, the map before it.
    unpooled: str | None = None

    @property
    def written(self) -> list[str]:
        return [self.target, *filter(None, [self.unpooled])]

    @property
    def names(self) -> list[str]:
        return [*self.sources, *filter(None, [self.residual]), *self.written]


@dataclass(frozen=True, eq=False)
class Map:
    """Tensors that lie together, and so stay on chip together or not at all."""

    # Where each starts, in words.
    offsets: dict[str, int]
    words: int
    # The places in `Accesses.order` from its first use to its last.
    life: range
    uses: int
    # The host and the weight loaders reach only the DRAM.
    is_pinned: bool


@dataclass(frozen=True)
class Accesses:
    graph: Graph
    lanes: int
    order: tuple[Access, ...]
    buffers: tuple[TensorBuffer, ...]
    pinned: frozenset[str]

    @cached_property
    def homes(self) -> dict[str, Map]:
        places: dict[str, list[int]] = defaultdict(list)
        for place, access in enumerate(self.order):
            for name in access.names:
                places[name].append(place)
        homes: dict[str, Map] = {}
        for buffer in self.buffers:
            names, pixels = buffer.first_channels, buffer.shape.pixels
            if uses := [place for name in names for place in places[name]]:
                offsets = {name: first // self.lanes * pixels for name, first in names.items()}
                words, life = buffer.shape.size // self.lanes, range(min(uses), max(uses) + 1)
                home = Map(offsets, words, life, len(uses), not self.pinned.isdisjoint(names))
                homes |= dict.fromkeys(names, home)
        return homes

    @cached_property
    def maps(self) -> list[Map]:
        """Those that may stay on chip."""
        return [each for each in dict.fromkeys(self.homes.values()) if not each.is_pinned]

    def crowded(self, words: int) -> set[Map]:
        """Return the maps that are in use at some time when not all of those in use fit."""
        changes = [0] * (len(self.order) + 1)
        for each in self.maps:
            changes[each.life.start] += each.words
            changes[each.life.stop] -= each.words
        overflows = [0, *accumulate(used > words for used in accumulate(changes))]
        return {x for x in self.maps if overflows[x.life.stop] > overflows[x.life.start]}

    def planes(self, name: str) -> int:
        return ceil_div(self.graph[name].output_shape.channels, self.lanes)

    def task(self, access: Access) -> Task:
        return self.graph.tasks[access.tasks.start]

    def link(self, place: int) -> Map | None:
        """Return the map that a job hands to the next alone, if that could go band by band."""
        writer, reader = self.order[place : place + 2]
        home, shape = self.homes[writer.target], self.graph[writer.target].output_shape
        is_read = any(name in home.offsets for name in reader.sources)
        if home.is_pinned or home.uses > 2 or not is_read or not self._adjoins(writer, reader):
            return None
        is_whole = all(self.graph[name].output_shape == shape for name in home.offsets)
        has_rows = self._has_rows(writer) and self._has_rows(reader)
        return home if is_whole and has_rows and shape[1:] == reader.job.source[1:] else None

    @remembered
    def fused(self, crowded: frozenset[Map]) -> "Accesses":
        """Spare these maps a trip: read their parts apart, and pool them as they are stored."""
        names = {name for each in crowded for name in each.offsets}
        buffers: list[TensorBuffer] = []
        parts: dict[str, tuple[str, ...]] = {}
        for buffer in self.buffers:
            apart = {} if names.isdisjoint(buffer.first_channels) else self._parts(buffer)
            buffers += self._split(buffer, apart) if apart else [buffer]
            parts |= {name: each for name, each in apart.items() if each[1:]}
        order: list[Access] = []
        for access in self.order:
            if order and order[-1].target in names and self._may_pool(order[-1], access):
                before = order.pop()
                access = before._replace(
                    tasks=range(before.tasks.start, access.tasks.stop),
                    job=replace(before.job, pool=2),
                    target=access.target,
                    unpooled=before.target,
                )
            if access.sources[0] in parts:
                access = access._replace(sources=parts[access.sources[0]])
            order.append(access)
        return replace(self, order=tuple(order), buffers=tuple(buffers))

    def _parts(self, buffer: TensorBuffer) -> dict[str, tuple[str, ...]]:
        """Return the written tensors that each one overlaps, or nothing if they must adjoin."""
        channels = {
            name: range(first, first + self.graph[name].output_shape.channels)
            for name, first in sorted(buffer.first_channels.items(), key=lambda pair: pair[1])
        }
        written = [name for name in channels if not self._is_view(name)]
        parts = {
            name: tuple(x for x in written if _overlap(channels[x], own))
            for name, own in channels.items()
        }
        joins = {name for name, each in parts.items() if each[1:]}
        for name in joins:
            planes = [self.planes(part) for part in parts[name]]
            is_exact = sum(len(channels[part]) for part in parts[name]) == len(channels[name])
            if not is_exact or gcd(*planes) * self.lanes < _LEAST_PIECE_CHANNELS:
                return {}
        readers = (x for x in self.order if not joins.isdisjoint(x.names))
        return parts if joins and all(self._reads_apart(x, joins) for x in readers) else {}

    def _split(
        self, buffer: TensorBuffer, parts: dict[str, tuple[str, ...]]
    ) -> Iterable[TensorBuffer]:
        firsts = buffer.first_channels
        for part in (name for name, each in parts.items() if each == (name,)):
            inside = {x: firsts[x] - firsts[part] for x, each in parts.items() if each == (part,)}
            shape = buffer.shape._replace(channels=self.planes(part) * self.lanes)
            yield replace(buffer, first_channels=inside, shape=shape)

    def _is_view(self, name: str) -> bool:
        layer = self.graph[name]
        return layer.in_place and not layer.fused_into

    def _reads_apart(self, access: Access, joins: set[str]) -> bool:
        job, is_convolution = access.job, self.task(access).layer.op in (Op.CONV, Op.CONV_TRANSPOSE)
        sums_all = is_convolution and job.mode is Mode.MIX and job.groups == 1
        return sums_all and access.residual not in joins

    def _may_pool(self, writer: Access, reader: Access) -> bool:
        """The store's pool takes the values that it would have written, in the same format."""
        pool = self.task(reader)
        if pool.fused or pool.io_shapes or role(pool.layer) is not Role.HALVING_POOL:
            return False
        is_plain = writer.job.pool == 1 and not writer.job.has_residual
        is_next = reader.sources == (writer.target,) and self._adjoins(writer, reader)
        return is_plain and is_next and self.task(writer).layer.op is Op.CONV

    def _adjoins(self, before: Access, after: Access) -> bool:
        between = self.graph.tasks[before.tasks.stop : after.tasks.start]
        return all(task.layer.in_place for task in between)

    def _has_rows(self, access: Access) -> bool:
        """Whether each row of the output comes from a few rows of the input."""
        job, is_dense = access.job, self.task(access).layer.op is Op.DENSE
        is_local = not (job.is_global or job.parts or job.blocks or is_dense)
        return is_local and (job.has_stored_weights or job.scales)


@remembered
def find_accesses(graph: Graph, lanes: int) -> Accesses:
    order, hosted = [], set()
    pinned = {*graph.outputs, *(layer.name for layer in graph.layers if not layer.inputs)}
    for index, task in enumerate(graph.tasks):
        if task.layer.in_place:
            continue
        touched = {name for layer in task.layers for name in (layer.name, *layer.inputs)}
        if job := job_for(task, lanes):
            source, operand = source_and_operand(task)
            sources = task.layer.inputs if job.parts else (source,)
            residual = operand if job.has_residual else None
            order.append(
                Access(range(index, index + 1), job, sources, residual, task.layers[-1].name)
            )
            touched -= set(order[-1].names) - {None if job.has_stored_weights else operand}
        else:
            hosted.add(index)
        pinned |= touched
    buffers = tuple(find_buffers(graph, lanes))
    # During a layer of the host's, the core runs other frames, so it keeps no map that long.
    for buffer in buffers:
        if not hosted.isdisjoint(range(buffer.first_task, buffer.last_task + 1)):
            pinned.update(buffer.first_channels)
    return Accesses(graph, lanes, tuple(order), buffers, frozenset(pinned))


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
