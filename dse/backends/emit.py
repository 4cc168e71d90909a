"""Write one design's HLS or RTL project."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dse.backends.hls import Project, Tool, project_files
from dse.compiler.samples import SAMPLES_NAME, FrameSource, frames_archive, read_samples
from dse.compiler.statistics import Frame
from dse.files.errors import InputError
from dse.files.output import write_files
from dse.graph import Shape
from dse.importers.cutting import Outputs
from dse.predict.evaluate import simulate
from dse.predict.inputs import Changes, DesignSource, ModelSource, PlatformSource

if TYPE_CHECKING:
    from dse.compiler.preparation import Preparation


def emit(
    model: ModelSource,
    platform: PlatformSource,
    design: DesignSource,
    out: str | Path,
    *,
    tool: Tool = "vitis",
    samples: FrameSource | None = None,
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
    golden = fidelity = None
    frames: Sequence[Frame] = ()
    files = {} if result.is_rtl else project_files(result, tool=tool)
    if samples is not None:
        if "project.json" not in files and not result.is_rtl:
            raise InputError("this project has no weights to quantise. Leave out --samples.")
        from dse.backends.board.project import preparer_file
        from dse.compiler.fidelity import golden_model, judge

        frames = read_samples(samples, result.graph, preparation)
        if golden := golden_model(result.graph, result.design, frames):
            fidelity = judge(golden)
            fidelity.check()
        files[SAMPLES_NAME] = frames_archive(frames, result.graph)
        files |= preparer_file(frames)
    if result.is_rtl:
        from dse.backends.rtl import project

        files |= project.project_files(result, frames, golden=golden)
    return Project(result, write_files(Path(out), files, force, inputs=[design]), fidelity)
