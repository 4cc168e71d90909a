"""Operators with hardware of their own: narrow passes through memory that overlap nothing."""

from math import ceil

from dse.engines.published.tiled.datapath import Unit
from dse.engines.published.tiled.hardware import PublishedHardware
from dse.graph import Layer, Op, Shape
from dse.schedule import Direction, Loop, Node, Repeat, Serial, Transfer


def unit_schedule(design: PublishedHardware, unit: Unit, layer: Layer) -> Node:
    if layer.op is Op.CONCAT:
        return Serial(*(_pass(design, unit, shape, shape) for shape in layer.input_shapes[1:]))
    return _pass(design, unit, layer.input_shape, layer.output_shape)


def _pass(design: PublishedHardware, unit: Unit, source: Shape, target: Shape) -> Node:
    down, across = _cuts(design, unit, target)
    read = _move(design, unit, "read", source, down, across)
    write = _move(design, unit, "write", target, down, across)
    compute = Loop("compute", write.bursts * write.words * unit.cycles_per_word)
    count = ceil(design.planes(target.channels) * down * across)
    return Repeat(count, Serial(read, compute, write))


def _cuts(design: PublishedHardware, unit: Unit, target: Shape) -> tuple[float, int]:
    """Return how many pieces lie down and across one plane; under one if a piece spans planes."""
    match unit.piece:
        case "tile":
            return ceil(target.height / design.tr), ceil(target.width / design.tc)
        case "row":
            return target.height, 1
        case "plane":
            return 1, 1
    return target.height * design.pitch(target.width) / design.pixels_per_word / unit.piece, 1


def _move(
    design: PublishedHardware,
    unit: Unit,
    direction: Direction,
    shape: Shape,
    down: float,
    across: int,
) -> Transfer:
    rows = shape.height / down
    bursts = ceil(rows) if unit.piece in ("tile", "row") else 1
    words = rows / bursts * design.pitch(shape.width) / across / design.pixels_per_word
    name = "input" if direction == "read" else "store"
    return unit.transfer(name, direction, ceil(round(words, 6)), design.word_bytes, bursts)
