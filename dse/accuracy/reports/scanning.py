"""Find labelled values and table rows in a report's text."""

import re
from collections.abc import Mapping

from dse.accuracy.reports.report import Stage, Values

_NUMBER = re.compile(r"[<~]?(\d[\d,]*(?:\.\d+)?(?:e\+?\d\d?)?)(?![\w.])")
_UNKNOWN = ("?", "undef", "NA", "N/A", "-")
_RESOURCES = {"bram_18k": "BRAM", "dsp": "DSP", "ff": "FF", "lut": "LUT", "uram": "URAM"}


def number(cell: str) -> float | None:
    """Return the number that a cell starts with, as in "3.65 ns" or "1,285 / 1,518"."""
    if cell.strip() in _UNKNOWN:
        return None
    if not (found := _NUMBER.match(cell.strip())) or len(found[1]) > 24:
        raise ValueError(f"'{cell.strip()[:40]}' stands where a number should")
    value = float(found[1].replace(",", ""))
    return int(value) if value.is_integer() else value


def words(text: str, **labels: str) -> dict[str, str]:
    """Return the rest of the first line or cell that follows each label, if there is one."""
    found = {
        key: re.search(rf"^[ \t*|;]{{0,16}}(?:{label}) *[:|;][ \t]*([^|;\n]+)", text, re.MULTILINE)
        for key, label in labels.items()
    }
    return {key: match[1].strip() for key, match in found.items() if match}


def numbers(text: str, **labels: str) -> Values:
    return {key: number(cell) for key, cell in words(text, **labels).items()}


def require(values: Values, *keys: str) -> Values:
    if missing := [key for key in keys if key not in values]:
        raise ValueError(f"it does not give {missing[0]}")
    return values


def table_after(text: str, heading: str) -> list[list[str]]:
    """Return the cells of each row of the first whole table below a heading."""
    start = re.search(heading, text)
    rows = []
    for line in map(str.strip, text[start.end() :].splitlines() if start else ()):
        if line.startswith("|") and line.endswith("|"):
            rows.append([cell.strip() for cell in line[1:-1].split("|")])
        elif rows and not line.startswith("+"):
            break
    if len(rows) < 2:
        raise ValueError(f"it has no table under '{heading}'")
    return rows


def hls_resources(cells: Mapping[str, str]) -> Values:
    """Return counts from cells named as HLS names them: DSP may be DSP48E, and "-" is zero."""
    counts: Values = {
        key: number(cell) or 0
        for key, prefix in _RESOURCES.items()
        for name, cell in cells.items()
        if name.startswith(prefix)
    }
    return require(counts, "bram_18k", "dsp", "ff", "lut")


def identity(text: str) -> Values:
    """Return the tool's version, the part and the top module, from the head of an AMD report."""
    head = words(
        text,
        tool_version="Tool Version|Version|Implementation tool",
        part="Device|Target device|Device target",
        top="Design",
    )
    if version := re.search(r"20\d\d\.\d(\.\d)?", head.get("tool_version", "")):
        head["tool_version"] = version[0]
    if top := re.search(r"Report (?:for|of) '(\w+)'", text):
        head["top"] = top[1]
    return {**head}


def vivado_stage(text: str) -> Stage:
    state = words(text, state="Design State").get("state", "").lower()
    is_placed = any(word in state for word in ("placed", "routed", "physopt"))
    return Stage.IMPLEMENTED if is_placed else Stage.SYNTHESIZED
