"""What an emitted kernel expects of AMD's HLS tools, and the files that run and check them."""

from collections.abc import Mapping, Sequence
from typing import Literal

from dse.backends.hls import Tool
from dse.backends.snapshot import python_files
from dse.backends.text import render
from dse.files.settings import Settings
from dse.hardware import Chip, Hls
from dse.hardware.platform import Shell
from dse.predict.results import Result

EXPECTATIONS_NAME = "synthesis.json"


class Burst(Settings):
    """A labelled loop whose accesses to an `m_axi` port must form a burst."""

    loop: str
    direction: Literal["read", "write"]
    # Vitis HLS names the bundle in its log, and Vivado HLS the top function's argument.
    bundle: str
    argument: str


class Expectations(Settings):
    """The IIs are not listed: a report gives each loop's target beside what was achieved."""

    top: str
    # The Tcl that synthesises, and its solution folder, from the project's folder.
    script: str
    solution: str
    clock_mhz: float
    bursts: tuple[Burst, ...]
    # The bits of each array that becomes memory, with all its banks, by its name in the source.
    array_bits: dict[str, int]
    # Functions that several calls must share.
    single_instances: tuple[str, ...]
    # The top of the prediction's range.
    most_dsp: float = 0
    most_lut: float = 0
    chip: Chip
    shell: Shell
    hls: Hls


def synthesis_files(
    result: Result,
    tool: Tool,
    *,
    top: str,
    script: str,
    solution: str,
    bursts: Sequence[Burst],
    array_bits: Mapping[str, int],
    bench: Sequence[str],
    single_instances: Sequence[str] = (),
    flow_target: str = "vivado",
    bench_arguments: Sequence[str] = (),
) -> dict[str, str]:
    """Return the files behind the targets of `synthesis.mk`, a template that a Makefile includes.

    `script` is the Tcl that synthesises `top` into `solution`. `bench` holds the test bench's
    sources, and `bench_arguments` the paths that it takes. All paths start at the project's folder.
    """
    board, ranges = result.platform, result.error_range
    expectations = Expectations(
        top=top,
        script=script,
        solution=solution,
        clock_mhz=result.design.clock_mhz,
        bursts=bursts,
        array_bits=array_bits,
        single_instances=single_instances,
        **{f"most_{name}": ranges[name].high for name in ("dsp", "lut") if name in ranges},
        chip=board.chip,
        shell=board.shell,
        hls=board.hls,
    )
    project, _, solution_name = solution.rpartition("/")
    values = {
        "tool": tool,
        "project": project,
        "solution_name": solution_name,
        "flow_target": flow_target,
        "bench": bench,
        "bench_arguments": bench_arguments,
    }
    return {
        EXPECTATIONS_NAME: expectations.model_dump_json(indent=1) + "\n",
        **python_files(),
        "cosim.tcl": render("cosim.tcl", **values),
    }
