"""TFLite reductions, normalisations and the SSD detection head."""

import numpy as np

from dse.graph import Op, Shape
from dse.importers.tflite.node import TfliteNode, operator, refusal
from dse.importers.tracing.arithmetic import activate, affine
from dse.importers.tracing.constant import Constant, parameters
from dse.importers.tracing.indexing import gather
from dse.importers.tracing.reductions import normalize, reduce
from dse.importers.tracing.tensor import Value, as_map

_REDUCTIONS = {
    "MEAN": "mean",
    "SUM": "sum",
    "REDUCE_PROD": "product",
    "REDUCE_MAX": "max",
    "REDUCE_MIN": "min",
    "ARG_MAX": "argmax",
    "ARG_MIN": "argmin",
}
_DETECTION_LIMITS = (
    "max_detections",
    "max_classes_per_detection",
    "detections_per_class",
    "use_regular_nms",
)


@operator(*_REDUCTIONS)
def _reduce(node: TfliteNode) -> Value:
    x, axes, keep_axes = node.value(), node.constant(1).integers, bool(node.get("KeepDims"))
    if isinstance(x, Constant) and node.kind == "REDUCE_PROD":  # Keras counts a shape's elements
        return Constant.of(np.prod(x.value, tuple(axes), keepdims=keep_axes))
    return reduce(node.tensor(), _REDUCTIONS[node.kind], axes, keep_axes)


@operator("TOPK_V2")
def _top(node: TfliteNode) -> list[Value]:
    return [reduce(node.tensor(), name, [-1], True, node.integer(1)) for name in ("top", "argtop")]


@operator("SOFTMAX", "LOG_SOFTMAX")
def _softmax(node: TfliteNode) -> Value:
    x = affine(node.tensor(), Constant.of(node.get("Beta", 1.0)), Constant.of(0.0))
    return normalize(x, node.kind.lower(), [-1])


@operator("L2_NORMALIZATION")
def _l2(node: TfliteNode) -> Value:
    return normalize(node.tensor(), "l2", [-1])


@operator("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(node: TfliteNode) -> Value:
    """TFLite's alpha scales the sum of squares, and ours their mean."""
    size = 2 * node.get("Radius") + 1
    terms = (size, node.get("Alpha") * size, node.get("Beta"), node.get("Bias"))
    return normalize(node.tensor(), "lrn", [-1], *terms)


@operator("TFLite_Detection_PostProcess")
def _detect(node: TfliteNode) -> list[Value]:
    """Return the boxes, classes, scores and count, as views of one layer's rows."""
    boxes, scores, options = node.tensor(0), node.tensor(1), node.options.Value
    names = ["nms_score_threshold", "nms_iou_threshold", "num_classes"]
    names += [f"{value}_scale" for value in "yxhw"]
    count, is_regular = options["max_detections"], options.get("use_regular_nms", False)
    if (classes := options.get("max_classes_per_detection", 1)) != 1:
        raise refusal("max_classes_per_detection", classes)
    per_class = options.get("detections_per_class", 100) if is_regular else 0
    # Keys with a leading underscore are the converter's own notes.
    for key in sorted(set(options) - {*names, *_DETECTION_LIMITS}):
        if not key.startswith("_"):
            raise refusal(key, options[key])
    layer = node.trace.add(
        Op.DETECT,
        [x.stored(as_map(x.dims)) for x in (boxes, scores)],
        Shape(count, 1, 6),
        function="nms",
        coefficients=(*(float(options[name]) for name in names), per_class),
        parameters=parameters(anchors=node.constant(2)),
    )
    rows = boxes.viewing(layer, (1, count, 6))
    columns = [rows.sliced(2, range(4)), *(gather(rows, Constant.of(at), 2) for at in (4, 5))]
    # The rows that hold no box have a score of 0.
    least = 0 if options["nms_score_threshold"] > 0 else -1
    return [
        *columns,
        reduce(activate(rows.sliced(2, range(5, 6)), "threshold", least), "sum", [1, 2], False),
    ]
