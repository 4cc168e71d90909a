"""A frame loop, as a person reads it in a terminal."""

from string import ascii_uppercase, digits

from rich.table import Table

from dse.cli.printing import console, labelled, table
from dse.report.pipeline import buffers_text, size_text, stage_rows, step_rows
from dse.search.frames.result import FrameLoop

_COLUMNS = 60
_SYMBOLS = ascii_uppercase + digits


def print_loop(loop: FrameLoop) -> None:
    symbols = dict(zip(loop.run.plan.places, _SYMBOLS, strict=False))
    stages = table("", "Stage", "Keeps busy", ">ms")
    for name, resources, time_ms in stage_rows(loop):
        stages.add_row(symbols[name], name, resources, f"{time_ms:,.6g}")
    console().print(loop.title, style="bold")
    steps = [_steps(loop)] if loop.steps else []
    for part in (_summary(loop), *steps, stages):
        console().print(part, "")
    console().print(_gantt(loop, symbols))


def _summary(loop: FrameLoop) -> Table:
    rows = [
        ("Frame", f"{loop.frame_ms:,.6g} ms, {loop.fps:,.2f} fps"),
        ("Latency", f"{loop.latency_ms:,.6g} ms from a frame's start to its end"),
        ("Buffers", f"{size_text(loop.buffer_bytes)} ({buffers_text(loop)})"),
        ("Bound by", loop.bottleneck),
    ]
    return labelled(rows + [("Notes", note) for note in loop.notes])


def _steps(loop: FrameLoop) -> Table:
    steps = table("Step", ">Frame ms", ">Gain ms", ">Added memory")
    for change, frame_ms, gain_ms, added in step_rows(loop):
        steps.add_row(change, f"{frame_ms:,.6g}", f"{gain_ms:,.6g}" if gain_ms else "", added)
    return steps


def _gantt(loop: FrameLoop, symbols: dict[str, str]) -> Table:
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
