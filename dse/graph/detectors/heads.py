"""Find the raw maps behind a detector's outputs, so that a driver decodes only what scores well.

Darknet's layers and `ssd` say where their values lie. Any other decoder is recognised by what it
computes. Each of its results is traced back to the raw maps, which suggests the heads. Running it
on probes then gives each box's anchor, and the heads are accepted only if they give its own boxes
and scores for random maps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate

import numpy as np

from dse.graph import Graph, Layer, Op, Parameters, Terminal
from dse.graph.detectors.outputs import Decoder, box_decoder, decode_corners, decode_yolo
from dse.graph.detectors.tail import POINTWISE, Arrays, Tail
from dse.graph.executor import run_layer
from dse.graph.executor.detection import DARKNET_HEADS
from dse.graph.executor.functions import Array, sigmoid
from dse.graph.executor.reductions import softmax
from dse.graph.graph import remembered
from dse.graph.layer import WEIGHTED, Head

_MOVES = (Op.REARRANGE, Op.CONCAT, Op.SLICE, Op.DETECT)
# A quantiser inside a decoder makes it a staircase, which no anchor describes.
_TRACEABLE = (*_MOVES, *POINTWISE, Op.REDUCE, Op.CONV, Op.DENSE)
# The coding and the scoring of each of Darknet's heads.
_DARKNET = {
    "yolo": ("sigmoid_exp", "objectness"),
    "scaled_yolo": ("linear_square", "squashed"),
    "region": ("sigmoid_exp", "region"),
    "gaussian_yolo": ("sigmoid_exp", "gaussian"),
}
# Those of YOLOv6 and of YOLOv5 and v7; of YOLOv3's exports; and of SSD and YOLOX.
_CODINGS = ("linear", "sigmoid_square", "sigmoid_exp", "linear_exp")
# TensorFlow's SSD divides its offsets of the centre and of the size by these.
_SSD_CENTRE_SCALE, _SSD_SIZE_SCALE = 10, 5


@dataclass(frozen=True, eq=False)
class Detector:
    heads: tuple[Head, ...]
    # For each head, cells x 5 x 4: what each of a box's four features, and then the number 1, adds
    # to its left, top, right and bottom, in the input's pixels.
    anchors: tuple[Array, ...]
    # The layers that the heads stand for, in the graph's order.
    layers: tuple[str, ...]


@remembered
def find_detector(graph: Graph) -> Detector | None:
    declared = [x for x in graph.layers if x.op is Op.DETECT and x.function in (*_DARKNET, "ssd")]
    if declared:
        return _declared_detector(graph, declared)
    decoder = box_decoder(graph)
    if not (decoder and decoder.func in (decode_yolo, decode_corners)):
        return None
    tables = decoder.args[: 1 if decoder.func is decode_yolo else 2]
    tail = Tail.of(graph, tables)
    inner, later = {layer.name for layer in tail.layers}, set[str]()
    for layer in graph.layers:
        if layer.name not in inner and any(name in inner or name in later for name in layer.inputs):
            later.add(layer.name)
    if any(x.op not in _TRACEABLE for x in tail.layers) or any(graph[x].weights for x in later):
        return None
    if not (found := _traced(graph.output_terminals[0], _Tracer(tail, tables, decoder))):
        return None
    deferred = inner | later
    return replace(found, layers=tuple(x.name for x in graph.layers if x.name in deferred))


@remembered
@np.errstate(all="ignore")
def _traced(output: Terminal, tracer: "_Tracer") -> Detector | None:
    """The result is kept on an output, which all the graphs that passes make of a model share."""
    return tracer.detector()


def defer_decoding(graph: Graph, detector: Detector) -> Graph:
    """Make the decoder one task of the host's, whose first layer names the heads."""
    first, *others = detector.layers
    leaders = dict.fromkeys(others, first) | {first: ""}
    layers = (
        replace(
            x,
            on_host=True,
            in_place=False,
            fused_into=leaders[x.name],
            heads=detector.heads * (x.name == first),
        )
        if x.name in leaders
        else x
        for x in graph.layers
    )
    return replace(graph, layers=tuple(layers))


def _declared_detector(graph: Graph, layers: Sequence[Layer]) -> Detector | None:
    """A model with no weights has no anchors either, and takes boxes of one cell."""
    is_unbounded = (
        x.function == "scaled_yolo" and graph[x.inputs[0]].function != "sigmoid" for x in layers
    )
    if any(graph.readers[layer.name] for layer in layers) or any(is_unbounded):
        return None
    heads: list[Head] = []
    anchors = []
    for layer in layers:
        count, (_, rows, columns) = int(layer.coefficients[0]), layer.input_shape
        cell = np.divide(graph.input_shape[:0:-1], (columns, rows))
        corners = np.indices((rows, columns))[::-1].reshape(2, -1).T * cell
        sizes = layer.load_parameters().get("anchor_sizes", [cell] * count)
        for anchor in range(count):
            first_row = heads[-1].first_row + heads[-1].cells if heads else 0
            heads.append(_declared_head(layer, anchor, first_row))
            anchors.append(_declared_anchors(layer, corners, cell, np.array(sizes[anchor])))
    return Detector(tuple(heads), tuple(anchors), tuple(layer.name for layer in layers))


