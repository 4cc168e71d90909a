"""The decoding that ends a detector."""

import numpy as np

from dse.graph import Layer, Parameters
from dse.graph.executor.functions import Array, sigmoid
from dse.graph.executor.reductions import softmax

DARKNET_HEADS = ("yolo", "scaled_yolo", "region", "gaussian_yolo")


def _darknet_head(layer: Layer, x: Array) -> Array:
    """Squash each anchor's x, y, objectness and classes; the width and height stay logarithms."""
    anchors, _, scale = layer.coefficients
    raw = x.reshape(int(anchors), -1, layer.input_shape.pixels)
    # A scaled head's convolution has squashed every value already.
    decoded: Array = raw.copy() if layer.function == "scaled_yolo" else sigmoid(raw)
    # A Gaussian head follows each box value with its uncertainty.
    centre, size = ([0, 2], [4, 6]) if layer.function == "gaussian_yolo" else ([0, 1], [2, 3])
    decoded[:, centre] = decoded[:, centre] * scale - (scale - 1) / 2
    decoded[:, size] = raw[:, size]
    if layer.function == "region":
        decoded[:, 5:] = softmax(raw[:, 5:])
    return decoded


def overlaps(box: Array, boxes: Array) -> Array:
    """Return the intersection over union of boxes given by two opposite corners."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    common = sides.clip(0).prod(1)
    areas = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return np.asarray(common / np.where(common > 0, areas - common, 1))


def _best_boxes(layer: Layer, offsets: Array, scores: Array, anchors: Array) -> Array:
    """Return rows of (top, left, bottom, right, class, score), the best first, then zeros.

    With a limit for each class, the classes are suppressed apart. Otherwise a box has its best
    class alone, and suppresses boxes of any class.
    """
    least_score, most_overlap, classes, *scales, per_class = (*layer.coefficients, 0)[:8]
    offsets = offsets.reshape(len(anchors), -1)[:, :4] / scales
    scores = scores.reshape(len(anchors), -1)[:, -int(classes) :]
    centres = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2
    is_best = scores.argmax(1)[:, None] == np.arange(classes)
    label, box = np.nonzero(((scores >= least_score) & (is_best | bool(per_class))).T)
    rows = np.column_stack(
        [(centres - halves)[box], (centres + halves)[box], label, scores[box, label]]
    )
    rows = rows[np.lexsort((box, label * per_class, -rows[:, 5]))]
    kept = np.zeros((layer.output_shape.channels, 6))
    for count, row in enumerate(kept, start=1):
        if len(rows):
            row[:], rows = rows[0], rows[1:]
            is_full = 0 < per_class <= np.sum(kept[:count, 4] == row[4])
            is_rival = (rows[:, 4] == row[4]) | (not per_class)
            rows = rows[~(is_rival & (is_full | (overlaps(row[:4], rows[:, :4]) > most_overlap)))]
    return kept


def detect(layer: Layer, inputs: list[Array], parameters: Parameters) -> Array:
    if layer.function == "ssd":
        # With no anchor boxes to decode against, the head only squashes its scores.
        return np.concatenate([inputs[0], sigmoid(inputs[1])])
    if layer.function == "nms":
        return _best_boxes(layer, inputs[0], inputs[1], parameters["anchors"])
    # YOLOv1's outputs are already its predictions, and a selection is left to the caller.
    if layer.function in ("detection", "select"):
        return inputs[0]
    if layer.function in DARKNET_HEADS:
        return _darknet_head(layer, inputs[0])
    raise KeyError(layer.function)
