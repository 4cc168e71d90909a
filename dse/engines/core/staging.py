"""Where in the map memory the chosen maps and bands lie, and the marks that tell each task so."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from dse.engines.core.accesses import Access, Accesses, Map, find_accesses
from dse.engines.core.chains import Chain
from dse.engines.core.effort import Room
from dse.engines.core.plans import Plan, best_plan
from dse.engines.tiled.job import Job, job_for
from dse.graph import Graph, Layer, Task
from dse.graph.graph import remembered
from dse.graph.layer import Staging


class Resident(NamedTuple):
    """Where a tensor lies in the map memory, in words. A band holds only some of its rows."""

    address: int
    band_rows: int = 0


@dataclass(frozen=True)
class Placement:
    # With each task's staging marked.
    graph: Graph
    residents: dict[str, Resident]
    # Both by the name of the first layer.
    accesses: dict[str, Access]
    chains: dict[str, Chain]

    @property
    def spans(self) -> list[range]:
        """Runs of tasks that need all of their maps at once. A later one may hold an earlier."""
        runs = (chain.accesses for chain in self.chains.values())
        return [
            *(access.tasks for access in self.accesses.values()),
            *(range(run[0].tasks.start, run[-1].tasks.stop) for run in runs),
        ]


class _Block(NamedTuple):
    """A whole map or a chain's bands, with the places of the jobs during which it is held."""

    owner: Map | Chain
    life: range
    address: int = 0

    @property
    def end(self) -> int:
        return self.address + self.owner.words


@remembered
def staged_job(task: Task, lanes: int) -> Job | None:
    """The job is kept with the layer, which all placements that stage it alike share."""
    jobs: dict[tuple[str, int], Job | None] = vars(task.layer).setdefault("staged_jobs", {})
    if (key := (task.signature, lanes)) not in jobs:
        jobs[key] = _staged_job(task, lanes)
    return jobs[key]


def _staged_job(task: Task, lanes: int) -> Job | None:
    job, staging = job_for(task, lanes), task.layer.staging
    if not job or staging == job.staging:
        return job
    job = replace(job, staging=staging, pool=2 if staging.stores_twice else job.pool)
    if staging.bands == 1:
        return job
    # Bands start anywhere among an upscale's phases, so each is cut as one that starts between two.
    top = 1 if job.spreads else job.window.padding[0]
    return replace(
        job,
        source=job.source._replace(height=staging.source_rows),
        target=job.target._replace(height=staging.target_rows),
        window=replace(job.window, padding=(top, job.window.padding[1])),
    )


@remembered
def place_maps(graph: Graph, room: Room) -> Placement:
    """`graph` has had its passes."""
    accesses = find_accesses(graph, room.lanes)
    if room.words and room.max_recompute:
        accesses = accesses.fused(frozenset(accesses.crowded(room.words)))
    return _placement(accesses, best_plan(accesses, room) if room.words else Plan(), room.words)


@remembered
def _placement(accesses: Accesses, plan: Plan, words: int) -> Placement:
    """Many rooms of one size have the same plan."""
    residents: dict[str, Resident] = {}
    for block in _blocks(accesses, plan, words):
        residents |= _residents(block, accesses)
    chains = [chain for _, chain in plan.chains]
    return Placement(
        _staged_graph(accesses.graph, tuple(_marks(accesses, residents, chains).items())),
        residents,
        {accesses.task(access).layer.name: access for access in accesses.order},
        {accesses.task(chain.accesses[0]).layer.name: chain for chain in chains},
    )


@remembered
def _staged_graph(graph: Graph, marks: tuple[tuple[str, Staging], ...]) -> Graph:
    """Many sizes of memory give the same marks, and then share all that is known of the graph."""
    layers = {name: _staged_layer(graph[name], mark) for name, mark in marks}
    return replace(graph, layers=tuple(layers.get(layer.name, layer) for layer in graph.layers))


@remembered
def _staged_layer(layer: Layer, staging: Staging) -> Layer:
    return layer if staging == layer.staging else replace(layer, staging=staging)


