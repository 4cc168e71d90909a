"""Fit a platform to a user's own builds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from dse.calibration.calibrator import Calibrator
from dse.calibration.evidence import weigh
from dse.calibration.inputs import Loader
from dse.calibration.outcome import Calibration
from dse.calibration.platform_file import platform_toml
from dse.calibration.reports import read_report, recognise
from dse.calibration.table import read_table
from dse.errors import InputError
from dse.files.output import write_files
from dse.graph import Shape
from dse.platform import Platform
from dse.platform.load import lineage, load_platform, split_changes
from dse.study.inputs import Changes, DesignSource, ModelSource, PlatformSource


def calibrate(
    files: str | Path | Sequence[str | Path],
    platform: PlatformSource | None = None,
    *,
    model: ModelSource | None = None,
    design: DesignSource | None = None,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    out: str | Path | None = None,
    force: bool = False,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Calibration:
    """Fit `platform` to tables of builds and to vendor reports, and write it to `out` if given.

    The reports in `files` belong to one build: `design`, running `model`. With neither, they are
    only read.
    """
    paths = map(Path, [files] if isinstance(files, str | Path) else files)
    found = {p: read_report(p) if p.suffix in (".rpt", ".xml") else recognise(p) for p in paths}
    reports = [report for report in found.values() if report]
    rows = [row for path, report in found.items() if not report for row in read_table(path)]
    if not (rows or model or design or out):
        return Calibration(reports)
    if not platform:
        raise InputError("the board is not given. Pass -p, such as -p zedboard.")
    board_changes, design_changes = split_changes(changes or {})
    board = load_platform(platform, board_changes)
    loader = Loader(board, model, design, design_changes, input_shape)
    builds = [*map(loader.from_row, rows), *([loader.from_reports(reports)] if reports else [])]
    if not (evidence := list(weigh(builds, board))):
        raise InputError(f"{next(iter(found))}: no figure to compare. Add a measured one.")
    calibrator = Calibrator(board, evidence, progress)
    comparisons = calibrator.run()
    verdicts = list(calibrator.verdicts.values())
    sources = [] if isinstance(platform, Platform) else lineage(platform)
    text = platform_toml(calibrator.board, verdicts, sources)
    if out:
        write_files(Path(out).parent, {Path(out).name: text}, force)
    notes = [f"The column '{name}' is ignored." for name in sorted(loader.ignored_columns)]
    if not {"latency_ms", "cycles"} & set(calibrator.left_out):
        notes.append("No time on the board is used, so memory and host constants are unchanged.")
    return Calibration(
        [report for build in builds for report in build.reports],
        calibrator.board,
        text,
        verdicts,
        comparisons,
        calibrator.left_out,
        notes,
    )
