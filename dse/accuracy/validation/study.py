"""Every published measurement, predicted and scored."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, NamedTuple

from dse.accuracy.fitting import Figure
from dse.accuracy.validation.measurements import Comparison, families
from dse.accuracy.validation.rows import SCORED, Row
from dse.accuracy.validation.rtl import rtl_comparisons
from dse.predict.error_range import stored_accuracy


class Score(NamedTuple):
    """Absolute relative errors."""

    cases: int
    mean: float
    worst: float


@dataclass(frozen=True)
class Validation:
    rows: tuple[Row, ...]
    rtl: tuple[Comparison, ...]
    # By the title of their family.
    comparisons: dict[str, list[Comparison]]

    def __getitem__(self, build_id: str) -> Row:
        return {row.build.id: row for row in self.rows}[build_id]

    @property
    def scores(self) -> dict[str, Score]:
        """The error of each kind of figure. A fitted build counts with its group left out."""
        layers = (layer for row in self.rows for layer in row.layers)
        return {
            "rtl_cycles": score(layer.error for layer in self.rtl),
            "layer_ms": score(layer.error for layer in layers),
            **{name: figure_score(self.rows, name) for name in SCORED},
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "scores": {name: found._asdict() for name, found in self.scores.items()},
            "builds": [row.to_dict() for row in self.rows],
            "constants": [constant.model_dump() for constant in stored_accuracy().constants],
            "comparisons": [
                {"family": title, **asdict(comparison), "error": comparison.error}
                for title, comparisons in self.comparisons.items()
                for comparison in comparisons
            ],
            "rtl": [asdict(comparison) for comparison in self.rtl],
        }


def score(errors: Iterable[float | None]) -> Score:
    sizes = [abs(error) for error in errors if error is not None]
    return Score(len(sizes), fmean(sizes), max(sizes))


def figure_score(rows: Iterable[Row], name: Figure) -> Score:
    """Rows that repeat one bitstream's figure count once."""
    distinct = {
        (row.build.related_group, row.trusted[name]): row.error(name)
        for row in rows
        if name in row.trusted
    }
    return score(distinct.values())


def build_rows(left_out: dict[str, Any]) -> tuple[Row, ...]:
    builds = (build for family in families() for build in family.builds)
    return tuple(Row(build, build.sample(), left_out.get(build.id, {})) for build in builds)


def run_validation() -> Validation:
    compared = {family.title: family.compared() for family in families() if family.comparisons}
    return Validation(build_rows(stored_accuracy().left_out), tuple(rtl_comparisons()), compared)
