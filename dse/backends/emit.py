"""Write one design's HLS project."""

from pathlib import Path

from dse.backends.hls import Project, Tool, project_files
from dse.compiler.samples import SAMPLES_NAME, frames_archive, read_frames
from dse.files.errors import InputError
from dse.files.output import write_files
from dse.graph import Shape
from dse.importers.cutting import Outputs
from dse.predict.evaluate import simulate
from dse.predict.inputs import Changes, DesignSource, ModelSource, PlatformSource


def emit(
    model: ModelSource,
    platform: PlatformSource,
    design: DesignSource,
    out: str | Path,
    *,
    tool: Tool = "vitis",
    samples: str | Path | None = None,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
    force: bool = False,
) -> Project:
    """Write the sources into `out`. A file that was edited is replaced only with `force`.

    `samples` is a NumPy file of N x C x H x W inputs, which set each layer's number format.
    """
    result = simulate(
        model, platform, design, changes=changes, input_shape=input_shape, outputs=outputs
    )
    files = project_files(result, tool=tool)
    if samples and "project.json" not in files:
        raise InputError(
            f"{samples}: this project has no weights to quantise. Leave out --samples."
        )
    if samples:
        files[SAMPLES_NAME] = frames_archive(read_frames(samples, result.graph), result.graph)
    return Project(result, write_files(Path(out), files, force, inputs=[design]))
