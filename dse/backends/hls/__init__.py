"""Write the HLS project of a simulated design."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from dse.predict.results import Result

if TYPE_CHECKING:
    from dse.compiler.fidelity import Fidelity

Tool: TypeAlias = Literal["vitis", "vivado"]

# By engine: a function of (result, tool) that returns the sources, or None if it cannot write them.
EMITTERS: dict[str, str] = {
    "tiled": "dse.backends.hls.project:project_files",
    "winograd": "dse.backends.hls.project:project_files",
    "stream": "dse.backends.hls.stream.project:project_files",
}
_SIZES_ALONE = "dse.backends.hls.sizes:project_files"


@dataclass(frozen=True)
class Project:
    """The files that were written for a design, and its predicted figures."""

    result: Result
    paths: list[Path]
    # How its answers compare with the float model's, if samples were given.
    fidelity: "Fidelity | None" = None

    @property
    def has_kernel(self) -> bool:
        """False if the files are pragmas and sizes alone."""
        return any(path.name == "Makefile" for path in self.paths)

    def to_dict(self) -> dict[str, Any]:
        files = [str(path) for path in self.paths]
        judged = {"fidelity": self.fidelity.to_dict()} if self.fidelity else {}
        return {**self.result.to_dict(), **judged, "has_kernel": self.has_kernel, "files": files}


def project_files(result: Result, *, tool: Tool = "vitis") -> dict[str, str | bytes]:
    """Return the project's sources by relative path: a kernel, or else pragmas and sizes alone."""
    emitter = resolve_name(EMITTERS.get(result.design.engine, _SIZES_ALONE))
    return dict(emitter(result, tool) or resolve_name(_SIZES_ALONE)(result, tool))
