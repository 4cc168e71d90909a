"""Vendor reports, each recognised by its content."""

from pathlib import Path

from dse.accuracy.reports import (
    cosim,
    csynth,
    csynth_summary,
    csynth_xml,
    export,
    power,
    quartus,
    utilization,
)
from dse.accuracy.reports.report import Reader, Report, Stage
from dse.files.errors import InputError
from dse.files.text import read_text

READERS: tuple[Reader, ...] = (
    csynth_xml,
    csynth,
    csynth_summary,
    cosim,
    export,
    utilization,
    power,
    quartus,
)
MAX_REPORT_BYTES = 32 * 2**20


def recognise(path: Path) -> Report | None:
    """Return what a report says, or None if the file is no report of a known kind."""
    text = read_text(path, MAX_REPORT_BYTES)
    reader = next((reader for reader in READERS if reader.SIGNATURE.search(text)), None)
    if not reader:
        return None
    try:
        return Report(path, reader.KIND, *reader.read(text))
    except ValueError as error:
        raise InputError(
            f"{path}: {reader.KIND} report, but {error}. Give the whole file, as the tool wrote it."
        ) from error


def read_report(path: str | Path) -> Report:
    """Return what a vendor's report says."""
    if report := recognise(Path(path)):
        return report
    kinds = ", ".join(dict.fromkeys(reader.KIND for reader in READERS))
    raise InputError(f"{path}: not a report that dse reads. Give one of these: {kinds}.")


__all__ = ["Report", "Stage", "read_report", "recognise"]
