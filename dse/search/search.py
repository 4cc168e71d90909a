"""Branch and bound: floors rule hardware out, the formula ranks the rest, and SimPy decides."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from dse.engines import Design
from dse.graph import Graph
from dse.platform import Platform
from dse.resources import Resources
from dse.results import Result
from dse.search.block import Block
from dse.search.designs import design_tables
from dse.search.front import cost_every_size, simulate_front
from dse.search.goal import Goal
from dse.search.ranking import Ranking

Strategy: TypeAlias = Literal["auto", "optuna", "exhaustive"]
Progress: TypeAlias = Callable[[float], None]

# Hardware choices above which "auto" samples with Optuna, and the most that it then also bounds.
_ENUMERATION_LIMIT = 50_000
_FIRST_ROWS = 16
_MAX_SIMULATIONS = 60


@dataclass(frozen=True)
class Outcome:
    """What a search of one engine found. `best` is None if nothing meets the goal."""

    best: Result | None
    simulated: Sequence[Result] = ()
    strategy: str = ""
    designs: int = 0
    # Within the budget, and through the formula; the rest were ruled out by a bound.
    designs_costed: int = 0
    proved_gap: float = 0.0
    # Why no design fits the budget, if none does.
    shortfalls: Sequence[str] = ()

    @property
    def coverage(self) -> str:
        if not self.best:
            return f"none of {self.designs:,} designs meets the limits"
        return (
            f"{self.best.latency_ms:,.4g} ms, proved within {self.proved_gap:.1%} of the best of "
            f"{self.designs:,} designs ({self.designs_costed:,} costed, the rest bounded)"
        )

    def to_dict(self) -> dict[str, Any]:
        keys = ("strategy", "designs", "designs_costed", "proved_gap")
        return {key: getattr(self, key) for key in keys} | {"simulated": len(self.simulated)}


def search(
    engine: type[Design],
    graph: Graph,
    platform: Platform,
    goal: Goal,
    pinned: dict[str, Any],
    strategy: Strategy = "auto",
    seed: int = 0,
    progress: Progress = lambda fraction: None,
) -> Outcome:
    """Search one engine's spaces, with the keys in `pinned` held."""
    budget = goal.budget(platform.chip)
    tables = [
        (table, table.resources()) for table in design_tables(engine, graph, platform, pinned)
    ]
    designs = sum(math.prod(table.shape) for table, _ in tables)
    overflows = [table.template.shortfalls(table.graph) for table, _ in tables]
    if overflows and all(overflows):
        return Outcome(None, designs=designs, shortfalls=overflows[0])
    tables = [pair for pair, overflow in zip(tables, overflows, strict=True) if not overflow]
    fitting = [Block(table, used, goal) for table, used in tables if used.within(budget).any()]
    if not fitting:
        shortfalls = _least_shortfalls([used for _, used in tables], budget) if tables else ()
        return Outcome(None, designs=designs, shortfalls=shortfalls)
    if strategy == "auto":
        is_small = sum(len(block.bounds) for block in fitting) <= _ENUMERATION_LIMIT
        strategy = "exhaustive" if is_small else "optuna"
    ranking = Ranking(graph, goal, fitting)
    cost_every_size(fitting)
    if strategy == "optuna":
        from dse.search.sampling import sample_hardware

        sample_hardware(fitting, seed)
    most_rows = _ENUMERATION_LIMIT // len(fitting) if strategy == "optuna" else None
    _close_gap(ranking, most_rows, progress)
    simulate_front(ranking)
    costed = sum(block.bounds[block.is_costed].size for block in fitting)
    gap = ranking.proved_gap if ranking.best else 0.0
    return Outcome(ranking.best, ranking.results, strategy, designs, costed, gap)


def _close_gap(ranking: Ranking, most_rows: int | None, progress: Progress) -> None:
    """Cost whatever might still beat the best, the most promising first."""
    ranking.simulate_leaders(1)
    in_order = sorted(ranking.blocks, key=lambda block: block.bounds.min())
    for done, block in enumerate(in_order):
        progress(done / len(in_order))
        rows = np.argsort(block.bounds.min(axis=1), kind="stable")[:most_rows]
        # A few rows go ahead, since a better winner rules out more of the rest.
        for some in (rows[:_FIRST_ROWS], rows[_FIRST_ROWS:]):
            block.cost(some, ranking.cutoff)
            ranking.simulate_leaders(1)
    ranking.simulate_leaders(_MAX_SIMULATIONS)


def _least_shortfalls(tables: Sequence[Resources], budget: Resources) -> list[str]:
    """Return what the design nearest to the budget lacks."""
    used = np.hstack([[np.ravel(counts) for counts in table.counts().values()] for table in tables])
    allowed = np.array([*budget.counts().values()])[:, None]
    excess = np.maximum(0, used - allowed) / np.maximum(used, 1)
    return Resources(*used[:, excess.sum(axis=0).argmin()]).shortfalls(budget)
