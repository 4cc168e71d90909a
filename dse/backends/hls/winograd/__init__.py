"""The Winograd kernel: the tiled kernel's project, with templates that extend its own."""

from dse.backends.hls import Tool
from dse.backends.hls.tiled import sources
from dse.backends.hls.winograd.accelerator import WinogradAccelerator
from dse.predict.results import Result


def project_files(result: Result, tool: Tool) -> dict[str, str | bytes] | None:
    return sources.project_files(result, tool, WinogradAccelerator)
