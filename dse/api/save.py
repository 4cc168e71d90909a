"""Write a result's files."""

from pathlib import Path

from dse.design import design_toml
from dse.files.output import write_files
from dse.results import Result
from dse.study.exploration import Exploration


def save(found: Result | Exploration, folder: str | Path, *, force: bool = False) -> list[Path]:
    """Write the design and its report, and for an exploration its front and HLS project."""
    result = found.best if isinstance(found, Exploration) else found
    files: dict[str, str | bytes] = {"design.toml": design_toml(result.design)}
    return write_files(Path(folder), files, force)
