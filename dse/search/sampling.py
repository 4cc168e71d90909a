"""Optuna chooses hardware by its floors, and the best trials' buffers and tiles are then solved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dse.schedule import Numbers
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

        self._tables, each_table = tables, [bounded.table for bounded in tables]
        self._penalties = [np.zeros(table.shape[0]) for table in each_table]
        self.count = sum(map(len, self._penalties))
        self.keys = [*dict.fromkeys(key for x in each_table for key in (*x.structure, *x.hardware))]
        # A parameter is a place among its key's values, so that near values are near each other.
        # A key that differs between rows has its values in order, and any other each table's place.
        self._row_values: dict[str, Numbers] = {}
        self._table_places: dict[str, Rows] = {}
        self._lasts: dict[str, int] = {}
        for key in self.keys:
            if all(key in each.hardware for each in each_table):
                self._row_values[key] = np.unique(np.hstack([x.hardware[key] for x in each_table]))
                self._lasts[key] = len(self._row_values[key]) - 1
            else:
                places = _places([getattr(each.template, key, None) for each in each_table])
                self._table_places[key], self._lasts[key] = places, int(places.max())
        self.distributions: dict[str, optuna.distributions.BaseDistribution] = {
            key: IntDistribution(0, last) for key, last in self._lasts.items() if last
        }

    def take_nearest(self, params: dict[str, Any]) -> Hardware:
        def distances(places: dict[str, Rows], start: Numbers) -> Numbers:
            keys = (key for key in params if key in places)
            return sum((((places[x] - params[x]) / self._lasts[x]) ** 2 for x in keys), start)

        of_tables = distances(self._table_places, np.zeros(len(self._tables)))
        nearest = np.inf, 0, 0
        for at in np.argsort(of_tables, kind="stable").tolist():
            if of_tables[at] >= nearest[0]:
                break
            hardware = self._tables[at].table.hardware
            places = {key: x.searchsorted(hardware[key]) for key, x in self._row_values.items()}
            of_rows = distances(places, self._penalties[at] + of_tables[at])
            nearest = min(nearest, (of_rows.min(), at, int(of_rows.argmin())))
        _, at, row = nearest
        self._penalties[at][row] = np.inf
        return self._tables[at], row


def _places(values: list[Any]) -> Rows:
    """Return each value's place in order: of numbers by size, and of anything else by its text."""
    is_numeric = all(isinstance(x, int | float) for x in values)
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
