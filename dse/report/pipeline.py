"""The page of a frame loop."""

from itertools import cycle

from dse.report.page import Card, Figure, Panel, Table, escaped, html_page
from dse.report.style import PALETTE, horizontal_bars
from dse.search.frames.plan import NS_PER_MS
from dse.search.frames.result import Bar, FrameLoop

_ROW_PIXELS = 44


def pipeline_report(loop: FrameLoop) -> bytes:
    sections = [
        Panel(
            "Steady state",
            "Bars carry their frame's number, and resources the share of the time they are busy.",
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
    verdict = f"{loop.fps:,.2f} frames a second, bound by {loop.bottleneck}."
    return html_page(loop.title, sections, verdict, cards, loop.notes)


def stage_rows(loop: FrameLoop) -> list[tuple[str, str, float]]:
    plan = loop.run.plan
    return [
        (name, ", ".join([on, *sorted(plan.held[name] - {on})]), plan.times_ns[name] / NS_PER_MS)
        for name, on in plan.places.items()
    ]


def step_rows(loop: FrameLoop) -> list[tuple[str, float, float | None, str]]:
    return [
        ("as written", loop.runs[0].frame_ms, None, ""),
        *(
            (", ".join(step.changes), step.frame_ms, step.gain_ms, size_text(step.added_bytes))
            for step in loop.steps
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
    bars, resources = loop.bars, list(loop.loads)
    first_frame = min(bar.frame for bar in bars)

    def trace(stage: str, colour: str, own: list[Bar]) -> Figure:
        return horizontal_bars(
            [resources.index(bar.resource) for bar in own],
            [bar.end_ms - bar.start_ms for bar in own],
            base=[bar.start_ms for bar in own],
            name=escaped(stage),
            text=[str(bar.frame - first_frame + 1) for bar in own],
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            width=0.7,
            marker={"color": colour, "line": {"color": "white", "width": 1}},
            hovertemplate="frame %{text}: %{base:.5~g} to %{x:.5~g} ms",
        )

    return {
        "data": [
            trace(stage, colour, [bar for bar in bars if bar.stage == stage])
            for stage, colour in zip(loop.run.plan.places, cycle(PALETTE))
        ],
        "layout": {
            "barmode": "overlay",
            "showlegend": True,
            "height": _ROW_PIXELS * (len(resources) + 2),
            "xaxis": {"title": {"text": "Time (ms)"}},
            "yaxis": {
                "range": [len(resources) - 0.5, -0.5],
                "tickvals": list(range(len(resources))),
                "ticktext": [f"{escaped(name)} ({load:.0%})" for name, load in loop.loads.items()],
            },
        },
    }
