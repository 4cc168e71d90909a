"""One layer: its operator, its shapes and its counts."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from operator import attrgetter, le
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Parameters: TypeAlias = dict[str, NDArray[Any]]


class Shape(NamedTuple):
    """A tensor of one frame. A vector is N x 1 x 1, and a 1-D signal C x 1 x L."""

    channels: int
    height: int = 1
    width: int = 1

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.pixels

    def __str__(self) -> str:
        return "x".join(map(str, self))


class Op(StrEnum):
    """What a layer does. The comments name the `Layer` fields and parameters that each uses."""

    INPUT = "input"
    # If the file quantised a layer's weights, they are whole multiples of its weight_step (out).
    CONV = "conv"  # window, groups; weights (out, in / groups, rows, columns), bias
    CONV_TRANSPOSE = "conv_transpose"  # as CONV, weights in the same order and not flipped
    DENSE = "dense"  # weights (out, in), bias; takes the flattened input, or each pixel's channels
    MATMUL = "matmul"  # of two computed tensors: (batch, M, K) by (batch, K, N)
    MAX_POOL = "maxpool"  # window
    AVG_POOL = "avgpool"  # window, the whole map if global; function "count_padding" or ""
    RESIZE = "resize"  # function "nearest", "linear" or "cubic"; the shapes give the scale
    ADD = "add"  # two inputs, which broadcast
    MULTIPLY = "multiply"  # two inputs, which broadcast
    ELEMENTWISE = "elementwise"  # other functions of two inputs, or of one and `constant`
    ACTIVATION = "activation"  # function of one value, with coefficients such as a slope
    BATCH_NORM = "batch_norm"  # scale, bias: any constant affine map per channel
    NORMALIZE = "normalize"  # function "softmax", "lrn", "layer", "l2"...
    REDUCE = "reduce"  # function "sum", "mean", "max", "argmax"... over some axes
    CONCAT = "concat"  # along channels
    SLICE = "slice"  # a range of channels, from first_channel
    # Without the parameter `index`, the function and the shapes say where each value comes from.
    REARRANGE = "rearrange"  # function "reshape", "shuffle", "reorg", "pad"...: values only move
    # Rounds to a multiple of step as the function says, then clamps; values keep their real scale.
    # Steps that vary along an axis are the parameters step, low and high, which broadcast. With
    # no step at all, the function is a format without fixed levels, such as "float16", or "".
    QUANTIZE = "quantize"  # coefficients (step, low, high); function "half_even", "floor"...
    DEQUANTIZE = "dequantize"  # changes nothing
    DETECT = "detect"  # function "yolo", "region"...: a detection head's decoding
    # Only `moves_as_products` makes these two, and convolutions with the function MOVE.
    RESAMPLE = "resample"  # coefficients, a `Resampling`; function as RESIZE; weights (out, taps)
    MULTIPLY_MAPS = "multiply_maps"  # two maps of one shape, or one and constant
    # Only `tokens_as_pixels` makes the rest, for the RTL core. A head is a group of channels, and
    # a window a range of pixels. Scores have a channel for each key, and a row for each head.
    SCORES = "scores"  # groups; of queries and keys
    CONTEXT = "context"  # groups; of scores and values
    CHANNEL_NORM = "channel_norm"  # function "softmax", or "layer" or "rms" with an epsilon
    ARGMAX = "argmax"  # over channels
    GATHER = "gather"  # pixels
    ADD_CONSTANT = "add_constant"  # constant, a whole map


# The function of a convolution that only moves values. Its parameter `channels` has an input
# channel for each output channel.
MOVE = "move"
# What a store can do with a residual.
ADDITIONS = (Op.ADD, Op.ADD_CONSTANT, Op.MULTIPLY_MAPS)
PRODUCTS = (Op.SCORES, Op.CONTEXT)
CORE_ONLY = (*PRODUCTS, Op.CHANNEL_NORM, Op.ARGMAX, Op.GATHER, Op.ADD_CONSTANT)
# What no array runs, unless a pass puts it in another form.
HOST_ONLY = (Op.ELEMENTWISE, Op.NORMALIZE, Op.REDUCE, Op.MATMUL, Op.REARRANGE)
# The core takes a norm over at most 2^13 channels.
NORM_CHANNEL_BITS = 13
WEIGHTED = (Op.CONV, Op.CONV_TRANSPOSE, Op.DENSE)
QUANTIZERS = (Op.QUANTIZE, Op.DEQUANTIZE)


@dataclass(frozen=True)
class Window:
    """A sliding window. Pairs are (rows, columns)."""

    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    # Top and left; the output shape settles the bottom and the right.
    padding: tuple[int, int] = (0, 0)

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def span(self, axis: int, outputs: Any = 1) -> Any:
        """Return how many inputs lie under that many neighbouring outputs along one axis."""
        return (outputs - 1) * self.stride[axis] + (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def swept(self, source: Shape, both_sides: tuple[int, int]) -> Shape:
        """Return what the window makes of a map with this much padding in all along each axis."""
        room = (source[axis + 1] + both_sides[axis] - self.span(axis) for axis in (0, 1))
        return Shape(source.channels, *(n // s + 1 for n, s in zip(room, self.stride, strict=True)))


class Resampling(NamedTuple):
    """Along one axis, each output has weights of its own for `taps` neighbouring inputs."""

    axis: int
    taps: int
    # The taps move on by `stride` inputs after every `phases` outputs. One of the two is 1.
    phases: int
    stride: int
    padding: int

    @classmethod
    def of(cls, layer: "Layer") -> "Resampling":
        return cls(*map(int, layer.coefficients))

    def first_inputs(self, outputs: Any) -> Any:
        return outputs // self.phases * self.stride - self.padding


class Head(NamedTuple):
    """Where the raw values of one of a detector's anchors lie, for each cell of a map."""

    cells: int
    # Its four box values lie `box_step` channels apart. `coding` names the function of them in
    # which the box's corners are linear, and `size_gain` multiplies a logarithm of a size.
    boxes: str
    box_channel: int
    box_step: int
    coding: str
    size_gain: float
    # The classes lie in a row. `scoring` says what turns them into scores, and whether an
    # objectness in the channel before them multiplies those.
    scores: str
    score_channel: int
    classes: int
    scoring: str
    # Cell i is row first_row + i * row_step of all the detector's boxes.
    first_row: int
    row_step: int = 1


