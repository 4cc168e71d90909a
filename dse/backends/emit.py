"""Write one design's HLS or RTL project."""

from collections.abc import Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.backends.hls import Project, Tool, project_files
from dse.files.errors import InputError
from dse.files.output import write_files
from dse.graph import Shape
from dse.importers.cutting import Outputs
from dse.predict.evaluate import simulate
from dse.predict.inputs import Changes, DesignSource, ModelSource, PlatformSource
from dse.predict.results import Result

if TYPE_CHECKING:
    from dse.compiler.golden import GoldenModel
    from dse.compiler.preparation import Preparation
    from dse.compiler.statistics import Frame


def emit(
    model: ModelSource,
    platform: PlatformSource,
    design: DesignSource,
    out: str | Path,
    *,
    tool: Tool = "vitis",
    samples: Any = None,
    preparation: "Preparation | None" = None,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
    force: bool = False,
) -> Project:
    """Write the sources into `out`. A file that was edited is replaced only with `force`.

    `samples` are real frames, as `run` takes them, which set the number formats. A design that
    loses the model's function on them raises `InfeasibleError`, and nothing is written.
    """
    result = simulate(
        model, platform, design, changes=changes, input_shape=input_shape, outputs=outputs
    )
    if result.design.is_vendor_core:
        raise InputError(
            f"dse only predicts {result.design.summary}, which comes with the vendor's tools. "
            "For a design that it can write, run dse explore."
        )
    if not result.platform.chip.lut:
        raise InputError(
            f"{result.platform.name} has no FPGA fabric, so there is nothing to write."
        )
    golden = fidelity = None
    frames: Sequence[Frame] = ()
    if samples is not None or preparation:
        from dse.compiler.samples import project_samples

        frames = project_samples(samples, result.graph, preparation)
    if frames:
        from dse.compiler.fidelity import golden_model, judge

        if golden := golden_model(result.graph, result.design, frames):
            fidelity = judge(golden)
            fidelity.check()
    files = project_sources(result, frames, golden, tool)
    if frames and not has_weights(result, files):
        raise InputError("this project has no weights to quantise. Leave out --samples.")
    return Project(result, write_files(Path(out), files, force, inputs=[design]), fidelity)


def project_sources(
    result: Result,
    samples: "Sequence[Frame]" = (),
    golden: "GoldenModel | None" = None,
    tool: Tool = "vitis",
) -> dict[str, str | bytes]:
    """Return the project of the design's flow, with a copy of the samples if it has use for them.

    `golden` is the design's model for these samples, if the caller has it already.
    """
    if result.is_rtl:
        from dse.backends.rtl import project

        files = project.project_files(result, samples, golden=golden)
    else:
        files = project_files(result, tool=tool)
    if has_weights(result, files):
        from dse.backends.board.project import preparer_file
        from dse.compiler.samples import SAMPLES_NAME, frames_archive

        # With no frames, they may still say how to prepare a picture.
        files |= preparer_file(samples)
        if samples:
            files[SAMPLES_NAME] = frames_archive(samples, result.graph)
    elif not samples and getattr(samples, "preparer", None):
        raise InputError("this project has no driver for pictures. Leave out the picture options.")
    return files


def has_weights(result: Result, files: Container[str]) -> bool:
    """A filter's project has none, nor has one that is pragmas and sizes alone."""
    return result.is_rtl or "project.json" in files
