"""Optuna chooses hardware by its floors, and the best trials' buffers and tiles are then solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dse.search.bounds import BoundedTable
from dse.search.goal import Goal
from dse.search.ranking import Ranking
from dse.search.tables import Rows

if TYPE_CHECKING:
    import optuna

# A table, and one of its rows.
Hardware: TypeAlias = tuple[BoundedTable, int]

_GENERATIONS = 16
_TOLERANCE, _MOST_SIMULATIONS = 0.002, 12
# In the logarithm of a score: what is near the lead, and the cost of not fitting.
_NEAR, _OUT_OF_PLAY = 0.2, 1
# Missing a limit by 1% counts as a score that is this many per cent worse.
_EXCESS_WEIGHT = 10


@dataclass(frozen=True)
class Trial:
    """One choice of hardware, with the formula's figures for its best buffers."""

    hardware: dict[str, Any]
    # None if it was pruned: it misses the limits, or its floor is not among the best.
    latency_ms: float | None = None
    power_w: float | None = None


@dataclass(frozen=True)
class Sampling:
    """What Optuna found alone, before the bound search."""

    trials: Sequence[Trial]
    # The choices of hardware of which the formula costed any layer.
    costed: int
    # Of its best design, simulated; None if no trial met the limits.
    best_latency_ms: float | None

    def to_dict(self) -> dict[str, Any]:
        keys = ("costed", "best_latency_ms")
        return {"trials": len(self.trials)} | {key: getattr(self, key) for key in keys}


def sample(ranking: Ranking, trials: int, promoted: int, seed: int) -> Sampling:
    """Run a study on tables of which nothing is costed, and cost up to `promoted` of its trials."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=_sampler(trials, seed))
    choices, losses, least = _Choices(ranking.tables), dict[Hardware, float](), np.inf
    for _ in range(min(trials, choices.count)):
        trial = study.ask(choices.distributions)
        bounded, row = hardware = choices.take_nearest(trial.params)
        # Only a trial that may lead is worth the time to find which buffers fit.
        if _loss(ranking.goal, bounded, row) < least + _NEAR:
            bounded.size()
        loss = losses[hardware] = _loss(ranking.goal, bounded, row)
        least = min(least, loss)
        study.tell(trial, loss)

    for bounded, row in sorted(losses, key=losses.__getitem__)[:promoted]:
        ranking.focus.setdefault(bounded, np.zeros(len(bounded.bounds), bool))[row] = True
    for _ in ranking.close(_TOLERANCE, np.inf, min(promoted // 2, _MOST_SIMULATIONS)):
        pass
    ranking.focus.clear()
    costed = sum(int(bounded.is_begun.sum()) for bounded in ranking.tables)
    best_ms = ranking.best.latency_ms if ranking.best else None
    return Sampling([_record(*each, choices.keys) for each in losses], costed, best_ms)


def _sampler(trials: int, seed: int) -> "optuna.samplers.BaseSampler":
    import optuna

    population = int(np.clip(trials // _GENERATIONS, 4, 100))
    return optuna.samplers.NSGAIISampler(population_size=population, seed=seed)


class _Choices:
    """The hardware that may fit and is yet to be tried. Most combinations of keys do not fit."""

    def __init__(self, tables: Sequence[BoundedTable]) -> None:
        from optuna.distributions import IntDistribution

        self._tables = tables
        counts = [len(bounded.bounds) for bounded in tables]
        self._owners = np.repeat(np.arange(len(tables)), counts)
        self._rows = np.concatenate([np.arange(count) for count in counts])
        self.count = len(self._rows)
        self._penalties = np.zeros(self.count, np.float32)
        # A parameter is a place among its key's values, so that near values are near each other.
        self.distributions: dict[str, optuna.distributions.BaseDistribution] = {}
        self._distances = {}
        each_table = [bounded.table for bounded in tables]
        self.keys = [*dict.fromkeys(key for x in each_table for key in (*x.structure, *x.hardware))]
        for key in self.keys:
            if all(key in each.hardware for each in each_table):
                places = _places(np.concatenate([each.hardware[key] for each in each_table]))
            else:
                values = [getattr(each.template, key, None) for each in each_table]
                places = _places(values)[self._owners]
            if last := int(places.max()):
                self.distributions[key] = IntDistribution(0, last)
                apart = (np.arange(last + 1)[:, None] - places) / last
                self._distances[key] = (apart**2).astype(np.float32)

    def take_nearest(self, params: dict[str, Any]) -> Hardware:
        distance = sum((self._distances[key][at] for key, at in params.items()), self._penalties)
        self._penalties[index := distance.argmin()] = np.inf
        return self._tables[self._owners[index]], int(self._rows[index])


def _places(values: Any) -> Rows:
    """Return each value's place in order: of numbers by size, and of anything else by its text."""
    is_numeric = isinstance(values, np.ndarray) or all(isinstance(x, int | float) for x in values)
    return np.unique(values if is_numeric else [*map(str, values)], return_inverse=True)[1]


def _record(bounded: BoundedTable, row: int, keys: Sequence[str]) -> Trial:
    table = bounded.table
    hardware = {key: getattr(table.template, key, None) for key in keys}
    hardware |= {key: values[row].item() for key, values in table.hardware.items()}
    if not bounded.is_costed[row]:
        return Trial(hardware)
    return Trial(hardware, *bounded.best_figures(row))


def _loss(goal: Goal, bounded: BoundedTable, row: int) -> float:
    """Return the logarithm of the score that the floors give."""
    rows = np.array([row])
    figures = bounded.figures(rows)
    excess = np.maximum(1, goal.excess(figures))
    losses = np.log(np.maximum(goal.score(figures), 1e-12)) + _EXCESS_WEIGHT * np.log(excess)
    is_in_play = np.isfinite(bounded.bounds[rows])
    return float(losses.min(where=is_in_play, initial=losses.max() + _OUT_OF_PLAY))
