"""The calls of the host's kernels that are measured: each kernel at several sizes.

A case is C++ that prepares `in` and `out`, the statement that is counted, and its terms.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dse.backends.board.host import braces, head_initializer, host_constants, host_statement
from dse.engines.host_terms import Layout, Terms, conversion_terms, decoder_terms, layer_terms
from dse.graph import Layer, Op, Precision, Shape, Window
from dse.graph.executor.functions import ACTIVATIONS, BINARY, FORMATS, ROUNDINGS
from dse.graph.executor.reductions import NORMALIZATIONS, REDUCTIONS
from dse.graph.layer import Head

COEFFICIENTS = {"clip": (0.2, 0.9), "power": (1.5,), "threshold": (1.0,), "rms": (1e-5,)}
NO_SCORE_REACHES = 9.0
VALUES = {Precision.INT8: "int8_t", Precision.INT16: "int16_t", Precision.FP32: "float"}
# One layout for each width of a bundle, and those at which the decoder is measured.
CONVERTED = [("int8", 1), ("int8", 2), ("int8", 8), ("int16", 1), ("int16", 4), ("fp32", 2)]
DECODED = [("int8", 16), ("int8", 8), ("int16", 4)]
HEADS = [
    ("sigmoid", "distribution"),
    ("sigmoid", "linear_exp"),
    ("background", "linear_exp"),
    ("objectness", "sigmoid_exp"),
    ("squashed", "linear_square"),
    ("region", "sigmoid_exp"),
    ("gaussian", "sigmoid_exp"),
]


class Case(NamedTuple):
    kernel: str
    size: str
    preparation: str
    statement: str
    terms: Terms


def cases(seed: int, scale: int) -> Iterator[Case]:
    """Yield every kernel once, at random sizes whose sides grow with `scale`."""
    pick = random.Random(seed).randint
    shape = Shape(pick(1, 3 * scale), pick(2, 3 * scale), pick(4, 24 * scale))
    for layer in (*_pointwise(shape, pick), *_along_axes(scale, pick), *_others(shape, pick)):
        yield _layer_case(layer)
    for layout in (Layout(Precision(name), lanes) for name, lanes in CONVERTED):
        planar = Shape(4 * pick(1, scale), pick(1, 8), shape.width)
        for direction in ("pack", "unpack"):
            terms = conversion_terms(direction, planar, layout)
            statement = f"planes<{_map_type(layout)}>(out.shape).{direction}(out.values)"
            yield Case(
                _kernel(terms), str(planar), f"prepare({{}}, {braces(planar)})", statement, terms
            )
    for scoring, coding in HEADS * 2:
        name, lanes = DECODED[pick(0, 2)]
        yield _decoder_case(scoring, coding, Layout(Precision(name), lanes), scale, pick)
    # Larger maps and more candidates tell the loops' cycles from those around them.
    for (name, lanes), head in zip(DECODED, (HEADS[0], HEADS[0], HEADS[1]), strict=True):
        yield _decoder_case(*head, Layout(Precision(name), lanes), 3, pick)


def _layer(op: Op, inputs: list[Shape], output: Shape, constants=None, **fields) -> Layer:
    parameters = constants.copy if constants else None
    return Layer(
        "", op, ("",) * len(inputs), tuple(inputs), output, parameters=parameters, **fields
    )


def _pointwise(shape: Shape, pick) -> Iterator[Layer]:
    for name in ACTIVATIONS:
        coefficients = COEFFICIENTS.get(name, ())
        yield _layer(Op.ACTIVATION, [shape], shape, function=name, coefficients=coefficients)
    yield _layer(Op.ACTIVATION, [shape], shape, function="power", coefficients=(2.0,))
    others = [shape, Shape(shape.channels), Shape(1, 1, shape.width), Shape(1, shape.height, 1)]
    for name in BINARY:
        yield _layer(Op.ELEMENTWISE, [shape, others[pick(0, 3)]], shape, function=name)
    steps = dict.fromkeys(("step", "low", "high"), np.ones((shape.channels, 1, 1)))
    for name in ROUNDINGS:
        yield _layer(Op.QUANTIZE, [shape], shape, function=name, coefficients=(0.1, -1.0, 1.0))
        yield _layer(Op.QUANTIZE, [shape], shape, steps, function=name)
    for name in filter(None, FORMATS):
        yield _layer(Op.QUANTIZE, [shape], shape, function=name)
    yield _layer(Op.BATCH_NORM, [shape], shape, {"scale": np.ones(shape.channels)})
    wider = Shape(shape.channels + 1, 2 * shape.height, 2 * shape.width)
    yield _layer(Op.ADD, [shape, wider], shape)


def _along_axes(scale: int, pick) -> Iterator[Layer]:
    for is_last_axis in (False, True):
        view = (pick(1, 8 * scale), pick(6, 24 * scale), 1)
        view = view if is_last_axis else (pick(1, 2), view[1], pick(2, 8 * scale))
        shape = Shape(*view)
        for name in NORMALIZATIONS:
            yield _layer(
                Op.NORMALIZE,
                [shape],
                shape,
                function=name,
                view=view,
                coefficients=COEFFICIENTS.get(name, ()),
            )
        for name in REDUCTIONS:
            best = (float(pick(1, 6)),) * name.endswith("top")
            output = shape._replace(height=int((*best, 1)[0]))
            yield _layer(Op.REDUCE, [shape], output, function=name, view=view, coefficients=best)


def _others(shape: Shape, pick) -> Iterator[Layer]:
    channels, height, width = shape
    parts = pick(1, 4)
    yield _layer(Op.CONCAT, [shape] * parts, Shape(parts * channels, height, width))
    yield _layer(Op.REARRANGE, [shape], shape, function="shuffle")
    yield _layer(Op.REARRANGE, [shape], Shape(channels, height + pick(1, 4), width), function="pad")
    for name in ("nearest", "linear", "cubic") * 2:
        output = Shape(channels, pick(2, 4 * height), pick(4, 2 * width))
        yield _layer(Op.RESIZE, [shape], output, function=name)
    for stride in (1, 2, 1, 2):
        window = Window((pick(1, 2), pick(1, 3)), (1, stride))
        small = Shape(pick(1, 2), height, width)
        swept = window.swept(small, (0, 0))
        yield _layer(Op.MAX_POOL, [small], swept, window=window)
        yield _layer(Op.AVG_POOL, [small], swept, window=window)
        weights = {"weights": np.ones((small.channels, small.channels, *window.kernel))}
        yield _layer(Op.CONV, [small], swept, weights, window=window)
        yield _layer(Op.CONV_TRANSPOSE, [swept], small, weights, window=window)
    for columns in (1, 8 * pick(1, 4), pick(2, 30)):
        rows, depth = pick(1, 4 * height), pick(4, width)
        factors = [Shape(1, rows, depth), Shape(1, depth, columns)]
        yield _layer(Op.MATMUL, factors, Shape(1, rows, columns))
    head = Shape(2 * pick(10, 16), pick(1, height), width)
    for name in ("yolo", "scaled_yolo", "gaussian_yolo", "region"):
        yield _layer(Op.DETECT, [head], head, function=name, coefficients=(2, 1, 1.05))
    boxes, joined = head._replace(channels=4), head._replace(channels=head.channels + 4)
    yield _layer(Op.DETECT, [boxes, head], joined, function="ssd", coefficients=(1, 1, 1))
    # Every box passes the first threshold, and none the second.
    for threshold in (0.2, NO_SCORE_REACHES):
        count, classes = pick(10, 40 * height), pick(2, width)
        yield _layer(
            Op.DETECT,
            [Shape(count, 1, 4), Shape(count, 1, classes)],
            Shape(300, 1, 6),
            {"anchors": np.ones((count, 4))},
            function="nms",
            coefficients=(threshold, 1.0, classes, 10, 10, 5, 5, 0),
        )


def _layer_case(layer: Layer) -> Case:
    constants = host_constants(layer, layer.load_parameters())
    shapes = [*layer.input_shapes, *((1, 1, 1, *array.shape)[-3:] for array in constants)]
    preparation = f"prepare({{{', '.join(map(braces, shapes))}}}, {braces(layer.output_shape)})"
    if layer.op is Op.REARRANGE:
        preparation += "; use_index()"
    terms = layer_terms(layer)
    if layer.coefficients[:1] == (NO_SCORE_REACHES,):
        terms = Terms({term: terms[term] for term in ("nms: row", "nms: quad", "nms: result")})
    size = " ".join(map(str, (*layer.input_shapes, "to", layer.output_shape)))
    # Here a view is the input's shape, which lets all sizes share one compiled kernel.
    statement = host_statement(layer).replace(f"{braces(layer.input_shape)}, [", "in[0].shape, [")
    return Case(_kernel(terms), size, preparation, statement, terms)


def _decoder_case(scoring: str, coding: str, layout: Layout, scale: int, pick) -> Case:
    cells, classes = pick(50, 300 * scale), pick(2, 40 * scale)
    count = pick(0, 3) * pick(1, min(cells // 4, 30 * scale))
    step = {"distribution": 4 * pick(2, 4)}.get(coding, 1 + (scoring == "gaussian"))
    head = Head(cells, "map", 0, step, coding, 1, "map", 4 * step + 1, classes, scoring, 0)
    initializer, kind = head_initializer(head, {"map": 0}), _map_type(layout)
    return Case(
        f"decoder {scoring} {coding}",
        f"{layout.precision} x {layout.lanes}, {cells} cells, {classes} classes, {count} pass",
        f"plant<{kind}>({initializer}, {count})",
        f"decode<{kind}>()",
        decoder_terms([head], layout, count),
    )


def _map_type(layout: Layout) -> str:
    return f"Planes<{VALUES[layout.precision]}, {layout.lanes}>"


def _kernel(terms: Terms) -> str:
    return next(iter(terms)).partition(":")[0]
