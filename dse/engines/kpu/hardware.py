"""What the KPU can do, and how long it takes.

Limits are those of Kendryte's K210 data sheet and of nncase 0.2 (docs/FAQ_EN.md).
"""

from dataclasses import replace

from pydantic import Field, field_validator

from dse.engines.design import Design
from dse.graph import Layer, Op, Precision, Shape, Window
from dse.schedule import Loop, Node, Overlap, Repeat, Serial, Transfer, ceil_div

# Each cycle, a 3x3 window for each pixel of one line of memory: the rated 576 MACs.
LINE_PIXELS = 64
WINDOW_TAPS = 9
MIN_SIDE = 4
_MAX_CHANNELS = 1024
_MAX_CHANNELS_PER_LINE = 4
# ALIENTEK's DNK210 guide, chapter 39.
_WEIGHT_BUFFER_BYTES = 72 * 1024
_MAX_WEIGHT_LOADS = 64
_WEIGHT_WORD_BYTES = 8

# Kernels and strides. A stride of 2 is a pooling mode, which discards three results in four.
_CONVOLUTIONS = {((k, k), (s, s)) for k in (1, 3) for s in (1, 2)}
_POOLS = {((k, k), (s, s)) for k, s in ((2, 1), (2, 2), (4, 4))}


class KpuHardware(Design):
    """Maps are always 8 bits wide; `precision` is that of the weights."""

    engine: str = "kpu"
    precision: Precision = Precision.INT8
    max_height: int = Field(default=240, ge=MIN_SIDE, le=4096)
    max_width: int = Field(default=320, ge=MIN_SIDE, le=4096)
    # The rows' worth of cycles that each pass over a map spends starting and draining.
    # Fitted to the 64x64 row of Sipeed's convolution sweep.
    fill_rows: float = Field(default=5.5, ge=0, le=64)

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is Precision.FP32:
            raise ValueError("The KPU has no floats. Use int8 or int16")
        return precision

    def as_convolution(self, layer: Layer) -> Layer | None:
        """Return the convolution by which the KPU does a layer, or None if it cannot."""
        if layer.op is Op.DENSE:
            conv = _dense_as_convolution(layer)
        elif layer.op is Op.CONV:
            conv = layer
        elif is_output_stage(layer):
            # A convolution that changes nothing feeds the stages behind it.
            conv = replace(layer, op=Op.CONV, window=Window(), groups=layer.input_shape.channels)
        else:
            return None
        return conv if self._is_within_limits(conv) else None

    def schedule(self, conv: Layer) -> Node:
        """The first load of weights must arrive; the others stream in beside the arithmetic."""
        channels, height, width = conv.input_shape
        planes = conv.output_shape.channels * (channels // conv.groups)
        compute = Loop("compute", planes * _lines_per_row(width) * (height + self.fill_rows))
        loads = self._weight_loads(conv)
        words = ceil_div(self.weight_bytes(conv), loads * _WEIGHT_WORD_BYTES)
        load = Transfer("weights", "read", words, _WEIGHT_WORD_BYTES)
        return Serial(load, Overlap(Repeat(loads - 1, load), compute))

    def weight_bytes(self, layer: Layer) -> int:
        return layer.weights * self.precision.bytes

    def _weight_loads(self, conv: Layer) -> int:
        return int(ceil_div(self.weight_bytes(conv), _WEIGHT_BUFFER_BYTES))

    def _is_within_limits(self, conv: Layer) -> bool:
        source, target, window = conv.input_shape, conv.output_shape, conv.window
        return (
            (window.kernel, window.stride) in _CONVOLUTIONS
            and window.dilation == (1, 1)
            and all(2 * pad < window.kernel[0] for pad in window.padding)
            and (conv.groups == 1 or conv.is_depthwise)
            and source.height <= self.max_height
            and source.width <= self.max_width
            and min(target.height, target.width) >= MIN_SIDE
            and max(source.channels, target.channels) <= _MAX_CHANNELS
            and self._weight_loads(conv) <= _MAX_WEIGHT_LOADS
        )


def is_output_stage(layer: Layer) -> bool:
    """Whether the KPU can do this to a convolution's results on their way out."""
    if layer.op in (Op.MAX_POOL, Op.AVG_POOL):
        is_large = min(layer.output_shape[1:]) >= MIN_SIDE
        return is_large and (layer.window.kernel, layer.window.stride) in _POOLS
    return layer.op is Op.BATCH_NORM or (layer.op is Op.ACTIVATION and layer.function != "prelu")


def map_bytes(shape: Shape) -> int:
    """Return the KPU memory that a map takes, in whole lines."""
    lines = ceil_div(shape.channels * _lines_per_row(shape.width), 1) * shape.height
    return int(lines * LINE_PIXELS)


def _lines_per_row(width: int) -> float:
    """Narrow maps put two or four channels side by side in a line."""
    shares = (1 / _MAX_CHANNELS_PER_LINE, 1 / 2, ceil_div(width, LINE_PIXELS))
    return float(next(share for share in shares if width <= share * LINE_PIXELS))


def _dense_as_convolution(layer: Layer) -> Layer:
    """A matrix product is a 1x1 convolution, padded to the smallest map."""
    outputs, *sides = layer.output_shape
    sides = [max(MIN_SIDE, side) for side in sides]
    source = Shape(layer.weights // outputs, *sides)
    return replace(layer, op=Op.CONV, input_shapes=(source,), output_shape=Shape(outputs, *sides))
