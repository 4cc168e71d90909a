"""Fold a schedule into cycles, for one design or an array of them.

The result equals the simulation's where nothing contends, and is a lower bound on it elsewhere.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import reduce
from itertools import combinations

import numpy as np

from dse.hardware.arithmetic import Number, largest, maximum, minimum, total
from dse.schedule.dataflow import Dataflow, Flow, Process
from dse.schedule.nodes import Exchange, Loop, Node, Overlap, Repeat, Transfer, Wait
from dse.schedule.timing import Link, Route, Timing


class Formula:
    """Folds the nodes of one schedule, each of them once."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self._cycles: dict[Node, Number] = {}
        self._routes: dict[Transfer, Route] = {}
        self._links_within: dict[Node, Set[Link]] = {}
        self._busy: dict[tuple[Node, Link], Number] = {}

    def cycles(self, node: Node) -> Number:
        if node not in self._cycles:
            self._cycles[node] = self._fold(node)
        return self._cycles[node]

    def critical_cycles(self, node: Node) -> dict[str, float]:
        """Split one design's cycles among the units that the layer is waiting for."""
        split: dict[str, Number] = defaultdict(float)
        self._blame(node, 1, split)
        return {unit: float(cycles) for unit, cycles in split.items()}

    def _blame(self, node: Node, count: Number, split: dict[str, Number]) -> None:
        if isinstance(node, Wait | Loop | Transfer | Exchange):
            split[node.unit] += count * self.cycles(node)
        elif isinstance(node, Overlap) and node.children:
            slowest = max(node.children, key=self.cycles)
            self._blame(slowest, count, split)
            alone = self.cycles(slowest)
            ramped = self._dataflow_cycles(node) if isinstance(node, Dataflow) else alone
            split["ramp"] += count * (ramped - alone)
            split["contention"] += count * (self.cycles(node) - ramped)
        else:
            for repeats, child in node.counted_children():
                if repeats:
                    self._blame(child, count * repeats, split)

    def _fold(self, node: Node) -> Number:
        match node:
            case Wait():
                return node.cycles
            case Loop():
                return self.timing.loop_cycles(node)
            case Transfer():
                return self.timing.transfer_cycles(node, self._route(node))
            case Repeat():
                return node.count * self.cycles(node.body)
            case Exchange():
                return self.timing.exchange_cycles(node)
            case Dataflow():
                return maximum(self._dataflow_cycles(node), self._overlap_cycles(node))
            case Overlap() if node.children:
                return self._overlap_cycles(node)
        return total(map(self.cycles, node.children))

    def _dataflow_cycles(self, node: Dataflow) -> Number:
        return dataflow_cycles(node, {stage: self.cycles(stage.work) for stage in node.processes})

    def _overlap_cycles(self, node: Overlap) -> Number:
        """The slowest stage, or the busiest link that several stages share."""
        slowest = largest(map(self.cycles, node.children))
        users = [self._links(stage) for stage in node.children if stage.uses_memory]
        contended = {link for pair in combinations(users, 2) for link in pair[0] & pair[1]}
        shared = [self._busy_cycles(node, link) for link in contended]
        if not shared:
            return slowest
        busiest = largest(shared)
        first_word_cycles = reduce(minimum, self.timing.latency_cycles.values())
        return maximum(slowest, busiest + first_word_cycles * (busiest > 0))

    def _route(self, transfer: Transfer) -> Route:
        if transfer not in self._routes:
            self._routes[transfer] = self.timing.route(transfer)
        return self._routes[transfer]

    def _links(self, node: Node) -> Set[Link]:
        if isinstance(node, Transfer):
            return self._route(node).cycles_per_byte.keys()
        if node not in self._links_within:
            users = (self._links(child) for child in node.children if child.uses_memory)
            self._links_within[node] = set().union(*users)
        return self._links_within[node]

    def _busy_cycles(self, node: Node, link: Link) -> Number:
        if isinstance(node, Transfer):
            return node.bytes * self._route(node).cycles_per_byte[link]
        if isinstance(node, Repeat):
            return node.count * self._busy_cycles(node.body, link)
        if (node, link) not in self._busy:
            users = [child for child in node.children if link in self._links(child)]
            self._busy[node, link] = total(self._busy_cycles(child, link) for child in users)
        return self._busy[node, link]


def dataflow_cycles(dataflow: Dataflow, unhindered: Mapping[Process, Number]) -> Number:
    """Return the time if no FIFO pushes back, given each process's own. A deadlock is refused.

    The longest path runs through every trip of one process. Before it, each ramp fills at the pace
    of the slowest process upstream; after it, each drains at the pace of the slowest downstream.
    """
    forward = [(fifo.writer, fifo.reader) for fifo in dataflow.fifos]
    backward = [(reader, writer) for writer, reader in forward]
    fill = _ramps(dataflow, dataflow.processes, forward, unhindered)
    drain = _ramps(dataflow, dataflow.processes[::-1], backward, unhindered)
    cycles = largest(fill[p] + unhindered[p] + drain[p] for p in dataflow.processes)
    margins = [fifo.depth - depth for fifo, depth in dataflow.needed_depths.items()]
    if not any(map(np.ndim, [cycles, *margins])) and any(margin < 0 for margin in margins):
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
        starts[process] = largest([0, *arrivals])
        slower = {p: trips for p, trips in lead.items() if np.any(paces[p] > paces[process])}
        leads[process] = {p: trips + process.lag for p, trips in {process: 0, **slower}.items()}
    return starts
