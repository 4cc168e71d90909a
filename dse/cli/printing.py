"""Terminal output that several commands share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


def console(stderr: bool = False) -> "Console":
    """Return a console that takes users' names as text, not markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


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


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. The bar shows only on a terminal."""
    from rich.progress import Progress

    errors = console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(description, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
