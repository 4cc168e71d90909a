"""CSV files: read as people save them, and written so that a spreadsheet runs nothing."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from dse.files.errors import InputError
from dse.files.text import read_text

SEPARATORS = ",;\t|"
MAX_ROWS = 100_000
_SAMPLE_LINES = 50


class Row(NamedTuple):
    line: int
    # Stripped of spaces. Empty cells at the end of the row are left out.
    cells: list[str]


def read_rows(path: Path) -> list[Row]:
    """Return the header and the rows below it, without blank rows, # comments and titles above."""
    text = read_text(path)
    sample = [line for line in text.split("\n") if line.strip()][:_SAMPLE_LINES]
    separator = max(SEPARATORS, key=lambda separator: _evidence(sample, separator))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    filled = (cells for cells in map(_trimmed, reader) if cells and not cells[0].startswith("#"))
    try:
        rows = [Row(reader.line_num, cells) for cells in islice(filled, MAX_ROWS + 1)]
    except csv.Error as error:
        raise InputError(f"{path}: line {reader.line_num}: {error}. Save it as CSV.") from error
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path}: more than {MAX_ROWS:,} rows, the limit. Split the file.")
    if not rows:
        raise InputError(f"{path}: the file has no rows. Check that it is the right file.")
    widest = max(map(_filled, rows[:_SAMPLE_LINES]))
    return list(dropwhile(lambda row: 2 * _filled(row) <= widest, rows))


def _evidence(lines: list[str], separator: str) -> tuple[int, int]:
    """The true separator splits the most lines into columns, which a decimal comma does not."""
    counts = [line.strip().count(separator) for line in lines]
    return sum(count > 1 for count in counts), sum(counts)


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return the rows under the union of their keys."""
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(key for row in rows for key in row))
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
