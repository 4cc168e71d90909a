"""Run a model on arrays or pictures: in its own arithmetic, or as a design computes it."""

import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dse.compiler.fidelity import Fidelity, judge
from dse.compiler.golden import GoldenModel
from dse.compiler.predictions import (
    Prediction,
    class_count,
    model_kind,
    predict,
    read_labels,
)
from dse.compiler.preparation import Preparation
from dse.compiler.samples import MAX_FRAME_VALUES, Frames, FrameSource, read_frames, read_samples
from dse.compiler.statistics import Frame, lacks_parameters
from dse.engines import Design
from dse.engines.design_files import load_design
from dse.engines.hls.engine import TiledDesign
from dse.engines.stream.engine import StreamDesign, fallback_notes
from dse.engines.stream.fidelity import faithful_filter, run_filter
from dse.engines.stream.filter import Filter
from dse.engines.tiled.hardware import TiledHardware
from dse.files.errors import InfeasibleError, InputError
from dse.files.output import write_file
from dse.graph import Graph, Precision, Shape, Terminal
from dse.graph.detectors.outputs import MAX_OVERLAP, MIN_SCORE, decoding_notes
from dse.graph.executor import run_graph
from dse.graph.executor.functions import Array
from dse.importers import load_model
from dse.importers.cutting import Outputs, cut, parse_outputs
from dse.predict.inputs import (
    Changes,
    DesignSource,
    ModelSource,
    PlatformSource,
    Progress,
    load_target,
)

if TYPE_CHECKING:
    from PIL.Image import Image


class _Arithmetic(NamedTuple):
    # From one frame to the real C x H x W of each of the graph's outputs.
    compute: Callable[[Frame], dict[str, Array]]
    precision: str
    description: str


@dataclass(frozen=True)
class Inference:
    """What a model made of some frames."""

    graph: Graph
    # By the file's names, in its order, shapes and axis order.
    outputs: dict[str, Array]
    precision: str
    # The arithmetic, in a few words.
    arithmetic: str
    # How near a quantised run stays to the float model, on the samples.
    fidelity: Fidelity | None
    frames: Frames
    # "classifier", "detector" or None.
    kind: str | None
    # For each frame, the best first. A box is in its picture's pixels, or else in the input's.
    predictions: list[list[Prediction]]
    labels: Sequence[str] = ()
    # What a reader of these results must know.
    notes: Sequence[str] = ()
    # For each frame, the C x H x W of the first output that is a picture, if nothing is predicted.
    output_maps: Sequence[Array] = field(default=(), repr=False)

    def label(self, prediction: Prediction) -> str:
        index = prediction.class_index
        return self.labels[index] if index < len(self.labels) else f"class {index}"

    @property
    def frame_names(self) -> list[str]:
        sources: Sequence[object] = self.frames.pictures or [None] * len(self.frames)
        return [str(x) if isinstance(x, Path) else f"frame {at}" for at, x in enumerate(sources)]

    def save(self, path: str | Path, force: bool = False) -> Path:
        """Write the outputs as a .npz file. One that dse did not write is kept, unless `force`."""
        # numpy.savez would take some names, such as "file", for its own arguments.
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for name, values in self.outputs.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                    np.save(entry, values)
        return self._write(Path(path), data.getvalue(), force)

    def draw(self, place: str | Path, force: bool = False) -> list[Path]:
        """Write each picture with its predictions, or each output that is itself a picture.

        `place` is a folder, which gets PNG files, or for one picture a file.
        """
        from dse.compiler.pictures import PICTURE_SUFFIXES, encoded

        pictures, place = self.frames.pictures, Path(place)
        if not (pictures and (self.kind or self.output_maps)):
            raise InputError(
                "--draw needs pictures, and a model that gives classes, boxes or a map of one or "
                "three channels. Leave it out, and save the outputs with --out."
            )
        stems = [Path(name).stem for name in self.frame_names]
        if len({stem.lower() for stem in stems}) < len(stems):
            stems = [f"{at}-{stem}" for at, stem in enumerate(stems)]
        is_file = place.suffix.lower() in PICTURE_SUFFIXES
        if is_file and len(pictures) > 1:
            raise InputError(f"{place}: for several pictures, give --draw a folder.")
        paths = [place] if is_file else [place / f"{stem}.png" for stem in stems]
        for path, drawing in zip(paths, self._drawings(), strict=True):
            self._write(path, encoded(drawing, path.suffix), force)
        return paths

    def _drawings(self) -> Iterator["Image"]:
        from dse.compiler.pictures import drawn, open_picture, output_picture

        assert self.frames.preparer
        yield from (output_picture(values, self.frames.preparer) for values in self.output_maps)
        for picture, found in zip(self.frames.pictures, self.predictions, strict=False):
            marks = ((f"{self.label(x)}: {x.score:.0%}", x.class_index, x.box) for x in found)
            yield drawn(open_picture(picture), marks)

    def _write(self, path: Path, data: bytes, force: bool) -> Path:
        if path.resolve() in self.frames.paths:
            raise InputError(f"{path}: this is an input, so it was not replaced. Choose another.")
        return write_file(path, data, force)

    def to_dict(self) -> dict[str, Any]:
        preparer = self.frames.preparer
        return {
            "model": self.graph.name,
            "precision": self.precision,
            "arithmetic": self.arithmetic,
            "fidelity": self.fidelity and self.fidelity.to_dict(),
            "frames": len(self.frames),
            "preparation": preparer and asdict(preparer),
            "outputs": [{"name": name, "shape": x.shape} for name, x in self.outputs.items()],
            "kind": self.kind,
            "notes": list(self.notes),
            "predictions": [
                {"frame": name, "found": [x._asdict() | {"label": self.label(x)} for x in found]}
                for name, found in zip(self.frame_names, self.predictions, strict=False)
            ],
        }


