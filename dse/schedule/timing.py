"""What a transfer costs on one memory system at one clock: the rules that both readers share."""

from collections.abc import Hashable
from copy import copy
from functools import lru_cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from dse.files.errors import InputError
from dse.hardware import Hls, HostLink, Memory
from dse.hardware.arithmetic import Number, Numbers, ceil_div, largest, maximum, minimum, total
from dse.schedule.nodes import Direction, Exchange, Loop, Transfer

# A part of the memory system that transfers share: DRAM, a path, or one direction of a port.
Link = Hashable
_RouteTable: TypeAlias = tuple[Number, list[Link], Numbers]


class Route(NamedTuple):
    """How long each link is busy for one byte of a transfer."""

    cycles_per_byte: dict[Link, Number]
    slowest: Number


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
        if np.any(spare_mb_s <= 0):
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
        self.dram_cycles_per_byte = clock_mhz / spare_mb_s
        # The first port of each copy of the accelerator that makes the same transfers.
        self._first_ports: tuple[int, ...] = (0,)
        self._routes: dict[Hashable, _RouteTable] = {}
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
        least_cycles = max(self._beats_per_word(transfer), self._least_ii[transfer.direction])
        word_cycles = maximum(transfer.cycles_per_word, least_cycles)
        start_cycles = latency + transfer.setup_cycles
        request, in_flight = self._words_in_flight(transfer)
        stalls = _stall_cycles(transfer.words, request, in_flight, word_cycles, latency)
        if transfer.word_by_word:
            stalls = maximum(stalls, self._pipeline_stall_cycles(transfer, word_cycles))
        data_cycles = transfer.words * word_cycles
        bursts = ceil_div(transfer.blocks, transfer.ports) * transfer.bursts
        if not transfer.queued:
            return bursts * (data_cycles + (start_cycles + stalls))
        # However short a request is, it holds its place in the queue for a round trip.
        held_cycles = ceil_div(transfer.words, request) * latency + data_cycles
        burst_cycles = data_cycles + stalls
        pace = maximum(burst_cycles, held_cycles * request / in_flight)
        return minimum(bursts, 1) * (start_cycles + burst_cycles - pace) + bursts * pace

    def route(self, transfer: Transfer) -> Route:
        """Return the links on a transfer's way. Few routes differ, so each is worked out once."""
        ports = transfer.ports
        most_ports = int(ports.max() if isinstance(ports, np.ndarray) else ports)
        key = (transfer.direction, transfer.word_bytes, transfer.stride, transfer.port, most_ports)
        if key not in self._routes:
            self._routes[key] = self._routes_by_ports(transfer, most_ports)
        dram, links, table = self._routes[key]
        if isinstance(ports, np.ndarray):
            rates = table.take(ports.astype(int) - 1, axis=1)
        else:
            rates = table[:, -1].tolist()
        others = dict(zip(links, rates, strict=False))
        return Route({"dram": dram, **others}, maximum(dram, rates[-1]))

    def transfer_cycles(self, transfer: Transfer, route: Route) -> Number:
        """Return the time of a transfer that has the memory to itself."""
        link_cycles = self.latency_cycles[transfer.direction] + transfer.bytes * route.slowest
        return maximum(self.master_cycles(transfer), link_cycles)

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

    def _routes_by_ports(self, transfer: Transfer, most_ports: int) -> _RouteTable:
        """Cycles a byte: the DRAM's, then by count of ports each other link's and their most."""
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
        table = np.array([*rates.values(), np.max([*rates.values()], axis=0)])
        return dram_cycles, list(rates), table

    def _words_in_flight(self, transfer: Transfer) -> tuple[float, float]:
        """A request's words and those in flight, at the master or at the port that cuts them."""
        memory, beats = self.memory, self._beats_per_word(transfer)
        request = 1 if transfer.word_by_word or transfer.stride > 1 else transfer.burst_words
        cut = min(request, memory.max_burst_beats / beats)
        at_port = cut * memory.max_outstanding
        if beats > 1:
            at_port = min(at_port, max(cut, memory.converter_beats / beats))
        return min(
            (request, request * transfer.outstanding),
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
    stall_cycles = maximum(0, latency - (in_flight - request) * word_cycles)
    if isinstance(stall_cycles, np.ndarray) or stall_cycles:
        return (ceil_div(words, in_flight) - 1) * stall_cycles
    return 0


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
    shared._first_ports, shared._routes = tuple(range(0, copies * ports, ports)), {}
    return shared


# Designs that share a board and a clock share the routes too.
shared_timing = lru_cache(maxsize=64)(Timing)
