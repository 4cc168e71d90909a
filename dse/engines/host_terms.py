"""The work of each of the host's kernels, counted in terms such as its rows and its quads.

A quad is the four floats of one vector. The kernels are in dse/backends/board/templates/host/.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from dse.graph import Layer, Op, Precision, Shape
from dse.graph.detectors.outputs import MAX_DETECTIONS
from dse.graph.layer import Head

Terms: TypeAlias = Counter[str]

CACHE_LINE_BYTES = 64
# A conversion takes this many pixels of a plane at a time.
_BLOCK_PIXELS = 256
# The decoder tests this many lines or words at once, and a plane's rest by single vectors.
_CHUNK_ROWS, _VECTOR_BYTES = 16, 16


class Layout(NamedTuple):
    """How the core holds a map."""

    precision: Precision
    lanes: int

    @property
    def bundle(self) -> int:
        """The channels that a conversion takes together."""
        return min(self.lanes, 4 // self.precision.bytes)

    def map_bytes(self, shape: Shape) -> int:
        return (
            _groups(shape.channels, self.lanes) * self.lanes * shape.pixels * self.precision.bytes
        )


def decoder_traffic(heads: Sequence[Head], layout: Layout, candidates: int) -> tuple[int, int]:
    """Return the bytes that stream in, and the lines that the candidates wait for."""
    word_bytes = layout.lanes * layout.precision.bytes
    scanned = sum(_scanned_planes(head, layout) * head.cells * word_bytes for head in heads)
    head, count = max(heads, key=lambda head: head.classes), _possible(heads, candidates)
    # A box and its anchor, which takes two lines, are fetched ahead.
    prefetched = count * (_groups(4 * head.box_step, layout.lanes) + 2) * CACHE_LINE_BYTES
    has_objectness = head.scoring not in ("sigmoid", "background")
    return scanned + prefetched, has_objectness * count * _groups(head.classes, layout.lanes)


def _scanned_planes(head: Head, layout: Layout) -> int:
    if head.scoring not in ("sigmoid", "background"):
        return 1
    return _groups(head.score_channel % layout.lanes + head.classes, layout.lanes)


def _possible(heads: Sequence[Head], candidates: int) -> int:
    return min(candidates, sum(head.cells * head.classes for head in heads))


def decoder_terms(heads: Sequence[Head], layout: Layout, candidates: int) -> Terms:
    """At worst, each candidate has a cell of its own and survives."""
    terms = Terms({"decoder": 1})
    count = _possible(heads, candidates)
    for head in heads:
        if head.scoring == "background":
            terms["decoder: background cell"] += head.cells
            terms["decoder: background class"] += head.cells * head.classes
            continue
        planes = _scanned_planes(head, layout)
        word_bytes = layout.lanes * layout.precision.bytes
        chunk_bytes = _CHUNK_ROWS * max(CACHE_LINE_BYTES, word_bytes)
        chunks, rest_bytes = divmod(head.cells * word_bytes, chunk_bytes)
        terms["decoder: plane"] += planes
        terms["decoder: bar"] += head.classes if head.scoring == "sigmoid" else 1
        # SSE2 has no maximum of signed bytes.
        line = "line of bytes" if layout.precision is Precision.INT8 else "line"
        terms[f"decoder: {line}"] += planes * chunks * chunk_bytes // CACHE_LINE_BYTES
        terms["decoder: vector"] += planes * _groups(rest_bytes, _VECTOR_BYTES)
    head = max(heads, key=lambda head: head.classes)
    terms[f"decoder: {head.scoring} candidate"] = count
    if head.scoring != "sigmoid":
        terms[f"decoder: {head.scoring} candidate's class"] = count * head.classes
        terms["decoder: candidate's plane"] = count * _groups(head.classes, layout.lanes)
    if head.coding == "distribution":
        terms["decoder: bin"] = count * head.box_step
        terms["decoder: candidate's plane"] += count * _groups(4 * head.box_step, layout.lanes)
    return terms + _suppression_terms(count, MAX_DETECTIONS)


def _suppression_terms(candidates: int, most_kept: int) -> Terms:
    kept = min(candidates, most_kept)
    return Terms(
        {
            "suppression: comparison": round(candidates * math.log2(candidates + 1)),
            "suppression: four pairs": (candidates * kept - kept * kept // 2) // 4,
        }
    )


def conversion_terms(direction: str, shape: Shape, layout: Layout) -> Terms:
    """`direction` is "pack", from floats to the core's planes, or "unpack"."""
    bundles = _groups(shape.channels, layout.bundle)
    return _terms(
        f"{direction} {layout.precision} x {layout.bundle}",
        block=bundles * _groups(shape.pixels, _BLOCK_PIXELS),
        quad=bundles * _quads(shape.pixels),
    )


