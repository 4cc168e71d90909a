"""The look that every figure shares."""

from collections.abc import Sequence
from typing import Any

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW, GREY = "#56b4e9", "#d55e00", "#c9b800", "#8a94a0"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)
INK, FAINT = "#1c2733", "#e6eaef"

_UNIT_COLOURS = {
    "compute": BLUE,
    "input": ORANGE,
    "weights": GREEN,
    "store": PINK,
    "host": YELLOW,
    "contention": RED,
    "control": GREY,
    "link": INK,
}
BAR_LABELS = {"insidetextfont": {"color": "white"}, "cliponaxis": False}
_AXIS = {
    "gridcolor": FAINT,
    "zerolinecolor": FAINT,
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8},
}
LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": INK},
    "colorway": PALETTE,
    "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    "hovermode": "closest",
    "hoverlabel": {"align": "left"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


def unit_colour(unit: str) -> str:
    return _UNIT_COLOURS.get(unit, SKY)


def log_axis(title: str, values: list[float]) -> dict[str, object]:
    """Return a logarithmic axis with plain numbers at 1, 2 and 5, or only at 1 if it is long."""
    low, high = min(values, default=1), max(values, default=1)
    if high < 4 * low:
        return {"title": {"text": title}}
    steps = (1,) if high > 150 * low else (1, 2, 5)
    ticks = [step * 10.0**power for power in range(-6, 9) for step in steps]
    labels = [f"{tick:,.10g}" for tick in ticks]
    return {"title": {"text": title}, "type": "log", "tickvals": ticks, "ticktext": labels}


def horizontal_bars(
    rows: Sequence[object], lengths: Sequence[float], **more: Any
) -> dict[str, Any]:
    return {"type": "bar", "orientation": "h", "y": rows, "x": lengths, **more}