def _blocks(accesses: Accesses, plan: Plan, words: int) -> list[_Block]:
    """Place what the plan chose as it comes into use. Then other maps fill the gaps."""
    around = {place: places for places, _ in plan.chains for place in places}

    def whole(each: Map) -> _Block:
        first, last = (around.get(x, [x]) for x in (each.life[0], each.life[-1]))
        return _Block(each, range(first[0], last[-1] + 1))

    placed: list[_Block] = []
    chosen = [*map(whole, plan.whole), *(_Block(chain, places) for places, chain in plan.chains)]
    for block in sorted(chosen, key=lambda x: (x.life.start, -x.life.stop)):
        found = _fitted(block, placed, words)
        # The plan counts words and not gaps. A map can go to the DRAM, but a band cannot.
        while not found and isinstance(block.owner, Chain):
            placed.remove(min(_rivals(block, placed), key=lambda x: x.owner.words))
            found = _fitted(block, placed, words)
        placed += filter(None, [found])
    links = (accesses.homes[x.target] for _, chain in plan.chains for x in chain.accesses[:-1])
    settled = {*links, *(block.owner for block in placed if isinstance(block.owner, Map))}
    others = (x for x in accesses.maps if x not in settled and x.words <= words)
    for each in sorted(others, key=lambda x: len(x.life) / x.uses):
        placed += filter(None, [_fitted(whole(each), placed, words)])
    return placed


def _rivals(block: _Block, placed: Iterable[_Block]) -> list[_Block]:
    start, stop = block.life.start, block.life.stop
    return [x for x in placed if x.life.start < stop and start < x.life.stop]


def _fitted(block: _Block, placed: list[_Block], words: int) -> _Block | None:
    """Lean it on an end of the memory, or else on the neighbour that stays longest."""
    size, forever = block.owner.words, float("inf")
    walls = sorted((x.address, x.end, float(x.life.stop)) for x in _rivals(block, placed))
    choices, start, stay_below = [], 0, forever
    for address, end, stay in [*walls, (words, words, forever)]:
        if start + size <= address:
            choices += [(stay_below, start), (stay, address - size)]
        if end > start:
            start, stay_below = end, stay
    return block._replace(address=max(choices, key=lambda x: x[0])[1]) if choices else None


def _residents(block: _Block, accesses: Accesses) -> dict[str, Resident]:
    if isinstance(owner := block.owner, Map):
        return {name: Resident(block.address + offset) for name, offset in owner.offsets.items()}
    residents: dict[str, Resident] = {}
    for at, words in enumerate(owner.band_words):
        band = Resident(block.end - words if at % 2 else block.address, owner.rows[at + 1])
        residents |= dict.fromkeys(accesses.homes[owner.accesses[at].target].offsets, band)
    return residents


def _marks(
    accesses: Accesses, residents: dict[str, Resident], chains: list[Chain]
) -> dict[str, Staging]:
    marks: dict[int, Staging] = {}
    for access in accesses.order:
        on_chip = tuple(name in residents for name in access.sources)
        # Parts that are all in the DRAM lie side by side there.
        is_apart = len(on_chip) > 1 and any(on_chip) and not access.job.parts
        marks[access.tasks.start] = Staging(
            on_chip,
            access.residual in residents,
            access.target in residents,
            source_planes=tuple(map(accesses.planes, access.sources)) * is_apart,
            stores_twice=bool(access.unpooled),
            unpooled_on_chip=access.unpooled in residents,
        )
        if access.unpooled:
            marks[access.tasks[-1]] = Staging(is_stored_before=True)
    for chain in chains:
        for at, access in enumerate(chain.accesses):
            marks[access.tasks.start] = marks[access.tasks.start]._replace(
                bands=chain.bands,
                source_rows=chain.rows[at],
                target_rows=chain.rows[at + 1] * access.job.pool,
                follows=at > 0,
            )
    return {accesses.graph.tasks[index].layer.name: mark for index, mark in marks.items()}