def is_copy(layer: Layer) -> bool:
    """Whether a layer's values are a stretch of its input's."""
    if layer.op is Op.REARRANGE:
        return layer.function == "reshape" and not layer.parameters
    is_mark = layer.op is Op.QUANTIZE and not (layer.function or layer.coefficients)
    return is_mark or layer.op in (Op.DEQUANTIZE, Op.SLICE)


def is_shortcut(layer: Layer) -> bool:
    """Whether a sum has an addend that does not broadcast."""
    sizes = (zip(shape, layer.output_shape, strict=True) for shape in layer.input_shapes)
    return len(layer.inputs) < 2 or any(n not in (1, wanted) for x in sizes for n, wanted in x)


def as_computed(layer: Layer) -> Layer:
    """A pool over the whole map is a reduction, whose kernel takes four channels at a time."""
    if layer.op not in (Op.AVG_POOL, Op.MAX_POOL):
        return layer
    shape, window = layer.input_shape, layer.window
    is_global = (window.kernel, window.dilation, window.padding) == (shape[1:], (1, 1), (0, 0))
    if not is_global or layer.output_shape.pixels > 1:
        return layer
    function, view = "mean" if layer.op is Op.AVG_POOL else "max", (shape.channels, shape.pixels, 1)
    return replace(layer, op=Op.REDUCE, function=function, view=view, coefficients=())


