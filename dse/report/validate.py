"""Set predictions beside published measurements."""

from pathlib import Path

from dse.accuracy.validation.refit import refit_constants
from dse.accuracy.validation.study import Validation, run_validation
from dse.files.bundled import data_folder
from dse.files.errors import InputError
from dse.files.output import write_atomically, write_files
from dse.report.accuracy import accuracy_manual, accuracy_report


def validate(*, refit: bool = False) -> Validation:
    """Predict every published build. `refit` first rewrites the fitted constants of a checkout."""
    if not refit:
        return run_validation()
    manual = data_folder("experiments").parent / "docs" / "accuracy.md"
    if not manual.is_file():
        raise InputError(
            "--refit rewrites the files of a source checkout, and this dse is not one. "
            "To fit a platform to your own builds, use dse calibrate."
        )
    refit_constants()
    validation = run_validation()
    write_atomically(manual, accuracy_manual(validation).encode())
    return validation


def save_validation(
    validation: Validation, folder: str | Path, *, force: bool = False
) -> list[Path]:
    """Write the page of predicted-against-measured plots, and return its path."""
    return write_files(Path(folder), {"validation.html": accuracy_report(validation)}, force)