class Staging(NamedTuple):
    """Which of a task's maps stay on chip, and the bands of rows in which it runs."""

    # A concatenation has several sources.
    sources_on_chip: tuple[bool, ...] = ()
    residual_on_chip: bool = False
    target_on_chip: bool = False
    bands: int = 1
    # Of one band, before any pool.
    source_rows: int = 0
    target_rows: int = 0
    # The task before makes each band for this one.
    follows: bool = False
    # The planes of each source, if those are the parts of one concatenation and lie apart.
    source_planes: tuple[int, ...] = ()
    # It stores each tile twice: as it is, and then pooled, which is its target.
    stores_twice: bool = False
    unpooled_on_chip: bool = False
    # This is that pool, so it has nothing left to do.
    is_stored_before: bool = False


@dataclass(frozen=True)
class Layer:
    """One operator with one output, which other layers read by the layer's name."""

    name: str
    op: Op
    inputs: tuple[str, ...]
    input_shapes: tuple[Shape, ...]
    output_shape: Shape
    window: Window = Window()
    groups: int = 1
    function: str = ""
    # With `int`, whole numbers come back from a snapshot as they were, and give the same C++.
    coefficients: tuple[int | float, ...] = ()
    first_channel: int = 0
    # REDUCE and NORMALIZE see the flat input as (outer, axis, inner); None means along channels.
    # For ELEMENTWISE it is the shape of the constant.
    view: tuple[int, int, int] | None = None
    # The input pixel that each output pixel takes; -1 gives zeros.
    pixels: tuple[int, ...] = field(default=(), repr=False)
    # Loads the trained values when asked; None if the file has none.
    parameters: Callable[[], Parameters] | None = field(default=None, compare=False, repr=False)
    # Set by passes: the layer whose pass over memory also does this one's work.
    fused_into: str = ""
    # Set by passes: a choice of addresses does the work, and no value moves.
    in_place: bool = False
    # Set by passes: a RESIZE that reads each value once and writes it a whole number of times.
    fast_upscale: bool = False
    # Set by passes: integer hardware would spoil its values, so the host computes it in floats.
    on_host: bool = False
    # Set by passes: it leads a detector's decoding. The driver reads these heads in place of
    # running its task, unless the file's outputs are asked for.
    heads: tuple[Head, ...] = ()
    # Set on the host's layers: whether each input, and then the output, is in the core's memory.
    shared: tuple[bool, ...] = ()
    # Set by an engine that keeps maps on chip, on the first layer of a task.
    staging: Staging = Staging()  # noqa: RUF009

    def load_parameters(self) -> Parameters:
        """Return the trained values, which are none if the file has none."""
        return self.parameters() if self.parameters else {}

    @property
    def input_shape(self) -> Shape:
        return self.input_shapes[0]

    @property
    def is_depthwise(self) -> bool:
        """Whether this is a convolution of each channel with a kernel of its own."""
        return (
            self.op is Op.CONV
            and self.groups == self.input_shape.channels == self.output_shape.channels > 1
        )

    @property
    def window_is_inside(self) -> bool:
        """Whether it never meets padding."""
        spans = (self.window.span(axis, self.output_shape[1 + axis]) for axis in (0, 1))
        return self.window.padding == (0, 0) and all(map(le, spans, self.input_shape[1:]))

    @property
    def is_gate(self) -> bool:
        """Whether this multiplies a map by one value for each channel."""
        operands = {self.output_shape, Shape(self.output_shape.channels)}
        return self.op is Op.MULTIPLY and {*self.input_shapes} == operands

    @property
    def weights(self) -> int:
        """Kernel elements, without bias or batch norm."""
        outputs = self.output_shape
        if self.op in (Op.CONV, Op.CONV_TRANSPOSE):
            return outputs.channels * self.input_shape.channels // self.groups * self.window.taps
        if self.op is Op.DENSE:
            return outputs.channels * self.input_shape.size // outputs.pixels
        return 0

    @cached_property
    def macs(self) -> int:
        """Multiply-accumulates of the direct algorithm."""
        if self.op is Op.MATMUL:
            return self.output_shape.size * self.input_shape.width
        if self.op in PRODUCTS:
            heads = self.groups if self.op is Op.SCORES else 1
            return self.output_shape.size * self.input_shape.channels // heads
        swept = self.input_shape if self.op is Op.CONV_TRANSPOSE else self.output_shape
        return self.weights * swept.pixels

    @cached_property
    def signature(self) -> str:
        """Equal for layers that differ only in names and trained values, so cost the same."""
        return repr(_cost_fields(self))


_NAMES_AND_VALUES = ("name", "inputs", "fused_into", "parameters")
_cost_fields = attrgetter(*(f.name for f in fields(Layer) if f.name not in _NAMES_AND_VALUES))