def layer_terms(layer: Layer) -> Terms:
    """Return the work of a layer's kernel, on floats."""
    layer = as_computed(layer)
    shape, function = layer.output_shape, layer.function
    if is_copy(layer) or layer.op is Op.CONCAT or function in ("detection", "select"):
        parts = len(layer.inputs)
        return _terms("copy", **_transformed(parts, shape.size // parts))
    match layer.op:
        case Op.CONV | Op.CONV_TRANSPOSE | Op.MAX_POOL | Op.AVG_POOL:
            return _window_terms(layer)
        case Op.DENSE:
            product = _product_terms(
                1, shape.channels, layer.weights // shape.channels, shape.pixels
            )
            return product + _broadcast_terms("add", shape, [Shape(shape.channels)])
        case Op.MATMUL:
            return _product_terms(
                shape.channels, shape.height, layer.input_shape.width, shape.width
            )
        case Op.RESIZE:
            return _terms(
                f"resize {function}",
                call=1,
                mix=shape.height + shape.width,
                stretched=shape.channels * layer.input_shape.height * shape.width,
                **_rows(shape.channels * shape.height, shape.width),
            )
        case Op.ADD if is_shortcut(layer):
            return _terms(
                "shortcut",
                call=1,
                value=len(layer.inputs) * shape.size,
                row=shape.channels * shape.height,
            )
        case Op.ADD:
            pairs = (layer.input_shapes[:2], *([x] for x in layer.input_shapes[2:]))
            return sum((_broadcast_terms("add", shape, x) for x in pairs), Terms())
        case Op.MULTIPLY | Op.ELEMENTWISE:
            name = "multiply" if layer.op is Op.MULTIPLY else function
            return _broadcast_terms(name, shape, [*layer.input_shapes, *_constant_shapes(layer)])
        case Op.QUANTIZE if layer.parameters and not layer.coefficients:
            return _broadcast_terms(f"{function} by channel", shape, _constant_shapes(layer))
        case Op.QUANTIZE:
            return _terms(f"quantize {function or 'half_even'}", **_transformed(1, shape.size))
        case Op.ACTIVATION:
            name = "square" if (function, layer.coefficients) == ("power", (2,)) else function
            return _terms(f"activation {name}", **_transformed(1, shape.size))
        case Op.BATCH_NORM:
            return _terms("batch_norm", **_transformed(shape.channels, shape.pixels))
        case Op.NORMALIZE | Op.REDUCE:
            return _axis_terms(layer)
        case Op.REARRANGE:
            is_joined = len(layer.inputs) > 1 or function == "pad"
            joined = sum(x.size for x in layer.input_shapes) * is_joined
            return _terms("gather", call=1, quad=_quads(shape.size), joined=_quads(joined))
    if function == "nms":
        # The file sets no limit on its candidates, so the usual one is assumed.
        boxes, scores = layer.input_shapes[1].channels, layer.input_shapes[1].size
        count = min(MAX_DETECTIONS, boxes)
        passed = {"result": shape.size, "candidate": count, "class": count * scores // boxes}
        found = _terms("nms", **_rows(boxes, scores // boxes), **passed)
        return found + _suppression_terms(count, shape.channels)
    return _terms(f"detect {function}", call=1, **_transformed(shape.channels, shape.pixels))


def _constant_shapes(layer: Layer) -> list[Shape]:
    if len(layer.inputs) > 1:
        return []
    if layer.view:
        return [Shape(*layer.view)]
    arrays = layer.load_parameters().values()
    shapes = [Shape(*(1, 1, 1, *array.shape)[-3:]) for array in arrays]
    return shapes or [Shape(layer.output_shape.channels)]


def _broadcast_terms(name: str, shape: Shape, operands: Sequence[Shape]) -> Terms:
    rows = shape.channels * shape.height
    if all(x[1:] in (shape[1:], (1, 1)) for x in operands):
        rows = 1 if all(x.size in (1, shape.size) for x in operands) else shape.channels
    return _terms(f"broadcast {name}", call=1, **_rows(rows, shape.size // rows))


def _product_terms(batch: int, rows: int, depth: int, columns: int) -> Terms:
    if columns == 1:
        return _terms("dot product", **_rows(batch * rows, depth))
    fours, ones = (batch * n for n in divmod(rows, 4))
    whole, partial = columns // 8, columns % 8 > 0
    return _terms(
        "product",
        block=(fours + ones) * (whole + partial),
        four_rows=fours * (whole + partial) * depth,
        one_row=ones * (whole + partial) * depth,
        edge=(fours + ones) * partial * depth,
    )


def _window_terms(layer: Layer) -> Terms:
    """Taps that fall on the padding are counted too."""
    shape, window = layer.output_shape, layer.window
    swept = layer.input_shape if layer.op is Op.CONV_TRANSPOSE else shape
    taps = layer.weights or shape.channels * window.taps
    return _terms(
        f"{layer.op}{' strided' * (window.stride[1] > 1)}",
        tap=taps,
        result=shape.channels * _quads(shape.pixels),
        **_rows(taps * swept.height, swept.width),
        **({"counted": window.taps * shape.pixels} if layer.op is Op.AVG_POOL else {}),
    )


def _axis_terms(layer: Layer) -> Terms:
    outer, length, inner = layer.view or (1, layer.input_shape.channels, layer.input_shape.pixels)
    fours = _quads(outer) if inner == 1 else outer * _quads(inner)
    counts = {"call": 1, "line": fours, "quad": fours * length}
    counts["scattered"] = length * (fours if inner == 1 else outer * (inner % 4 > 0))
    if layer.function == "lrn":
        counts["neighbour"] = fours * length * int((*layer.coefficients, 5)[0])
    if layer.function in ("top", "argtop"):
        # In random order, about this many values enter a heap of the best.
        best = layer.coefficients[0]
        counts["sifting"] = round(
            fours * best * (1 + math.log(length / best)) * math.log2(best + 1)
        )
    return _terms(f"{layer.op} {layer.function}", **counts)


def _transformed(count: int, width: int) -> dict[str, int]:
    """Rows that go four quads at a time, and then one."""
    return {"row": count, "sixteen": count * (width // 16), "quad": count * _quads(width % 16)}


def _rows(count: int, width: int) -> dict[str, int]:
    return {"row": count, "quad": count * _quads(width)}


def _terms(kernel: str, **counts: int) -> Terms:
    return Terms({f"{kernel}: {name}": count for name, count in counts.items()})


def _quads(values: int) -> int:
    return _groups(values, 4)


def _groups(count: int, size: int) -> int:
    return -(-count // size)
