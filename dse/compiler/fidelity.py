"""Judge a design's answers against the float model's, on all the samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dse.compiler.formats import FAR
from dse.compiler.golden import GoldenModel
from dse.compiler.predictions import match_detections, model_kind, predict
from dse.compiler.statistics import LEAST_COUNT, FloatModel, Frame, chunks, finite
from dse.engines import Design
from dse.engines.tiled.hardware import TiledHardware
from dse.files.errors import InfeasibleError
from dse.graph import Graph, Layer, Op, Precision
from dse.graph.detectors.outputs import MIN_SCORE
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array
from dse.graph.layer import QUANTIZERS, WEIGHTED

# A part has lost its meaning if its error is this share of what it has to say.
MOST_ERROR = 0.3
# Where enough answers can be counted, they decide, unless the error is more than this.
MOST_ERROR_WITH_ANSWERS = 0.6
LEAST_ANSWERS, LEAST_KEPT = 5, 2 / 3
# A class is clear if it scores this many times the next, and a box this many times the threshold.
_SURE_RATIO = 1.5
# Scores below this, in both models, say nothing that anyone acts on.
_FAINT_SCORE = 0.05
_SCORES = ("sigmoid", "hard_sigmoid", "softmax")
# A layer's channels are taken to mean different things if their sizes are this far apart.
_UNLIKE = 16
# These give a class number, or a yes or no, which is either right or wrong.
_CLASSES, _COMPARISONS = ("argmax", "argmin"), ("threshold", "greater", "less")
# One small error moves many of the values that come from these.
_CHOICES = ("nms", "select", "top", "argtop", *_CLASSES, *_COMPARISONS)
_MOVERS = (Op.CONCAT, Op.SLICE, Op.REARRANGE)

Metric: TypeAlias = Literal["rms", "share", "none"]


@dataclass(frozen=True)
class PartError:
    """How far one output, or one part of it that has its own meaning, is from the float model's."""

    output: str
    # Empty if the output has only one.
    part: str
    # For "rms", the RMS error over the RMS of the float model's values about their mean. For
    # "share", that of the decisions which differ. With "none", it decides nothing.
    relative_error: float
    max_error: float
    metric: Metric

    @property
    def label(self) -> str:
        return f"output {self.output!a}" + f", part {self.part!a}," * bool(self.part)

    @property
    def summary(self) -> str:
        percent, most = f"{100 * self.relative_error:.3g}%", f"{self.max_error:.2g} at most"
        return {
            "rms": f"{percent} RMS, {most}",
            "share": f"{percent} of the decisions differ",
            "none": f"{most}, not judged: the values are picked, or too few or faint",
        }[self.metric]


class Answers(NamedTuple):
    """How many of the float model's top-1 classes or detections the design gives too."""

    kind: str
    kept: int
    total: int


