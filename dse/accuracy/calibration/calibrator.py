"""Fit a platform to a user's builds, one topic after another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from dse.accuracy.calibration.achieved import (
    reset_verdicts,
    schedule_verdicts,
    shortcomings,
    size_verdicts,
)
from dse.accuracy.calibration.builds import Build, Evidence, weigh
from dse.accuracy.calibration.few_times import TimeCorrection
from dse.accuracy.calibration.outcome import BuildFigure, Calibration, Verdict, platform_toml
from dse.accuracy.calibration.responses import trace_responses
from dse.accuracy.calibration.selection import ConstantChoice, Explanation
from dse.accuracy.calibration.table import BuildLoader, read_table
from dse.accuracy.calibration.unknowns import BUILDS_TO_TELL_APART, TIMES, Topic, Unknown, topics
from dse.accuracy.reports import read_report, recognise
from dse.files.errors import InputError
from dse.files.output import write_file
from dse.graph import Shape
from dse.hardware import Platform, load_platform
from dse.hardware.platform import platform_lineage, split_changes
from dse.hardware.resources import LABELS
from dse.importers.cutting import Outputs
from dse.predict.inputs import Changes, DesignSource, ModelSource, PlatformSource

Item = TypeVar("Item")

# A value within this share of the range from a bound has been stopped by it.
_AT_BOUND = 1e-3
# A choice mostly stays after one round. A slow memory, whose units contend, takes a few.
_MOST_ROUNDS = 6
_NOT_MEASURED = "this row is a simulated self-test's, which says nothing of the board"


def calibrate(
    files: str | Path | Sequence[str | Path],
    platform: PlatformSource | None = None,
    *,
    model: ModelSource | None = None,
    design: DesignSource | None = None,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Calibration:
    """Fit `platform` to tables of builds and to vendor reports, and write it to `out` if given.

    The reports in `files` belong to one build: `design`, running `model`. With neither, they are
    only read.
    """
    if not files:
        raise InputError("no file is given. Name a table of builds, or a vendor's report.")
    paths = map(Path, [files] if isinstance(files, str | Path) else files)
    found = {p: read_report(p) if p.suffix in (".rpt", ".xml") else recognise(p) for p in paths}
    reports = [report for report in found.values() if report]
    rows = [row for path, report in found.items() if not report for row in read_table(path)]
    simulated = [f"{row.path}: line {row.line}" for row in rows if row.is_simulated]
    rows = [row for row in rows if not row.is_simulated]
    if simulated and not (rows or reports):
        raise InputError(f"{simulated[0]}: {_NOT_MEASURED}. Run the self-test on the board.")
    if not (rows or model or design or out):
        return Calibration(reports)
    if not platform:
        raise InputError("the board is not given. Pass -p, such as -p zedboard.")
    board_changes, design_changes = split_changes(changes or {})
    board = load_platform(platform, board_changes)
    loader = BuildLoader(board, model, design, design_changes, input_shape, outputs)
    builds = [loader.from_row(row) for row in _with_progress(rows, progress)]
    builds += [loader.from_reports(reports)] if reports else []
    if not any(build.readings(board) or build.reports for build in builds):
        raise InputError(f"{next(iter(found))}: no figure to compare. Add a measured one.")
    calibrator = Calibrator(board, builds, progress)
    comparisons = calibrator.run()
    verdicts = list(calibrator.verdicts.values())
    sources = [] if isinstance(platform, Platform) else list(reversed(platform_lineage(platform)))
    text = platform_toml(calibrator.board, verdicts, sources)
    if out:
        write_file(Path(out), text, force)
    notes = [f"The column '{name}' is ignored." for name in sorted(loader.ignored_columns)]
    notes += [f"{place} is left out: {_NOT_MEASURED}." for place in simulated]
    if not set(TIMES) & set(calibrator.left_out):
        notes.append("No time on the board is used, so memory and host constants are unchanged.")
    if any(b.modules and not any(module.loops for module in b.modules) for b in builds):
        notes.append("No HLS report lists a pipelined loop. For the IIs, give every *_csynth.rpt.")
    missed = (
        f"{build.name}: " * (len(builds) > 1) + text
        for build in builds
        for text in shortcomings(build, board)
    )
    return Calibration(
        [report for build in builds for report in build.reports],
        calibrator.board,
        text,
        verdicts,
        comparisons,
        calibrator.left_out,
        notes + calibrator.notes,
        list(dict.fromkeys(missed)),
    )


@dataclass
class Calibrator:
    """Holds the board as it is fitted so far."""

    board: Platform
    builds: Sequence[Build]
    # Takes the fraction done of each pass over the builds.
    progress: Callable[[float], None]
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    left_out: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    evidence: Sequence[Evidence] = ()

    def run(self) -> list[BuildFigure]:
        """Fit every topic that has figures, and return each figure's predictions."""
        original = self.board
        self._apply(schedule_verdicts(self.builds, original))
        self.evidence = list(weigh(self.builds, self.board))
        self._apply(reset_verdicts(self.evidence, original))
        known = list(filter(self._used, topics(self.board, [x.design for x in self.builds])))
        sizes = [topic for topic in known if topic.figures[0] in LABELS]
        for topic in sizes:
            self._fit(topic)
        self._apply(size_verdicts(self.evidence, self.board))
        for topic in known[len(sizes) :]:
            self._fit(topic)
        if self._is_fitted("power.board_idle_w"):
            self.board = load_platform(self.board, {"power.board_idle_is_assumed": False})
        return [
            BuildFigure(
                build.name,
                reading.figure,
                reading.stage,
                reading.value,
                build.predict(reading, original),
                build.predict(reading, self.board),
                unused,
            )
            for build, reading, unused in self.evidence
        ]

    def _fit(self, topic: Topic) -> None:
        unknowns = [u for u in topic.unknowns if not any(map(self._is_fitted, u.keys))]
        selection, chosen = self._choose(topic, unknowns)
        self.left_out |= dict.fromkeys(topic.figures, selection.left_out_error())
        for unknown in unknowns:
            if not unknown.is_factor:
                note = selection.obstacle(unknown) or "the builds give no clear reason to change it"
                before = unknown.start
                self.verdicts[unknown.name] = Verdict(unknown.name, before, before, note=note)
        if chosen.values:
            self._apply(self._verdicts(topic, selection, chosen))
        elif (
            "latency_ms" in topic.figures and len(selection.responses.builds) < BUILDS_TO_TELL_APART
        ):
            self._correct_times(self._used(topic), unknowns)

    def _choose(
        self, topic: Topic, unknowns: Sequence[Unknown]
    ) -> tuple[ConstantChoice, Explanation]:
        """Choose constants, simulate the builds with them, and choose again until they stay."""
        each_used = partial(_with_progress, self._used(topic), self.progress)
        responses = trace_responses(each_used(), self.board, unknowns, topic.scatter)
        selection = ConstantChoice(responses, unknowns)
        chosen = selection.best()
        for _ in range(_MOST_ROUNDS if chosen.values else 0):
            changes = {k: x for u, at in chosen.values.items() for k, x in u.as_written(at).items()}
            board = load_platform(self.board, changes)
            simulated = [each.build.predict(each.reading, board) for each in each_used()]
            written = {u: changes.get(u.name, value) for u, value in chosen.values.items()}
            responses = responses.through(written, np.array(simulated))
            selection = ConstantChoice(responses, unknowns)
            if selection.is_as_good(chosen, again := selection.best()):
                break
            chosen = again
        return selection, selection.explanation(chosen.values)

    def _correct_times(self, times: Sequence[Evidence], unknowns: Sequence[Unknown]) -> None:
        """Counted cycles settle the fabric's share, and leave the rest to the host."""
        for figure in ("cycles", "latency_ms"):
            if known := [each for each in times if each.reading.figure == figure]:
                correction = TimeCorrection(known, self.board)
                self._apply(correction.verdicts(unknowns))
                self.notes += correction.notes
                unknowns = [each for each in unknowns if not each.name.startswith("memory.")]

    def _apply(self, verdicts: Iterable[Verdict]) -> None:
        changed = {each.key: each for each in verdicts}
        self.board = load_platform(self.board, {key: each.after for key, each in changed.items()})
        for key, each in changed.items():
            self.verdicts[key] = replace(each, before=self.verdicts.get(key, each).before)

    def _verdicts(
        self, topic: Topic, selection: ConstantChoice, chosen: Explanation
    ) -> Iterator[Verdict]:
        """Yield the chosen constants, each with what the user should know of its value."""
        spreads = selection.responses.fit(chosen.values).spreads
        count = len(selection.responses)
        clocks = {each.build.design.clock_mhz for each in self._used(topic)}
        for unknown, value in chosen.values.items():
            remarks = [f"fitted to {count} build{'s' * (count > 1)}"]
            if unknown.is_factor:
                remarks.append(f"{unknown.name} are scaled together")
            rivals = [rival.name for rival in selection.rivals(chosen, unknown)]
            # At one clock, a latency's nanoseconds and its cycles are the same thing.
            if unknown.name.endswith("_latency_ns") and len(clocks) == 1:
                rivals.insert(0, unknown.name.removesuffix("ns") + "cycles")
            if rivals:
                remarks.append(f"the builds cannot tell it from {', '.join(dict.fromkeys(rivals))}")
            if _is_at_bound(unknown, value):
                remarks.append("stopped at its physical bound")
            befores, spread = map(unknown.changes, (unknown.start, spreads[unknown.name]))
            for key, after in unknown.as_written(value).items():
                yield Verdict(key, befores[key], after, True, spread[key], "; ".join(remarks))

    def _used(self, topic: Topic) -> list[Evidence]:
        """The RTL core's size has no costs of logic to fit, and gets only its ratios."""
        used = (e for e in self.evidence if e.reading.figure in topic.figures and not e.unused)
        return [e for e in used if e.build.flow == "hls" or e.reading.figure not in LABELS]

    def _is_fitted(self, key: str) -> bool:
        return key in self.verdicts and self.verdicts[key].fitted


def _with_progress(items: Sequence[Item], progress: Callable[[float], None]) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        progress(done / len(items))


def _is_at_bound(unknown: Unknown, value: float) -> bool:
    return min(value - unknown.low, unknown.high - value) < _AT_BOUND * (unknown.high - unknown.low)
