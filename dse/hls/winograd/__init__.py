"""The Winograd kernel: the tiled kernel's project, with templates that extend its own."""

from dse.hls import Tool
from dse.hls.tiled import sources
from dse.hls.winograd.accelerator import WinogradAccelerator
from dse.results import Result


def project_files(result: Result, tool: Tool) -> dict[str, str | bytes] | None:
    return sources.project_files(result, tool, WinogradAccelerator)
