"""The cycles of a dataflow whose FIFOs never push back: a lower bound if some do.

The longest path runs through every trip of one process. Before it, each ramp fills at the pace of
the slowest process upstream; after it, each drains at the pace of the slowest downstream.
"""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from dse.schedule import Dataflow, Number, Process, maximum, minimum
from dse.schedule.flow import Flow


def dataflow_cycles(dataflow: Dataflow, unhindered: Mapping[Process, Number]) -> Number:
    """Return the time, given each process's own. A single design that deadlocks is refused."""
    forward = [(fifo.writer, fifo.reader) for fifo in dataflow.fifos]
    backward = [(reader, writer) for writer, reader in forward]
    fill = _ramps(dataflow, dataflow.processes, forward, unhindered)
    drain = _ramps(dataflow, dataflow.processes[::-1], backward, unhindered)
    cycles = reduce(maximum, (fill[p] + unhindered[p] + drain[p] for p in dataflow.processes))
    margins = [fifo.depth - depth for fifo, depth in dataflow.needed_depths.items()]
    least = reduce(minimum, margins, 0)
    if not np.ndim(cycles + least) and least < 0:
        list(Flow(dataflow, unhindered).phases())
    return cycles


def _ramps(
    dataflow: Dataflow,
    order: Sequence[Process],
    edges: Sequence[tuple[Process, Process]],
    unhindered: Mapping[Process, Number],
) -> dict[Process, Number]:
    """Return when each process gets its first word, if words follow these edges."""
    starts: dict[Process, Number] = {}
    # For each process, the trips that each one upstream makes before that word.
    leads: dict[Process, dict[Process, Number]] = {}
    for process in order:
        lead = leads[process] = {}
        for feeder in (first for first, second in edges if second is process):
            for other, trips in {feeder: 0, **leads[feeder]}.items():
                lead[other] = maximum(lead.get(other, 0), trips + feeder.lag)
        arrivals = (
            starts[other] + unhindered[other] * minimum(1, trips / dataflow.trips(other))
            for other, trips in lead.items()
        )
        starts[process] = reduce(maximum, arrivals, 0)
    return starts
