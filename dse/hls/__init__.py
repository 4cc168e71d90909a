"""Write the HLS project of a simulated design."""

from pkgutil import resolve_name
from typing import Literal, TypeAlias

from dse.results import Result

Tool: TypeAlias = Literal["vitis", "vivado"]

# By engine: a function of (result, tool) that returns the sources, or None if it cannot write them.
EMITTERS: dict[str, str] = {
    "stream": "dse.hls.stream:project_files",
}
_SIZES_ALONE = "dse.hls.sizes:project_files"


def project_files(result: Result, *, tool: Tool = "vitis") -> dict[str, str]:
    """Return the project's sources by relative path: a kernel, or else pragmas and sizes alone."""
    emitter = resolve_name(EMITTERS.get(result.design.engine, _SIZES_ALONE))
    files: dict[str, str] = emitter(result, tool) or resolve_name(_SIZES_ALONE)(result, tool)
    return files