@dataclass(frozen=True)
class Fidelity:
    """What a design's numbers have done to the model's function."""

    precision: Precision
    # None were given if this is 0.
    samples: int
    random_layers: list[str]
    needs_samples: bool
    parts: list[PartError]
    answers: Answers | None
    # The relative error of each step's result, and how much of that is new, on the worst sample.
    layer_errors: dict[str, tuple[float, float]]

    @property
    def loss(self) -> str:
        """What the design has lost, or nothing. Noise and random weights have nothing to lose."""
        if self.random_layers or not self.samples:
            return ""
        answers = self.answers if self.answers and self.answers.total >= LEAST_ANSWERS else None
        if answers and answers.kept < LEAST_KEPT * answers.total:
            return f"it keeps {answers.kept} of {answers.total} {answers.kind}"
        limit = MOST_ERROR_WITH_ANSWERS if answers else MOST_ERROR
        lost = [x for x in self.parts if x.metric != "none" and x.relative_error > limit]
        worst = max(lost, key=lambda part: part.relative_error, default=None)
        return f"{worst.label} is {worst.relative_error:.0%} off" if worst else ""

    def check(self) -> None:
        """Raise `InfeasibleError` if the design has lost the model's function."""
        if not self.loss:
            return
        layer = max(self.layer_errors, key=lambda name: self.layer_errors[name][1])
        error, added = self.layer_errors[layer]
        wider = "int16" if self.precision is Precision.INT8 else "fp32"
        raise InfeasibleError(
            f"In {self.precision} the design does not compute the model: {self.loss}. The most "
            f"error arises in layer {layer!a}, from {error - added:.1%} to {error:.1%}. Try "
            + f"--set precision={wider}, or " * (self.precision is not Precision.FP32)
            + "--outputs to end the model before that layer."
        )

    def lines(self) -> list[str]:
        lines = [
            f"Weights: RANDOM (seeded) in {len(self.random_layers)} layers that have none."
            if self.random_layers
            else "Weights: the model's own."
        ]
        if self.needs_samples:
            return [
                *lines,
                "Ranges: NONE, so this tests the logic only, and a board gets no weights. "
                "Give real frames with --samples.",
            ]
        frames = f"{self.samples} sample{'s' * (self.samples > 1)}" if self.samples else "noise"
        lines.append(f"Error of {self.precision} against the float model, on {frames}:")
        lines += [f"  {part.label.removesuffix(',')}: {part.summary}" for part in self.parts]
        if self.answers:
            lines.append(
                f"  {self.answers.kept} of {self.answers.total} {self.answers.kind} are kept"
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {
            "answers": self.answers and self.answers._asdict(),
            "layer_errors": {name: error for name, (error, _) in self.layer_errors.items()},
            "keeps_function": not self.loss,
        }


def golden_model(graph: Graph, design: Design, samples: Sequence[Frame]) -> GoldenModel | None:
    """Return None for a design that has none: a filter, or someone else's hardware."""
    return GoldenModel(graph, design, samples) if isinstance(design, TiledHardware) else None


def judge(
    golden: GoldenModel,
    progress: Callable[[float], None] = lambda fraction: None,
    known: Sequence[dict[str, Array]] = (),
) -> Fidelity:
    """`known` holds the design's outputs for the samples, if the caller has them already."""
    floats, graph = golden.floats, golden.graph
    parts = [part for name in graph.outputs for part in _parts(floats, name)]
    found, frame_errors = [], []
    for done, (frame, wanted) in enumerate(zip(floats.samples, floats.outputs, strict=True), 1):
        found.append(known[done - 1] if known else golden(frame))
        frame_errors.append(
            sum(part.add(wanted[part.layer], found[-1][part.layer]) for part in parts)
        )
        progress(done / len(floats.samples))
    names = {terminal.layer: terminal.name for terminal in reversed(graph.output_terminals)}
    return Fidelity(
        golden.precision,
        len(floats.samples) * floats.has_real_samples,
        floats.invented,
        golden.needs_samples,
        [part.error(names.get(part.layer, part.layer)) for part in parts],
        _answers(graph, floats.outputs, found),
        _layer_errors(golden, int(np.argmax(frame_errors))),
    )


class _PartSums:
    """Gathers one part's errors, frame by frame."""

    def __init__(self, layer: str, part: str, places: Array, origin: Layer, metric: Metric) -> None:
        self.layer, self.part, self.places, self.metric = layer, part, places, metric
        self.are_scores = origin.function in (*_SCORES, *_COMPARISONS) or part.endswith(" scores")
        self.count, self.max_error = 0, 0.0
        self.total = self.total_square = self.error_square = 0.0

    def add(self, wanted: Array, found: Array) -> float:
        """Return this frame's squared relative error."""
        wanted, found = (values[self.places].astype(float) for values in (wanted, found))
        is_finite = np.isfinite(wanted)
        wanted, found = wanted[is_finite], np.nan_to_num(found[is_finite], nan=FAR).clip(-FAR, FAR)
        errors = np.abs(found - wanted)
        self.max_error = float(errors.max(initial=self.max_error))
        if self.are_scores:
            matters = np.maximum(wanted, found) > _FAINT_SCORE
            wanted, errors = wanted[matters], errors[matters]
        if self.metric == "share":
            wanted, errors = np.ones_like(wanted), np.rint(errors).clip(max=1)
        square, error_square = wanted @ wanted, errors @ errors
        self.count += len(wanted)
        self.total += wanted.sum()
        self.total_square += square
        self.error_square += error_square
        return float(error_square / (square or 1))

    def error(self, output: str) -> PartError:
        is_share = self.metric == "share"
        relative = self.error_square / (self.count or 1) if is_share else self._relative_rms()
        metric = self.metric if self.count >= (LEAST_ANSWERS if is_share else 1) else "none"
        return PartError(output, self.part, float(relative), self.max_error, metric)

    def _relative_rms(self) -> float:
        """Scores are measured from zero, and other values from their mean."""
        mean_part = 0 if self.are_scores else self.total**2 / (self.count or 1)
        # Values that hardly vary, such as a single one, are judged by a tenth of their size.
        spread = max(self.total_square - mean_part, self.total_square / 100)
        return float(np.sqrt(self.error_square / spread) if spread else self.error_square > 0)


def _parts(floats: FloatModel, output: str) -> Iterator[_PartSums]:
    """Split an output by the layer that made each value, and by what that layer's channels mean."""
    graph = floats.graph
    meanings: list[tuple[str, Layer]] = [("padding", graph[output])]

    @cache
    def numbered(name: str) -> Array:
        layer = graph[name]
        if layer.op in QUANTIZERS:
            return numbered(layer.inputs[0])
        if layer.op in _MOVERS:
            fill = layer if layer.op is not Op.REARRANGE else replace(layer, coefficients=())
            return run_layer(fill, [*map(numbered, layer.inputs)], floats.parameters[name])
        labels, numbers = np.unique(_channel_meanings(floats, layer), return_inverse=True)
        first = len(meanings)
        meanings.extend((f"{name} {label}".strip(), layer) for label in labels)
        return np.broadcast_to(np.float32(first + numbers).reshape(-1, 1, 1), layer.output_shape)

    places = numbered(output)
    present = np.unique(places).astype(int)
    choosing = _after_choices(graph)
    for number in present:
        part, origin = meanings[number]
        metric = _metric(origin, choosing)
        yield _PartSums(output, part * (len(present) > 1), places == number, origin, metric)


def _metric(origin: Layer, choosing: set[str]) -> Metric:
    if origin.name not in choosing:
        return "rms"
    is_top_1 = origin.function == "argtop" and origin.output_shape.size == 1
    decides = is_top_1 or origin.function in (*_CLASSES, *_COMPARISONS)
    return "share" if decides and choosing.isdisjoint(origin.inputs) else "none"


def _channel_meanings(floats: FloatModel, layer: Layer) -> Array:
    channels = np.arange(layer.output_shape.channels)
    if layer.op is Op.DETECT and layer.function in ("yolo", "region"):
        field = channels % (len(channels) // int(layer.coefficients[0]))
        return np.select([field < 2, field < 4], ["centres", "sizes"], "scores")
    if layer.op is Op.DETECT and layer.function == "ssd":
        return np.where(channels < layer.input_shape.channels, "boxes", "scores")
    seen = floats.statistics[layer.name]
    if layer.op not in (*WEIGHTED, Op.BATCH_NORM, Op.ADD) or seen.count < LEAST_COUNT:
        return np.full(len(channels), "")
    # A channel that never changes has no meaning of its own, and goes with the largest.
    peaks = np.where(seen.high > seen.low, seen.peak, seen.peak.max())
    sizes = np.sort(peaks)
    gaps = sizes[1:][sizes[1:] > _UNLIKE * sizes[:-1]]
    if not gaps.size:
        return np.full(len(channels), "")
    groups = np.searchsorted(gaps, peaks, "right")
    _, firsts = np.unique(groups, return_index=True)
    return np.char.mod("channels like %d", firsts[groups])


def _after_choices(graph: Graph) -> set[str]:
    found: set[str] = set()
    for layer in graph.layers:
        follows = layer.op not in WEIGHTED and not found.isdisjoint(layer.inputs)
        if layer.function in _CHOICES or follows:
            found.add(layer.name)
    return found


def _answers(graph: Graph, wanted: Sequence[Frame], found: Sequence[Frame]) -> Answers | None:
    """Count only what the float model is sure of, which a small error should not change."""
    kind, kept, total = model_kind(graph), 0, 0
    for exact, rounded in zip(wanted, found, strict=True) if kind else ():
        theirs, ours = predict(graph, exact), predict(graph, rounded)
        if kind == "classifier":
            is_sure = theirs[0].score >= _SURE_RATIO * theirs[1].score
            total += is_sure
            kept += is_sure and theirs[0].class_index == ours[0].class_index
        else:
            sure = [box for box in theirs if box.score >= _SURE_RATIO * MIN_SCORE]
            total += len(sure)
            kept += len(match_detections(sure, ours))
            # A box that only the design is sure of counts against it too.
            claimed = [box for box in ours if box.score >= _SURE_RATIO * MIN_SCORE]
            total += len(claimed) - len(match_detections(claimed, theirs))
    names = {"classifier": "clear top-1 classes", "detector": "clear detections"}
    return Answers(names[kind], kept, total) if kind else None


def _layer_errors(golden: GoldenModel, sample: int) -> dict[str, tuple[float, float]]:
    frame = golden.floats.samples[sample]
    stored = golden.run(frame)
    steps = {step.target: step for step in golden.lowered.steps}
    errors: dict[str, float] = {}
    by_layer = {}
    for name, wanted in golden.floats.trace(frame):
        layer = golden.graph[name]
        before = max((errors[source] for source in layer.inputs), default=0.0)
        errors[name] = before
        if name in steps or layer.op is Op.INPUT:
            errors[name] = _relative_error(golden.real(name, stored), wanted)
            head = steps[name].layer.name if name in steps else name
            by_layer[head] = errors[name], errors[name] - before
    return by_layer


def _relative_error(found: Array, wanted: Array) -> float:
    """Each channel counts alike, so that a large one cannot hide what happened to the others."""
    errors, sizes = np.zeros((2, len(wanted)))
    for channels in chunks(wanted):
        ours, exact = (
            finite(x[channels]).reshape(-1, x[0].size).astype(float) for x in (found, wanted)
        )
        ours -= exact
        errors[channels], sizes[channels] = (np.einsum("cp,cp->c", x, x) for x in (ours, exact))
    sizes = sizes + np.median(sizes[sizes > 0]) if sizes.any() else sizes + 1
    return float(np.sqrt(np.mean(2 * errors / sizes)))
