"""Read text and TOML as people save and type them."""

import io
import re
import tomllib
from pathlib import Path
from typing import Any

import webencodings

from dse.files.errors import InputError

MAX_TEXT_BYTES = 4 * 2**20

# Lines of plain words above the `format` key are a title, and are skipped.
_TITLE = re.compile(r"\A(?:[^=\[#\n]*(?:#.*)?\n)*+(?=[ \t]*format *=)", re.IGNORECASE)
_BOOLEAN = re.compile(r"^([\w. \t-]+=[ \t]*)(true|false)\b", re.IGNORECASE | re.MULTILINE)
# The advice for a faulty line is that of the first pattern that it matches.
_ADVICE = {
    "^[^#]*\N{REPLACEMENT CHARACTER}": "Save the file as UTF-8",
    r"^[^=\[]*$": "Write key = value, or put # before a title or comment",
    r"[\u2018\u2019\u201c\u201d]": 'Use straight quotes, "',
    r'".*\\': "Write a path with / in place of \\",
    r"= *[+-]?\d+[, ]\d": "Write numbers with a decimal point and no other separator",
    r"= *[+-]?[\d.]+ *[a-df-z%]": "Leave out the unit, which the key names",
    "": "Write each key once, as key = value, with text in quotes",
}
# The keys whose text is only shown, so that a lost letter changes no result.
_PROSE_KEYS = ("title", "notes")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the file's text with plain line ends.

    It is UTF-8 unless a byte-order mark says UTF-16. A byte of another encoding becomes U+FFFD.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if len(data) > max_bytes:
        raise InputError(
            f"{path}: larger than the {max_bytes // 2**20} MiB limit for a text file. "
            "Check that it is the right file."
        )
    text, _ = webencodings.decode(data, "utf-8")
    if "\0" in text:
        raise InputError(
            f"{path}: not UTF-8 text. Save the file as UTF-8, "
            "or if it is not text, give it the right suffix."
        )
    return io.StringIO(text, newline=None).read()


def parse_toml(path: Path) -> dict[str, Any]:
    """Return a file's tables with keys in lower case."""
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    text = _TITLE.sub(lambda title: "\n" * title[0].count("\n"), text)
    text = _BOOLEAN.sub(lambda setting: setting[1] + setting[2].lower(), text)
    try:
        table: dict[str, Any] = _cleaned(tomllib.loads(text), path)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        line = lines[int(place[1]) - 1 if place else -1].strip()[:60]
        advice = next(
            words for sign, words in _ADVICE.items() if re.search(sign, line.lower() or "=")
        )
        raise InputError(f"{path}: {error}{f': {line!r}' * bool(line)}. {advice}.") from error
    return table


def _cleaned(value: Any, path: Path) -> Any:
    """Put keys in lower case. Refuse a name with a lost letter, which could match another."""
    if isinstance(value, str) and "\N{REPLACEMENT CHARACTER}" in value:
        raise InputError(f"{path}: a letter of {value!r} is not UTF-8. Save the file as UTF-8.")
    if isinstance(value, list):
        return [_cleaned(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {}
    for key, item in value.items():
        if key.lower() in lowered:
            raise InputError(f"{path}: '{key}' is given twice, in different case. Remove one.")
        is_prose = key.lower() in _PROSE_KEYS and not isinstance(item, dict)
        lowered[_cleaned(key.lower(), path)] = item if is_prose else _cleaned(item, path)
    return lowered
