"""`dse pipeline`."""

from typing import Annotated

from typer import Argument, Option

import dse
from dse.cli import options
from dse.cli.printing import print_files, print_json


def pipeline(
    pipeline: Annotated[str, Argument(help="A bundled pipeline or a .toml file.")],
    search: Annotated[
        bool, Option("--search", help="Find the best placement and buffering, step by step.")
    ] = False,
    max_bytes: Annotated[
        str | None, Option(metavar="SIZE", help="The memory for buffers, such as 512KiB.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Set a key of the file (stages.upload.on=dma). Repeatable.",
        ),
    ] = None,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Schedule a whole frame loop: camera, cores, DMA and accelerator."""
    changes = options.changes(assignments)
    loop = dse.pipeline(pipeline, search=search, max_bytes=max_bytes, changes=changes)
    paths = dse.save_pipeline(loop, out, force=force, inputs=[pipeline]) if out else []
    if json:
        print_json(loop.to_dict())
        return
    from dse.cli.gantt import print_loop

    print_loop(loop)
    print_files(out, paths)
