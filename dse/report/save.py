"""Write what a command found: its tables, its designs and its report.

Each kind of result imports its own report and back end, so that a command loads no other.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from dse.engines.design_files import design_toml
from dse.files.output import write_file, write_files
from dse.files.settings import to_toml
from dse.files.tables import to_csv
from dse.predict.results import Result
from dse.predict.trace import chrome_trace
from dse.report.commands import Commands
from dse.report.design import design_report

if TYPE_CHECKING:
    from dse.backends.rtl.verify import Verification
    from dse.search.exploration import Exploration
    from dse.search.frames.result import FrameLoop
    from dse.search.sweep.run import Sweep

Files: TypeAlias = Mapping[str, str | bytes]


def save(
    found: "Result | Exploration | Sweep",
    folder: str | Path,
    *,
    force: bool = False,
    inputs: Sequence[str | Path] = (),
    trace: str | None = None,
) -> list[Path]:
    """Write the files of the matching command, and return their paths.

    `inputs` are files to back up if the result replaces them. `trace` names a file in the folder
    for a `Result`'s trace.
    """
    if isinstance(found, Result):
        files: Files = {
            "design.toml": design_toml(found.design),
            "report.html": design_report(found),
            **({trace: chrome_trace(found)} if trace else {}),
        }
    else:
        from dse.search.exploration import Exploration

        commands = Commands(Path(folder))
        if isinstance(found, Exploration):
            files = _exploration_files(found, commands)
        else:
            files = _sweep_files(found, commands)
    return write_files(Path(folder), files, force, inputs)


def save_trace(result: Result, path: str | Path, *, force: bool = False) -> Path:
    """Write the whole simulation in Chrome's trace format, which Perfetto opens."""
    return write_file(Path(path), chrome_trace(result), force)


def save_verification(found: "Verification", folder: str | Path, *, force: bool = False) -> Path:
    """Write `report.html`, which may go in the folder of the project that was verified."""
    from dse.report.verification import verification_report

    return write_file(Path(folder, "report.html"), verification_report(found), force)


def save_pipeline(
    loop: "FrameLoop", folder: str | Path, *, force: bool = False, inputs: Sequence[str | Path] = ()
) -> list[Path]:
    """Write the plan as a pipeline file, and its report."""
    from dse.report.pipeline import pipeline_report

    files: Files = {"pipeline.toml": loop.to_toml(), "report.html": pipeline_report(loop)}
    return write_files(Path(folder), files, force, inputs)


def _exploration_files(found: "Exploration", commands: Commands) -> Files:
    from dse.backends.emit import has_weights, project_sources
    from dse.report.exploration import exploration_report

    best = found.best
    winners = [outcome.best for outcome in found.outcomes.values() if outcome.best]
    others = {id(result): result for result in (*found.pareto, *winners) if result is not best}
    designs = {"design.toml": best} | {
        f"designs/{number}.toml": result for number, result in enumerate(others.values(), 2)
    }
    flow, sources = "rtl" if best.is_rtl else "hls", {}
    if best.platform.chip.lut:  # A fixed chip has no fabric to write a project for.
        sources = project_sources(best, found.samples, found.golden)
    samples = commands.sample_options(found.samples, flow) if has_weights(best, sources) else []
    emits = [
        commands.emit(best.graph.source, best.platform, file, f"project-{number}", samples)
        for number, file in enumerate(designs, 1)
    ]
    return {
        **{name: design_toml(result.design) for name, result in designs.items()},
        **commands.files,
        "pareto.csv": to_csv(found.pareto_rows()),
        "report.html": exploration_report(found, designs, emits),
        **{f"{flow}/{name}": text for name, text in sources.items()},
    }


def _sweep_files(found: "Sweep", commands: Commands) -> Files:
    from dse.report.sweep import sweep_report

    files: Files = {
        "sweep.csv": to_csv(found.flat_rows()),
        "report.html": sweep_report(found, commands),
        **{row["file"]: to_toml(row["best"]["design"]) for row in found.rows if row["best"]},
    }
    return {**files, **commands.files}
