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
    paces = {process: unhindered[process] / dataflow.trips(process) for process in order}
    feeders: dict[Process, list[Process]] = {process: [] for process in order}
    for feeder, fed in edges:
        feeders[fed].append(feeder)
    starts: dict[Process, Number] = {}
    # For each process, the trips that it and each slower one upstream make before its first result.
    leads: dict[Process, dict[Process, Number]] = {}
    for process in order:
        lead: dict[Process, Number] = {}
        for feeder in feeders[process]:
            lead |= {p: maximum(lead.get(p, 0), trips) for p, trips in leads[feeder].items()}
        arrivals = (starts[p] + minimum(unhindered[p], n * paces[p]) for p, n in lead.items())
        starts[process] = reduce(maximum, arrivals, 0)
        slower = {p: trips for p, trips in lead.items() if np.any(paces[p] > paces[process])}
        leads[process] = {p: trips + process.lag for p, trips in {process: 0, **slower}.items()}
    return starts
