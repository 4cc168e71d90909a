"""Write output, so that a folder holds one whole result and nothing of the user's is lost."""

import filecmp
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Self

from dse.files.errors import InputError

LEDGER_NAME, BACKUP_NAME = ".dse-written", ".dse-replaced"
_LOCK_NAME, _STAGING_NAME = ".dse-lock", ".dse-staging"
# Samples are the user's data even when dse made the copy, so they outlive the result.
_SAMPLES_NAME = "samples.npz"
# What make, verify and the vendor's tools leave in a project. A folder's name ends in a slash.
_BUILD_PRODUCTS = ("build/", "hls/", "hls_project/", "csim", "board", "filter.aocx", "report.html")
# What make and Verilator write again in build/, so that it needs no backup.
_REMADE = re.compile(
    r"(test-)?weights\.bin|expected\.bin|quantization\.json|testbench"
    r"|bench(\.cpp|\.[do])?|memory\.h|core|Vdse_core.*|verilate.*|sharing\.vlt|whole-.*"
    r"|(driver|demo|linux)\.o|lib(dse|simulated)\.so|demo(-simulated)?"
)
# The files of a project that new weights or samples change. No hardware is built from them.
_MODEL_FILES = re.compile(
    r"README\.md|pragmas\.h|(project|program)\.json|(trained|samples)\.npz|image\.bin"
    r"|Makefile|\.python|\.gitignore|bench/.*|board/(?!bitstream\.tcl).*"
)
# What the vendor's tools build from the hardware's sources, in build/.
_HARDWARE_PRODUCTS = re.compile(r"hls|synth\.log|vivado.*|dse\..*|.*\.rpt")
# What a result is, by the files that it has.
_KINDS = {
    "pareto.csv": "an exploration",
    "sweep.csv": "a sweep",
    "pipeline.toml": "a frame loop",
    "validation.html": "a validation",
    "Makefile": "a project",
    "pragmas.h": "a project",
    "report.html": "a report",
    "design.toml": "a design",
}
# A ledger of dse 0.1 lists files alone. These tell which files and subfolders were one result.
_FIRST_RESULT_FILES = re.compile(
    r"(design|pipeline|\d+(-.*)?)\.toml|(pareto|sweep)\.csv|(report|validation)\.html|Makefile"
    r"|project\.json|trained\.npz|README\.md|\.python|\.gitignore|.*\.(h|cpp|cl|tcl|cfg)"
)
_FIRST_SUBFOLDERS = {
    "pareto.csv": ("designs", "hls"),
    "sweep.csv": ("designs",),
    "pragmas.h": ("example", "host", "kernel", "plain"),
}


@dataclass
class _Ledger:
    """What dse wrote in one folder. Each file is listed with its SHA-256."""

    files: dict[str, str] = field(default_factory=dict)
    subfolders: list[str] = field(default_factory=list)
    # Files that are no part of the folder's result, such as a calibrated platform.
    standalone: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / LEDGER_NAME
        text = os.fsdecode(path.read_bytes()) if path.is_file() else ""
        with suppress(ValueError, TypeError):
            return cls(**json.loads(text))
        ledger = cls()
        for digest, name in re.findall(r"^(\w{64})  (.+)$", text, re.MULTILINE):
            is_result = _FIRST_RESULT_FILES.fullmatch(name)
            (ledger.files if is_result else ledger.standalone)[name] = digest
            ledger.subfolders += _FIRST_SUBFOLDERS.get(name, ())
        return ledger

    def vouches_for(self, path: Path) -> bool:
        return (self.files | self.standalone).get(path.name) == _digest(path.read_bytes())


def write_files(
    folder: Path,
    contents: Mapping[str, str | bytes],
    force: bool = False,
    inputs: Iterable[object] = (),
) -> list[Path]:
    """Make `contents`, by relative path, the whole result in `folder`, in place of the last one.

    Without `force`, an edited file or a result of another kind stops all writing. Edited files,
    stale build products and the paths among this run's `inputs` move to a backup folder.
    """
    new = {folder / name: _encoded(content) for name, content in contents.items()}
    with _locked(folder):
        if not force:
            check_kind(folder, contents)
        used = {folder / parent for name in contents for parent in Path(name).parents} | {folder}
        old = dict(pair for each in used for pair in _ledgers(each))
        ledgers = {each: _Ledger(standalone=ledger.standalone) for each, ledger in old.items()}
        for path, data in new.items():
            ledger = ledgers[path.parent]
            entries = ledger.standalone if path.name == _SAMPLES_NAME else ledger.files
            ledger.standalone.pop(path.name, None)
            entries[path.name] = _digest(data)
        for each in sorted(used - {folder}):
            ledgers[each.parent].subfolders.append(each.name)
        listed = (path for each in old for path in each.glob("*") if path.name in old[each].files)
        stale = [path for path in listed if path not in new]
        _replace(folder, new, stale, ledgers, force, inputs)
    return list(new)


