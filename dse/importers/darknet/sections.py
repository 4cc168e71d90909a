"""The syntax of a cfg file: [sections] of key=value lines."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from dse.files.errors import InputError, suggest
from dse.files.text import read_text
from dse.graph.builder import check_layer_count
from dse.importers.place import located

_WHOLE = r"[+-]?[0-9]{1,18}"
_REAL = r"[+-]?([0-9]{1,18}\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,2})?"


@dataclass
class Section:
    """Getters raise if a key is malformed, or is absent and has no default."""

    kind: str
    line: int
    options: dict[str, str] = field(default_factory=dict)
    _asked: set[str] = field(default_factory=set)

    def text(self, key: str, default: object = None) -> str:
        self._asked.add(key)
        if key not in self.options and default is None:
            self.check_spelling(self.unread)
            raise InputError(f"'{key}' is missing. Add it.")
        return self.options.get(key, str(default))

    def integer(self, key: str, default: int | None = None) -> int:
        return int(self._matching(key, default, _WHOLE, "a whole number"))

    def size(self, key: str, default: int | None = None) -> int:
        return int(self._matching(key, default, r"\+?0*[1-9][0-9]{0,17}", "a whole number above 0"))

    def real(self, key: str, default: float) -> float:
        return float(self._matching(key, default, _REAL, "a number"))

    def integers(self, key: str) -> list[int]:
        text = self._matching(key, None, f"{_WHOLE}(,{_WHOLE})*,?", "whole numbers, with commas")
        return [int(item) for item in text.split(",") if item]

    def reals(self, key: str) -> list[float]:
        text = self._matching(key, None, f"{_REAL}(,{_REAL})*,?", "numbers, with commas")
        return [float(item) for item in text.split(",") if item]

    def choice(self, key: str, choices: Iterable[str], default: str) -> str:
        if (text := self.text(key, default)) not in choices:
            raise InputError(f"'{key}' cannot be '{text[:40]}'. {suggest(text, choices)}")
        return text

    @property
    def unread(self) -> list[str]:
        return [key for key in self.options if key not in self._asked]

    def check_spelling(self, keys: Iterable[str]) -> None:
        """Darknet ignores unknown keys, so a slip in one that matters would change the network."""
        absent = self._asked - set(self.options)
        for key in keys:
            if near := get_close_matches(key, absent, 1, cutoff=0.8):
                raise InputError(f"unknown key '{key}'. Did you mean '{near[0]}'?")

    def _matching(self, key: str, default: object, pattern: str, wanted: str) -> str:
        text = self.text(key, default)
        if not re.fullmatch(pattern, text):
            raise InputError(f"'{key}' cannot be '{text[:40]}'. Give {wanted}.")
        return text


def read_sections(path: Path) -> list[Section]:
    """Return the sections in lower case, without comments, spaces or a title above the first."""
    sections: list[Section] = []
    for number, line in enumerate(read_text(path).lower().split("\n"), start=1):
        text = "".join(re.split("[#;]", line)[0].split())
        key, equals, value = text.partition("=")
        if text.startswith("[") and text.endswith("]"):
            sections.append(Section(text[1:-1], number))
            with located(path):
                check_layer_count(len(sections))
        elif sections and equals:
            # As in Darknet, the first of two equal keys counts.
            sections[-1].options.setdefault(key, value.strip("\"'"))
        elif sections and text:
            raise InputError(
                f"{path}: line {number}: '{line.strip()[:40]}' is neither [section] nor key=value. "
                "Complete it, or put # before it."
            )
    return sections
