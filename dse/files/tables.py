"""CSV files and their numbers: read as people save them, and written safely for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from dse.files.errors import InputError
from dse.files.text import read_text

SEPARATORS = ",;\t|"
MAX_ROWS = 100_000
_SAMPLE_LINES = 50

_SPACES = re.compile(r"[\s'\u2019_]")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# One mark before three digits may separate thousands or decimals.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")


class Row(NamedTuple):
    line: int
    # Stripped of spaces. Empty cells at the end of the row are left out.
    cells: list[str]


def read_rows(path: Path) -> list[Row]:
    """Return the header and the rows below it, without blank rows, # comments and titles above."""
    text = read_text(path)
    sample = [line for line in text.split("\n") if line.strip()][:_SAMPLE_LINES]
    separator = max(SEPARATORS, key=lambda separator: _separator_score(sample, separator))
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


def _separator_score(lines: list[str], separator: str) -> tuple[int, int]:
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


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks of those cells that can be read in only one way."""
    marks = (re.fullmatch(r"[\d.,+-]*([.,])\d+", c) for c in cells if not _AMBIGUOUS.fullmatch(c))
    return {found[1] for found in marks if found and found[0].count(found[1]) == 1}


def parse_number(cell: str, marks: set[str], is_count: bool = False) -> float:
    """Return a cell's value, given its file's `decimal_marks`. Raises `ValueError`."""
    text = _SPACES.sub("", cell)
    grouped = _GROUPED.fullmatch(text)
    if grouped and (is_count or not _AMBIGUOUS.fullmatch(text) or _groups(text, grouped[1], marks)):
        text = text.replace(grouped[1], "")
    if not _PLAIN.fullmatch(text := text.replace(",", ".")):
        raise ValueError("is not a number. Write digits only")
    return float(text)


def _groups(text: str, mark: str, marks: set[str]) -> bool:
    """Whether the one mark of an ambiguous number separates thousands."""
    if len(marks) == 1:
        return mark not in marks
    if mark == "." and not marks:
        return False
    whole, decimal = text.replace(mark, ""), text.replace(mark, ".")
    raise ValueError(f"may mean {whole} or {decimal}. Write {whole} or {decimal}0")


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
