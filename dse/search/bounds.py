"""A lower bound on the score of each of a table's designs, which rises as they are costed."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

import numpy as np

from dse.hardware.resources import Resources, active_mj, board_w, dram_mj
from dse.predict.evaluate import SHORTEST_FRAME_MS
from dse.predict.results import Result
from dse.schedule import Numbers
from dse.search.costs import TIME, Floors, Shared, TaskCosts
from dse.search.goal import Figures, Goal, chip_share
from dse.search.tables import DesignTable, Mask, Rows, spread

# A design that meets a limit exactly must not be ruled out by the rounding of its sums.
_ROUNDING = 1 - 1e-6

# What orders the designs of some rows of a table.
Merit: TypeAlias = Callable[["BoundedTable", Rows], Numbers]


class Lowest(NamedTuple):
    merit: float = np.inf
    chip_share: float = np.inf
    row: int = 0
    column: int = 0


class Ends(NamedTuple):
    """The rows that are in play, with the least time and the least size of each."""

    rows: Rows
    time_ms: Numbers
    chip_share: Numbers


class BoundedTable:
    """A table's designs. One that is out of play has the bound `inf`.

    Until the table is sized it has one column, which has the least size of any of its buffers.
    """

    def __init__(
        self, table: DesignTable, floors: Floors, goal: Goal, budget: Resources, shared: Shared
    ) -> None:
        self.table, self.is_sized, self._goal, self._budget = table, False, goal, budget
        self._costs = TaskCosts(table, floors, goal.overlaps_frames, shared)
        self.is_begun, self.is_costed = self._costs.is_begun, self._costs.is_costed
        # What was worked out from the bounds as they stand, which a search asks again and again.
        self._answers: dict[Hashable, Lowest] = {}
        self._take_sizes(table.least_resources, np.asarray(table.least_resources.within(budget)))

    def size(self) -> None:
        """Give the table its columns, and rule out the designs that are over the budget."""
        if not self.is_sized:
            table, self.is_sized = self.table, True
            used = table.resources
            self._costs.add_columns()
            fits = table.is_offered & used.within(self._budget)
            self._take_sizes(used, fits & (not table.template.shortfalls(table.graph)))

    @property
    def fits(self) -> bool:
        """Whether any design is within the budget."""
        self.size()
        return bool(self._fits.any())

    def below(self, rows: Rows, cutoff: float, most_share: float = np.inf) -> Mask:
        return (self.bounds[rows] < cutoff) & (self.chip_share[rows] < most_share)

    def rows_below(self, cutoff: float, is_costed: bool, among: Mask | None = None) -> Rows:
        is_wanted = (self.row_bounds < cutoff) & (self.is_costed == is_costed)
        return np.flatnonzero(is_wanted if among is None else is_wanted & among)

    def lowest(
        self, merit: Merit, cutoff: float, is_costed: bool, among: Mask | None = None
    ) -> Lowest:
        """Of the designs with a bound below `cutoff`, the one of least merit, then the smallest."""
        if self.least_bounds[is_costed] >= cutoff:
            return Lowest()
        if among is None and (found := self._answers.get((merit, cutoff, is_costed))):
            return found
        found = Lowest()
        if len(rows := self.rows_below(cutoff, is_costed, among)):
            merits = np.where(self.bounds[rows] < cutoff, merit(self, rows), np.inf)
            if (least := merits.min()) < np.inf:
                shares = np.where(merits == least, self.chip_share[rows], np.inf)
                at, column = divmod(int(shares.argmin()), shares.shape[1])
                found = Lowest(least, shares[at, column], int(rows[at]), column)
        if among is None:
            self._answers[merit, cutoff, is_costed] = found
        return found

    def cost(self, rows: Rows, cutoff: float = np.inf, most_share: float = np.inf) -> None:
        """Replace floors by the formula, task by task, until a row's bound reaches `cutoff`.

        Only designs smaller than `most_share` keep a row going.
        """
        self.size()
        rows = rows[~self.is_costed[rows] & self.below(rows, cutoff, most_share).any(axis=1)]
        if len(rows := np.sort(rows)):
            self._costs.begin(rows)
            for start in range(0, len(rows), step := self._costs.batch_rows):
                self._cost_batch(rows[start : start + step], cutoff, most_share)
            self._update(rows)

    def simulate(self, row: int, column: int) -> Result:
        """Simulate a costed design, and raise the bounds of those that differ only in buffers."""
        result, is_known = self._costs.simulate(row, column)
        # The totals leave out the waits of frames in flight for one another.
        self._is_exact[row] = is_known & (not self._goal.overlaps_frames)
        self._is_open[row, column] = False
        self._update(np.array([row]))
        return result

    def figures(self, rows: Rows) -> Figures[Numbers]:
        """Return the formula's figures, or for a row that is not costed, what floors give."""
        time_ms, moving_mj = self._time_and_energy(rows)
        return self._figures(rows, time_ms, moving_mj, self._base_w[rows] + moving_mj / time_ms)

    def best_figures(self, row: int) -> tuple[float, float] | tuple[None, None]:
        """Return the latency and the power of a row's best design that fits and meets the goal."""
        figures = self.figures(np.array([row]))
        is_good = self._fits[row] & self._goal.admits(figures)
        best = 0, np.where(is_good, self._goal.score(figures), np.inf).argmin()
        if not is_good[best]:
            return None, None
        return float(figures.latency_ms[best]), float(figures.power_w[best])

    def fastest_and_smallest(self) -> Ends:
        rows = np.flatnonzero(np.isfinite(self.row_bounds))
        is_in_play = np.isfinite(self.bounds[rows])
        time_ms, share = (
            np.where(is_in_play, each[rows], np.inf).min(axis=1)
            for each in (self._costs.totals[TIME], self.chip_share)
        )
        return Ends(rows, time_ms / self.table.template.copies, share)

    def estimates(self, rows: Rows) -> Numbers:
        """Return the score of `figures`, for the designs in play that meet the goal by them."""
        figures = self.figures(rows)
        is_good = np.isfinite(self.bounds[rows]) & self._goal.admits(figures)
        return np.where(is_good, self._goal.score(figures), np.inf)

    def _cost_batch(self, rows: Rows, cutoff: float, most_share: float) -> None:
        designs = self.table.designs_of(rows)
        for stack in self._costs.stacks_left(rows, designs):
            self._is_open[rows] &= self._costs.cost(rows, designs, stack)
            if cutoff < np.inf or most_share < np.inf:
                self._update(rows)
                is_in_play = self.below(rows, cutoff, most_share).any(axis=1)
                if not is_in_play.all():
                    if not len(rows := rows[is_in_play]):
                        return
                    designs = self.table.designs_of(rows)

    def _take_sizes(self, used: Resources, fits: Mask) -> None:
        table, platform = self.table, self.table.platform
        added = used - Resources.of(platform.shell)
        cycles = spread(table.outlined.active_cycles(table.source, platform), table.shape)
        self.chip_share, self._base_w, self._active_mj = (
            np.broadcast_to(each, fits.shape)
            for each in (
                chip_share(used, platform.chip),
                board_w(platform.power, added, table.template.clock_mhz, 0, 1),
                active_mj(platform.power, added, cycles if self.is_sized else cycles[:, :1]),
            )
        )
        # Open designs are within the budget, and not yet simulated.
        self._is_open, self._fits = fits.copy(), fits
        self._is_exact = np.zeros(fits.shape, bool)
        self.bounds, self.row_bounds = np.zeros(fits.shape), np.zeros(len(fits))
        self._update(np.arange(len(fits)))

    def _time_and_energy(self, rows: Rows) -> tuple[Numbers, Numbers]:
        """Return the time from one batch to the next, and the energy that does not grow with it."""
        time_ms, traffic_bytes, *parts = self._costs.totals[:, rows]
        design = self.table.template
        if parts and design.batches_in_flight > 1:
            host_ms, free_ms = parts
            time_ms = np.maximum(host_ms, (time_ms - free_ms) / design.copies)
        moving_mj = self._active_mj[rows] + dram_mj(self.table.platform.power, traffic_bytes)
        return np.maximum(time_ms, SHORTEST_FRAME_MS), moving_mj

    def _figures(
        self, rows: Rows, time_ms: Numbers, moving_mj: Numbers, power_w: Numbers
    ) -> Figures[Numbers]:
        frames = self.table.template.frames
        energy_mj = (self._base_w[rows] * time_ms + moving_mj) / frames
        latency_ms = np.maximum(time_ms, self._costs.totals[TIME, rows])
        return Figures(latency_ms, time_ms / frames, power_w, energy_mj, self.chip_share[rows])

    def _update(self, rows: Rows) -> None:
        """Power falls as the time rises, so a bound on the time gives none on the power.

        But a design that meets the goal is slow enough to keep within the watts, and no slower
        than the frame rate allows.
        """
        goal, base_w = self._goal, self._base_w[rows]
        time_ms, moving_mj = self._time_and_energy(rows)
        most_ms = goal.max_frame_ms * self.table.template.frames
        power_w = base_w + moving_mj / np.where(self._is_exact[rows], time_ms, most_ms)
        if goal.max_watts:
            time_ms = np.maximum(time_ms, moving_mj / (goal.max_watts - base_w).clip(1e-12))
        least = self._figures(rows, time_ms, moving_mj, power_w)
        may_meet = self._is_open[rows] & (goal.excess(least) * _ROUNDING <= 1)
        self.bounds[rows] = np.where(may_meet, goal.score(least), np.inf)
        self.row_bounds[rows] = self.bounds[rows].min(axis=1)
        self._answers.clear()
        # Of the rows that are not costed, and of those that are.
        self.least_bounds = tuple(
            float(self.row_bounds.min(where=part, initial=np.inf))
            for part in (~self.is_costed, self.is_costed)
        )
