"""Stages that run at once, joined by bounded FIFOs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from dse.schedule.arithmetic import Number, maximum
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
            latest = reduce(maximum, (behind[fifo.writer] for fifo in inputs), 0)
            needed |= {fifo: latest - behind[fifo.writer] + SPARE_WORDS for fifo in inputs}
            behind[process] = latest + process.lag
        return needed
