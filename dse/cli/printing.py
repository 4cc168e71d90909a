"""Terminal output that several commands share."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

# Control characters other than a line end, which a terminal would act on.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPE_COLUMNS = 1000


def inert(text: str) -> str:
    """Return the text with each control character spelt out."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def console(stderr: bool = False, long_lines: bool = False) -> "Console":
    """Return a console that takes users' names as text, not markup or escapes.

    With `long_lines`, each row keeps to one line in a file or a pipe.
    """
    from rich.console import Console

    class PlainConsole(Console):
        def render_str(self, text: str, **options: Any) -> "Text":
            return super().render_str(inert(text), **options)

    screen = PlainConsole(stderr=stderr, markup=False, emoji=False, highlight=False)
    if long_lines and not screen.is_terminal:
        screen.width = _PIPE_COLUMNS
    return screen


def table(*headers: str) -> "Table":
    """Return an empty table; a header that starts with ">" aligns its column to the right."""
    from rich.table import Column, Table

    columns = (
        Column(
            header.lstrip(">"), justify="right" if header[:1] == ">" else "left", overflow="fold"
        )
        for header in headers
    )
    return Table(*columns, box=None, pad_edge=False, show_header=any(headers))


def labelled(rows: Iterable[tuple[str, "str | Table"]]) -> "Table":
    """Return the rows behind their labels. Neighbours with one label show it once."""
    lines = table("", "")
    lines.columns[0].style, lines.columns[0].no_wrap = "bold", True
    for label, group in groupby(rows, key=lambda row: row[0]):
        for index, (_, content) in enumerate(group):
            lines.add_row("" if index else label, content)
    return lines


def print_files(folder: Path | None, paths: Sequence[Path]) -> None:
    if folder:
        parts = (path.relative_to(folder).parts for path in paths)
        names = dict.fromkeys(first + "/" * bool(rest) for first, *rest in parts)
        console().print(f"Wrote {folder}: {', '.join(names)}", soft_wrap=True)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. The bar shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
