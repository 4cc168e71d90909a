"""Choose the maps that stay whole, and the chains of jobs that take turns on bands of rows.

The choice is the least of a rough estimate of time, which the schedule then prices properly.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from math import inf
from typing import NamedTuple, TypeAlias

from dse.engines.core.accesses import Accesses, Map
from dse.engines.core.chains import Banding, Chain, bandings, reads_every_row
from dse.engines.core.effort import Effort, Room, job_cycles, job_traffic, whole_efforts
from dse.graph.graph import remembered

_LONGEST_CHAIN = 8
# The sets of maps on chip that are followed from each job to the next.
_PLANS_KEPT = 12

Maps: TypeAlias = frozenset[Map]


class Plan(NamedTuple):
    whole: tuple[Map, ...] = ()
    # By the places of their jobs in `Accesses.order`.
    chains: tuple[tuple[range, Chain], ...] = ()


class _Move(NamedTuple):
    """A way to run one job, or one chain, given the whole maps that are on chip before it."""

    # Those that it adds, and those that are still there after it.
    new: tuple[Map, ...]
    live: Maps
    # For one job, the words of maps that it moves in the DRAM.
    dram_words: float = 0
    # For a chain, its own maps that are on chip, and how many heights of band then fit.
    held: Maps = frozenset()
    heights: int = 0


class _Path(NamedTuple):
    """The moves so far, from the last back."""

    cycles: float
    before: "_Path | None" = None
    new: tuple[Map, ...] = ()
    banding: Banding | None = None
    height: int = 0

    def plan(self) -> Plan:
        paths = [self]
        while before := paths[-1].before:
            paths.append(before)
        paths.reverse()
        return Plan(
            tuple(each for path in paths for each in path.new),
            tuple((x.banding.places, x.banding.chain(x.height)) for x in paths if x.banding),
        )


# The best path to each set of whole maps on chip, and paths that compete to be one.
_Paths: TypeAlias = dict[Maps, _Path]
_Offers: TypeAlias = Iterator[tuple[Maps, _Path]]


def best_plan(accesses: Accesses, room: Room) -> Plan:
    """Dynamic programming along the jobs. Its state is the set of whole maps on chip."""
    moves = _moves(accesses, room.words, room.max_recompute)
    paths: list[_Paths] = [{frozenset(): _Path(0)}]
    for place, effort in enumerate(whole_efforts(accesses, room.tile)):
        offers = list(_alone(moves, paths[place], place, effort, room))
        for banding in moves.bandings[place]:
            offers += _in_bands(moves, paths[banding.places.start], banding, room)
        found: _Paths = {}
        for live, path in offers:
            if live not in found or path.cycles < found[live].cycles:
                found[live] = path
        paths.append(dict(sorted(found.items(), key=lambda x: x[1].cycles)[:_PLANS_KEPT]))
    return paths[-1][frozenset()].plan()


def _alone(moves: "_Moves", starts: _Paths, place: int, effort: Effort, room: Room) -> _Offers:
    for before, move in _each(starts, [moves.alone(place, live) for live in starts]):
        cycles = job_cycles(effort, move.dram_words, room.arrays, room.word_bytes)
        yield move.live, _Path(before.cycles + cycles, before, move.new)


def _in_bands(moves: "_Moves", starts: _Paths, banding: Banding, room: Room) -> _Offers:
    for before, move in _each(starts, [moves.in_bands(banding, live) for live in starts]):
        cycles, height = banding.fastest(move.held, move.heights, room)
        if cycles < inf:
            yield move.live, _Path(before.cycles + cycles, before, move.new, banding, height)


def _each(paths: _Paths, moves: list[list[_Move | None]]) -> Iterator[tuple[_Path, _Move]]:
    """Moves that add fewer maps come first, and so win ties."""
    for alike in zip(*moves, strict=True):
        yield from ((path, move) for path, move in zip(paths.values(), alike, strict=True) if move)


class _Moves:
    """What fits a size of memory, whatever the arrays. A move that does not fit is None."""

    def __init__(self, accesses: Accesses, words: int, may_chain: bool) -> None:
        self._accesses, self._order, self._words = accesses, accesses.order, words
        self._crowded, self._link = accesses.crowded(words), cache(accesses.link)
        self._born: list[list[Map]] = [[] for _ in self._order]
        for each in accesses.maps:
            self._born[each.life.start] += [each] * (each.words <= words)
        # The chains that end with each job.
        self.bandings = [self._bandings(x) if may_chain else [] for x in range(len(self._order))]

    @remembered
    def alone(self, place: int, live: Maps) -> list[_Move | None]:
        born, traffic = self._born[place], job_traffic(self._accesses)[place]
        sure = tuple(each for each in born if each not in self._crowded)

        def move(new: tuple[Map, ...]) -> _Move | None:
            if self._room_left(held := live.union(new)) < 0:
                return None
            return _Move(new, _after(place, held), sum(n for x, n in traffic if x not in held))

        return [move(sure + new) for new in _subsets([x for x in born if x in self._crowded])]

    @remembered
    def in_bands(self, banding: Banding, live: Maps) -> list[_Move | None]:
        def move(new: tuple[Map, ...]) -> _Move | None:
            if heights := bisect_right(banding.words, self._room_left(held := live.union(new))):
                return _Move(new, _after(places[-1], held), 0, held & banding.touched, heights)
            return None

        places = banding.places
        born = [x for place in places for x in self._born[place] if x not in banding.links]
        return list(map(move, _subsets(born)))

    def _room_left(self, held: Maps) -> int:
        return self._words - sum([each.words for each in held])

    def _bandings(self, last: int) -> list[Banding]:
        first = last
        while first and last - first + 1 < _LONGEST_CHAIN and self._may_extend(first, last):
            first -= 1
        is_possible = first < last and self._order[last].job.stored.height > 1
        return bandings(self._accesses, first, last) if is_possible else []

    def _may_extend(self, first: int, last: int) -> bool:
        """Whether a chain may take the job before its first."""
        if self._link(first - 1) not in self._crowded:
            return False
        if not (unpooled := self._order[first - 1].unpooled):
            return True
        # Others read that map later, so the bands must leave none of its rows out.
        later, home = self._order[first : last + 1], self._accesses.homes[unpooled]
        is_used = any(name in home.offsets for access in later for name in access.names)
        return not is_used and all(reads_every_row(access.job) for access in later)


@remembered
def _moves(accesses: Accesses, words: int, max_recompute: float) -> _Moves:
    return _Moves(accesses, words, max_recompute > 0)


def _after(place: int, held: Maps) -> Maps:
    return frozenset([each for each in held if each.life.stop > place + 1])


def _subsets(maps: list[Map]) -> Iterator[tuple[Map, ...]]:
    return (each for size in range(len(maps) + 1) for each in combinations(maps, size))
