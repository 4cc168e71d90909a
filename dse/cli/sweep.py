"""`dse sweep`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dse
from dse.cli import options
from dse.cli.printing import console, print_files, print_json, progress_bar, table
from dse.files.output import check_kind


@options.with_goal
def sweep(
    models: Annotated[
        list[str] | None,
        Argument(metavar="MODEL", help="Bundled models' names, or model files."),
    ] = None,
    *,
    platforms: Annotated[
        list[str] | None,
        options.option(
            "BOARD",
            "A bundled board's name, a .toml file, or all. You can repeat this.",
            "--platform",
            "-p",
        ),
    ] = None,
    study: Annotated[
        str | None,
        options.option("STUDY", "Run this bundled study or .toml file. Options override it."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUES",
            help="Try each value of a key, as in precision=int8,int16 or clock_mhz=100:200:25. "
            "You can repeat this.",
        ),
    ] = None,
    joint: Annotated[
        bool | None, Option("--joint", help="Find one design for all the models.")
    ] = None,
    engine: options.Engine = None,
    flow: options.Flow = None,
    precision: options.Precision = None,
    batch: options.Batch = None,
    search: options.Search = None,
    seed: options.Seed = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    goal: dict[str, Any],
    jobs: Annotated[
        int | None, options.option("N", "Run N processes. The default is one for each core.", min=1)
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
    ] = None,
    storage: Annotated[
        str | None,
        options.option("URL", "Keep the trials in this database. The default is a file in --out."),
    ] = None,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Explore many models, boards and settings, and name the smallest board that will do."""
    given = locals() | {
        "set": options.changes(assignments, flow=flow, precision=precision, batch=batch)
    }
    from dse.files.settings import merged, validate

    given |= {"models": models or None, "platforms": platforms or None}
    if not (study or (models and platforms)):
        raise dse.InputError(
            "name models and boards, as in 'dse sweep sobel -p all', or a --study."
        )
    written = dse.Study.read(study).model_dump(exclude_unset=True) if study else {}
    chosen = {key: given[key] for key in dse.Study.model_fields if given[key] is not None}
    plan = validate(dse.Study, merged(written, chosen), "sweep")
    folder = out or Path("reports", Path(study or "sweep").stem)
    if not force:  # Before the search, which is long and writes its database there.
        check_kind(folder, ["sweep.csv", "report.html"])
    with progress_bar("Sweeping") as progress:
        found = dse.sweep(
            plan, out=folder, storage=storage, jobs=jobs, scheduler=scheduler, progress=progress
        )
    if found.resumed:
        print(f"Resumed: {found.resumed} of {len(found.rows)} targets were done.", file=sys.stderr)
    paths = dse.save(found, folder, force=force)
    if json:
        print_json(found.to_dict())
    else:
        _print_rows(found, folder)
        print_files(folder, paths)
    if not any(found.smallest_boards.values()):
        raise dse.InfeasibleError("no target has a design. Relax a limit, or add a larger board.")


def _print_rows(found: "dse.Sweep", folder: Path) -> None:
    from dse.report.sweep import SMALLEST, aim_text
    from dse.search.sweep.target import members_text, row_cause, row_label

    screen = console()
    for model, smallest in found.smallest_boards.items():
        rows = [row for row in found.rows if row["model"] == model]
        met = table("Board", ">ms", ">fps", ">Throughput", ">W", "Design")
        unmet, (rate, power) = table("No design", "Why"), found.study.goal.rate_and_power
        warned = table("Board", "Warning")
        for row in sorted(rows, key=lambda row: -row["best"][rate] if row["best"] else 0):
            if best := row["best"]:
                keys = ("latency_ms", "fps", "throughput_fps", power)
                figures = (f"{best[key]:,.2f}" for key in keys)
                for warning in best["warnings"]:
                    warned.add_row(row_label(row), warning)
                met.add_row(row_label(row), *figures, ", ".join(best["summary"].split(", ")[:2]))
            else:
                unmet.add_row(row_label(row), row_cause(row))
        screen.print(f"{model} (predicted)", style="bold")
        screen.print(*(part for part in (met, unmet, warned) if part.rows))
        board = row_label(smallest) if smallest else "none"
        screen.print(f"Smallest board{found.study.goal.constraints_text}: {board}", style="bold")
        if smallest and (members := members_text(smallest)):
            screen.print(f"A frame of each takes: {members}")
        for warning in smallest["best"]["warnings"] if smallest else ():
            screen.print(f"Warning: {warning}")
        screen.print(
            f"Its design: {folder / smallest['file']}\n" if smallest else "", soft_wrap=True
        )
    for note in (aim_text(found), SMALLEST, *found.notes):
        screen.print(note)