def run(
    model: ModelSource,
    input: FrameSource,
    *,
    precision: str | None = None,
    samples: FrameSource | None = None,
    platform: PlatformSource | None = None,
    design: DesignSource | None = None,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
    preparation: Preparation | None = None,
    labels: str | Path | Sequence[str] | None = None,
    min_score: float | None = None,
    max_overlap: float = MAX_OVERLAP,
    max_candidates: int | None = None,
    progress: Progress = lambda fraction: None,
) -> Inference:
    """Return the model's outputs for paths, arrays, arrays by input name or Pillow images.

    `precision` is "float", "int16" or "int8"; by default the design's, or what `explore` takes.
    `samples` set a quantised run's ranges, and default to the input. `min_score` and
    `max_candidates` default to the design's, or else to 0.25 and to no limit.
    """
    changes = dict(changes or {}) | ({"precision": precision} if precision else {})
    graph, chosen, wanted = _target(model, platform, design, changes, input_shape, outputs)
    _check_is_trained(graph)
    names = read_labels(Path(labels)) if isinstance(labels, str | Path) else labels or ()
    frames = read_frames(input, graph, preparation)
    if len(frames) * sum(shape.size for shape in graph.output_shapes) > MAX_FRAME_VALUES:
        raise InputError(
            f"the outputs of {len(frames):,} frames are over the limit of {MAX_FRAME_VALUES:,} "
            "values. Give fewer frames."
        )
    calibration = frames if samples is None else read_samples(samples, graph, preparation)
    # A quantised run first calibrates on the samples, and at the end is judged on them.
    calibrated = 0 if wanted is Precision.FP32 else len(calibration)
    counts = calibrated, len(frames), 0 if samples is None else calibrated
    calibrating, running, judging = _stages(progress, counts)
    compute, shown, description = _arithmetic(
        graph, chosen, wanted, calibration, len(frames), calibrating
    )
    results = []
    for frame in frames:
        results.append(compute(frame))
        running(len(results) / len(frames))
    fidelity, notes = None, decoding_notes(graph)
    if isinstance(compute, GoldenModel):
        if chosen is None:
            notes += fallback_notes(graph, wanted)
        elif samples is None and compute.calibrated:
            notes.append(
                "The ranges come from this input. For a project's own numbers, give --samples its "
                "samples.npz."
            )
        fidelity = judge(compute, judging, known=results if samples is None else ())
        fidelity.check()
    progress(1)
    arrays = {x.name: _joined(x, results, frames.is_stacked) for x in graph.output_terminals}
    kind = model_kind(graph)
    min_score, max_candidates = _thresholds(graph, chosen, min_score, max_candidates)
    limits = min_score, max_overlap, max_candidates
    found = [predict(graph, result, *limits) for result in results] if kind else []
    placed = list(_on_pictures(found, frames)) if frames.preparer and kind == "detector" else found
    if names and kind and len(names) < (classes := class_count(graph, results[0])):
        notes.append(
            f"The model has {classes:,} classes, but the labels name {len(names):,}, so they may "
            "be out of step. If class 0 is the background, give it a line too."
        )
    maps = [] if kind else _output_maps(graph, results)
    return Inference(
        graph, arrays, shown, description, fidelity, frames, kind, placed, names, notes, maps
    )


def _output_maps(graph: Graph, results: list[dict[str, Array]]) -> list[Array]:
    for name, (channels, *sides) in zip(graph.outputs, graph.output_shapes, strict=True):
        if channels in (1, 3) and min(sides) > 1:
            return [result[name] for result in results]
    return []


def _stages(progress: Progress, counts: Sequence[int]) -> list[Progress]:
    """Share one progress bar among stages that take these numbers of frames."""

    def report(stage: int, fraction: float) -> None:
        progress((sum(counts[:stage]) + fraction * counts[stage]) / sum(counts))

    return [partial(report, stage) for stage in range(len(counts))]


