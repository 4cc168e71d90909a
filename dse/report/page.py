"""One self-contained HTML page: a verdict, then sections of text, a Plotly figure or a table.

Figures are Plotly's plain dictionaries, which cost nothing to build. Text on the page is escaped
here; a user's text inside a figure must go through `escaped`.
"""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from dse.report.style import LAYOUT

if TYPE_CHECKING:
    import jinja2

Figure: TypeAlias = dict[str, Any]
Cell: TypeAlias = str | float | None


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
) -> bytes:
    page = template("page.html", cell=cell_text).render(
        title=title,
        verdict=verdict,
        cards=cards,
        notes=notes,
        sections=sections,
        layout=LAYOUT,
    )
    # Plotly's 5 MB go in as they are. Importing its package, or decoding them, would be slow.
    plotly = find_spec("plotly")
    assert plotly
    script = Path(str(plotly.origin)).with_name("package_data") / "plotly.min.js"
    head, _, tail = page.encode(errors="replace").partition(b'<script id="plotly">')
    return b"".join([head, b"<script>", script.read_bytes(), tail])


def template(name: str, **filters: Callable[[Any], str]) -> "jinja2.Template":
    """Return one of the reports' templates. An HTML one escapes all that it is given."""
    import jinja2  # A summary in the terminal uses this module too, but no template.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dse.report"),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment.get_template(name)


def escaped(text: str) -> str:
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
