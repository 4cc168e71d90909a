"""What `dse validate` finds: the error of each kind of figure, over all builds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from dse.accuracy.fitting import Metric
from dse.accuracy.validation.measurements import Comparison
from dse.accuracy.validation.ranges import Coverage, stored_coverage
from dse.accuracy.validation.rows import SCORED, ValidatedBuild
from dse.engines import Design
from dse.predict.error_range import stored_accuracy


class Score(NamedTuple):
    """Absolute relative errors."""

    cases: int
    mean: float
    worst: float


@dataclass(frozen=True)
class Validation:
    rows: tuple[ValidatedBuild, ...]
    rtl: tuple[Comparison, ...]
    # By the title of their family.
    comparisons: dict[str, list[Comparison]]
    # dse's own RTL core beside its builds, by the name of the score.
    core: dict[str, list[Comparison]]
    # The same model, set up as AMD's DPU, beside AMD's timings.
    dpu: dict[str, list[Comparison]]

    def __getitem__(self, build_id: str) -> ValidatedBuild:
        return {row.build.id: row for row in self.rows}[build_id]

    @property
    def scores(self) -> dict[str, Score]:
        """The error of each kind of figure. A fitted build counts as `left_out`."""
        layers = (layer for row in self.rows for layer in row.layers)
        return {
            **{name: _score(each.error for each in found) for name, found in self.core.items()},
            **{name: _score(each.error for each in found) for name, found in self.dpu.items()},
            "rtl_cycles": _score(layer.error for layer in self.rtl),
            "layer_ms": _score(layer.error for layer in layers),
            **{name: figure_score(self.rows, name) for name in SCORED},
            **{f"{x}_family_left_out": _family_score(self.rows, x) for x in ("lut", "ff")},
        }

    @property
    def family_scores(self) -> dict[str, Score]:
        """The error in latency of each family, with that family left out of the fit."""
        timed = [row for row in self.rows if "latency_ms" in row.trusted]
        return {
            family: figure_score([x for x in timed if x.build.family == family], "latency_ms")
            for family in dict.fromkeys(row.build.family for row in timed)
        }

    @cached_property
    def coverage(self) -> list[Coverage]:
        return stored_coverage(self.rows, self.dpu["dpu_latency"])

    @property
    def lone_keys(self) -> dict[str, list[str]]:
        """By core, the keys of a shared engine that no other core sets."""
        cores: dict[tuple[str, str], set[str]] = defaultdict(set)
        for row in self.rows:
            design = row.sample.design
            if not design.is_own:
                table = design.model_dump(mode="json", exclude_defaults=True)
                for key in _dotted(table):
                    cores[type(design).__name__, key].add(row.build.related_group)
        lone = defaultdict(list)
        for (_, key), (core, *others) in cores.items():
            if not others and key not in Design.model_fields:
                lone[core].append(key)
        return dict(lone)

    def to_dict(self) -> dict[str, Any]:
        return {
            "scores": {name: found._asdict() for name, found in self.scores.items()},
            "families": {name: found._asdict() for name, found in self.family_scores.items()},
            "ranges": [each._asdict() for each in self.coverage],
            "lone_keys": self.lone_keys,
            "builds": [row.to_dict() for row in self.rows],
            "constants": [constant.model_dump() for constant in stored_accuracy().constants],
            "comparisons": [
                {"family": title, **asdict(comparison), "error": comparison.error}
                for title, comparisons in self.comparisons.items()
                for comparison in comparisons
            ],
            "rtl": [asdict(comparison) for comparison in self.rtl],
            "core": {name: list(map(asdict, found)) for name, found in self.core.items()},
            "dpu": {name: list(map(asdict, found)) for name, found in self.dpu.items()},
        }


def _score(errors: Iterable[float | None]) -> Score:
    sizes = [abs(error) for error in errors if error is not None]
    return Score(len(sizes), fmean(sizes), max(sizes))


def figure_score(rows: Iterable[ValidatedBuild], name: Metric) -> Score:
    """Rows that repeat one bitstream's figure count once."""
    distinct = {
        (row.build.related_group, row.trusted[name]): row.error(name)
        for row in rows
        if name in row.trusted
    }
    return _score(distinct.values())


def _family_score(rows: Iterable[ValidatedBuild], name: Metric) -> Score:
    distinct = {
        (row.build.related_group, measured): row.family_left_out[name] / measured - 1
        for row in rows
        if (measured := row.trusted.get(name))
    }
    return _score(distinct.values())


def _dotted(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _dotted(value))
        else:
            yield key
