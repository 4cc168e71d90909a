"""Write files atomically, and never over a user's edits."""

import hashlib
import os
from collections.abc import Container, Mapping
from pathlib import Path

from dse.files.errors import InputError

# One line for each file that dse wrote in a folder: its SHA-256 and its name.
LEDGER_NAME = ".dse-written"


def write_files(
    folder: Path, contents: Mapping[str, str | bytes], force: bool = False
) -> list[Path]:
    """Write every file, or none if one would replace something that dse did not write."""
    data = {
        folder / name: content.encode(errors="replace") if isinstance(content, str) else content
        for name, content in contents.items()
    }
    try:
        for path, new in data.items():
            if not force and path.exists() and _is_users(path, new):
                raise InputError(
                    f"{path}: edited, or not written by dse, so nothing was written. "
                    "Choose another --out, or pass --force to replace it."
                )
        for path, new in data.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            # The ledger knows both versions during the swap, so a kill leaves neither a stranger.
            others = {line for line in _ledger(path) if line.partition("  ")[2] != path.name}
            _write_ledger(path, _ledger(path) | {_entry(path, new)})
            write_atomically(path, new)
            _write_ledger(path, others | {_entry(path, new)})
        for subfolder in {name.partition("/")[0] for name in contents if "/" in name}:
            _remove_leftovers(folder / subfolder, data)
    except OSError as error:
        raise InputError(
            f"{error.filename or folder}: {error.strerror}. Choose a folder that you can write to."
        ) from error
    return list(data)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` in one step, so that a reader never sees half a file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove_leftovers(subfolder: Path, current: Container[Path]) -> None:
    """An unedited file of an earlier run would pass for a part of this one."""
    for ledger in sorted(subfolder.rglob(LEDGER_NAME), reverse=True):
        for path in list(ledger.parent.iterdir()):
            if path not in current and path.is_file() and not _is_users(path, None):
                path.unlink()
        if list(ledger.parent.iterdir()) == [ledger]:
            ledger.unlink()
            ledger.parent.rmdir()


def _is_users(path: Path, new: bytes | None) -> bool:
    old = path.read_bytes()
    return old != new and _entry(path, old) not in _ledger(path)


def _entry(path: Path, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {path.name}"


def _ledger(path: Path) -> set[str]:
    ledger = path.with_name(LEDGER_NAME)
    return set(os.fsdecode(ledger.read_bytes()).splitlines()) if ledger.exists() else set()


def _write_ledger(path: Path, entries: set[str]) -> None:
    write_atomically(path.with_name(LEDGER_NAME), os.fsencode("\n".join(sorted(entries)) + "\n"))
