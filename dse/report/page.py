"""One self-contained HTML page: a verdict, then sections of text, a Plotly figure or a table.

Figures are Plotly's plain dictionaries, which cost nothing to build. Text on the page is escaped
here; a user's text inside a figure must go through `plain`.
"""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

import jinja2

Figure: TypeAlias = dict[str, Any]
Cell: TypeAlias = str | float | None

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


class Card(NamedTuple):
    """One headline figure."""

    label: str
    value: str
    detail: str = ""


class Table(NamedTuple):
    """Sorts by any column when its header is clicked."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Panel:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: Table | None = None
    # Text to show for each option. A point whose customdata is an option's index selects it.
    choices: dict[str, str] = field(default_factory=dict)
    # Shares a row with its neighbour where the screen is wide enough.
    is_narrow: bool = False


def html_page(
    title: str,
    sections: Sequence[Panel],
    verdict: str = "",
    cards: Sequence[Card] = (),
    notes: Sequence[str] = (),
) -> str:
    return template("page.html", cell=cell_text).render(
        title=title,
        verdict=verdict,
        cards=cards,
        notes=notes,
        sections=sections,
        layout=LAYOUT,
        plotly_js=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )


def template(name: str, **filters: Callable[[Any], str]) -> jinja2.Template:
    """Return one of the reports' templates. An HTML one escapes all that it is given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dse.report"),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment.get_template(name)


def plain(text: str) -> str:
    """Return a user's text for a figure, where Plotly would read tags in it."""
    return html.escape(text, quote=False)


def range_text(low: float, high: float) -> str:
    """Return an error range, to three significant digits."""
    return " to ".join(f"{float(f'{value:.3g}'):,.10g}" for value in (low, high))


def cell_text(value: Cell) -> str:
    """Return a number with three or more significant digits and no exponent."""
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if value % 1 == 0 or abs(value) >= 1000 else f"{round(value, 4):.4g}"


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
