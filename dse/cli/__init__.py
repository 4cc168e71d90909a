"""The command line. It parses and prints; each command is one call of the Python API."""

import io
import sys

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
app.command("list")(inspect.list_bundled)
app.command()(inspect.inspect)
app.command()(accelerator.simulate)
app.command()(accelerator.explore)
app.command()(sweep.sweep)
app.command()(accelerator.emit)
app.command()(verify.verify)
app.command()(run.run)
app.command()(pipeline.pipeline)
app.command()(accuracy.calibrate)
app.command()(accuracy.validate)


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
