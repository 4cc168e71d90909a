"""One self-contained HTML page: a verdict, then panels of text, figures, bars and tables.

A figure is Plotly's plain dictionary, which costs nothing to build. `templates/page.js` reads three
keys of its own there: a trace's `tips`, one for each point; a trace's `choices`, the option that
each point selects; and the figure's `labels`. Those, and the names of traces, are plain text. A
user's text that Plotly itself draws, as on an axis, must go through `escaped`.
"""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from dse.report.style import BLUE, LAYOUT

if TYPE_CHECKING:
    import jinja2

Figure: TypeAlias = dict[str, Any]

_TEMPLATES = Path(__file__).with_name("templates")
# Longer text in a table may take several lines.
_LONGEST_LINE = 24


class Formatted(NamedTuple):
    """A cell with its own text, such as "+3.1%", which sorts by a number."""

    text: str
    value: float


class Link(NamedTuple):
    text: str
    address: str


Cell: TypeAlias = str | float | Formatted | Link | None


class Card(NamedTuple):
    """One headline figure."""

    label: str
    value: str | Link
    detail: str = ""
    warnings: Sequence[str] = ()


class Table(NamedTuple):
    """Sorts by any column when its header is clicked."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds numbers."""
        return [
            any(isinstance(row[at], int | float | Formatted) for row in self.rows)
            for at in range(len(self.headers))
        ]


class Bar(NamedTuple):
    label: str | Link
    value: float
    text: str
    colour: str = BLUE
    # The ends of its error range.
    span: tuple[float, float] | None = None


class Bars(NamedTuple):
    """Bars under their labels, which may be of any length. A line marks the limit, if any."""

    rows: Sequence[Bar]
    limit: float = 0

    def percent(self, value: float) -> str:
        """Return a value as a share of the whole width."""
        end = max(self.limit, *(bar.span[1] if bar.span else bar.value for bar in self.rows))
        return f"{100 * value / (end or 1):.2f}%"


class Choice(NamedTuple):
    """A design that the reader can choose. `#design-N` is the address of the Nth."""

    label: str
    lines: Sequence[str]
    warnings: Sequence[str]
    # Its file, and what writes its project, both from the page's folder.
    file: str
    command: str


@dataclass(frozen=True)
class Panel:
    title: str
    text: str = ""
    figure: Figure | None = None
    bars: Bars | None = None
    table: Table | None = None
    choices: Sequence[Choice] = ()
    # The index of the choice that shows first.
    chosen: int = 0
    # Shares a row with its neighbour where the screen is wide enough.
    is_narrow: bool = False


def html_page(
    title: str,
    sections: Sequence[Panel],
    verdict: str = "",
    cards: Sequence[Card] = (),
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> bytes:
    page = template("page.html", inline=_inline_html, row=_row_html).render(
        title=title,
        verdict=verdict,
        cards=cards,
        notes=notes,
        warnings=warnings,
        sections=sections,
        layout=LAYOUT,
        css=(_TEMPLATES / "page.css").read_text("utf-8"),
        js=(_TEMPLATES / "page.js").read_text("utf-8"),
    )
    # Plotly's 5 MB go in as they are. Importing its package, or decoding them, would be slow.
    plotly = find_spec("plotly")
    assert plotly
    script = Path(str(plotly.origin)).with_name("package_data") / "plotly.min.js"
    head, _, tail = page.encode(errors="replace").partition(b'<script id="plotly">')
    return b"".join([head, b"<script>", script.read_bytes(), tail])


def template(name: str, **filters: Callable[[Any], str]) -> "jinja2.Template":
    """Return one of the reports' templates. An HTML one escapes all that it is given."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=name.endswith(".html"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        optimized=False,  # It is rendered once.
    )
    environment.filters.update(filters)
    return environment.get_template(name)


def _inline_html(cell: Cell) -> str:
    text = html.escape(cell_text(cell))
    return f'<a href="{html.escape(cell.address)}">{text}</a>' if isinstance(cell, Link) else text


def _row_html(row: Sequence[Cell]) -> str:
    cells = []
    for cell in row:
        number = cell.value if isinstance(cell, Formatted) else cell
        if isinstance(number, int | float):
            kind = f' data-number="{number}"'
        else:
            kind = ' class="words"' * (len(cell_text(cell)) > _LONGEST_LINE)
        cells.append(f"<td{kind}>{_inline_html(cell)}</td>")
    return "".join(cells)


def escaped(text: str) -> str:
    """Return a user's text for a figure, where Plotly would read tags in it."""
    return html.escape(text, quote=False)


def cell_text(cell: Cell) -> str:
    """Return a cell's text. A number has up to four significant digits, and no exponent."""
    if isinstance(cell, Formatted | Link):
        return cell.text
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.0f}" if cell % 1 == 0 or abs(cell) >= 999.95 else _rounded(cell, 4)


def range_text(low: float, high: float) -> str:
    """Return an error range, to three significant digits."""
    return f"{_rounded(low, 3)} to {_rounded(high, 3)}"


def percent(share: float, style: str = ".1%") -> Formatted:
    return Formatted(format(share, style), share)


def numbered(number: int, name: str) -> str:
    """Many layers are named by a number, with which a full stop would make a decimal."""
    return f"#{number} · {name}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.6f}".rstrip("0").rstrip(".")
