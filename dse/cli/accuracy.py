"""`dse calibrate` and `dse validate`: set predictions beside measurements."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dse
from dse.cli import options
from dse.cli.options import option
from dse.cli.printing import console, print_files, print_json, progress_bar, table

if TYPE_CHECKING:
    from dse.accuracy.validation.scores import Validation


def calibrate(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="A CSV file of measured builds, or a vendor's reports."),
    ],
    platform: Annotated[
        str | None, option("BOARD", "Start the fit from this board.", "--platform", "-p")
    ] = None,
    model: Annotated[
        str | None, option("MODEL", "Name the model of the reports or rows.", "--model", "-m")
    ] = None,
    design: Annotated[
        str | None, option("DESIGN", "Name the design of the reports or rows.", "--design", "-d")
    ] = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    out: Annotated[Path | None, option("FILE", "Write the fitted platform to this file.")] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Fit a platform to your own builds, or show what a vendor's report says."""
    with progress_bar("Fitting") as progress:
        found = dse.calibrate(
            files,
            platform,
            model=model,
            design=design,
            changes=options.changes(assignments),
            input_shape=input_shape,
            outputs=outputs,
            out=out,
            force=force,
            progress=progress,
        )
    if json:
        print_json(found.to_dict())
    elif not found.platform:
        _print_reports(found)
        console().print("To fit a platform to a build's reports, add -p, -m, -d and --out.")
    else:
        if found.shortcomings:
            console().print("What went wrong", style="bold")
            console().print(*found.shortcomings, "", sep="\n")
        _print_errors(found)
        _print_constants(found)
        ending = f"Wrote {out}. Use it with -p {out}" if out else "Add --out FILE to keep this."
        console().print(*found.notes, ending, sep="\n", soft_wrap=True)


def _print_reports(found: "dse.Calibration") -> None:
    for report in found.reports:
        values = table("", "")
        for key, value in report.values.items():
            values.add_row(key, "unknown" if value is None else str(value))
        console().print(f"{report.path}: {report.kind} ({report.stage})", style="bold")
        console().print(values, "")


def _print_errors(found: "dse.Calibration") -> None:
    errors = table("Mean error", "Stage", ">Builds", ">Before", ">After", ">Left out", "Not fitted")
    for error in found.errors:
        shares = (error.before, error.after, error.left_out)
        percents = ("" if share is None else f"{share:.1%}" for share in shares)
        errors.add_row(error.figure, error.stage, str(error.builds), *percents, error.unused)
    console().print(errors, "")


def _print_constants(found: "dse.Calibration") -> None:
    changed = table("Constant", ">Was", ">Now", ">+/-", "")
    unchanged = defaultdict(list)
    for each in found.constants:
        if each.fitted:
            spread = "" if each.spread is None else f"{float(f'{each.spread:.2g}'):g}"
            figures = f"{each.before:g}", f"{each.after:g}", spread
            changed.add_row(each.key, *figures, each.note)
        else:
            unchanged[each.note].append(each.key)
    console().print(changed if changed.rows else "No constant was changed.", "")
    for reason, keys in unchanged.items():
        console().print(f"Left alone ({reason}): {', '.join(keys)}")


def validate(
    refit: Annotated[
        bool, Option("--refit", help="First refit the bundled constants, in a source checkout.")
    ] = False,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Show predictions beside published measurements."""
    validation = dse.validate(refit=refit)
    if refit:
        from dse.report.accuracy import save_manual

        save_manual(validation)
    paths = dse.save_validation(validation, out, force=force) if out else []
    if json:
        print_json(validation.to_dict())
        return
    _print_tables(validation)
    print_files(out, paths)


def _print_tables(validation: "Validation") -> None:
    from dse.cli.summary import from_page
    from dse.report import accuracy_tables as tables

    titled = {
        "Error over the scored builds": tables.score_table(validation),
        "Latency by family, each left out of the fit": tables.family_table(validation),
        "Error ranges": tables.range_table(validation),
        "Keys that one core sets": tables.lone_key_table(validation),
        **tables.comparison_tables(validation),
        "Power and size": tables.size_table(validation),
        "Speed": tables.speed_table(validation),
    }
    terminal = console(long_lines=True)
    for title, shown in titled.items():
        terminal.print(title, style="bold")
        terminal.print(from_page(shown), "")
    terminal.print(tables.LEGEND)
    for flagged in validation.rows:
        if flagged.is_below_floor:
            terminal.print(f"{flagged.build.id}: {' '.join(flagged.notes)}")
