"""Layers left to a core. Maps are bytes: a core moves them as they are, and computes in floats."""

from collections.abc import Sequence
from dataclasses import replace

from dse.engines.host import host_work
from dse.graph import Layer, Op, Precision, Shape, Task
from dse.hardware import Platform
from dse.schedule import Work

_ON_BYTES = (Op.CONCAT, Op.SLICE, Op.REARRANGE, Op.MAX_POOL)
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)


def core_work(layers: Sequence[Layer], platform: Platform) -> Work:
    """Return the cost of a chain of layers, with the conversions that it needs."""
    chain = [replace(each, op=Op.REARRANGE) if each.fast_upscale else each for each in layers]
    read, written = _float_maps(layers)
    if any(map(_computes_in_floats, layers)):
        chain += [plain_layer(Op.DEQUANTIZE, shape) for shape in read]
        chain += [plain_layer(Op.QUANTIZE, shape) for shape in written]
    work = host_work(Task(chain[0], tuple(chain[1:])), platform, Precision.INT8)
    return replace(
        work,
        host_read_bytes=work.host_read_bytes + _float_bytes(read),
        host_write_bytes=work.host_write_bytes + _float_bytes(written),
    )


def scratch_bytes(layers: Sequence[Layer]) -> int:
    """Return the memory that a chain needs for floats, beside its maps of bytes."""
    return sum(map(_float_bytes, _float_maps(layers)))


def plain_layer(op: Op, shape: Shape) -> Layer:
    """Return a layer that the file does not have, but the core must run."""
    return Layer("", op, (), (shape,), shape)


def _float_maps(layers: Sequence[Layer]) -> tuple[Sequence[Shape], Sequence[Shape]]:
    """Return the maps that a chain reads as floats, and those that it writes as floats."""
    first, last = layers[0], layers[-1]
    computes = any(map(_computes_in_floats, layers))
    return (
        first.input_shapes if computes or first.op is Op.QUANTIZE else (),
        (last.output_shape,) if computes or last.op is Op.DEQUANTIZE else (),
    )


def _computes_in_floats(layer: Layer) -> bool:
    return not (layer.fast_upscale or layer.op in _ON_BYTES + _CONVERSIONS)


def _float_bytes(shapes: Sequence[Shape]) -> int:
    return Precision.FP32.bytes * sum(shape.size for shape in shapes)
