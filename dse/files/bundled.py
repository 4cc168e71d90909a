"""Find a file from a bundled name or a path."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Literal, TypeAlias

from dse.files.errors import InputError, suggest

Kind: TypeAlias = Literal["models", "platforms", "designs", "pipelines", "studies", "families"]

_PATTERNS: dict[Kind, tuple[str, str]] = {
    "models": ("models", "*.net"),
    "platforms": ("platforms", "*.toml"),
    "families": ("platforms", "families/*.toml"),
    "designs": ("experiments", "designs/*.toml"),
    "pipelines": ("experiments", "pipelines/*.toml"),
    "studies": ("experiments", "studies/*.toml"),
}


def data_folder(name: str) -> Path:
    """Return where `models`, `platforms` or `experiments` is installed."""
    return Path(str(files(f"dse.{name}")))


def bundled(kind: Kind) -> dict[str, Path]:
    """Return the bundled files of one kind, by name."""
    folder, pattern = _PATTERNS[kind]
    return dict(sorted((path.stem, path) for path in data_folder(folder).glob(pattern)))


def locate(kind: Kind, name_or_path: str | Path) -> Path:
    """Return the bundled file of that name, or else the user's file at that path."""
    known = bundled(kind)
    if isinstance(name_or_path, str) and name_or_path.lower() in known:
        return known[name_or_path.lower()]
    path = Path(name_or_path)
    # Path's own methods raise on a name that is too long.
    if os.path.isfile(path):  # noqa: PTH113
        return path
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{path}: this is a folder. Name a file.")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: no such file. Check the path.")
    raise InputError(
        f"'{name_or_path}' is neither a file nor one of the bundled {kind}. "
        + suggest(str(name_or_path), known)
    )
