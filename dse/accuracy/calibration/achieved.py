"""Learn a platform's `hls` and `rtl` tables from what the reports say the tools achieved."""

from collections.abc import Iterator, Sequence
from itertools import product
from operator import attrgetter
from statistics import geometric_mean
from typing import NamedTuple

from dse.accuracy.calibration.builds import Build, Evidence
from dse.accuracy.calibration.outcome import Verdict
from dse.accuracy.hls_modules import IMPLEMENTED_SHARES, Shares, slow_modules
from dse.accuracy.reports import FlowStage, Report
from dse.hardware import Platform
from dse.hardware.resources import LABELS, Resources

_AS_ESTIMATED = Shares(1, 1, 1)
# Figures this near count as equal.
_SCATTER = 0.02
_DOUBTFUL_RATIO = 4
_RATIO_RANGE = (0.01, 100)
_FLOWS = ("hls", "rtl")


def shortcomings(build: Build, board: Platform) -> Iterator[str]:
    """Yield a sentence for each target that a build's reports say it missed."""
    loops = dict.fromkeys(loop for module in build.modules for loop in module.loops)
    yield from (f"{loop}." for loop in loops if loop.ii > loop.target_ii)
    clock_mhz = build.design.clocked_for(board).clock_mhz
    if not (routed_ns := _routed_period_ns(build, board)):
        yield from (f"{module.miss_text}." for module in slow_modules(build.modules))
    elif routed_ns > 1000 / clock_mhz:
        yield f"The routed design needs {routed_ns:.4g} ns, and misses {clock_mhz:g} MHz."
    best = {reading.figure: reading for reading in reversed(build.readings(board))}
    for name, label in LABELS.items():
        if (reading := best.get(name)) and reading.value > (whole := getattr(board.chip, name)):
            share = (
                f"{reading.value / whole:.0%} of the chip's {whole:,}" if whole else "none exist"
            )
            text = (
                f"The chip is overfull: {reading.value:,.10g} {label}s ({reading.stage}), {share}."
            )
            if reading.stage is FlowStage.HLS and (shares := IMPLEMENTED_SHARES.get(name)):
                text += f" Vivado kept {shares.least:.0%} to {shares.most:.0%} of such estimates."
            yield text


def schedule_verdicts(builds: Sequence[Build], board: Platform) -> Iterator[Verdict]:
    """Yield the IIs and each flow's period, each the worst that a build reached."""
    modules = (module for build in builds if build.flow == "hls" for module in build.modules)
    loops = [loop for module in modules for loop in module.loops]
    for key in dict.fromkeys(loop.key for loop in loops):
        missed = [loop for loop in loops if loop.key == key and loop.ii > loop.target_ii]
        if worst := max(missed, key=lambda loop: loop.ii, default=None):
            yield from _changed(
                board, f"hls.{key}", worst.ii, f"achieved by the loop '{worst.name}'"
            )
        else:
            yield from _changed(board, f"hls.{key}", 1, "every such loop met its target")
    for flow in _FLOWS:
        periods = [found for x in builds if x.flow == flow and (found := _period(x, board))]
        needed = [each for each in periods if each.is_needed]
        lower = [each for each in periods if each.ns < getattr(board, flow).period_ns]
        if chosen := max(needed, default=None) or min(lower, default=None):
            yield from _changed(board, f"{flow}.period_ns", chosen.ns, chosen.why)


class _Period(NamedTuple):
    ns: float
    why: str
    # The tools stop at a clock that they meet, so such a period is enough, but may not be needed.
    is_needed: bool


def _period(build: Build, board: Platform) -> _Period | None:
    """Routing has the last word."""
    if routed_ns := _routed_period_ns(build, board):
        return _Period(routed_ns, "achieved by routing", routed_ns > 1000 / build.design.clock_mhz)
    if build.flow == "rtl":
        return None
    if slow := slow_modules(build.modules):
        return _Period(slow[0].path_ns, f"estimated by HLS for {slow[0].name}", True)
    targets = [ns for report in build.reports if (ns := report.number("clock_ns"))]
    return _Period(min(targets), "met by HLS", False) if targets else None


def _routed_period_ns(build: Build, board: Platform) -> float:
    periods = [report.number("achieved_clock_ns") for report in build.reports]
    periods += [1000 / mhz for report in build.reports if (mhz := report.number("clock_mhz"))]
    periods += [
        _constraint_ns(report, build, board) - report.number("slack_ns")
        for report in build.reports
        if "slack_ns" in report.values and report.stage is FlowStage.IMPLEMENTED
    ]
    return max(periods, default=0)


