"""`dse pipeline`: a frame loop and its Gantt chart, as a person reads them in a terminal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from string import ascii_uppercase, digits
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dse
from dse.cli import options
from dse.cli.printing import console, labelled, print_files, print_json, table

if TYPE_CHECKING:
    from rich.table import Table

    from dse.search.frames.result import FrameLoop


_COLUMNS = 60
_SYMBOLS = ascii_uppercase + digits


def pipeline(
    pipeline: Annotated[
        str, Argument(metavar="PIPELINE", help="A bundled pipeline's name, or a .toml file.")
    ],
    search: Annotated[
        bool, Option("--search", help="Find the best placement and buffering, step by step.")
    ] = False,
    max_bytes: Annotated[
        str | None, Option(metavar="SIZE", help="Limit the buffers to this size, such as 512KiB.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Set a key of the file, as in stages.upload.on=dma. You can repeat this.",
        ),
    ] = None,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Schedule a whole frame loop: camera, cores, DMA and accelerator."""
    changes = options.changes(assignments)
    with _output_to_stderr():
        loop = dse.pipeline(pipeline, search=search, max_bytes=max_bytes, changes=changes)
    paths = dse.save_pipeline(loop, out, force=force, inputs=[pipeline]) if out else []
    if json:
        print_json(loop.to_dict())
        return
    _print_loop(loop)
    print_files(out, paths)


def _print_loop(loop: "FrameLoop") -> None:
    from dse.report.page import cell_text
    from dse.report.pipeline import buffers_text, size_text, stage_rows, step_rows

    symbols = dict(zip(loop.run.plan.places, _SYMBOLS, strict=False))
    summary = [
        ("Frame", f"{loop.frame_ms:,.6g} ms, {loop.fps:,.2f} fps"),
        ("Latency", f"{loop.latency_ms:,.6g} ms from a frame's start to its end"),
        ("Buffers", f"{size_text(loop.buffer_bytes)} ({buffers_text(loop)})"),
        ("Bound by", loop.bottleneck),
        *(("Notes", note) for note in loop.notes),
    ]
    steps = table("Step", ">Frame ms", ">Gain ms", ">Added memory")
    for change, frame_ms, gain_ms, added in step_rows(loop):
        steps.add_row(
            change, f"{frame_ms:,.6g}", f"{gain_ms:,.6g}" if gain_ms else "", cell_text(added)
        )
    stages = table("", "Stage", "Keeps busy", ">ms")
    for name, resources, time_ms in stage_rows(loop):
        stages.add_row(symbols[name], name, resources, f"{time_ms:,.6g}")
    console().print(loop.title, style="bold")
    for part in (labelled(summary), *[steps] * bool(loop.steps), stages):
        console().print(part, "")
    console().print(_gantt(loop, symbols))


def _gantt(loop: "FrameLoop", symbols: dict[str, str]) -> "Table":
    """Each column shows the stage at work at its middle, in lower case for every other frame."""
    bars = loop.bars
    span_ms = max(bar.end_ms for bar in bars)
    rows = {resource: ["."] * _COLUMNS for resource in loop.loads}
    for bar in bars:
        first, last = (round(ms / span_ms * _COLUMNS) for ms in (bar.start_ms, bar.end_ms))
        symbol = symbols[bar.stage].lower() if bar.frame % 2 else symbols[bar.stage]
        rows[bar.resource][first:last] = symbol * (last - first)
    chart = table("Resource", ">Load", "0" + f"{span_ms:,.6g} ms".rjust(_COLUMNS - 1))
    for resource, load in loop.loads.items():
        chart.add_row(resource, f"{load:.0%}", "".join(rows[resource]))
    return chart


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Some releases of SciPy's solver print a line of their own, which would spoil the JSON."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
