"""What a transfer costs on one memory system at one clock: the rules that both readers share."""

from collections import Counter
from collections.abc import Hashable
from copy import copy
from functools import lru_cache
from itertools import product

import numpy as np
from numpy import ndarray

from dse.files.errors import InputError
from dse.hardware import Hls, HostLink, Memory
from dse.hardware.arithmetic import (
    Number,
    Numbers,
    anywhere,
    ceil_div,
    largest,
    maximum,
    minimum,
    times,
    total,
)
from dse.schedule.nodes import Direction, Exchange, Loop, Transfer

# A part of the memory system that transfers share: DRAM, a path, or one direction of a port.
Link = Hashable
_DRAM: Link = "dram"


class Way:
    """The links that transfers of one kind take, and each one's cycles for a byte."""

    def __init__(self, dram: Number, by_ports: dict[Link, Numbers]) -> None:
        """Each link but the DRAM has an entry for each count of ports."""
        self.links = [_DRAM, *by_ports]
        self._dram = dram
        self._slowest: Numbers = np.max([*by_ports.values()], axis=0)
        self.least_rates: dict[Link, Numbers] = {
            _DRAM: np.full_like(self._slowest, np.min(dram)),
            **by_ports,
        }
        self._with_all_ports: dict[Link, Number] = {x: float(n[-1]) for x, n in by_ports.items()}
        self._with_all_ports[_DRAM] = dram
        self._slowest_with_all: Number = largest(self._with_all_ports.values())

    def cycles_per_byte(self, link: Link, ports: Number) -> Number:
        if isinstance(ports, ndarray) and link is not _DRAM:
            return np.asarray(self.least_rates[link].take(ports.astype(int) - 1))
        return self._with_all_ports[link]

    def slowest_cycles_per_byte(self, ports: Number) -> Number:
        if isinstance(ports, ndarray):
            by_ports: Number = self._slowest.take(ports.astype(int) - 1)
            return maximum(self._dram, by_ports)
        return self._slowest_with_all


@lru_cache(maxsize=2**10)
def contended_links(masters: tuple[frozenset[Way], ...]) -> list[Link]:
    """Return the DRAM, and each other link that masters share and that could be the busiest."""
    users = Counter(x for ways in masters for x in {link for way in ways for link in way.links})
    tables = [way.least_rates for way in frozenset[Way]().union(*masters)]
    rates = {
        link: np.concatenate([table.get(link, 0 * table[_DRAM]) for table in tables])
        for link, count in users.items()
        if count > 1
    }
    busiest = [_DRAM]
    for link in sorted(rates, key=lambda link: -rates[link].sum()):
        if not any((rates[link] <= rates[other]).all() for other in busiest):
            busiest.append(link)
    return busiest


