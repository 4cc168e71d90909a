"""Recognise a detector by its outputs, and decode every box in them.

`outputs` is one frame's {layer name: C x H x W}, for at least the graph's outputs.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from dse.graph import Graph, Layer, Op
from dse.graph.detectors.tail import Arrays, Tail, origin
from dse.graph.executor import source_index
from dse.graph.executor.detection import DARKNET_HEADS
from dse.graph.executor.functions import Array, sigmoid
from dse.graph.graph import remembered
from dse.graph.terminals import Terminal

# Darknet's and Ultralytics' defaults.
MIN_SCORE, MAX_OVERLAP, MAX_DETECTIONS = 0.25, 0.45, 300

# Raw values far out on both sides, of which only a score makes something between 0 and 1.
_EXTREMES = np.array([-40, 40, -40], np.float32)

# From the outputs to N x 4 boxes in the input's pixels, and N x classes scores.
Decoder: TypeAlias = partial[tuple[Array, Array]]


@remembered
def box_decoder(graph: Graph) -> Decoder | None:
    width_and_height = np.tile(graph.input_shape[:0:-1], 2)
    if heads := darknet_heads(graph):
        return partial(decode_darknet, heads, width_and_height[:2])
    if columns := suppressed_columns(graph):
        return partial(decode_suppressed, columns, width_and_height)
    if is_fastestdet(graph):
        return partial(decode_fastestdet, graph.outputs[0], width_and_height[:2])
    if table := _yolo_table(graph):
        return _yolo_decoder(graph, *table)
    return _yolov10_decoder(graph) or _ssd_decoder(graph, width_and_height)


def decoding_notes(graph: Graph) -> list[str]:
    """Say what a YOLO's table holds that is not decoded."""
    decoder = box_decoder(graph)
    if decoder is None and (table := _yolo_table(graph)):
        return [
            f"The output '{table[0].name}' is shaped like a YOLO's table, but its boxes are not "
            "decoded: they have an angle, or their scores do not directly follow them."
        ]
    if decoder and decoder.func is decode_yolo and (extras := decoder.args[2]):
        return [
            f"The last {extras} values of each box in '{decoder.args[0].name}' are not scores. "
            "Such key points or mask coefficients are in the output, but are not decoded."
        ]
    return []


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
        anchors, (_, rows, columns) = head.load_parameters()["anchor_sizes"], head.output_shape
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
def suppressed_columns(graph: Graph) -> tuple[str, ...]:
    """Return the outputs that hold the boxes, classes and scores of TFLite's post-processing."""
    columns = {
        int(source_index(layer, layer.load_parameters()).flat[0]): layer.name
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
    last = origin(graph, graph.outputs[0])
    if len(graph.outputs) > 1 or last.op is not Op.CONCAT:
        return False
    functions = [origin(graph, name).function for name in last.inputs]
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
    return bool(_yolo_table(graph) or _yolov10_decoder(graph))


def _tables(graph: Graph) -> list[Terminal]:
    """Return the outputs of 1 x A x B values."""
    return [
        x for x in graph.output_terminals if x.layer and (len(x.shape), x.shape[:1]) == (3, (1,))
    ]


def _cell_counts(graph: Graph) -> set[int]:
    """Return how many cells a YOLO can have, in maps whose strides are powers of two in a row."""
    channels, height, width = graph.input_shape
    if channels > 4 or not any(layer.function == "sigmoid" for layer in graph.layers):
        return set()
    cells = [-(-height // 2**n) * -(-width // 2**n) for n in range(2, 8)]
    return {sum(cells[first:last]) for last in range(len(cells) + 1) for first in range(last)}


@remembered
def _yolo_table(graph: Graph) -> tuple[Terminal, bool] | None:
    """Return the output that has a box, or three, for each cell, and whether it has an objectness.

    YOLOv5 to v7 give a row a box, with its objectness; v8 to 11 a column a box, without.
    """
    counts = _cell_counts(graph)
    for table in _tables(graph):
        last, (_, rows, columns) = origin(graph, table.layer), table.shape
        if last.function == "add" and len(last.inputs) == 1:  # YOLOv6 joins a column of ones.
            last = origin(graph, last.inputs[0])
        if len(last.inputs) < 2 or last.op not in (Op.CONCAT, Op.REARRANGE):
            continue
        if columns in counts and 4 < rows < columns:
            return table, False
        if {rows, rows / 3} & counts and columns > 5:
            return table, True
    return None


def _yolo_decoder(graph: Graph, table: Terminal, has_objectness: bool) -> Decoder | None:
    scores, extras = _scores_and_extras(table, Tail.of(graph, [table]), has_objectness)
    # One value after the scores is an oriented box's angle, without which the box would be wrong.
    if scores <= has_objectness or extras == 1:
        return None
    return partial(decode_yolo, table, has_objectness, extras, graph.input_shape[:0:-1])


@remembered
def _scores_and_extras(table: Terminal, tail: Tail, has_objectness: bool) -> tuple[int, int]:
    """Return how many scores follow each box, and how many values, such as key points, follow them.

    Exporters join these parts in many ways, so they are told apart by the values that they take.
    """
    maps = {x.name: np.resize(_EXTREMES, x.output_shape) for x in tail.sources}
    values = table.from_layer(tail.run(maps)[table.layer])[0]
    after_box = (values if has_objectness else values.T)[:, 4:]
    is_score = (after_box.min(0) > -1e-3) & (after_box.max(0) < 1 + 1e-3)
    scores = int(is_score.cumprod().sum())
    return scores, len(is_score) - scores


def _yolov10_decoder(graph: Graph) -> Decoder | None:
    """It ends by picking the best boxes, from corners and scores with a column for each."""
    counts = _cell_counts(graph)
    tables = [
        replace(x, shape=(1, x.layer_shape.pixels, x.layer_shape.channels), order=(0, 2, 1))
        for x in graph.output_terminals
        if x.layer and graph[x.layer].function == "select" and x.layer_shape.pixels in counts
    ]
    picks_best = any(layer.function == "argtop" for layer in graph.layers)
    if not (picks_best and len(tables) == 2 and tables[0].shape[1:] == (tables[1].shape[1], 4)):
        return None
    return partial(decode_corners, tables[0], tables[1], np.ones(4), False)


def decode_yolo(
    table: Terminal, has_objectness: bool, extras: int, size: tuple[int, int], outputs: Arrays
) -> tuple[Array, Array]:
    values = table.from_layer(outputs[table.layer])[0]
    values = (values if has_objectness else values.T)[:, : -extras or None]
    # Exports to TFLite give fractions of the input, where the others give pixels.
    unit = np.tile(size, 2) if values[:, :2].max() < 2 else 1
    scores = values[:, 5:] * values[:, 4:5] if has_objectness else values[:, 4:]
    return _corners(values[:, :2], values[:, 2:4]) * unit, scores


def _ssd_decoder(graph: Graph, size: Array) -> Decoder | None:
    """An SSD with its decoding gives corners as fractions, and a softmax led by the background."""
    tables = _tables(graph)
    shares = [x for x in tables if origin(graph, x.layer).function == "softmax"]
    boxes = [x for x in tables if x not in shares and x.shape[2] == 4]
    is_decoded = any(layer.function == "exp" for layer in graph.layers)
    if not (is_decoded and len(shares) == len(boxes) == 1):
        return None
    return (
        partial(decode_corners, boxes[0], shares[0], size, True)
        if boxes[0].shape[1] == shares[0].shape[1]
        else None
    )


def decode_corners(
    boxes: Terminal, shares: Terminal, unit: Array, has_background: bool, outputs: Arrays
) -> tuple[Array, Array]:
    corners, scores = (x.from_layer(outputs[x.layer])[0] for x in (boxes, shares))
    return corners * unit, scores * (np.arange(scores.shape[1]) >= has_background)
