"""The command line. It parses and prints; each command is one call of the Python API."""

import io
import sys
from collections.abc import Callable

import typer

from dse.cli import accelerator, accuracy, inspect, pipeline, run, sweep, verify
from dse.cli.printing import inert
from dse.cli.process import tune_process
from dse.files.errors import DseError

app = typer.Typer(
    help="Find, explain and emit the FPGA accelerator for a network and a board.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "list": inspect.list_bundled,
    "inspect": inspect.inspect,
    "simulate": accelerator.simulate,
    "explore": accelerator.explore,
    "sweep": sweep.sweep,
    "emit": accelerator.emit,
    "verify": verify.verify,
    "run": run.run,
    "pipeline": pipeline.pipeline,
    "calibrate": accuracy.calibrate,
    "validate": accuracy.validate,
}
for name, command in _COMMANDS.items():
    # Without `short_help`, the list of commands cuts each sentence off at one line.
    app.command(name, short_help=command.__doc__)(command)


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except DseError as error:
        print("dse: " + inert(" ".join(str(error).splitlines())), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # Printing failed, as on a full disk.
        print(f"dse: {inert(str(error))}", file=sys.stderr)
        sys.exit(1)
