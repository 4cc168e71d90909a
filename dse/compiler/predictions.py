"""What a model's outputs mean: the likeliest classes, or boxes around objects.

`outputs` is one frame's {layer name: C x H x W}, for at least the graph's outputs.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from dse.files.errors import InputError
from dse.files.text import read_text
from dse.graph import Graph, Layer, Op
from dse.graph.executor import source_index
from dse.graph.executor.detection import DARKNET_HEADS, overlaps
from dse.graph.executor.functions import Array, sigmoid
from dse.graph.executor.reductions import softmax
from dse.graph.graph import remembered
from dse.graph.layer import QUANTIZERS
from dse.graph.terminals import Terminal

# Darknet's and Ultralytics' defaults.
MIN_SCORE, MAX_OVERLAP, MAX_DETECTIONS = 0.25, 0.45, 300

Arrays: TypeAlias = Mapping[str, Array]
# Left, top, right and bottom, in pixels.
Box: TypeAlias = tuple[float, float, float, float]
# From the outputs to N x 4 boxes in the input's pixels, and N x classes scores.
_Decoder: TypeAlias = partial[tuple[Array, Array]]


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
    graph: Graph, outputs: Arrays, min_score: float = MIN_SCORE, max_overlap: float = MAX_OVERLAP
) -> list[Prediction]:
    """Return a classifier's five best classes, or a detector's boxes, the best first."""
    if decode := box_decoder(graph):
        # A model that ends in suppression has applied its own overlap.
        overlap = 1 if _suppressed_columns(graph) else max_overlap
        with np.errstate(all="ignore"):
            return _suppress(*decode(outputs), min_score, overlap)
    if not _is_classifier(graph):
        return []
    scores = np.ravel(outputs[graph.outputs[0]]).astype(float)
    if gives_logits(graph):
        scores = softmax(scores[None])[0]
    return [Prediction(int(at), float(scores[at])) for at in np.argsort(-scores, stable=True)[:5]]


def gives_logits(graph: Graph) -> bool:
    """Whether a classifier's scores still need a softmax."""
    return _origin(graph, graph.outputs[0]).function not in ("softmax", "sigmoid")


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
    boxes: Array, scores: Array, min_score: float, max_overlap: float
) -> list[Prediction]:
    """Greedy non-maximum suppression, for each class apart."""
    rows, classes = np.nonzero((scores >= min_score) & (scores > 0) & _is_finite(boxes))
    order = np.argsort(-scores[rows, classes], stable=True)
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


def _origin(graph: Graph, name: str) -> Layer:
    """Return the layer that computed these values, before any rounding or reordering."""
    layer = graph[name]
    while layer.op in QUANTIZERS or (layer.op is Op.REARRANGE and len(layer.inputs) == 1):
        layer = graph[layer.inputs[0]]
    return layer


def _is_classifier(graph: Graph) -> bool:
    """One vector that ends in a softmax, or that a picture was boiled down to."""
    (shape, *others), given = graph.output_shapes, graph.input_shape
    if others or shape.size < 2 or shape.size != max(shape):
        return False
    last = _origin(graph, graph.outputs[0])
    if last.function in ("softmax", "log_softmax"):
        return (last.view or (1, last.input_shape.channels))[1] == shape.size
    is_picture = given.channels <= 4 and min(given[1:]) > 1
    is_score = last.op in (Op.DENSE, Op.CONV, Op.BATCH_NORM, Op.AVG_POOL) or (
        last.function == "sigmoid"
    )
    return is_picture and is_score and last.output_shape.pixels == 1


@remembered
def box_decoder(graph: Graph) -> _Decoder | None:
    width_and_height = np.tile(graph.input_shape[:0:-1], 2)
    if heads := darknet_heads(graph):
        return partial(decode_darknet, heads, width_and_height[:2])
    if columns := _suppressed_columns(graph):
        return partial(decode_suppressed, columns, width_and_height)
    if is_fastestdet(graph):
        return partial(decode_fastestdet, graph.outputs[0], width_and_height[:2])
    return _yolo_decoder(graph) or _ssd_decoder(graph, width_and_height)


def _corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def _grid_centres(offsets: Array, size: Array) -> Array:
    """Return, in pixels, the points at these offsets from each cell of a rows x columns grid."""
    rows, columns, _ = offsets.shape[-3:]
    cells = np.stack(np.meshgrid(range(columns), range(rows)), -1)
    return np.asarray((cells + offsets) / (columns, rows) * size)


def darknet_heads(graph: Graph) -> list[Layer]:
    """Return the heads among the outputs that have their anchors."""
    layers = (graph[name] for name in graph.outputs)
    return [layer for layer in layers if layer.function in DARKNET_HEADS and layer.parameters]


def decode_darknet(heads: list[Layer], size: Array, outputs: Arrays) -> tuple[Array, Array]:
    boxes, scores = [], []
    for head in heads:
        anchors, (_, rows, columns) = (head.parameters or dict)()["anchor_sizes"], head.output_shape
        values = np.moveaxis(outputs[head.name].reshape(len(anchors), -1, rows, columns), 1, -1)
        certainty = 1
        if head.function == "gaussian_yolo":
            certainty = 1 - values[..., 1:8:2].mean(-1, keepdims=True)
            values = np.delete(values, [1, 3, 5, 7], -1)
        centres = _grid_centres(values[..., :2], size)
        sizes = values[..., 2:4]
        factors = 4 * sizes**2 if head.function == "scaled_yolo" else np.exp(sizes)
        boxes.append(_corners(centres, factors * anchors[:, None, None]).reshape(-1, 4))
        scores.append((values[..., 4:5] * values[..., 5:] * certainty).reshape(len(boxes[-1]), -1))
    classes = max(part.shape[1] for part in scores)
    padded = [np.pad(part, ((0, 0), (0, classes - part.shape[1]))) for part in scores]
    return np.concatenate(boxes), np.concatenate(padded)


