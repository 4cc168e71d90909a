"""Write what a simulation, an exploration or a sweep found."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from dse.backends.hls import project_files
from dse.engines.design_files import design_toml
from dse.files.output import write_file, write_files
from dse.files.settings import to_toml
from dse.files.tables import to_csv
from dse.predict.results import Result
from dse.predict.trace import chrome_trace
from dse.report.design import design_report
from dse.report.front import baseline, coverage, front
from dse.search.exploration import Exploration

if TYPE_CHECKING:
    from dse.search.frames.result import FrameLoop
    from dse.search.sweep.run import Sweep

Files: TypeAlias = Mapping[str, str | bytes]


def save(
    found: "Result | Exploration | Sweep",
    folder: str | Path,
    *,
    force: bool = False,
    arguments: Sequence[str] = (),
    inputs: Sequence[str | Path] = (),
    trace: str | None = None,
) -> list[Path]:
    """Write the files of the matching command, and return their paths.

    `arguments` name the model and the board in the `dse emit` commands that a report shows.
    `inputs` are files to back up if the result replaces them. `trace` names a file in the folder
    for a `Result`'s trace.
    """
    if isinstance(found, Result):
        files: Files = {
            "design.toml": design_toml(found.design),
            "report.html": design_report(found),
            **({trace: chrome_trace(found)} if trace else {}),
        }
    elif isinstance(found, Exploration):
        named = arguments or (found.best.graph.name, "-p", found.best.platform.name)
        files = _exploration_files(found, Path(folder), named)
    else:
        files = _sweep_files(found)
    return write_files(Path(folder), files, force, inputs)


def save_trace(result: Result, path: str | Path, *, force: bool = False) -> Path:
    """Write the whole simulation in Chrome's trace format, which Perfetto opens."""
    return write_file(Path(path), chrome_trace(result), force)


def save_pipeline(
    loop: "FrameLoop", folder: str | Path, *, force: bool = False, inputs: Sequence[str | Path] = ()
) -> list[Path]:
    """Write the plan as a pipeline file, and its report."""
    from dse.report.pipeline import pipeline_report

    files: Files = {"pipeline.toml": loop.to_toml(), "report.html": pipeline_report(loop)}
    return write_files(Path(folder), files, force, inputs)


def _exploration_files(found: Exploration, folder: Path, named: Sequence[str]) -> Files:
    winners = [outcome.best for outcome in found.outcomes.values() if outcome.best]
    others = {
        id(result): result for result in (*found.pareto, *winners) if result is not found.best
    }
    designs = {"design.toml": found.best} | {
        f"designs/{number}.toml": result for number, result in enumerate(others.values(), 2)
    }
    commands = {
        shlex.join(["dse", "emit", *named, "-d", str(folder / name), "--out", "project"]): result
        for name, result in designs.items()
    }
    if found.best.is_rtl:
        from dse.backends.rtl import project

        flow, sources = "rtl", project.project_files(found.best, found.samples)
    else:  # A fixed chip has no fabric to write HLS for.
        flow, sources = "hls", project_files(found.best) if found.best.platform.chip.lut else {}
    if found.fidelity:
        from dse.backends.board.project import preparer_file
        from dse.compiler.samples import SAMPLES_NAME, frames_archive

        sources[SAMPLES_NAME] = frames_archive(found.samples, found.best.graph)
        sources |= preparer_file(found.samples) if "board/preparer.h" in sources else {}
    return {
        **{name: design_toml(result.design) for name, result in designs.items()},
        "pareto.csv": to_csv(found.pareto_rows()),
        "report.html": design_report(
            found.best, [front(found, commands)], [*baseline(found), coverage(found)]
        ),
        **{f"{flow}/{name}": text for name, text in sources.items()},
    }


def _sweep_files(found: "Sweep") -> Files:
    from dse.report.sweep import sweep_report

    designs = {row["file"]: to_toml(row["best"]["design"]) for row in found.rows if row["best"]}
    return {"sweep.csv": to_csv(found.flat_rows()), "report.html": sweep_report(found), **designs}
