"""Fold a schedule into cycles, for one design or an array of them.

The result equals the simulation's where nothing contends, and is a lower bound on it elsewhere.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from dse.hardware.arithmetic import Number, largest, maximum, minimum, times, total
from dse.schedule.dataflow import Dataflow, Flow, Process
from dse.schedule.nodes import (
    Direction,
    Exchange,
    HostStep,
    Loop,
    Node,
    Overlap,
    Repeat,
    Transfer,
    Wait,
    moved_bytes,
)
from dse.schedule.timing import Link, Timing, Way, contended_links

_LEAVES = (Transfer, Wait, Loop, HostStep, Exchange)


class Formula:
    """Folds the nodes of one schedule, each of them once."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self._cycles: dict[Node, Number] = {}
        self._splits: dict[Node, dict[str, float]] = {}
        self._bytes: dict[Direction, dict[Node, Number]] = {"read": {}, "write": {}}
        self._ways: dict[Node, frozenset[Way]] = {}
        self._busy: dict[tuple[Node, Link], Number] = {}

    def cycles(self, node: Node) -> Number:
        if (found := self._cycles.get(node)) is None:
            found = self._cycles[node] = self._fold(node)
        return found

    def busiest_links(self, node: Node) -> list[Link]:
        """Return the links whose sharing could hold any of the node's transfers up."""
        # Any two of them may meet, so the node counts as two masters that each take every way.
        return contended_links((self._ways_within(node),) * 2) if node.uses_memory else []

    def moved_bytes(self, node: Node, direction: Direction) -> Number:
        return moved_bytes(node, direction, self._bytes[direction])

    def critical_cycles(self, node: Node) -> dict[str, float]:
        """Split one design's cycles among the units that the layer is waiting for."""
        split: dict[str, float] = defaultdict(float)
        self._blame(node, 1, split)
        return dict(split)

    def _blame(self, node: Node, count: float, split: dict[str, float]) -> None:
        if isinstance(node, Repeat):
            if node.count:
                self._blame(node.body, count * float(node.count), split)
        elif isinstance(node, _LEAVES):
            split[node.unit] += count * float(self.cycles(node))
        elif isinstance(node, Overlap) and node.children:
            for unit, cycles in self._step_split(node).items():
                split[unit] += count * cycles
        else:
            for child in node.children:
                self._blame(child, count, split)

    def _step_split(self, step: Overlap) -> dict[str, float]:
        if (split := self._splits.get(step)) is None:
            slowest = max(step.children, key=self.cycles)
            split = self._splits[step] = defaultdict(float, self.critical_cycles(slowest))
            alone = self.cycles(slowest)
            ramped = self._dataflow_cycles(step) if isinstance(step, Dataflow) else alone
            split["ramp"] += float(ramped - alone)
            split["contention"] += float(self.cycles(step) - ramped)
        return split

    def _fold(self, node: Node) -> Number:
        if isinstance(node, Repeat):
            return times(node.count, self.cycles(node.body))
        if not node.children:
            return self._leaf_cycles(node)
        if isinstance(node, Dataflow):
            return maximum(self._dataflow_cycles(node), self._overlap_cycles(node))
        if isinstance(node, Overlap):
            return self._overlap_cycles(node)
        return total(map(self.cycles, node.children))

    def _leaf_cycles(self, leaf: Node) -> Number:
        timing = self.timing
        match leaf:
            case Transfer():
                (way,) = self._ways_within(leaf)
                return maximum(timing.master_cycles(leaf), timing.link_cycles(leaf, way))
            case Wait():
                return leaf.cycles
            case Loop():
                return timing.loop_cycles(leaf)
            case HostStep():
                return leaf.time_us * timing.clock_mhz
            case Exchange():
                return timing.exchange_cycles(leaf)
        return 0

    def _dataflow_cycles(self, node: Dataflow) -> Number:
        return dataflow_cycles(node, {stage: self.cycles(stage.work) for stage in node.processes})

    def _overlap_cycles(self, node: Overlap) -> Number:
        """The slowest stage, or the busiest link that several stages share."""
        slowest = largest(map(self.cycles, node.children))
        if len(node.masters) < 2:
            return slowest
        links = contended_links(tuple(map(self._ways_within, node.masters)))
        busiest = largest([self.busy_cycles(node, link) for link in links])
        first_word_cycles = self.timing.first_word_cycles
        if not _surely_moves(node):  # If its transfers run no times, it waits for no word.
            first_word_cycles = minimum(first_word_cycles, slowest)
        return maximum(slowest, busiest + first_word_cycles)

    def _ways_within(self, node: Node) -> frozenset[Way]:
        if (ways := self._ways.get(node)) is None:
            if isinstance(node, Transfer):
                ways = frozenset([self.timing.way(node)])
            else:
                ways = frozenset.union(*map(self._ways_within, node.masters))
            self._ways[node] = ways
        return ways

    def busy_cycles(self, node: Node, link: Link) -> Number:
        """How long the node keeps a link busy."""
        if (busy := self._busy.get((node, link))) is None:
            if isinstance(node, Transfer):
                (way,) = self._ways_within(node)
                busy = (
                    node.bytes * way.cycles_per_byte(link, node.ports) if link in way.links else 0
                )
            elif isinstance(node, Repeat):
                busy = times(node.count, self.busy_cycles(node.body, link))
            else:
                busy = total([self.busy_cycles(child, link) for child in node.masters])
            self._busy[node, link] = busy
        return busy


def _surely_moves(node: Node) -> bool:
    if isinstance(node, Repeat):
        return False
    return isinstance(node, Transfer) or any(map(_surely_moves, node.masters))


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