def _declared_head(layer: Layer, anchor: int, first_row: int) -> Head:
    count, cells = int(layer.coefficients[0]), layer.input_shape.pixels
    values = layer.input_shapes[-1].channels // count
    if layer.function not in DARKNET_HEADS:
        box = layer.inputs[0], 4 * anchor, 1, "linear_exp", 1 / _SSD_SIZE_SCALE
        return Head(cells, *box, layer.inputs[1], anchor * values, values, "sigmoid", first_row)
    (source,), (coding, scoring) = layer.inputs, _DARKNET[layer.function]
    step = 1 + (scoring == "gaussian")
    scores = source, anchor * values + 4 * step + 1, values - 4 * step - 1, scoring
    return Head(cells, source, anchor * values, step, coding, 1, *scores, first_row)


def _declared_anchors(layer: Layer, corners: Array, cell: Array, size: Array) -> Array:
    if layer.function == "ssd":  # It gives y before x.
        shifts, sizes = np.diag(size)[::-1] / _SSD_CENTRE_SCALE, np.diag(size)[::-1]
        centres = corners + cell / 2
    else:
        scale = layer.coefficients[2]
        shifts, centres = np.diag(cell * scale), corners - cell * (scale - 1) / 2
        sizes = np.diag(size) * (4 if layer.function == "scaled_yolo" else 1)
    factors = np.block([[shifts, shifts], [-sizes / 2, sizes / 2]])
    return np.concatenate([np.tile(factors, (len(corners), 1, 1)), np.tile(centres, 2)[:, None]], 1)


def _features(head: Head, maps: Arrays) -> Array:
    """Return cells x 4 values, in which a box's corners are linear."""
    raw = maps[head.boxes][head.box_channel :][: 4 * head.box_step].reshape(4, head.box_step, -1)
    if head.coding == "distribution":
        return np.asarray(np.arange(head.box_step) @ softmax(raw)).T
    centre, size = raw[:2, 0], raw[2:, 0]
    if head.coding.endswith("exp"):
        size = np.exp(head.size_gain * size)
    elif head.coding == "sigmoid_square":
        size = sigmoid(size) ** 2
    return np.concatenate([sigmoid(centre) if "sigmoid" in head.coding else centre, size]).T


def _scores(head: Head, maps: Arrays) -> Array:
    channels = maps[head.scores].reshape(-1, head.cells)
    logits = channels[head.score_channel :][: head.classes].T
    if head.scoring == "background":
        return np.asarray(softmax(logits) * (np.arange(head.classes) > 0))
    gate = sigmoid(channels[head.score_channel - 1]) if head.scoring == "objectness" else 1
    return np.asarray((sigmoid(logits).T * gate).T)


def _rows(head: Head) -> Array:
    return head.first_row + head.row_step * np.arange(head.cells)


