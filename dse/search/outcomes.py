"""Search each engine: Optuna first, then the bound search, and last the smallest of the best."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from dse.engines import Design
from dse.graph import Graph
from dse.hardware import Platform
from dse.predict.evaluate import evaluate
from dse.predict.inputs import Progress
from dse.predict.results import Result
from dse.search.front import sample_front
from dse.search.goal import Goal
from dse.search.ranking import TIE, Ranking, shortfalls
from dse.search.sampling import Sampling, sample
from dse.search.tables import DesignTable, clocks_mhz, design_tables, unstaged

Strategy: TypeAlias = Literal["auto", "optuna", "exhaustive"]

# With more choices of hardware than this, "auto" starts with a short study.
_LARGE_SPACE = 5_000
_MOST_TRIALS = {"auto": 128, "optuna": 1600}
_FEW_PROMOTED = 2
_FEWEST_TRIALS = 8
_HARDWARE_PER_TRIAL = 10
# The tolerance within which the best is sought, and the most simulations to spend on each.
_EFFORTS = ((0.001, 8), (0.005, 60))
_SIMULATIONS_TO_SHRINK = 20


@dataclass(frozen=True)
class Outcome:
    """How the search of one engine went."""

    designs: int
    # Their choices of hardware, each with many buffers.
    hardware: int = 0
    # None if nothing meets the goal.
    best: Result | None = None
    is_winner: bool = False
    # Those that meet the goal.
    simulated: Sequence[Result] = ()
    strategy: str = ""
    optuna: Sampling | None = None
    # Through the formula for every layer; the rest were ruled out by the budget or a bound.
    designs_costed: int = 0
    # No design that meets the goal scores below this, and `best` is that fraction above it.
    bound: float = math.inf
    proved_gap: float = 0.0
    # Why no design fits the budget, if none does.
    shortfalls: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        keys = ("strategy", "designs", "hardware", "designs_costed", "proved_gap")
        table = {key: getattr(self, key) for key in keys} | {"simulated": len(self.simulated)}
        return table | ({"optuna": self.optuna.to_dict()} if self.optuna else {})


def search(
    engines: Mapping[str, type[Design]],
    graph: Graph,
    platform: Platform,
    goal: Goal,
    pinned: dict[str, Any],
    strategy: Strategy = "auto",
    seed: int = 0,
    progress: Progress = lambda fraction: None,
    with_front: bool = True,
) -> dict[str, Outcome]:
    """Search each engine's spaces, with the keys in `pinned` held."""
    outcomes: dict[str, Outcome] = {}
    rankings: dict[str, Ranking] = {}
    for name, tables in _tables(engines, graph, platform, goal, pinned).items():
        _, *lower_mhz = clocks_mhz(engines[name], platform)
        ranking = Ranking(goal)
        ranking.add(tables, lower_mhz if goal.weighs_power and "clock_mhz" not in pinned else ())
        outcomes[name] = Outcome(ranking.designs, ranking.hardware)
        if not any(each.fits for each in ranking.tables):
            outcomes[name] = replace(outcomes[name], shortfalls=shortfalls(tables, goal))
            continue
        rankings[name] = ranking
        if trials := _trials(strategy, ranking.hardware):
            promoted = trials if strategy == "optuna" else _FEW_PROMOTED
            outcomes[name] = replace(outcomes[name], optuna=sample(ranking, trials, promoted, seed))

    in_order = sorted(rankings.values(), key=lambda ranking: ranking.bound)
    _find_best(in_order, progress)
    most_score = _shrink(in_order)
    if with_front:
        sample_front(in_order, goal)
    chosen = {name: _smallest(ranking, most_score) for name, ranking in rankings.items()}
    winner = _smallest(Ranking(goal, results=[x for x in chosen.values() if x]), most_score)
    for name, ranking in rankings.items():
        best = chosen[name]
        outcomes[name] = replace(
            outcomes[name],
            designs=ranking.designs,
            hardware=ranking.hardware,
            best=best,
            is_winner=best is winner is not None,
            simulated=ranking.results,
            strategy="optuna" if outcomes[name].optuna else "exhaustive",
            designs_costed=sum(each.bounds[each.is_costed].size for each in ranking.tables),
            bound=ranking.bound,
            proved_gap=gap(goal.order(best)[0], ranking.bound) if best else 0.0,
        )
    return outcomes