class Timing:
    """A board's memory, in cycles of the accelerator's clock."""

    def __init__(
        self,
        memory: Memory,
        clock_mhz: float,
        background_mb_s: float = 0,
        host_link: HostLink | None = None,
        hls: Hls | None = None,
    ) -> None:
        spare_mb_s = 1000 * memory.sustained_gb_s - background_mb_s
        if anywhere(spare_mb_s <= 0):
            raise InputError(
                f"background_mb_s is {background_mb_s:g}, which leaves no bandwidth. "
                f"Keep it below the board's {1000 * memory.sustained_gb_s:g}."
            )
        hls = self._hls = hls or Hls()
        # By a loop's unit or a transfer's direction.
        self._least_ii = {
            "compute": hls.compute_ii,
            **dict.fromkeys(("input", "weights", "read"), hls.load_ii),
            **dict.fromkeys(("store", "write"), hls.store_ii),
        }
        self.memory = memory
        self.host_link = host_link
        self.clock_mhz = clock_mhz
        # A read may find its port in the middle of a background burst, and wait for half of it.
        port_share = minimum(1, 8 * background_mb_s / (memory.port_bits * clock_mhz))
        read_cycles = memory.read_latency_cycles + port_share * memory.background_burst_beats / 2
        self.latency_cycles: dict[Direction, Number] = {
            "read": read_cycles + memory.read_latency_ns * clock_mhz / 1000,
            "write": memory.write_latency_cycles + memory.write_latency_ns * clock_mhz / 1000,
        }
        self.first_word_cycles = minimum(*self.latency_cycles.values())
        self.dram_cycles_per_byte = clock_mhz / spare_mb_s
        # The first port of each copy of the accelerator that makes the same transfers.
        self._first_ports: tuple[int, ...] = (0,)
        self._ways: dict[Hashable, Way] = {}
        self._limits: dict[Hashable, tuple[int, float, float]] = {}
        self._path_of_port = {
            memory.ports.index(port): path for path in memory.shared_paths for port in path
        }

    def milliseconds(self, cycles: Number) -> Number:
        return cycles / (1000 * self.clock_mhz)

    def loop_cycles(self, loop: Loop) -> Number:
        """Return a loop's time, at no lower II than the HLS tool achieved."""
        if (least_ii := self._least_ii.get(loop.unit, 1)) == 1:
            return loop.cycles
        return loop.cycles + maximum(0, least_ii - loop.ii) * maximum(0, loop.trips - 1)

    def master_cycles(self, transfer: Transfer) -> Number:
        """Return the time that the busiest master needs if no link holds it up."""
        latency = self.latency_cycles[transfer.direction]
        least_cycles, request, in_flight = self._master_limits(transfer)
        word_cycles = maximum(transfer.cycles_per_word, least_cycles)
        start_cycles = latency + transfer.setup_cycles
        stalls = _stall_cycles(transfer.words, request, in_flight, word_cycles, latency)
        if transfer.word_by_word:
            stalls = maximum(stalls, self._pipeline_stall_cycles(transfer, word_cycles))
        data_cycles = times(word_cycles, transfer.words)
        rounds = (
            1 if transfer.blocks is transfer.ports else ceil_div(transfer.blocks, transfer.ports)
        )
        bursts = times(rounds, transfer.bursts)
        if not transfer.queued:
            return times(bursts, data_cycles + (start_cycles + stalls))
        # However short a request is, it holds its place in the queue for a round trip.
        held_cycles = ceil_div(transfer.words, request) * latency + data_cycles
        burst_cycles = data_cycles + stalls
        pace = maximum(burst_cycles, held_cycles * request / in_flight)
        return minimum(bursts, 1) * (start_cycles + burst_cycles - pace) + bursts * pace

    def way(self, transfer: Transfer) -> Way:
        """Few ways differ, so each is worked out once."""
        ports = transfer.ports
        most_ports = int(ports.max() if isinstance(ports, ndarray) else ports)
        key = (transfer.direction, transfer.word_bytes, transfer.stride, transfer.port, most_ports)
        if key not in self._ways:
            self._ways[key] = self._new_way(transfer, most_ports)
        return self._ways[key]

    def link_cycles(self, transfer: Transfer, way: Way) -> Number:
        """Return the time that the links need for a transfer that has them to itself."""
        busy_cycles = transfer.bytes * way.slowest_cycles_per_byte(transfer.ports)
        return self.latency_cycles[transfer.direction] + busy_cycles

    def exchange_cycles(self, exchange: Exchange) -> Number:
        """Return the time of copies over the link. A host that shares the memory needs none."""
        if not (link := self.host_link):
            return 0
        ways = (
            (exchange.to_card_bytes, link.to_card_gb_s),
            (exchange.to_host_bytes, link.to_host_gb_s),
        )
        each_us = [total(link.setup_us + n / (1000 * gb_s) for n in sizes) for sizes, gb_s in ways]
        time_us = total(each_us)
        if link.duplex_gb_s:
            both_us = total(n for sizes, _ in ways for n in sizes) / (1000 * link.duplex_gb_s)
            time_us = minimum(time_us, largest([both_us, *each_us]))
        return time_us * self.clock_mhz

    def _new_way(self, transfer: Transfer, most_ports: int) -> Way:
        counts = np.arange(1, most_ports + 1)
        port_cycles = self._beats_per_word(transfer) / transfer.word_bytes
        path_cycles = self.clock_mhz / (1000 * self.memory.path_gb_s)
        # The DRAM moves the gaps between strided words too, up to the size of one access.
        waste = min(transfer.stride, max(1, self.memory.access_bytes / transfer.word_bytes))
        dram_cycles = self.dram_cycles_per_byte * self.memory.dram_time(transfer.direction) * waste
        dram_cycles *= len(self._first_ports)
        rates: dict[Link, Numbers] = {}
        for first, index in product(self._first_ports, range(most_ports)):
            share = (index < counts) / counts
            port = (first + transfer.port + index) % len(self.memory.ports)
            channel = (port, transfer.direction)
            rates[channel] = rates.get(channel, 0) + share * port_cycles
            if path := self._path_of_port.get(port):
                rates[path] = rates.get(path, 0) + share * path_cycles
        return Way(dram_cycles, rates)

    def _master_limits(self, transfer: Transfer) -> tuple[int, float, float]:
        """Return the least cycles a word, a request's words, and the words in flight."""
        is_single = transfer.word_by_word or transfer.stride > 1
        request = 1 if is_single else transfer.burst_words
        key = transfer.direction, transfer.word_bytes, request, transfer.outstanding
        if key not in self._limits:
            beats = self._beats_per_word(transfer)
            least_cycles = max(beats, self._least_ii[transfer.direction])
            in_flight = self._words_in_flight(request, transfer.outstanding, beats)
            self._limits[key] = least_cycles, *in_flight
        return self._limits[key]

    def _words_in_flight(self, request: int, outstanding: int, beats: int) -> tuple[float, float]:
        """A request's words and those in flight, at the master or at the port that cuts them."""
        memory = self.memory
        cut = min(request, memory.max_burst_beats / beats)
        at_port = cut * memory.max_outstanding
        if beats > 1:
            at_port = min(at_port, max(cut, memory.converter_beats / beats))
        return min(
            (request, request * outstanding),
            (cut, at_port),
            key=lambda limit: limit[1] - limit[0],
        )

    def _pipeline_stall_cycles(self, transfer: Transfer, word_cycles: Number) -> Number:
        """An HLS loop keeps in flight only the words that it starts before the first is due."""
        hls, direction = self._hls, transfer.direction
        stages = hls.read_stages if direction == "read" else hls.write_stages
        in_flight = ceil_div(stages, transfer.cycles_per_word)
        round_trip = self.latency_cycles[direction] + hls.adapter_cycles
        return _stall_cycles(transfer.words, 1, in_flight, word_cycles, round_trip)

    def _beats_per_word(self, transfer: Transfer) -> int:
        return ceil_div(8 * transfer.word_bytes, self.memory.port_bits)