@dataclass(frozen=True)
class _Tracer:
    """Finds the heads behind the tables that a decoder reads."""

    tail: Tail
    tables: tuple[Terminal, ...]
    decoder: Decoder = field(compare=False)

    def detector(self) -> Detector | None:
        if not (heads := list(self._traced_heads())):
            return None
        random = np.random.default_rng(0)
        maps = {x.name: random.normal(size=x.output_shape) for x in self.tail.sources}
        boxes, scores = self._decoded(maps)
        if not all(_is_close(_scores(x, maps), scores[_rows(x)]) for x in heads):
            return None
        # The first probe is all zeros. The others raise one box value in every cell.
        probes = [self._probe(heads, value, 1) for value in (None, 0, 1, 2, 3)]
        results = [self._decoded(probe)[0] for probe in probes]
        for coded in self._codings(heads, results):
            anchors = tuple(_probed_anchors(head, probes, results) for head in coded)
            if all(
                _is_close(
                    np.einsum("nf,nfc->nc", _features(x, maps), a[:, :4]) + a[:, 4], boxes[_rows(x)]
                )
                for x, a in zip(coded, anchors, strict=True)
            ):
                return Detector(tuple(coded), anchors, ())
        return None

    def _codings(self, heads: list[Head], results: list[Array]) -> Iterator[list[Head]]:
        if heads[0].box_step > 1:
            yield heads
            return
        # The steps of exp(gain * size) from 0 to 1 and from 1 to 2 have the ratio exp(gain).
        doubled = self._decoded(self._probe(heads, 2, 2))[0]
        ratio = np.abs(doubled - results[3]).sum() / np.abs(results[3] - results[0]).sum()
        for coding in _CODINGS:
            gain = round(float(np.log(ratio)), 7) if coding.endswith("exp") else 1
            yield [head._replace(coding=coding, size_gain=gain) for head in heads]

    def _probe(self, heads: list[Head], value: int | None, raw: float) -> dict[str, Array]:
        maps = {x.name: np.zeros(x.output_shape) for x in self.tail.sources}
        for head in heads if value is not None else ():
            maps[head.boxes][head.box_channel + (value or 0) * head.box_step] = raw
        return maps

    def _decoded(self, maps: Arrays) -> tuple[Array, Array]:
        return self.decoder(self.tail.run(maps))

    def _traced_heads(self) -> Iterator[Head]:
        """Yield nothing unless each box's values lie in one cell of the raw maps."""
        starts = [0, *accumulate(x.output_shape.size for x in self.tail.sources)]
        boxes, scores, scoring = self._first_sources(starts)

        def place(number: int) -> tuple[Layer, int, int]:
            source = self.tail.sources[at := int(np.searchsorted(starts, number, "right")) - 1]
            return source, *divmod(number - starts[at], source.output_shape.pixels)

        softmaxes = [
            x for x in self.tail.layers if x.function == "softmax" and scoring != "background"
        ]
        bins = (softmaxes[0].view or (1, softmaxes[0].input_shape.channels))[1] if softmaxes else 1
        order, first, heads = np.argsort(boxes), 0, []
        while first < len(order):
            box, box_channel, pixel = place(int(boxes[order[first]]))
            score, score_channel, _ = place(int(scores[order[first], 0]))
            channels, cells = box.output_shape.channels, box.output_shape.pixels
            rows, classes = order[first : first + cells], scores.shape[1]
            row_step = int(rows[1] - rows[0]) if len(rows) > 1 else 1
            head = Head(
                *(cells, box.name, box_channel, bins, "distribution", 1),
                *(score.name, score_channel, classes, scoring, int(rows[0]), row_step),
            )
            is_inside = box_channel + 4 * bins <= channels and score.output_shape.pixels == cells
            is_inside &= (scoring == "objectness") <= score_channel
            is_inside &= score_channel + classes <= score.output_shape.channels
            if pixel or not (is_inside and np.array_equal(rows, _rows(head))):
                return
            heads.append(head)
            first += cells
        yield from heads

    def _first_sources(self, starts: list[int]) -> tuple[Array, Array, str]:
        """Number the raw values. Return the first that each box and each score depends on."""
        numbers: dict[str, Array] = {
            x.name: np.arange(start, end, dtype=float).reshape(x.output_shape)
            for x, start, end in zip(self.tail.sources, starts, starts[1:], strict=False)
        }
        for layer in self.tail.layers:
            inputs = [numbers[name] for name in layer.inputs]
            numbers[layer.name] = _first_source(layer, inputs, self.tail.parameters[layer.name])
        table, *others = (x.from_layer(numbers[x.layer])[0] for x in self.tables)
        if others:
            return table.min(1), others[0], "background" if self.decoder.args[3] else "sigmoid"
        _, has_objectness, extras, _ = self.decoder.args
        rows = (table if has_objectness else table.T)[:, : -extras or None]
        # YOLOv6's objectness is a constant, which comes from no raw value.
        scoring = "objectness" if has_objectness and rows[:, 4].any() else "sigmoid"
        return rows[:, :4].min(1), rows[:, 4 + has_objectness :], scoring


def _first_source(layer: Layer, inputs: list[Array], parameters: Parameters) -> Array:
    if layer.op in _MOVES:
        return run_layer(layer, inputs, parameters)
    if layer.op is Op.REDUCE:
        return run_layer(replace(layer, function="min", coefficients=()), inputs, {})
    first = reduce(np.minimum, inputs)
    if layer.op in WEIGHTED:
        first = np.resize(first.min(0), layer.output_shape[1:])
    return np.broadcast_to(first, layer.output_shape)


def _probed_anchors(head: Head, probes: Sequence[Arrays], results: Sequence[Array]) -> Array:
    (base, *raised), (corners, *moved) = (
        [_features(head, probe) for probe in probes],
        [result[_rows(head)] for result in results],
    )
    factors = np.stack([(moved[k] - corners) / (raised[k] - base)[:, [k]] for k in range(4)], 1)
    offsets = corners - np.einsum("nf,nfc->nc", base, factors)
    return np.concatenate([factors, offsets[:, None]], 1)


def _is_close(found: Array, wanted: Array) -> bool:
    return found.shape == wanted.shape and np.allclose(found, wanted, rtol=1e-5, atol=1e-5)