def gap(score: float, bound: float) -> float:
    return max(0.0, score / bound - 1) if bound else 0.0


def _tables(
    engines: Mapping[str, type[Design]],
    graph: Graph,
    platform: Platform,
    goal: Goal,
    pinned: dict[str, Any],
) -> dict[str, list[DesignTable]]:
    def tables_of(name: str, held: dict[str, Any]) -> Iterator[DesignTable]:
        engine = engines[name]
        keys = {"clock_mhz": clocks_mhz(engine, platform)[0]} | held | {"engine": name}
        counts = engine.core_counts if goal.uses_cores and "cores" not in pinned else ()
        for cores in [{"cores": count} for count in counts] or [{}]:
            yield from design_tables(engine, graph, platform, keys | cores)

    if not platform.host.cores:
        _check_runs_without_host(
            x for name in engines for x in tables_of(name, pinned | unstaged(engines[name]))
        )
    tables = {name: [*tables_of(name, pinned)] for name in engines}
    if platform.host.cores:
        return tables
    able = {name: [x for x in own if not x.needs_host] for name, own in tables.items()}
    return {name: own for name, own in able.items() if own} or tables


def _check_runs_without_host(tables: Iterator[DesignTable]) -> None:
    """If every table needs one, evaluating a design raises, and says where to cut the model."""
    if (first := next(tables, None)) and first.needs_host and all(x.needs_host for x in tables):
        design = first.design(0, int(first.is_offered[0].argmax()))
        evaluate(first.source, first.platform, design, "formula")


def _trials(strategy: Strategy, hardware: int) -> int:
    if strategy == "exhaustive" or (strategy == "auto" and hardware <= _LARGE_SPACE):
        return 0
    return min(_MOST_TRIALS[strategy], max(_FEWEST_TRIALS, hardware // _HARDWARE_PER_TRIAL))


def _find_best(rankings: Sequence[Ranking], progress: Progress) -> None:
    shown = 0.0
    for done, ranking in enumerate(rankings):
        rival = min((x.best_score for x in rankings if x is not ranking), default=math.inf)
        is_wider = True
        while is_wider:
            before = ranking.simulations
            for tolerance, simulations in _EFFORTS:
                for fraction in ranking.close(tolerance, rival, before + simulations):
                    progress(shown := max(shown, (done + fraction) / len(rankings)))
            is_wider = ranking.widen()


def _shrink(rankings: Sequence[Ranking]) -> float:
    """Look for smaller designs that tie with the best, and return the highest score that ties."""
    best = min((ranking.best_score for ranking in rankings), default=math.inf)
    if best == math.inf:
        return best
    # From the bound, so that the proved gap stays within a tie, unless the search fell far short.
    bound = max(min(ranking.bound for ranking in rankings), best / (1 + _EFFORTS[-1][0]))
    most_score, share = bound * (1 + TIE), math.inf
    for ranking in sorted(rankings, key=lambda ranking: ranking.best_score):
        share = ranking.shrink(most_score, share, _SIMULATIONS_TO_SHRINK)
    return most_score


def _smallest(ranking: Ranking, most_score: float) -> Result | None:
    """Return the smallest design that ties with the best of all, or else the ranking's best."""
    order = ranking.goal.order
    tied = [result for result in ranking.results if order(result)[0] <= most_score]
    return min(tied, key=lambda result: (order(result)[1], order(result)), default=ranking.best)
