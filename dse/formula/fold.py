"""Fold a schedule into cycles, for one design or an array of them.

The result equals the simulation's where nothing contends, and is a lower bound on it elsewhere.
"""

from collections import Counter
from collections.abc import Set
from functools import reduce
from itertools import combinations

from dse.formula.dataflow import dataflow_cycles
from dse.schedule import (
    Dataflow,
    Exchange,
    Loop,
    Node,
    Number,
    Overlap,
    Repeat,
    Transfer,
    Wait,
    maximum,
    minimum,
    total,
)
from dse.timing import Link, Route, Timing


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

    def critical_cycles(self, node: Node) -> Counter[str]:
        """Split one design's cycles among the units that the layer is waiting for."""
        split: Counter[str] = Counter()
        self._blame(node, 1, split)
        return split

    def _blame(self, node: Node, count: Number, split: Counter[str]) -> None:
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
            case Wait() | Loop():
                return node.cycles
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
        slowest = reduce(maximum, map(self.cycles, node.children))
        users = [self._links(stage) for stage in node.children if stage.uses_memory]
        contended = {link for pair in combinations(users, 2) for link in pair[0] & pair[1]}
        shared = [self._busy_cycles(node, link) for link in contended]
        if not shared:
            return slowest
        busiest = reduce(maximum, shared)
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
