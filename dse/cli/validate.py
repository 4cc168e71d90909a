"""`dse validate`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import dse
from dse.cli import options
from dse.cli.printing import console, print_files, print_json

if TYPE_CHECKING:
    from dse.accuracy.validation.study import Validation


def validate(
    refit: Annotated[
        bool, Option("--refit", help="First refit the bundled constants. For a source checkout.")
    ] = False,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Show predictions beside published measurements."""
    validation = dse.validate(refit=refit)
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
        **tables.comparison_tables(validation),
        "Power and size": tables.size_table(validation),
        "Speed": tables.speed_table(validation),
        "Error over the scored builds": tables.score_table(validation),
    }
    terminal = console(long_lines=True)
    for title, shown in titled.items():
        terminal.print(title, style="bold")
        terminal.print(from_page(shown), "")
    terminal.print(tables.LEGEND)
    for flagged in validation.rows:
        if flagged.is_below_floor:
            terminal.print(f"{flagged.build.id}: {' '.join(flagged.notes)}")