def _constraint_ns(report: Report, build: Build, board: Platform) -> float:
    """The design's own period, unless the report shows that the board's limit had slowed it."""
    own_ns, limited_ns = (
        1000 / x.clock_mhz for x in (build.design, build.design.clocked_for(board))
    )
    reported_ns = report.number("slack_clock_ns")
    return reported_ns if own_ns < reported_ns <= limited_ns * (1 + _SCATTER) else own_ns


def reset_verdicts(evidence: Sequence[Evidence], board: Platform) -> Iterator[Verdict]:
    """A count outranks whatever an earlier report made of that resource."""
    counted = (each for each in evidence if each.reading.figure in LABELS and not each.unused)
    for key in sorted({f"{x.build.flow}.{x.reading.figure}_ratio" for x in counted}):
        yield from _changed(board, key, 1, "a count has replaced it")


def size_verdicts(evidence: Sequence[Evidence], board: Platform) -> Iterator[Verdict]:
    """Yield the ratios that make up what the fitted costs of logic leave unexplained."""
    for flow, name in product(_FLOWS, LABELS):
        key = f"{flow}.{name}_ratio"
        known = [x for x in evidence if (x.build.flow, x.reading.figure) == (flow, name)]
        counted = [each for each in known if not each.unused]
        estimated = [x for x in known if x.reading.stage is FlowStage.HLS and flow == "hls"]
        if counted:
            error = geometric_mean(_error(each, each.reading.value, board) for each in counted)
            if abs(error - 1) > _SCATTER:
                yield from _scaled(board, key, error, "the tool's count over the prediction")
        elif estimated:
            error, why = max(_estimated_error(each, board) for each in estimated)
            if error > 1 + _SCATTER:
                yield from _scaled(board, key, error, why)
        if name == "lut":
            yield from _kept_luts(counted, estimated, board)


def _error(known: Evidence, count: float, board: Platform) -> float:
    """Return a count over its prediction, both without the shell; 1 if the design has none."""
    build, reading, _ = known
    shell = Resources.of(board.shell)
    predicted = float(getattr(build.predictor.result(board).resources - shell, reading.figure))
    count -= build.predict(reading, board) - predicted
    return count / predicted if predicted > 0 and count > 0 else 1


def _estimated_error(known: Evidence, board: Platform) -> tuple[float, str]:
    """An estimate bounds the count loosely. One that overfills the chip is taken at its worst."""
    name, estimate = known.reading.figure, known.reading.value
    shares = IMPLEMENTED_SHARES.get(name, _AS_ESTIMATED)
    if shares is _AS_ESTIMATED:
        return _error(known, estimate, board), "the HLS estimate over the prediction"
    if estimate > getattr(board.chip, name):
        share, which = shares.most, "most"
    elif _error(known, estimate * shares.least, board) > 1:
        share, which = shares.median, "median"
    else:
        return 1, ""
    why = f"for {share:.0%} of the HLS estimate, the {which} that Vivado kept in public builds"
    return _error(known, estimate * share, board), why


def _kept_luts(
    counted: Sequence[Evidence], estimated: Sequence[Evidence], board: Platform
) -> Iterator[Verdict]:
    key = "hls.lut_per_estimated_lut"
    shares = [
        (count.reading.value - board.shell.lut) / estimate.reading.value
        for count in counted
        for estimate in estimated
        if count.build is estimate.build
    ]
    if shares:
        yield from _changed(board, key, _bounded(max(shares)), "Vivado's count over the estimate")
    elif board.hls.lut_per_estimated_lut == 1 and any(
        each.reading.value > board.chip.lut for each in estimated
    ):
        yield from _changed(board, key, IMPLEMENTED_SHARES["lut"].most, "the most in public builds")


def _scaled(board: Platform, key: str, error: float, why: str) -> Iterator[Verdict]:
    doubt = "; is the report of this design?" * (error > _DOUBTFUL_RATIO)
    return _changed(board, key, _bounded(attrgetter(key)(board) * error), why + doubt)


def _bounded(ratio: float) -> float:
    return min(max(ratio, _RATIO_RANGE[0]), _RATIO_RANGE[1])


def _changed(board: Platform, key: str, value: float, why: str) -> Iterator[Verdict]:
    value = value if isinstance(value, int) else float(f"{value:.4g}")
    if value != (before := attrgetter(key)(board)):
        yield Verdict(key, before, value, fitted=True, note=why)