def _target(
    model: ModelSource,
    platform: PlatformSource | None,
    design: DesignSource | None,
    changes: dict[str, Any],
    input_shape: Shape | str | None,
    outputs: Outputs,
) -> tuple[Graph, Design | None, Precision]:
    """Return the graph, the design if there is one, and the precision. FP32 stands for float."""
    if (platform is None) != (design is None):
        raise InputError("to run as a design computes, give both --platform and --design.")
    asked = str(changes.pop("precision", "")).lower()
    if asked not in ("", "float", *Precision):
        raise InputError(f"precision cannot be '{asked}'. Use float, int16 or int8.")
    precision = Precision(asked.replace("float", "fp32")) if asked else None
    if platform is None or design is None:
        if changes:
            raise InputError(f"--set {next(iter(changes))} needs a design. Give -p and -d too.")
        graph = (
            cut(model, parse_outputs(outputs))
            if isinstance(model, Graph)
            else load_model(model, input_shape, outputs)
        )
        return graph, None, precision or graph.precision or Precision.INT16
    graph, _, keys = load_target(model, platform, changes, input_shape, outputs)
    is_quantized = precision not in (None, Precision.FP32)
    chosen = load_design(design, keys | ({"precision": precision} if is_quantized else {}))
    return graph, chosen, precision or chosen.precision


def _thresholds(
    graph: Graph, design: Design | None, min_score: float | None, max_candidates: int | None
) -> tuple[float, int]:
    """What is not given is what the design's driver would take."""
    if max_candidates is not None and max_candidates < 0:
        raise InputError(f"max_candidates cannot be {max_candidates}. Give 0 for no limit.")
    score, most = MIN_SCORE, 0
    if isinstance(design, TiledHardware):
        score, most = design.min_score, design.max_candidates * design.screens(graph)
    return (
        score if min_score is None else min_score,
        most if max_candidates is None else max_candidates,
    )


def _check_is_trained(graph: Graph) -> None:
    bare = [x.name for x in graph.layers if lacks_parameters(x)]
    if bare:
        others = f" and {len(bare) - 1} more" * (len(bare) > 1)
        raise InputError(
            f"{graph.name} has no trained weights for layer {bare[0]!r}{others}, so it can be "
            "costed but not run. Give a file that holds them, or put its weights file beside it."
        )


def _arithmetic(
    graph: Graph,
    design: Design | None,
    precision: Precision,
    samples: Frames,
    frame_count: int,
    progress: Progress,
) -> _Arithmetic:
    if precision is Precision.FP32:
        # One frame needs only one layer's weights at a time.
        kept = {x.name: x.parameters() for x in graph.layers if x.parameters and frame_count > 1}
        compute = partial(run_graph, graph, parameters=kept, keep=set(graph.outputs))
        return _Arithmetic(compute, "float", "the file's own arithmetic")
    is_filter = (
        StreamDesign.keeps_function(graph, precision)
        if design is None
        else isinstance(design, StreamDesign)
    )
    if is_filter:
        compute = partial(_filter_frame, faithful_filter(graph, precision), precision)
        return _Arithmetic(compute, precision, "the stream engine's whole numbers")
    return _quantized(graph, design, precision, samples, progress)


def _quantized(
    graph: Graph, design: Design | None, precision: Precision, samples: Frames, progress: Progress
) -> _Arithmetic:
    hardware = design or TiledDesign(precision=precision, clock_mhz=100, tn=16, tm=16)
    if hardware.is_vendor_core or not isinstance(hardware, TiledHardware):
        raise InfeasibleError(
            f"dse knows the timing of this design ({hardware.summary}), but not its arithmetic. "
            "Leave out -p and -d to compute as dse's own tiled engine does."
        )
    golden = GoldenModel(graph, hardware, samples, progress)
    how = f"bit for bit as {hardware.summary}" if design else "as the tiled engine computes"
    return _Arithmetic(golden, precision, how)


def _filter_frame(stages: Filter, precision: Precision, frame: Frame) -> dict[str, Array]:
    white = 2**precision.bits - 1
    if any((x != np.rint(x).clip(0, white)).any() for x in frame.values()):
        raise InputError(
            f"the stream engine takes whole pixels from 0 to {white:,}, and the input has other "
            "values. Give such pixels (for pictures, --normalize pixels), or use --precision float."
        )
    maps = run_filter(stages, frame)
    return {x.layer.name: maps[x.layer.name] / x.recipe.gain for x in stages.outputs} | dict(frame)


def _joined(terminal: Terminal, results: list[dict[str, Array]], is_stacked: bool) -> Array:
    """Frames lie along the output's batch axis, or along a new one if the input's did."""
    parts = [terminal.from_layer(result.get(terminal.layer)) for result in results]
    if terminal.batch_axis is not None and not is_stacked:
        return np.concatenate(parts, terminal.batch_axis, dtype=np.float32)
    is_alone = not is_stacked and (len(parts) == 1 or not terminal.layer)
    return np.array(parts[0] if is_alone else parts, np.float32, order="C")


def _on_pictures(found: list[list[Prediction]], frames: Frames) -> Iterator[list[Prediction]]:
    assert frames.preparer
    for predictions, size in zip(found, frames.picture_sizes, strict=True):
        yield [
            x._replace(box=x.box and frames.preparer.to_picture(x.box, size)) for x in predictions
        ]