@remembered
def _suppressed_columns(graph: Graph) -> tuple[str, ...]:
    """Return the outputs that hold the boxes, classes and scores of TFLite's post-processing."""
    columns = {
        int(source_index(layer, (layer.parameters or dict)()).flat[0]): layer.name
        for layer in map(graph.__getitem__, graph.outputs)
        if layer.op is Op.REARRANGE and graph[layer.inputs[0]].function == "nms"
    }
    return (columns[0], columns[4], columns[5]) if {0, 4, 5} <= set(columns) else ()


def decode_suppressed(names: Sequence[str], size: Array, outputs: Arrays) -> tuple[Array, Array]:
    corners, classes, best = (np.ravel(outputs[name]) for name in names)
    scores = np.zeros((len(best), max(0, round(classes.max())) + 1))
    scores[range(len(best)), np.rint(classes).astype(int).clip(0)] = best
    return corners.reshape(-1, 4)[:, [1, 0, 3, 2]] * size, scores


def is_fastestdet(graph: Graph) -> bool:
    """Its one map joins an objectness, a box and a softmax of the classes."""
    last = _origin(graph, graph.outputs[0])
    if len(graph.outputs) > 1 or last.op is not Op.CONCAT:
        return False
    functions = [_origin(graph, name).function for name in last.inputs]
    channels = [shape.channels for shape in last.input_shapes]
    return functions == ["sigmoid", "", "softmax"] and channels[:2] == [1, 4]


def decode_fastestdet(name: str, size: Array, outputs: Arrays) -> tuple[Array, Array]:
    """The powers that weigh objectness against class are those of FastestDet's utils/tool.py."""
    values = np.moveaxis(outputs[name], 0, -1)
    centres = _grid_centres(np.tanh(values[..., 1:3]), size)
    boxes = _corners(centres, sigmoid(values[..., 3:5]) * size).reshape(-1, 4)
    classes = values[..., 5:]
    best = np.where(classes == classes.max(-1, keepdims=True), classes, 0)
    return boxes, (values[..., :1] ** 0.6 * best**0.4).reshape(len(boxes), -1)


def is_yolo(graph: Graph) -> bool:
    """Whether this is an export of YOLOv5 or a later one."""
    return _yolo_decoder(graph) is not None


def _tables(graph: Graph) -> list[Terminal]:
    """Return the outputs of 1 x A x B values."""
    return [
        x for x in graph.output_terminals if x.layer and (len(x.shape), x.shape[:1]) == (3, (1,))
    ]


@remembered
def _yolo_decoder(graph: Graph) -> _Decoder | None:
    """YOLOv5 to v7 give a row a box, with its objectness; v8 to 11 a column a box, without.

    There is a box, or three, for each cell of maps whose strides are powers of two in a row.
    """
    channels, height, width = graph.input_shape
    cells = [-(-height // 2**n) * -(-width // 2**n) for n in range(2, 8)]
    counts = {sum(cells[first:last]) for last in range(len(cells) + 1) for first in range(last)}
    if channels > 4 or not any(layer.function == "sigmoid" for layer in graph.layers):
        return None
    # A segmenting model's rows end in a factor for each of the masks in another output.
    maps = [x.layer_shape.channels for x in graph.output_terminals if len(x.shape) == 4]
    for table in _tables(graph):
        last, (_, rows, columns) = _origin(graph, table.layer), table.shape
        masks = maps[0] if len(maps) == 1 else 0
        if len(last.inputs) < 2 or last.op not in (Op.CONCAT, Op.REARRANGE):
            continue
        if columns in counts and 4 + masks < rows < columns:
            return partial(decode_yolo, table, False, masks, (width, height))
        if {rows, rows / 3} & counts and columns > 5 + masks:
            return partial(decode_yolo, table, True, masks, (width, height))
    return None


def decode_yolo(
    table: Terminal, has_objectness: bool, masks: int, size: tuple[int, int], outputs: Arrays
) -> tuple[Array, Array]:
    values = table.from_layer(outputs[table.layer])[0]
    values = (values if has_objectness else values.T)[:, : -masks or None]
    # Exports to TFLite give fractions of the input, where the others give pixels.
    unit = np.tile(size, 2) if values[:, :2].max() < 2 else 1
    scores = values[:, 5:] * values[:, 4:5] if has_objectness else values[:, 4:]
    return _corners(values[:, :2], values[:, 2:4]) * unit, scores


def _ssd_decoder(graph: Graph, size: Array) -> _Decoder | None:
    """An SSD with its decoding gives corners as fractions, and a softmax led by the background."""
    tables = _tables(graph)
    shares = [x for x in tables if _origin(graph, x.layer).function == "softmax"]
    boxes = [x for x in tables if x not in shares and x.shape[2] == 4]
    is_decoded = any(layer.function == "exp" for layer in graph.layers)
    if not (is_decoded and len(shares) == len(boxes) == 1):
        return None
    return (
        partial(decode_ssd, boxes[0], shares[0], size)
        if boxes[0].shape[1] == shares[0].shape[1]
        else None
    )


def decode_ssd(
    boxes: Terminal, shares: Terminal, size: Array, outputs: Arrays
) -> tuple[Array, Array]:
    corners, scores = (x.from_layer(outputs[x.layer])[0] for x in (boxes, shares))
    return corners * size, scores * (np.arange(scores.shape[1]) > 0)
