"""The page of a frame loop."""

from itertools import cycle
from textwrap import wrap

from dse.report.page import Card, Figure, Formatted, Panel, Table, escaped, html_page
from dse.report.style import PALETTE, gantt, time_bars
from dse.search.frames.plan import NS_PER_MS
from dse.search.frames.result import FrameLoop

_LONGEST_LINE = 14


def pipeline_report(loop: FrameLoop) -> bytes:
    sections = [
        Panel(
            "Steady state",
            "Each bar is a stage at work, and carries the number of its frame. Beside each "
            "resource is the share of the time for which it is busy.",
            _gantt(loop),
        ),
        Panel("Stages", table=Table(("Stage", "Keeps busy", "ms"), stage_rows(loop))),
    ]
    if loop.steps:
        steps = Table(("Step", "Frame ms", "Gain ms", "Added memory"), step_rows(loop))
        sections.insert(1, Panel("Steps of the search", table=steps))
    cards = [
        Card("Frame time", f"{loop.frame_ms:,.6g} ms", f"{loop.fps:,.2f} fps"),
        Card("Latency", f"{loop.latency_ms:,.6g} ms", "from a frame's start to its end"),
        Card("Buffers", size_text(loop.buffer_bytes), buffers_text(loop)),
    ]
    verdict = (
        f"The loop runs at {loop.fps:,.2f} frames a second, bound by {loop.bottleneck}. "
        "These figures are predicted from the stages' times."
    )
    return html_page(loop.title, sections, verdict, cards, loop.notes)


def stage_rows(loop: FrameLoop) -> list[tuple[str, str, float]]:
    plan = loop.run.plan
    return [
        (name, ", ".join([on, *sorted(plan.held[name] - {on})]), plan.times_ns[name] / NS_PER_MS)
        for name, on in plan.places.items()
    ]


def step_rows(loop: FrameLoop) -> list[tuple[str, float, float | None, Formatted | None]]:
    return [
        ("as written", loop.runs[0].frame_ms, None, None),
        *(
            (", ".join(changes), frame_ms, gain_ms, Formatted(size_text(added_bytes), added_bytes))
            for changes, frame_ms, gain_ms, added_bytes in loop.steps
        ),
    ]


def buffers_text(loop: FrameLoop) -> str:
    copies = loop.run.plan.copies
    return ", ".join(f"{count} x {name}" for name, count in copies.items()) or "none declared"


def size_text(size_bytes: int) -> str:
    for unit, unit_bytes in (("MiB", 2**20), ("KiB", 2**10)):
        if abs(size_bytes) >= unit_bytes:
            return f"{round(size_bytes / unit_bytes, 2):,.10g} {unit}"
    return f"{size_bytes} B"


def _gantt(loop: FrameLoop) -> Figure:
    bars, resources, plan = loop.bars, list(loop.loads), loop.run.plan
    first_frame = min(bar.frame for bar in bars) - 1
    inside = {"textposition": "inside", "insidetextanchor": "middle", "textangle": 0}
    traces = []
    for stage, colour in zip(plan.places, cycle(PALETTE)):
        own = [bar for bar in bars if bar.stage == stage]
        frames = [str(bar.frame - first_frame) for bar in own]
        # A bar at an edge is cut off, so its tip gives the stage's whole time.
        time = f"{plan.times_ns[stage] / NS_PER_MS:,.6g} ms"
        spans = [
            (resources.index(x.resource), x.start_ms, x.end_ms, f"{stage} of frame {frame}: {time}")
            for x, frame in zip(own, frames, strict=True)
        ]
        traces += [time_bars(stage, colour, spans, text=frames, **inside)] if own else []
    rows = [
        "<br>".join(map(escaped, wrap(f"{name} {load:.0%}", _LONGEST_LINE)))
        for name, load in loop.loads.items()
    ]
    return gantt(traces, rows, "ms", max(bar.end_ms for bar in bars))
