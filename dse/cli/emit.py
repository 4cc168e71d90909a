"""`dse emit`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import dse
from dse.cli import options
from dse.cli.printing import console, print_files, print_json


def emit(
    model: options.Model,
    platform: options.Platform,
    design: options.Design,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    tool: Annotated[
        Literal["vitis", "vivado"], Option(help="Vitis HLS, or Vivado HLS up to 2020.1.")
    ] = "vitis",
    samples: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .npy of N x C x H x W inputs, to set the number formats."),
    ] = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Write the HLS project of one design."""
    project = dse.emit(
        model,
        platform,
        design,
        out,
        tool=tool,
        samples=samples,
        changes=options.changes(assignments),
        input_shape=input_shape,
        outputs=outputs,
        force=force,
    )
    if json:
        print_json(project.to_dict())
        return
    from dse.cli.summary import print_summary

    print_summary(project.result)
    print_files(out, project.paths)
    console().print(
        f"Check it with: make -C {shlex.quote(str(out))} csim"
        if project.has_kernel
        else "These are pragmas and sizes alone: dse has no kernel for this design on this board.",
        soft_wrap=True,
    )