def write_file(path: Path, content: str | bytes, force: bool = False) -> Path:
    """Write a file that stands alone: it replaces no result, and no later result removes it."""
    data = _encoded(content)
    with _locked(path.parent):
        ledger = _Ledger.read(path.parent)
        if path.name in ledger.files and path.exists() and not force:
            raise InputError(f"{path}: this file is part of another result. Choose another name.")
        ledger.files.pop(path.name, None)
        ledger.standalone[path.name] = _digest(data)
        _replace(path.parent, {path: data}, [], {path.parent: ledger}, force, ())
    return path


def add_files(folder: Path, contents: Mapping[str, str | bytes]) -> None:
    """Add files, in its own folders, to the result in `folder`. They go when it is replaced."""
    new = {folder / name: _encoded(content) for name, content in contents.items()}
    with _locked(folder):
        ledgers = {path.parent: _Ledger.read(path.parent) for path in new}
        for path, data in new.items():
            ledgers[path.parent].files[path.name] = _digest(data)
        _replace(folder, new, [], ledgers, False, (), outdates=False)


def check_kind(folder: Path, names: Iterable[str]) -> None:
    """Refuse to put a result with these files in place of one that holds something else."""
    kinds, old = {_KINDS.get(name) for name in names}, _Ledger.read(folder).files
    for name, kind in _KINDS.items():
        if kind not in kinds and name in old and (folder / name).exists():
            raise InputError(
                f"{folder}: it holds {kind}, which would be lost, so nothing was written. "
                "Choose another --out, or pass --force to replace it."
            )


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file of the source tree in one step, with no ledger."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_lock(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock

    path.touch()  # Raises where the file cannot be made. The lock itself would try for ever.
    return FileLock(path)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Wait for other runs that write to the same result."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file_lock(_root(folder) / _LOCK_NAME):
            yield
    except OSError as error:
        raise InputError(
            f"{folder}: {error.strerror}, so nothing was written. "
            "Choose a folder that you can write to."
        ) from error


def _root(folder: Path) -> Path:
    """Return the top folder of the result that this one is a part of, as hls/ is."""
    full = folder.resolve()
    return _root(full.parent) if full.name in _Ledger.read(full.parent).subfolders else folder


def _ledgers(folder: Path) -> Iterator[tuple[Path, _Ledger]]:
    """Yield the folders of one result. Another result may lie below it, and is left out."""
    yield folder, (ledger := _Ledger.read(folder))
    for path in folder.glob("*"):
        if path.name in ledger.subfolders and path.is_dir():
            yield from _ledgers(path)


