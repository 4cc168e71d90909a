"""Branch and bound over one engine: always look closer at the design with the lowest bound."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import heapreplace
from itertools import count
from typing import NamedTuple

import numpy as np

from dse.hardware.resources import Resources
from dse.predict.results import Result
from dse.schedule import Numbers
from dse.search.bounds import BoundedTable, Lowest, Merit
from dse.search.costs import Shared, family_floors
from dse.search.goal import Goal
from dse.search.tables import DesignTable, Mask, Rows

# Designs this close to the best count as equally good.
TIE = 0.01
# A table's first batch is small, since a better leader rules out more of the rest.
_FIRST_ROWS, _BATCH_GROWTH = 4, 4
# After this many the floors are proving loose, and every table takes larger batches.
_MANY_BATCHES = 30
# The progress looks at every table, so a search of many reports it more seldom.
_STEPS_PER_REPORT, _TABLES_PER_STEP = 16, 32


class Place(NamedTuple):
    """One design of a table."""

    bounded: BoundedTable
    row: int
    column: int


@dataclass
class Ranking:
    goal: Goal
    # How many designs and choices of hardware there are, within the budget or not.
    designs: int = 0
    hardware: int = 0
    tables: list[BoundedTable] = field(default_factory=list)
    # The simulated designs that meet the goal.
    results: list[Result] = field(default_factory=list)
    simulations: int = 0
    # If there are any, the search looks only at these rows of these tables.
    focus: dict[BoundedTable, Mask] = field(default_factory=dict)
    _findings: Shared = field(default_factory=dict)
    _budgets: dict[type, Resources] = field(default_factory=dict)
    _best_place: Place | None = None
    _widened: set[BoundedTable] = field(default_factory=set)
    _batches: Counter[BoundedTable] = field(default_factory=Counter)

    def add(self, tables: Sequence[DesignTable], lower_clocks_mhz: Sequence[float] = ()) -> None:
        """Offer each table at its own clock, and at these."""
        families: dict[Hashable, list[tuple[DesignTable, Mask]]] = defaultdict(list)
        clocks = 1 + len(lower_clocks_mhz)
        for table in tables:
            self.designs += clocks * int(table.is_offered.sum())
            self.hardware += 0 if table.narrower else clocks * table.shape[0]
            may_fit = np.asarray(table.least_resources.within(self._budget(table)))[:, 0]
            if may_fit.any():
                families[table.family].append((table, may_fit))
        for members in families.values():
            is_kept = np.any([may_fit for _, may_fit in members], axis=0)
            kept = [table.only(is_kept) for table, _ in members]
            self._add_family(kept)
            for clock_mhz in lower_clocks_mhz:
                self._add_family([table.at_clock(clock_mhz) for table in kept])

    def _add_family(self, family: Sequence[DesignTable]) -> None:
        shared = family_floors(family), self.goal, self._budget(family[0]), self._findings
        self.tables += [BoundedTable(table, *shared) for table in family]

    def _budget(self, table: DesignTable) -> Resources:
        if (engine := type(table.template)) not in self._budgets:
            self._budgets[engine] = self.goal.budget(table.platform.chip, table.template)
        return self._budgets[engine]

    @property
    def best(self) -> Result | None:
        return min(self.results, key=self.goal.order, default=None)

    @property
    def best_score(self) -> float:
        return self.goal.order(best)[0] if (best := self.best) else np.inf

    @property
    def bound(self) -> float:
        """No design that meets the goal has a lower score."""
        return float(min([self.best_score, *(min(each.least_bounds) for each in self.tables)]))

    def close(self, tolerance: float, rival: float, most_simulations: int) -> Iterator[float]:
        """Find the best design within `tolerance`, and yield the share of the tables ruled out.

        If another engine's score, `rival`, is well ahead, to be within a tie is enough.
        """
        tables = [*(self.focus or self.tables)]
        queue = sorted((self._open_bound(each), at) for at, each in enumerate(tables))
        for step in count():
            own = self.best_score
            cutoff = max(own / (1 + TIE), min(own, rival) / (1 + tolerance))
            estimate, leader = self._lowest(BoundedTable.estimates, cutoff, is_costed=True)
            # Only the table at the head has changed since it was queued.
            heapreplace(queue, (self._open_bound(tables[queue[0][1]]), queue[0][1]))
            bound, hopeful = queue[0][0], tables[queue[0][1]]
            if not step % (_STEPS_PER_REPORT + len(tables) // _TABLES_PER_STEP):
                yield sum(min(each.least_bounds) >= cutoff for each in tables) / len(tables)
            if bound < cutoff and bound * (1 + tolerance) < estimate:
                # Some way past the leader, whose simulation may prove slower than its formula.
                self._cost(hopeful, _bounds, min(cutoff, estimate * (1 + TIE)))
                continue
            # Without a leader, what is left may keep within the watts only because it contends.
            leader = leader or self._lowest(_bounds, cutoff, is_costed=True)[1]
            # To give up with no design at all would be to say that there is none.
            if leader and (self.simulations < most_simulations or min(own, rival) == np.inf):
                self.simulate(leader)
            else:
                return

    def widen(self) -> bool:
        """Add the designs past the edges on which the best one lies, and say if there are any."""
        if not (place := self._best_place) or place.bounded in self._widened:
            return False
        self._widened.add(place.bounded)
        if wider := place.bounded.table.widened(place.row, place.column):
            self.add([wider])
        return wider is not None

    def shrink(self, most_score: float, most_share: float, most_simulations: int) -> float:
        """Find the smallest design within a score, if it is below a size. Return the least size."""
        cutoff = float(np.nextafter(most_score, np.inf))

        def sizes(bounded: BoundedTable, rows: Rows) -> Numbers:
            """Of designs of one size, the better comes first."""
            scores = np.minimum(1, bounded.bounds[rows] / cutoff)
            return np.asarray(bounded.chip_share[rows] * (1 + 1e-9 * scores))

        for _ in range(most_simulations + 1):
            orders = (self.goal.order(result) for result in self.results)
            most_share = min([most_share, *(o[1] for o in orders if o[0] <= most_score)])
            while True:
                share, leader = self._lowest(sizes, cutoff, True, most_share)
                share = min(share, most_share)
                if not (hopeful := self._lowest(sizes, cutoff, False, share)[1]):
                    break
                self._cost(hopeful.bounded, sizes, cutoff, share)
            if not leader:
                break
            self.simulate(leader)
        return most_share

    def simulate(self, place: Place) -> None:
        result = place.bounded.simulate(place.row, place.column)
        self.simulations += 1
        if self.goal.admits(self.goal.figures(result)):
            self.results.append(result)
        if result is self.best:
            self._best_place = place

    def _open_bound(self, bounded: BoundedTable) -> float:
        """Return the lowest bound of any row that is not costed."""
        if not self.focus:
            return bounded.least_bounds[0]
        rows = bounded.rows_below(np.inf, False, self.focus[bounded])
        return float(bounded.row_bounds[rows].min(initial=np.inf))

    def _lowest(
        self, merit: Merit, cutoff: float, is_costed: bool, most_share: float = np.inf
    ) -> tuple[float, Place | None]:
        """Return the lowest design of all tables. With `most_share`, the merit must be the size."""
        # Only a table that has had a batch has costed rows.
        among = self.focus or (self._batches if is_costed else self.tables)
        lowest, place = Lowest(), None
        for each in (each for each in among if each.least_bounds[is_costed] < cutoff):
            found = each.lowest(merit, cutoff, is_costed, self.focus.get(each))
            if found.chip_share < most_share and found[:2] < lowest[:2]:
                lowest, place = found, Place(each, found.row, found.column)
        return float(lowest.merit), place

    def _cost(
        self, bounded: BoundedTable, merit: Merit, cutoff: float, most_share: float = np.inf
    ) -> None:
        """Cost a batch of a table's rows, those of least merit first. Sizing it may spare that."""
        if not bounded.is_sized:
            bounded.size()
            return
        rows = bounded.rows_below(cutoff, False, self.focus.get(bounded))
        merits = np.where(bounded.below(rows, cutoff, most_share), merit(bounded, rows), np.inf)
        growths = min(3, self._batches[bounded] + self._batches.total() // _MANY_BATCHES)
        self._batches[bounded] += 1
        best_first = rows[np.argsort(merits.min(axis=1), kind="stable")]
        bounded.cost(best_first[: _FIRST_ROWS * _BATCH_GROWTH**growths], cutoff, most_share)


def shortfalls(tables: Sequence[DesignTable], goal: Goal) -> list[str]:
    """Return what the design that is nearest to the budget lacks."""
    overflows = [table.template.shortfalls(table.graph) for table in tables]
    if all(overflows):
        return min(overflows, default=[])
    budget = goal.budget(tables[0].platform.chip, tables[0].template)
    allowed = np.array([*budget.counts().values()])[:, None]

    def nearest(used: Numbers) -> Numbers:
        # With the one, fewer is nearer even where none are allowed.
        excess = np.maximum(0, used - allowed) / (used + 1)
        return used[:, [excess.sum(axis=0).argmin()]]

    each = [
        nearest(np.array([np.ravel(counts) for counts in table.resources.counts().values()]))
        for table, overflow in zip(tables, overflows, strict=True)
        if not overflow
    ]
    return Resources(*nearest(np.hstack(each))[:, 0]).shortfalls(budget)


def _bounds(bounded: BoundedTable, rows: Rows) -> Numbers:
    return bounded.bounds[rows]
