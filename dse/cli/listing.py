"""`dse list`."""

from typing import Annotated, Literal, get_args

from typer import Argument

from dse.cli import options
from dse.cli.printing import print_json
from dse.files.bundled import bundled

Listed = Literal["models", "platforms", "designs", "pipelines", "studies"]


def list_bundled(
    kind: Annotated[Listed | None, Argument(help="Default: all.")] = None,
    json: options.Json = False,
) -> None:
    """Show what is bundled."""
    names = {each: list(bundled(each)) for each in ([kind] if kind else get_args(Listed))}
    if json:
        print_json(names)
    elif kind:
        print(*names[kind], sep="\n")
    else:
        for each, listed in names.items():
            print(f"{each}:", *listed, sep="\n  ")
