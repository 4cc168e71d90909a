"""The errors that a user can cause. Each message is one line: the file, the place and the fix."""

import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class DseError(Exception):
    """Base of every error that dse raises on purpose."""

    exit_status = 2


class InputError(DseError):
    """A file, name or value is wrong."""


class InfeasibleError(DseError):
    """The input is sound, but nothing meets the request."""

    exit_status = 1


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence offering the nearest known word, or all of them if none is near."""
    choices = sorted(known)
    # By its letters, AMD's word for RAM blocks is nearest to 'uram'.
    meant = "ram_blocks" if "ram_blocks" in choices and "bram" in word.lower() else word.lower()
    nearest = get_close_matches(meant, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(choices)}."


def emit_again(project: Path) -> str:
    """Return the sentence that tells how to renew an emitted project."""
    folder = project.absolute()
    options = shlex.join(["-d", str(folder / "design.toml"), "--out", str(folder)])
    return f"Emit it again, with its model, board and options: dse emit MODEL -p PLATFORM {options}"
