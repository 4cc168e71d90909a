"""The text of a calibrated platform: every key, with where its value comes from."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from dse.accuracy.calibration.outcome import Verdict
from dse.files.settings import to_toml
from dse.files.text import read_text
from dse.hardware import Platform

_HEAD = '# Written by dse calibrate. Constants that it changed are marked "fitted".\n'


def platform_toml(board: Platform, verdicts: Iterable[Verdict], sources: Sequence[Path]) -> str:
    """`sources` are the files that the board was read from; their remarks carry over."""
    table = board.model_dump(mode="json", exclude={"name"}, exclude_none=True)
    document = tomlkit.parse(to_toml(table))
    remarks = {
        verdict.key: f"{verdict.note}; was {verdict.before:g}"
        for verdict in verdicts
        if verdict.fitted
    }
    inherited = [_items(tomlkit.parse(read_text(path))) for path in sources]
    for key, item in _items(document).items():
        old = next((items[key] for items in inherited if key in items), None)
        if old is not None and old == item:
            remarks.setdefault(key, old.trivia.comment.lstrip("# "))
        if remarks.get(key):
            item.comment(remarks[key])
    return _HEAD + tomlkit.dumps(document)


def _items(document: tomlkit.TOMLDocument) -> dict[str, Any]:
    return {
        f"{name}.{key}".lower(): table.item(key)
        for name, table in document.items()
        if isinstance(table, Table)
        for key in table
    }
