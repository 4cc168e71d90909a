"""The look that every figure shares."""

from collections.abc import Sequence
from math import inf
from typing import Any

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW, GREY = "#56b4e9", "#d55e00", "#c9b800", "#8a94a0"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)
INK, FAINT = "#1c2733", "#e6eaef"

# In the order in which a page lists the units.
_UNIT_COLOURS = {
    "compute": BLUE,
    "input": ORANGE,
    "weights": GREEN,
    "store": PINK,
    "link": INK,
    "host": YELLOW,
    "program": "#6a51a3",
    "constants": "#8c6d31",
    "contention": RED,
    "control": GREY,
    "ramp": "#c3cad3",
}
_AXIS = {
    "gridcolor": FAINT,
    "zerolinecolor": FAINT,
    "automargin": True,
    "ticklabelstandoff": 4,
    "exponentformat": "none",
    "title": {"standoff": 8, "font": {"size": 13}},
}
# The ticks in each decade, by how many times the largest value is the least.
_LOG_STEPS = {10: (1, 2, 3, 5, 7), 40: (1, 2, 5), 300: (1, 3), inf: (1,)}
LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
    "margin": {"l": 8, "r": 16, "t": 12, "b": 8},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


def unit_colour(unit: str) -> str:
    return _UNIT_COLOURS.get(unit, SKY)


def in_unit_order(units: set[str]) -> list[str]:
    return [unit for unit in _UNIT_COLOURS if unit in units] + sorted(units - {*_UNIT_COLOURS})


def axis(title: str, **more: object) -> dict[str, object]:
    return {"title": {"text": title}, **more}


def log_axis(title: str, values: Sequence[float]) -> dict[str, object]:
    """Return a logarithmic axis, with few and plain ticks, unless the values are close or zero."""
    ratio = max(values) / min(values) if min(values) > 0 else 1
    if ratio < 4:
        return axis(title)
    steps = next(steps for most_ratio, steps in _LOG_STEPS.items() if ratio < most_ratio)
    ticks = [step * 10.0**power for power in range(-6, 12, 1 + (ratio > 1e6)) for step in steps]
    return axis(title, type="log", tickvals=ticks, ticktext=list(map(_tick_text, ticks)))


def _tick_text(tick: float) -> str:
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if tick >= size:
            return f"{tick / size:g}{suffix}"
    return f"{tick:f}".rstrip("0").rstrip(".")


def line(
    name: str, x: Sequence[float], y: Sequence[float], colour: str = GREY, dash: str = "solid"
) -> dict[str, Any]:
    style = {"color": colour, "dash": dash, "width": 1.5}
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": style}


def dots(name: str, points: Sequence[tuple[float, float, str]], **marker: object) -> dict[str, Any]:
    """Return a trace of points, each with its x, its y and its tip."""
    x, y, tips = zip(*points, strict=True)
    return {"name": name, "x": x, "y": y, "tips": tips, "mode": "markers", "marker": marker}


def time_bars(
    name: str, colour: str, spans: Sequence[tuple[int, float, float, str]], **more: object
) -> dict[str, Any]:
    """Return a trace for `gantt`. Each span has its row, its start, its end and its tip."""
    rows, starts, _, tips = zip(*spans, strict=True)
    lengths = [end - start for _, start, end, _ in spans]
    marker = {"color": colour, "line": {"color": "white", "width": 0.3}}
    bars = {"type": "bar", "orientation": "h", "width": 0.7, "marker": marker, **more}
    return bars | {"name": name, "y": rows, "base": starts, "x": lengths, "tips": tips}


def gantt(
    traces: Sequence[dict[str, Any]], rows: Sequence[str], title: str, end: float
) -> dict[str, Any]:
    """Return a figure with time to the right. The rows' names must be escaped."""
    names = {"tickvals": list(range(len(rows))), "ticktext": rows, "showgrid": False}
    layout = {
        "barmode": "overlay",
        "height": 70 + 38 * len(rows),
        "xaxis": axis(title, range=[0, end]),
        "yaxis": {"range": [len(rows) - 0.5, -0.5], "fixedrange": True, "zeroline": False, **names},
    }
    return {"data": traces, "layout": layout}
