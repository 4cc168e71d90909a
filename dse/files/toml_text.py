"""Parse TOML as people type it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from dse.files.errors import InputError
from dse.files.text import read_text

# Above `format`, which comes first, plain words are a title. Elsewhere they may be a slip.
_TITLE = re.compile(r"\A(?:[^=\[#\n]*(?:#.*)?\n)*+(?=[ \t]*format *=)", re.IGNORECASE)
_BOOLEAN = re.compile(r"^([\w. \t-]+=[ \t]*)(true|false)\b", re.IGNORECASE | re.MULTILINE)
# The first pattern that a faulty line has gives the advice.
_ADVICE = {
    r"^[^=\[]*$": "Write key = value, or put # before a title or comment",
    r"[\u2018\u2019\u201c\u201d]": 'Use straight quotes, "',
    r'".*\\': "Write a path with / in place of \\",
    r"= *[+-]?\d+[, ]\d": "Write numbers with a decimal point and no other separator",
    r"= *[+-]?[\d.]+ *[a-df-z%]": "Leave out the unit, which the key names",
    "": "Write each key once, as key = value, with text in quotes",
}


def parse_toml(path: Path) -> dict[str, Any]:
    """Return a file's tables with keys in lower case."""
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    text = _TITLE.sub(lambda title: "\n" * title[0].count("\n"), text)
    text = _BOOLEAN.sub(lambda setting: setting[1] + setting[2].lower(), text)
    try:
        table: dict[str, Any] = _lower_keys(tomllib.loads(text), path)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        line = lines[int(place[1]) - 1 if place else -1].strip()[:60]
        advice = next(
            words for sign, words in _ADVICE.items() if re.search(sign, line.lower() or "=")
        )
        raise InputError(f"{path}: {error}{f': {line!r}' * bool(line)}. {advice}.") from error
    return table


def _lower_keys(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {}
    for key, item in value.items():
        if key.lower() in lowered:
            raise InputError(f"{path}: '{key}' is given twice, in different case. Remove one.")
        lowered[key.lower()] = _lower_keys(item, path)
    return lowered
