"""Walk a schedule in SimPy, with ports, shared paths and DRAM contended."""

from collections.abc import Generator
from math import inf
from typing import Any, NamedTuple, TypeAlias

import simpy

from dse.schedule.dataflow import Dataflow, Flow, Process
from dse.schedule.formula import Formula
from dse.schedule.nodes import Exchange, HostStep, Loop, Node, Overlap, Repeat, Transfer, Wait
from dse.schedule.timing import Timing

Events: TypeAlias = Generator[simpy.Event, Any, None]


class Span(NamedTuple):
    """A time during which one unit was at work."""

    unit: str
    start_cycle: float
    end_cycle: float


class Simulator:
    """Runs one design's schedules.

    A step that nothing else disturbs takes the same time whenever it runs, and if its own units do
    not contend, that is the slowest one's. So SimPy walks only the steps in which they do, each of
    them once. Until `max_spans` spans are recorded, it walks everything. Those under way
    by then are recorded too.
    """

    def __init__(self, timing: Timing, max_spans: int = 0) -> None:
        self.formula = Formula(timing)
        self.spans: list[Span] = []
        self.is_recording = max_spans > 0
        self._max_spans = max_spans
        self._cycles: dict[Node, float] = {}
        self._turns: dict[Node, float] = {}
        self._walked: dict[tuple[Node, ...], float] = {}

    def cycles(self, node: Node) -> float:
        """Return the node's time with the memory to itself."""
        if self.is_recording:
            return _Walk(self, node).cycles()
        if not node.children:
            return float(self.formula.cycles(node))
        if (found := self._cycles.get(node)) is None:
            found = self._cycles[node] = self._fold(node)
        return found

    def record(self, span: Span) -> None:
        self.spans.append(span)
        self.is_recording = len(self.spans) < self._max_spans

    def _fold(self, node: Node) -> float:
        if isinstance(node, Repeat):
            return int(node.count) and int(node.count) * self.cycles(node.body)
        if not isinstance(node, Overlap):
            return sum(map(self.cycles, node.children))
        if isinstance(node, Dataflow):
            return _Walk(self, node).cycles()
        if len(node.masters) < 2:
            return max(map(self.cycles, node.children))
        logic = max([0, *[self.cycles(x) for x in node.children if not x.uses_memory]])
        # Masters that contend are done no later than if they took turns.
        if sum(map(self._in_turn, node.masters)) <= logic:
            return logic
        if (masters := tuple(node.masters)) not in self._walked:
            self._walked[masters] = _Walk(self, Overlap(*masters)).cycles()
        return max(logic, self._walked[masters])

    def _in_turn(self, node: Node) -> float:
        if not (node.children and node.uses_memory):
            return self.cycles(node)
        if (found := self._turns.get(node)) is None:
            each = (float(n) * self._in_turn(child) for n, child in node.counted_children() if n)
            found = self._turns[node] = inf if isinstance(node, Dataflow) else sum(each)
        return found


class _Walk:
    """One run of SimPy, through a node that has the memory to itself."""

    def __init__(self, simulator: Simulator, node: Node) -> None:
        self._simulator, self._formula = simulator, simulator.formula
        self._env = simpy.Environment()
        self._env.process(self._walk(node))
        self._links = {link: SharedLink() for link in self._formula.busiest_links(node)}
        self._masters = 1  # Branches now running that use the memory.

    def cycles(self) -> float:
        self._env.run()
        return self._env.now

    def _run(self, node: Node, count: int = 1) -> Events:
        for done in range(count):
            if (self._masters == 1 or not node.uses_memory) and not self._simulator.is_recording:
                yield self._env.timeout((count - done) * self._simulator.cycles(node))
                return
            yield from self._walk(node)

    def _walk(self, node: Node) -> Events:
        start, is_recorded = self._env.now, self._simulator.is_recording
        match node:
            case Transfer():
                yield from self._transfer(node)
            case Dataflow():
                yield from self._dataflow(node)
            case Overlap():
                yield from self._overlap(node)
            case Repeat():
                yield from self._run(node.body, int(node.count))
            case Wait() | HostStep() | Loop() | Exchange():
                yield self._env.timeout(float(self._formula.cycles(node)))
            case _:
                for step in node.children:
                    yield from self._run(step)
        if is_recorded and isinstance(node, Loop | Transfer | Exchange | HostStep):
            self._simulator.record(Span(node.unit, start, self._env.now))

    def _transfer(self, transfer: Transfer) -> Events:
        env, formula = self._env, self._formula
        ends = [Claim(env.now + float(formula.cycles(transfer)))]
        yield env.timeout(float(formula.timing.latency_cycles[transfer.direction]))
        now = env.now
        for name, link in self._links.items():
            if busy_cycles := formula.busy_cycles(transfer, name):
                ends.append(link.claim(now, float(busy_cycles)))
        # A transfer that starts meanwhile puts the end off.
        while (end := max([each.end_cycle for each in ends])) > now:
            yield env.timeout(end - now)
            now = end

    def _dataflow(self, dataflow: Dataflow) -> Events:
        """The words must get through the FIFOs, and through the contended memory as well."""
        is_recorded = self._simulator.is_recording
        moved = self._env.process(self._overlap(Overlap(*dataflow.masters)))
        alone = {process: self._formula.cycles(process.work) for process in dataflow.processes}
        starts: dict[Process, float] = {}
        ends: dict[Process, float] = {}
        for cycles, working in Flow(dataflow, alone).phases():
            starts = dict.fromkeys(working, self._env.now) | starts
            yield self._env.timeout(cycles)
            ends |= dict.fromkeys(working, self._env.now)
        flowed_at = self._env.now
        yield moved
        late = self._env.now - flowed_at
        for process, end in ends.items() if is_recorded else ():
            if isinstance(process.work, Loop):
                self._simulator.record(Span(process.work.unit, starts[process], end + late))

    def _overlap(self, overlap: Overlap) -> Events:
        # The branch that forks already counts as one master, so only the others are added.
        extra_masters = max(0, len(overlap.masters) - 1)
        self._masters += extra_masters

        def run_stage(stage: Node) -> Events:
            nonlocal extra_masters
            yield from self._run(stage)
            if stage.uses_memory and extra_masters:
                extra_masters -= 1
                self._masters -= 1

        yield from [self._env.process(run_stage(stage)) for stage in overlap.children]


class Claim:
    """A transfer's use of one link. It ends at `end_cycle` unless others join."""

    __slots__ = ("end_cycle",)

    def __init__(self, end_cycle: float) -> None:
        self.end_cycle = end_cycle


class SharedLink:
    """Serves all waiting transfers at once in equal shares, as a round-robin arbiter does.

    This needs no events of its own, where granting burst by burst would take thousands.
    """

    def __init__(self) -> None:
        self._claims: list[Claim] = []

    def claim(self, now: float, busy_cycles: float) -> Claim:
        """Join the transfers under way. Each delays the other by the less that they have left."""
        claims = [each for each in self._claims if each.end_cycle > now]
        new, left_cycles, last_end, place = Claim(now + busy_cycles), 0.0, now, 0
        for ended, each in enumerate(claims):
            left_cycles += (each.end_cycle - last_end) / (len(claims) - ended)
            last_end, delay = each.end_cycle, min(left_cycles, busy_cycles)
            each.end_cycle += delay
            new.end_cycle += delay
            place += left_cycles < busy_cycles
        claims.insert(place, new)  # They stay in the order of their ends.
        self._claims = claims
        return new
