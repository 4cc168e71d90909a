"""Stages that run at once, joined by bounded FIFOs, and how words move through them.

Rates change only when a FIFO fills or empties, or a process starts writing or stops reading.
Stepping from one such change to the next costs the same for any size of frame.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dse.files.errors import InfeasibleError
from dse.hardware.arithmetic import Number, largest
from dse.schedule.nodes import Loop, Overlap, Transfer

# A FIFO passes a word every cycle only with two places to spare: one written while one is read.
SPARE_WORDS = 2


@dataclass(eq=False)
class Process:
    """A stage that reads a word from each of its FIFOs in a trip, and writes it `lag` trips later.

    The lag is the ramp of its line buffers and the depth of its pipeline, which stalls as a whole.
    `work` is what the stage does if it never waits.
    """

    name: str
    work: Loop | Transfer
    lag: Number = 0


@dataclass(eq=False)
class Fifo:
    """A channel of `depth` words. Its writer waits while it is full."""

    name: str
    writer: Process
    reader: Process
    depth: Number = SPARE_WORDS


class Dataflow(Overlap):
    """Processes that each pass on `words` words. Each comes after those that feed it."""

    def __init__(self, words: Number, processes: Sequence[Process], fifos: Iterable[Fifo]) -> None:
        super().__init__(*(process.work for process in processes))
        self.words = words
        self.processes = tuple(processes)
        self.fifos = tuple(fifos)

    def trips(self, process: Process) -> Number:
        return self.words + process.lag

    @cached_property
    def needed_depths(self) -> dict[Fifo, Number]:
        """Depths that never deadlock: a FIFO holds what arrives while its reader awaits another."""
        behind: dict[Process, Number] = {}
        needed: dict[Fifo, Number] = {}
        for process in self.processes:
            inputs = [fifo for fifo in self.fifos if fifo.reader is process]
            latest = largest([0, *(behind[fifo.writer] for fifo in inputs)])
            needed |= {fifo: latest - behind[fifo.writer] + SPARE_WORDS for fifo in inputs}
            behind[process] = latest + process.lag
        return needed


class Flow:
    """The state of one design's dataflow: the trips that each process has made."""

    def __init__(self, dataflow: Dataflow, unhindered_cycles: Mapping[Process, Number]) -> None:
        self._dataflow = dataflow
        self._top_rates = {p: float(dataflow.trips(p) / n) for p, n in unhindered_cycles.items()}
        self._made = dict.fromkeys(dataflow.processes, 0.0)
        self._rounding = 1e-12 * max(map(dataflow.trips, dataflow.processes))

    def phases(self) -> Iterator[tuple[float, list[Process]]]:
        """Yield each stretch of steady rates: its cycles, and the processes at work in it."""
        while not all(map(self._is_done, self._made)):
            rates = self._rates()
            if not any(rates.values()):
                raise InfeasibleError(self._deadlock())
            cycles = min(self._cycles_to_changes(rates))
            yield cycles, [process for process, rate in rates.items() if rate]
            for process, rate in rates.items():
                self._made[process] += rate * cycles

    def _rates(self) -> dict[Process, float]:
        """A process keeps the pace of whatever starves it or pushes back on it."""
        rates = {p: 0.0 if self._is_done(p) else rate for p, rate in self._top_rates.items()}
        paces = []
        for fifo in self._dataflow.fifos:
            if self._is_reading(fifo.reader) and self._level(fifo) <= self._rounding:
                paces.append((fifo.reader, fifo.writer, self._is_writing(fifo.writer)))
            if self._is_writing(fifo.writer) and self._is_full(fifo):
                paces.append((fifo.writer, fifo.reader, self._is_reading(fifo.reader)))
        is_settled = False
        while not is_settled:
            is_settled = True
            for follower, leader, is_served in paces:
                if rates[follower] > is_served * rates[leader]:
                    rates[follower], is_settled = is_served * rates[leader], False
        return rates

    def _cycles_to_changes(self, rates: Mapping[Process, float]) -> Iterator[float]:
        for process, rate in rates.items():
            for mark in (process.lag, self._dataflow.words, self._dataflow.trips(process)):
                if rate and not self._has_made(process, mark):
                    yield float(mark - self._made[process]) / rate
        for fifo in self._dataflow.fifos:
            growth = rates[fifo.writer] * self._is_writing(fifo.writer)
            growth -= rates[fifo.reader] * self._is_reading(fifo.reader)
            if growth:
                yield (self._room(fifo) if growth > 0 else -self._level(fifo)) / growth

    def _deadlock(self) -> str:
        needed = self._dataflow.needed_depths
        shallow = [fifo for fifo, depth in needed.items() if fifo.depth < depth]
        fifo = max(shallow, key=self._is_full)
        return (
            f"Deadlock: channel '{fifo.name}' is full at {fifo.depth:,} words while "
            f"'{fifo.reader.name}' waits for a longer branch. Give it a depth of {needed[fifo]}."
        )

    def _level(self, fifo: Fifo) -> float:
        written = max(0.0, self._made[fifo.writer] - fifo.writer.lag)
        return float(written - min(self._made[fifo.reader], self._dataflow.words))

    def _room(self, fifo: Fifo) -> float:
        return float(fifo.depth - SPARE_WORDS - self._level(fifo))

    def _is_full(self, fifo: Fifo) -> bool:
        return bool(self._room(fifo) <= self._rounding)

    def _is_reading(self, process: Process) -> bool:
        return not self._has_made(process, self._dataflow.words)

    def _is_writing(self, process: Process) -> bool:
        return self._has_made(process, process.lag) and not self._is_done(process)

    def _is_done(self, process: Process) -> bool:
        return self._has_made(process, self._dataflow.trips(process))

    def _has_made(self, process: Process, trips: Number) -> bool:
        return bool(self._made[process] >= trips - self._rounding)
