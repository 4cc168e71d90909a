"""What a transfer costs on one memory system at one clock: the rules that both readers share."""

from collections.abc import Hashable
from functools import reduce

import numpy as np

from dse.errors import InputError
from dse.platform import HostLink, Memory
from dse.schedule import Direction, Exchange, Number, Transfer, ceil_div, maximum, minimum, total

# A part of the memory system that transfers share: DRAM, a path, or one direction of a port.
Link = Hashable


class Timing:
    """A board's memory, in cycles of the accelerator's clock."""

    def __init__(
        self,
        memory: Memory,
        clock_mhz: Number,
        background_mb_s: float = 0,
        host_link: HostLink | None = None,
    ) -> None:
        spare_mb_s = 1000 * memory.sustained_gb_s - background_mb_s
        if spare_mb_s <= 0:
            raise InputError(
                f"background_mb_s is {background_mb_s:g}, which leaves no bandwidth. "
                f"Keep it below the board's {1000 * memory.sustained_gb_s:g}."
            )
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
        self._path_of_port = {
            memory.ports.index(port): path for path in memory.shared_paths for port in path
        }

    def milliseconds(self, cycles: Number) -> Number:
        return cycles / (1000 * self.clock_mhz)

    def master_cycles(self, transfer: Transfer) -> Number:
        """Return the time that the busiest master needs if no link holds it up."""
        latency = self.latency_cycles[transfer.direction]
        word_cycles = maximum(transfer.cycles_per_word, self._beats_per_word(transfer))
        run_cycles = transfer.words * word_cycles + (latency + transfer.setup_cycles)
        # With too few words in flight to cover a round trip, each refill of them stalls.
        burst, in_flight = self._words_in_flight(transfer)
        stall_cycles = maximum(0, latency - (in_flight - burst) * word_cycles)
        if np.count_nonzero(stall_cycles):
            run_cycles = run_cycles + (ceil_div(transfer.words, in_flight) - 1) * stall_cycles
        return ceil_div(transfer.blocks, transfer.ports) * transfer.runs * run_cycles

    def cycles_per_byte(self, transfer: Transfer) -> dict[Link, Number]:
        """Return how long each link on its way is busy for one byte of this transfer."""
        most_ports = int(np.max(transfer.ports))
        port_cycles = self._beats_per_word(transfer) / transfer.word_bytes
        path_cycles = self.clock_mhz / (1000 * self.memory.path_gb_s)
        parts: dict[Link, list[Number]] = {"dram": [self.dram_cycles_per_byte]}
        for index in range(most_ports):
            share = (index < transfer.ports) / transfer.ports
            port = (transfer.port + index) % len(self.memory.ports)
            parts.setdefault((port, transfer.direction), []).append(share * port_cycles)
            if port in self._path_of_port:
                parts.setdefault(self._path_of_port[port], []).append(share * path_cycles)
        return {link: total(cycles) for link, cycles in parts.items()}

    def transfer_cycles(self, transfer: Transfer, rates: dict[Link, Number]) -> Number:
        """Return the time of a transfer that has the memory to itself, given its link rates."""
        slowest_link = transfer.bytes * reduce(maximum, rates.values())
        return maximum(
            self.master_cycles(transfer), self.latency_cycles[transfer.direction] + slowest_link
        )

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
            time_us = minimum(time_us, reduce(maximum, each_us, both_us))
        return time_us * self.clock_mhz

    def _words_in_flight(self, transfer: Transfer) -> tuple[int, int]:
        """The burst and the words in flight, at the master or at the port that cuts its bursts."""
        cut = min(transfer.burst_words, self.memory.max_burst_beats)
        return min(
            (transfer.burst_words, transfer.burst_words * transfer.outstanding),
            (cut, cut * self.memory.max_outstanding),
            key=lambda limit: limit[1] - limit[0],
        )

    def _beats_per_word(self, transfer: Transfer) -> Number:
        return ceil_div(8 * transfer.word_bytes, self.memory.port_bits)
