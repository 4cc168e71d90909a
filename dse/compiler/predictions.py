"""What a model's outputs mean: the likeliest classes, or boxes around objects.

`outputs` is one frame's {layer name: C x H x W}, for at least the graph's outputs.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from dse.files.errors import InputError
from dse.files.text import read_text
from dse.graph import Graph, Op
from dse.graph.detectors.outputs import (
    MAX_DETECTIONS,
    MAX_OVERLAP,
    MIN_SCORE,
    box_decoder,
    suppressed_columns,
)
from dse.graph.detectors.tail import Arrays, origin
from dse.graph.executor.detection import overlaps
from dse.graph.executor.functions import Array
from dse.graph.executor.reductions import softmax

# Left, top, right and bottom, in pixels.
Box: TypeAlias = tuple[float, float, float, float]


class Prediction(NamedTuple):
    """A class and its score, from 0 to 1. A detector's has a box."""

    class_index: int
    score: float
    box: Box | None = None


def model_kind(graph: Graph) -> Literal["classifier", "detector"] | None:
    if box_decoder(graph):
        return "detector"
    return "classifier" if _is_classifier(graph) else None


def predict(
    graph: Graph,
    outputs: Arrays,
    min_score: float = MIN_SCORE,
    max_overlap: float = MAX_OVERLAP,
    max_candidates: int = 0,
) -> list[Prediction]:
    """Return a classifier's five best classes, or a detector's boxes, the best first.

    Only the best `max_candidates` pairs of a box and a class enter suppression; 0 lets all.
    """
    if decode := box_decoder(graph):
        # A model that ends in suppression has applied its own overlap.
        overlap = 1 if suppressed_columns(graph) else max_overlap
        with np.errstate(all="ignore"):
            return _suppress(*decode(outputs), min_score, overlap, max_candidates)
    if not _is_classifier(graph):
        return []
    scores = np.ravel(outputs[graph.outputs[0]]).astype(float)
    if gives_logits(graph):
        scores = softmax(scores[None])[0]
    return [Prediction(int(at), float(scores[at])) for at in np.argsort(-scores, stable=True)[:5]]


def class_count(graph: Graph, outputs: Arrays) -> int:
    """Return how many classes a classifier or a detector scores, with any background."""
    if decode := box_decoder(graph):
        with np.errstate(all="ignore"):
            return int(decode(outputs)[1].shape[1])
    return graph.output_shapes[0].size


def gives_logits(graph: Graph) -> bool:
    """Whether a classifier's scores still need a softmax."""
    return origin(graph, graph.outputs[0]).function not in ("softmax", "sigmoid")


def match_detections(
    expected: Sequence[Prediction], found: Sequence[Prediction], min_overlap: float = 0.5
) -> list[tuple[int, int]]:
    """Return index pairs of boxes of one class that overlap. Each box is in one pair at most."""
    boxes = np.array([each.box for each in found]).reshape(-1, 4)
    classes, pairs = np.array([each.class_index for each in found]), []
    for at in sorted(range(len(expected)), key=lambda at: -expected[at].score) if found else ():
        wanted = expected[at]
        shares = np.where(classes == wanted.class_index, overlaps(np.array(wanted.box), boxes), -1)
        if shares[best := int(shares.argmax())] >= min_overlap:
            pairs.append((at, best))
            classes[best] = -1
    return pairs


def read_labels(path: Path) -> list[str]:
    """Read one class's name from each line."""
    labels = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if not any(labels):
        raise InputError(f"{path}: no labels. Write one class's name on each line.")
    return labels


def _suppress(
    boxes: Array, scores: Array, min_score: float, max_overlap: float, max_candidates: int
) -> list[Prediction]:
    """Greedy non-maximum suppression, for each class apart."""
    rows, classes = np.nonzero((scores >= min_score) & (scores > 0) & _is_finite(boxes))
    order = np.argsort(-scores[rows, classes], stable=True)[: max_candidates or None]
    rows, classes, kept = rows[order], classes[order], list[Prediction]()
    while len(rows) and len(kept) < MAX_DETECTIONS:
        row, index, rows, classes = rows[0], classes[0], rows[1:], classes[1:]
        (left, right), (top, bottom) = np.sort(boxes[row].reshape(2, 2).T).tolist()
        kept.append(Prediction(int(index), float(scores[row, index]), (left, top, right, bottom)))
        stays = classes != index
        stays[~stays] = overlaps(boxes[row], boxes[rows[~stays]]) <= max_overlap
        rows, classes = rows[stays], classes[stays]
    return kept


def _is_finite(boxes: Array) -> Array:
    return np.asarray(np.isfinite(boxes).all(1, keepdims=True))


def _is_classifier(graph: Graph) -> bool:
    """One vector that ends in a softmax, or that a picture was boiled down to."""
    (shape, *others), given = graph.output_shapes, graph.input_shape
    if others or shape.size < 2 or shape.size != max(shape):
        return False
    last = origin(graph, graph.outputs[0])
    if last.function in ("softmax", "log_softmax"):
        return (last.view or (1, last.input_shape.channels))[1] == shape.size
    is_picture = given.channels <= 4 and min(given[1:]) > 1
    is_score = last.op in (Op.DENSE, Op.CONV, Op.BATCH_NORM, Op.AVG_POOL) or (
        last.function == "sigmoid"
    )
    return is_picture and is_score and last.output_shape.pixels == 1
