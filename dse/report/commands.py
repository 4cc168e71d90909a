"""The `dse emit` commands that a report offers. Each runs from the report's own folder."""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dse.files.bundled import bundled
from dse.files.settings import to_toml
from dse.graph.graph import Source
from dse.hardware import Platform, load_platform

if TYPE_CHECKING:
    from dse.compiler.statistics import Frame


class Commands:
    """Makes the commands for one folder, and gathers the files that they need there."""

    def __init__(self, folder: Path) -> None:
        self.files: dict[str, str] = {}
        self._folder = folder.resolve()
        self._boards: dict[Platform, str] = {}

    def emit(
        self,
        source: Source | None,
        board: Platform,
        design: str,
        out: str,
        more: Iterable[str] = (),
    ) -> str:
        """A model that came from no file is the word MODEL. A fixed chip has no command."""
        if not board.chip.lut:
            return ""
        model, shape, *outputs = source or ("MODEL", None)
        is_bundled = not source or model.lower() in bundled("models")
        words = ["dse", "emit", model if is_bundled else self._path(Path(model))]
        words += ["-p", self._board(board), "-d", design]
        words += ["--input-shape", shape] if shape else []
        words += [f"--outputs={','.join(names)}" for names in outputs if names]
        return shlex.join([*words, *more, "--out", out])

    def sample_options(self, samples: "Sequence[Frame]", project: str) -> list[str]:
        """Name the pictures, or else the copy in the project, and say how a driver prepares one."""
        from dse.compiler.samples import SAMPLES_NAME, Frames

        words = ["--samples", f"{project}/{SAMPLES_NAME}"] if samples else []
        if not (isinstance(samples, Frames) and (preparer := samples.preparer)):
            return words
        if samples.pictures and (paths := sorted(samples.paths)):
            from dse.compiler.pictures import PICTURE_SUFFIXES

            folder = paths[0].parent
            beside = (x for x in folder.glob("[!.]*") if x.suffix.lower() in PICTURE_SUFFIXES)
            if len(paths) > 1 and sorted(beside) == paths:
                paths = [folder]
            words = [word for path in paths for word in ("--samples", self._path(path))]
        return [
            *words,
            f"--resize={preparer.resize}",
            f"--colors={preparer.colors}",
            f"--scale={'1/255' if preparer.scale == 1 / 255 else preparer.scale}",
            f"--mean={','.join(map(str, preparer.mean))}",
            f"--std={','.join(map(str, preparer.std))}",
        ]

    def _path(self, path: Path) -> str:
        """A file in the working folder, with the report, is likely to move along with it."""
        path, here = path.parent.resolve() / path.name, Path.cwd().resolve()
        if not (path.is_relative_to(here) and self._folder.is_relative_to(here)):
            return str(path)
        relative = os.path.relpath(path, self._folder)
        return relative if relative.startswith("..") else f"./{relative}"

    def _board(self, board: Platform) -> str:
        """A board that is the user's own, or has changed keys, is written beside the report."""
        if board not in self._boards:
            if board.name in bundled("platforms") and board == load_platform(board.name):
                self._boards[board] = board.name
            else:
                table = board.model_dump(mode="json", exclude_none=True)
                if board.family not in bundled("families"):
                    del table["family"]
                self._boards[board] = f"boards/{len(self.files) + 1}.toml"
                self.files[self._boards[board]] = to_toml(table)
        return self._boards[board]
