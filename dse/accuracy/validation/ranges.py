"""The error ranges that results give, from how far the left-out predictions miss."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, TypeAlias, get_args

from dse.accuracy.fitting import Metric
from dse.accuracy.validation.measurements import Comparison
from dse.accuracy.validation.rows import SCORED, SIZES, ValidatedBuild
from dse.predict.error_range import Likeness, stored_accuracy

_COVERAGE = 0.9
# Fewer cases than these cannot show what holds nine times in ten.
_FEWEST_CASES = 9


class Coverage(NamedTuple):
    like: Likeness
    figure: str
    factor: float
    cases: int
    # Inside the stored range, which these very cases set.
    covered: int
    # Inside the range that the other cores give, or for the DPU the other networks.
    covered_unseen: int


class Miss(NamedTuple):
    """By how many times a left-out prediction is off."""

    group: str
    factor: float


Misses: TypeAlias = dict[Likeness, dict[str, list[Miss]]]


def range_factors(
    rows: Sequence[ValidatedBuild], dpu_latencies: Sequence[Comparison]
) -> dict[Likeness, dict[str, float]]:
    """Return the factors within which a new case like each kind should lie nine times in ten."""
    return _factors(_misses(rows, dpu_latencies))


def stored_coverage(
    rows: Sequence[ValidatedBuild], dpu_latencies: Sequence[Comparison]
) -> list[Coverage]:
    """Return how many of today's left-out cases the stored ranges hold."""
    factors, misses = stored_accuracy().factors, _misses(rows, dpu_latencies)
    groups = {miss.group for each in misses.values() for found in each.values() for miss in found}
    unseen = {group: _factors(misses, group) for group in groups}
    return [
        Coverage(
            like,
            name,
            factors[like][name],
            len(found),
            sum(miss.factor <= factors[like][name] for miss in found),
            sum(miss.factor <= unseen[miss.group][like][name] for miss in found),
        )
        for like, by_figure in misses.items()
        for name, found in by_figure.items()
        if found
    ]


def _factors(misses: Misses, left_out: str | None = None) -> dict[Likeness, dict[str, float]]:
    factors: dict[Likeness, dict[str, float]] = {like: {} for like in misses}
    for name in SCORED:
        kept = {
            like: [miss for miss in by_figure[name] if miss.group != left_out]
            for like, by_figure in misses.items()
        }
        found = {like: nine_in_ten_factor(each) for like, each in kept.items()}
        untimed = max(found["untimed"], found["timed"])
        for like in factors:
            is_narrower = like == "timed" and len(kept[like]) >= _FEWEST_CASES
            factors[like][name] = found[like] if is_narrower else max(found[like], untimed)
    return factors


def timed_platforms(rows: Sequence[ValidatedBuild]) -> tuple[str, ...]:
    """Return the boards on which several cores were timed."""
    timed = {(x.build.platform, x.build.related_group) for x in rows if "latency_ms" in x.trusted}
    cores = Counter(platform for platform, _ in timed)
    return tuple(sorted(platform for platform, count in cores.items() if count > 1))


def _misses(rows: Sequence[ValidatedBuild], dpu_latencies: Sequence[Comparison]) -> Misses:
    """One bitstream's figure counts once."""
    boards = timed_platforms(rows)
    cases: dict[tuple[Likeness, Metric, str, float], float] = {
        ("dpu", "latency_ms", each.group, each.published): each.predicted for each in dpu_latencies
    }
    for row in rows:
        core, is_own = row.build.related_group, row.sample.design.is_own
        for name, measured in row.trusted.items():
            figures = row.core_left_out if name in SIZES else row.family_left_out
            cases["own" if is_own else "untimed", name, core, measured] = figures[name]
            if not is_own and name not in SIZES and row.build.platform in boards:
                cases["timed", name, core, measured] = row.core_left_out[name]
    misses: Misses = {like: {name: [] for name in SCORED} for like in get_args(Likeness)}
    for (like, name, group, measured), predicted in cases.items():
        misses[like][name].append(Miss(group, max(predicted / measured, measured / predicted)))
    return misses


def nine_in_ten_factor(misses: Sequence[Miss]) -> float:
    """Return the wider of two prediction intervals, since each fails where the other holds.

    Ranks assume no distribution, but never reach past the worst miss, which a new core often does
    if there are few. Student's t allows for that, but not for heavy tails.
    """
    if not misses:
        return 1
    return math.ceil(1000 * max(_conformal_factor(misses), _student_factor(misses))) / 1000


def _conformal_factor(misses: Sequence[Miss]) -> float:
    """A new case exceeds the k-th smallest of n with a chance of 1 - k / (n + 1)."""
    rank = min(len(misses), math.ceil(_COVERAGE * (len(misses) + 1)))
    return sorted(miss.factor for miss in misses)[rank - 1]


def _student_factor(misses: Sequence[Miss]) -> float:
    """The logarithms are taken as normal about zero.

    A core's cases err together, so each core counts once, by its worst.
    """
    from scipy.special import stdtrit

    worst: dict[str, float] = {}
    for group, factor in misses:
        worst[group] = max(factor, worst.get(group, 1))
    deviation = math.sqrt(fmean(math.log(factor) ** 2 for factor in worst.values()))
    return math.exp(deviation * stdtrit(len(worst), (1 + _COVERAGE) / 2))
