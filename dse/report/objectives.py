"""The figures that a search trades against each other, as charts and tables show them."""

from collections.abc import Sequence
from typing import NamedTuple

from dse.report.page import cell_text
from dse.report.style import log_axis
from dse.search.front import front_objectives
from dse.search.goal import Figures, Goal, Objective


class Quantity(NamedTuple):
    """What an objective makes least."""

    objective: Objective
    name: str
    unit: str
    # Of its column in a table, and what a search for it wants.
    header: str
    aim: str
    # What a reader may not know of it.
    meaning: str = ""

    @property
    def title(self) -> str:
        return f"{self.name[0].upper()}{self.name[1:]}, {self.unit}"

    @property
    def is_time(self) -> bool:
        return self.unit == "ms"

    def of(self, figures: Figures[float]) -> float:
        return figures.score(self.objective) * (100 if self.unit == "%" else 1)

    def text(self, figures: Figures[float]) -> str:
        value = self.of(figures)
        forms = {"%": f"{value:.3g}% of the chip", "W": f"{value:.2f} W"}
        return forms.get(self.unit, f"{cell_text(value)} {self.unit}")


_QUANTITIES = {
    each.objective: each
    for each in (
        Quantity("latency", "latency", "ms", "Best ms", "the least latency"),
        Quantity(
            "throughput",
            "time from frame to frame",
            "ms",
            "ms a frame",
            "the highest throughput",
            "The figures are with frames overlapping.",
        ),
        Quantity("energy", "energy a frame", "mJ", "mJ", "the least energy a frame"),
        Quantity(
            "gops_per_w",
            "energy a frame",
            "mJ",
            "mJ",
            "the most GOPS/W",
            "The least energy is the most GOPS/W.",
        ),
        Quantity("power", "board power", "W", "W", "the least power"),
        Quantity(
            "resources",
            "share of the chip",
            "%",
            "% of chip",
            "the least share of the chip",
            "The share of the chip is the mean of the shares of its DSPs, RAM and LUTs.",
        ),
    )
}


def optimised(goal: Goal) -> Quantity:
    return _QUANTITIES[goal.objectives[0]]


def aim_text(goal: Goal) -> str:
    """Return what a winner was chosen for."""
    among = goal.constraints_text and f", among the designs{goal.constraints_text}"
    return optimised(goal).aim + among


def traded(goal: Goal) -> list[Quantity]:
    """Return the Pareto front's axes. A chart has the first two, with a time to the right."""
    first, second, *others = (_QUANTITIES[objective] for objective in front_objectives(goal))
    return [*sorted((first, second), key=lambda each: not each.is_time), *others]


def front_text(goal: Goal) -> str:
    """Say how to read a chart of the front."""
    quantities = traded(goal)
    hidden = " and ".join(each.name for each in quantities[2:])
    sentences = ["Lower left is better.", *(each.meaning for each in quantities)]
    sentences += [f"A design may also be on the front for its {hidden}."] * bool(hidden)
    return " ".join(filter(None, sentences))


def figures_text(goal: Goal, figures: Figures[float]) -> str:
    quantities = traded(goal)
    if len([each for each in quantities if each.is_time]) > 1:
        return ", ".join(f"{each.name} {each.text(figures)}" for each in quantities)
    return ", ".join(each.text(figures) for each in quantities)


def place(goal: Goal, figures: Figures[float]) -> tuple[float, float]:
    across, up, *_ = traded(goal)
    return across.of(figures), up.of(figures)


def front_axes(goal: Goal, places: Sequence[Sequence[float]]) -> dict[str, object]:
    return {
        key: log_axis(quantity.title, [each[at] for each in places])
        for at, (key, quantity) in enumerate(zip(("xaxis", "yaxis"), traded(goal), strict=False))
    }
