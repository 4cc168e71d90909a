"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable

_SPACES = re.compile(r"[\s'\u2019_]")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# One mark before three digits: 1,234 is a thousand or so in London, and one or so in Paris.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")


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
