"""Small detectors in ONNX, with each family's decoder as its exporter writes it.

On a picture of whole numbers from -5 to 5, channel c of a raw map is a byte times `scales(c)`.
"""

import numpy as np
import onnx
from onnx import helper

HEIGHT, WIDTH, CLASSES, BINS = 64, 96, 19, 16
STRIDES = (8, 16)


def scales(channels):
    return np.resize([1 / 8, 1 / 16, 1 / 16], channels).astype("f4")


class Export:
    def __init__(self):
        self.nodes, self.constants, self.random = [], [], np.random.default_rng(0)

    def __call__(self, kind, *inputs, count=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [f"{kind}{len(self.nodes)}_{at}" for at in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return outputs if count > 1 else outputs[0]

    def constant(self, values):
        values = np.asarray(values)
        values = values.astype("f4") if values.dtype.kind == "f" else values
        self.constants.append(onnx.numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def raw(self, channels, stride):
        steps = scales(channels)
        weights = self.random.integers(-6, 7, (channels, 3, 1, 1)) * steps[:, None, None, None]
        return self("Conv", "image", weights, -25 * steps, strides=[stride] * 2)

    def rows(self, values, stride, anchors):
        """Return a raw map as a row for each cell and anchor."""
        turned = self("Transpose", self.raw(anchors * values, stride), perm=[0, 2, 3, 1])
        return self("Reshape", turned, [1, -1, values])

    def model(self, *outputs):
        image = helper.make_tensor_value_info("image", 1, [1, 3, HEIGHT, WIDTH])
        results = [helper.make_tensor_value_info(name, 1, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "detector", [image], results, self.constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def grid(stride):
    """Return each cell's column and row."""
    return np.indices((HEIGHT // stride, WIDTH // stride), float)[::-1].reshape(2, -1)


CELLS = np.concatenate([grid(stride) for stride in STRIDES], 1)
CELL_STRIDES = np.concatenate([np.full(grid(x).shape[1], float(x)) for x in STRIDES])


def _distances(add, is_joined, sums_bins=False):
    """YOLOv8's near and far corners in cells, and its logits."""
    maps = [(add.raw(4 * BINS, x), add.raw(CLASSES, x)) for x in STRIDES]
    if is_joined:
        parts = [add("Concat", *x, axis=1) for x in maps]
        table = add(
            "Concat", *(add("Reshape", x, [1, 4 * BINS + CLASSES, -1]) for x in parts), axis=2
        )
        bins, logits = add("Split", table, [4 * BINS, CLASSES], axis=1, count=2)
    else:
        bins, logits = (
            add("Concat", *(add("Reshape", x[at], [1, size, -1]) for x in maps), axis=2)
            for at, size in enumerate((4 * BINS, CLASSES))
        )
    turned = add("Transpose", add("Reshape", bins, [1, 4, BINS, -1]), perm=[0, 2, 1, 3])
    shares, numbers = (
        add("Softmax", turned, axis=1),
        np.arange(BINS, dtype=float).reshape(1, -1, 1, 1),
    )
    means = (
        add("ReduceSum", add("Mul", shares, numbers), [1])
        if sums_bins
        else add("Conv", shares, numbers)
    )
    near, far = add("Split", add("Reshape", means, [1, 4, -1]), [2, 2], axis=1, count=2)
    return add("Sub", CELLS[None] + 0.5, near), add("Add", CELLS[None] + 0.5, far), logits


def yolov8(is_joined=True, sums_bins=False, squash="Sigmoid", extras=0):
    near, far, logits = _distances(add := Export(), is_joined, sums_bins)
    boxes = add("Concat", add("Div", add("Add", near, far), 2.0), add("Sub", far, near), axis=1)
    scores = add("Sigmoid", logits)
    scores = scores if squash == "Sigmoid" else add(squash, scores)
    table = add("Concat", add("Mul", boxes, CELL_STRIDES), scores, axis=1)
    if extras:  # Key points or an angle.
        maps = (add("Reshape", add.raw(extras, x), [1, extras, -1]) for x in STRIDES)
        table = add("Concat", table, add("Mul", add("Concat", *maps, axis=2), CELL_STRIDES), axis=1)
    return add.model(table)


def yolov10():
    near, far, logits = _distances(add := Export(), is_joined=True)
    corners = add("Mul", add("Concat", near, far, axis=1), CELL_STRIDES)
    table = add("Transpose", add("Concat", corners, add("Sigmoid", logits), axis=1), perm=[0, 2, 1])
    boxes, scores = add("Split", table, [4, CLASSES], axis=2, count=2)
    _, best = add("TopK", add("ReduceMax", scores, axes=[2], keepdims=0), [10], count=2)
    best = add("Unsqueeze", best, [2])
    picked = [
        add("GatherElements", x, add("Tile", best, [1, 1, size]), axis=1)
        for x, size in ((boxes, 4), (scores, CLASSES))
    ]
    return add.model(add("Concat", *picked, axis=2))


def yolov5():
    add, tables = Export(), []
    for stride in STRIDES:
        rows, columns = HEIGHT // stride, WIDTH // stride
        raw = add("Reshape", add.raw(3 * (5 + CLASSES), stride), [1, 3, -1, rows, columns])
        squashed = add("Sigmoid", add("Transpose", raw, perm=[0, 1, 3, 4, 2]))
        centre, size, rest = add("Split", squashed, [2, 2, 1 + CLASSES], axis=4, count=3)
        cells = grid(stride).T.reshape(rows, columns, 2) - 0.5
        centre = add("Mul", add("Add", add("Mul", centre, 2.0), cells), float(stride))
        anchors = stride * add.random.uniform(1, 9, (3, 1, 1, 2))
        size = add("Mul", add("Pow", add("Mul", size, 2.0), 2.0), anchors)
        tables.append(
            add("Reshape", add("Concat", centre, size, rest, axis=4), [1, -1, 5 + CLASSES])
        )
    return add.model(add("Concat", *tables, axis=1))


def yolov5_with(kind, extras, in_place=False):
    """Each row also has "masks" or "points" after its classes, or "landmarks" before them."""
    add, tables, width = Export(), [], 5 + CLASSES + extras
    for stride in STRIDES:
        rows, columns = HEIGHT // stride, WIDTH // stride
        raw = add("Reshape", add.raw(3 * width, stride), [1, 3, -1, rows, columns])
        raw = add("Transpose", raw, perm=[0, 1, 3, 4, 2])
        centre, size, scores, rest = add("Split", raw, [2, 2, 1 + CLASSES, extras], axis=4, count=4)
        cells = grid(stride).T.reshape(rows, columns, 2) - 0.5
        centre = add("Add", add("Mul", add("Sigmoid", centre), 2.0), cells)
        size = add("Pow", add("Mul", add("Sigmoid", size), 2.0), 2.0)
        parts = [add("Mul", centre, float(stride)), add("Mul", size, 3.0 * stride)]
        parts.append(add("Sigmoid", scores))
        if kind == "points":  # Each has x, y and a confidence.
            x, y, seen = (add("Slice", rest, [at], [extras], [4], [3]) for at in range(3))
            x, y = (add("Mul", each, 2.0 * stride) for each in (x, y))
            points = (add("Unsqueeze", each, [5]) for each in (x, y, add("Sigmoid", seen)))
            rest = add("Reshape", add("Concat", *points, axis=5), [1, 3, rows, columns, extras])
        if kind == "landmarks":
            objectness, classes = add("Split", parts.pop(), [1, CLASSES], axis=4, count=2)
            parts, rest = [*parts, objectness, rest], classes
        if in_place:
            places = np.moveaxis(np.indices((1, 3, rows, columns, 5 + CLASSES)), 0, -1)
            table = add("ScatterND", raw, places, add("Concat", *parts, axis=4))
        else:
            table = add("Concat", *parts, rest, axis=4)
        tables.append(add("Reshape", table, [1, -1, width]))
    return add.model(add("Concat", *tables, axis=1))


def yolov6():
    """Its objectness is a column of ones."""
    add = Export()
    sides, logits = (
        add("Concat", *(add.rows(n, x, 1) for x in STRIDES), axis=1) for n in (4, CLASSES)
    )
    shift, size = add("Split", sides, [2, 2], axis=2, count=2)
    boxes = add("Concat", add("Add", shift, CELLS.T), add("Add", size, 20.0), axis=2)
    boxes, ones = add("Mul", boxes, CELL_STRIDES[:, None]), np.ones((1, len(CELL_STRIDES), 1))
    return add.model(add("Concat", boxes, ones, add("Sigmoid", logits), axis=2))


def yolox():
    add = Export()
    table = add("Concat", *(add.rows(5 + CLASSES, x, 1) for x in STRIDES), axis=1)
    centre, size, rest = add("Split", table, [2, 2, 1 + CLASSES], axis=2, count=3)
    centre = add("Mul", add("Add", centre, CELLS.T), CELL_STRIDES[:, None])
    size = add("Mul", add("Exp", size), CELL_STRIDES[:, None])
    return add.model(add("Concat", centre, size, add("Sigmoid", rest), axis=2))


def ssd():
    add = Export()
    offsets, logits = (
        add("Concat", *(add.rows(n, x, 2) for x in STRIDES), axis=1) for n in (4, CLASSES)
    )
    priors = add.random.uniform(0.2, 0.8, (2, 2 * len(CELL_STRIDES), 2))
    shift, growth = add("Split", offsets, [2, 2], axis=2, count=2)
    centre = add("Add", add("Mul", add("Mul", shift, 0.1), priors[1]), priors[0])
    half = add("Mul", add("Exp", add("Mul", growth, 0.2)), priors[1] / 2)
    corners = add("Concat", add("Sub", centre, half), add("Add", centre, half), axis=2)
    return add.model(add("Softmax", logits, axis=2), corners)


EXPORTS = {
    "yolov5": yolov5,
    "yolov6": yolov6,
    "yolov8": yolov8,
    "yolo11": lambda: yolov8(is_joined=False),
    "summed bins": lambda: yolov8(sums_bins=True),
    "yolox": yolox,
    "ssd": ssd,
}