def _stall_cycles(
    words: Number, request: float, in_flight: Number, word_cycles: Number, latency: Number
) -> Number:
    """With too few words in flight to cover a round trip, each refill of them stalls."""
    if not anywhere(latency > in_flight - request):  # No word takes less than a cycle.
        return 0
    stall_cycles = maximum(0, latency - (in_flight - request) * word_cycles)
    return (ceil_div(words, in_flight) - 1) * stall_cycles if anywhere(stall_cycles) else 0


@lru_cache(maxsize=64)
def among_copies(timing: Timing, copies: int, ports: int) -> Timing:
    """Return the timing for one of several accelerators, which take `ports` ports each in turn.

    They are taken to run in step, as they do when a driver starts them together. That is their
    worst case, and a link then carries each transfer once for every copy that reaches it.
    """
    shared, memory = copy(timing), timing.memory
    sharing = min(copies, ceil_div(copies * ports, len(memory.ports)))
    requests = max(1, memory.max_outstanding // sharing)
    shared.memory = memory.model_copy(update={"max_outstanding": requests})
    shared._first_ports = tuple(range(0, copies * ports, ports))
    shared._ways, shared._limits = {}, {}
    return shared


# Designs that share a board and a clock share the ways too.
shared_timing = lru_cache(maxsize=64)(Timing)