def _replace(
    folder: Path,
    new: Mapping[Path, bytes],
    stale: list[Path],
    ledgers: Mapping[Path, _Ledger],
    force: bool,
    inputs: Iterable[object],
    outdates: bool = True,
) -> None:
    """Remove the stale files and write the new ones. Equal files keep their dates, for make.

    If that `outdates` what was built from the old ones, it goes too.
    """
    before = {each: _Ledger.read(each) for each in ledgers}
    for path in (*new, *stale):
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a plain file, so nothing was written. Move it away.")
    changed = {p: data for p, data in new.items() if not (p.exists() and p.read_bytes() == data)}
    outgoing = [path for path in (*changed, *stale) if path.exists()]
    edited = [path for path in outgoing if not before[path.parent].vouches_for(path)]
    if edited and not force:
        raise InputError(
            f"{edited[0]}: edited, or not written by dse, so nothing was written. "
            "Choose another --out, or pass --force to replace it."
        )
    read = {Path(each).resolve() for each in inputs if isinstance(each, str | os.PathLike)}
    kept = [p for p in outgoing if p in edited or p.resolve() in read or p.name == _SAMPLES_NAME]
    # Only a file that belongs to a project can outdate what was built from it.
    sources = [p for p in (*changed, *stale) if p.name not in ledgers[p.parent].standalone]
    sources += [path for path in changed if path.name == _SAMPLES_NAME]
    for each, ledger in before.items():
        if outdates and "Makefile" in ledger.files:
            # A board's folder builds from the sources of the project that it is in.
            project = each.parent if each.name == "board" and each.parent in before else each
            names = [p.relative_to(project).as_posix() for p in sources if project in p.parents]
            for product, parts in _outdated_products(each, names):
                kept += parts
                outgoing += dict.fromkeys([*parts, product])
    # A folder's ledger goes in before those below it, and all of them before the files.
    records = {
        each / LEDGER_NAME: json.dumps(asdict(ledgers[each]), indent=1).encode()
        for each in sorted(ledgers)
    }
    backups = _backup_folders(folder, kept)
    targets = {path: backup / path.relative_to(folder) for path, backup in backups.items()}
    _swap(folder / _STAGING_NAME, outgoing, records | changed, targets)
    for each in sorted(ledgers, reverse=True):
        if ledgers[each] == _Ledger():
            (each / LEDGER_NAME).unlink()
            with suppress(OSError):  # The user's own files keep a folder alive.
                each.rmdir()
    for backup in dict.fromkeys(backups.values()):
        moved = (str(path.relative_to(folder)) for path in backups if backups[path] == backup)
        logging.getLogger("dse").warning("Moved to %s: %s", backup, ", ".join(moved))


def _backup_folders(folder: Path, paths: list[Path]) -> dict[Path, Path]:
    """Return a numbered folder for each path: one that holds an equal file, or else a new one."""
    top = _root(folder) / BACKUP_NAME
    new = next(top / str(number) for number in count(1) if not (top / str(number)).exists())

    def holds(backup: Path, path: Path) -> bool:
        copy = backup / path.relative_to(folder)
        return path.is_file() and copy.is_file() and filecmp.cmp(path, copy, shallow=False)

    return {path: next((old for old in top.glob("*") if holds(old, path)), new) for path in paths}


def _outdated_products(project: Path, changed: list[str]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each path that the changed sources outdate, with the parts of it to back up."""
    for product in _build_products(project) if changed else ():
        parts = _worth_keeping(product)
        if not (_is_build_folder(product) and all(map(_MODEL_FILES.fullmatch, changed))):
            yield product, parts
            continue
        for path in product.iterdir():
            if not _HARDWARE_PRODUCTS.fullmatch(path.name):
                yield path, [path] if path in parts else []


def _build_products(project: Path) -> Iterator[Path]:
    for name in _BUILD_PRODUCTS:
        path = project / name
        is_product = path.is_dir() if name.endswith("/") else path.is_file()
        if is_product and not (path / LEDGER_NAME).exists():
            yield path


def _worth_keeping(product: Path) -> list[Path]:
    if _is_build_folder(product):
        return [path for path in product.iterdir() if not _REMADE.fullmatch(path.name)]
    # make compiles these two again. A script of the same name is the user's.
    is_program = product.name in ("csim", "board") and b"\0" in product.read_bytes()[:16]
    return [] if is_program else [product]


def _is_build_folder(product: Path) -> bool:
    return product.name == "build" and not product.is_symlink()


def _swap(
    staging: Path, outgoing: list[Path], incoming: dict[Path, bytes], backups: dict[Path, Path]
) -> None:
    """Stage the new files, then rename the old ones out and the new ones in.

    An error or an interrupt undoes the renames. A process that is killed among them leaves a part
    of one result, never parts of two.
    """
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    spare = (staging / str(number) for number in count())
    staged = dict(zip(incoming, spare, strict=False))

    def move(source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
        undo.callback(shutil.move, target, source)

    with ExitStack() as cleanup, ExitStack() as undo:
        cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
        for path, data in incoming.items():
            staged[path].write_bytes(data)
        for path in outgoing:
            is_kept = path in backups and not backups[path].exists()
            move(path, backups[path] if is_kept else next(spare))
        for path in incoming:
            if path.exists():
                move(path, next(spare))
            move(staged[path], path)
        undo.pop_all()


def _encoded(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
