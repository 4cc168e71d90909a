"""What the kernel is asked to do for a task, whatever its size."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from math import gcd, lcm
from typing import TypeAlias

from dse.engines.tiled.activations import ActivationUnit, score_activations, store_stages
from dse.engines.tiled.blocks import Blocks, Places, gather_blocks, key_count, product_blocks
from dse.graph import Layer, Op, Shape, Task, Window
from dse.graph.graph import remembered
from dse.graph.layer import ADDITIONS, Resampling, Staging
from dse.graph.memory import is_aligned
from dse.schedule import ceil_div, floor_div

# A window with more taps than this would not leave the weight and input buffers a sane size.
MAX_TAPS = 1024
MAX_WINDOW_WORDS = 8192

# In words, from one row of a block to the next and from one plane to the next.
Pitches: TypeAlias = tuple[int, int]


class Mode(StrEnum):
    MIX = "mix"  # every output channel sums over the input channels of its group
    DEPTHWISE = "depthwise"  # each channel is weighted alone; also averages, scales and copies
    MAX = "max"


@dataclass(frozen=True)
class Job:
    mode: Mode
    # For one group. The channels are counted in planes, and the output is the one before pooling.
    source: Shape
    target: Shape
    window: Window
    groups: int = 1
    # The window's stride spreads the input over the output, as in a transposed convolution.
    spreads: bool = False
    # The window is the whole map, which arrives in pieces.
    is_global: bool = False
    # The store writes the maximum of each square of this side.
    pool: int = 1
    has_residual: bool = False
    # The store multiplies by the residual, where it would add it.
    multiplies_residual: bool = False
    # Along this axis each output has weights of its own, which all channels share.
    resampled_axis: int | None = None
    # What the store applies before the residual, and after it.
    activation_units: tuple[ActivationUnit, ...] = (ActivationUnit.CLAMP, ActivationUnit.CLAMP)
    # The weights are a vector that an earlier layer wrote.
    scales: bool = False
    # The weights are a map that an earlier layer wrote, with this many keys in a window.
    product: Op | None = None
    keys: int = 0
    # Where the groups lie, if not plane after plane. The shapes are those of the first.
    blocks: tuple[Blocks, ...] = ()
    # What the norm unit does to the input, and over how many channels and planes.
    norm: str = ""
    norm_channels: int = 0
    norm_planes: int = 0
    # The planes of each input of a concatenation.
    parts: tuple[int, ...] = ()
    # The last part is an SSD head's scores, which alone take the activation.
    joins_scores: bool = False
    # The input channels of a convolution that has so few that its taps can share a word's rows.
    foldable_channels: int = 0
    # As against an average or a copy, which also weight each channel alone.
    is_depthwise_convolution: bool = False
    staging: Staging = Staging()  # noqa: RUF009

    @property
    def calls(self) -> list["Job"]:
        """A concatenation takes a call for each input, and a gather for each shape of block."""
        if not (self.parts or self.blocks[1:]):
            return [self]
        if self.blocks[1:]:
            return [_in_blocks(self, each) for each in self.blocks]
        shapes = [self.target._replace(channels=planes) for planes in self.parts]
        *others, last = [replace(self, source=s, target=s, parts=()) for s in shapes]
        units = Job.activation_units if self.joins_scores else self.activation_units
        calls = [*(replace(call, activation_units=units) for call in others), last]
        if not (others and any(places := self.staging.sources_on_chip)):
            return calls
        stagings = (self.staging._replace(sources_on_chip=(place,)) for place in places)
        return [replace(call, staging=each) for call, each in zip(calls, stagings, strict=True)]

    @property
    def has_stored_weights(self) -> bool:
        """Whether the compiler knows them. If not, an earlier layer writes them."""
        return not (self.scales or self.product)

    @property
    def source_places(self) -> Places:
        return self.blocks[0].source if self.blocks else Places.of(self.source, self.groups)

    @property
    def target_places(self) -> Places:
        return self.blocks[0].target if self.blocks else Places.of(self.stored, self.groups)

    @property
    def source_pitches(self) -> Pitches:
        return self.blocks[0].source[1:] if self.blocks else (self.source.width, self.source.pixels)

    @property
    def target_pitches(self) -> Pitches:
        stored = self.stored
        return self.blocks[0].target[1:] if self.blocks else (stored.width, stored.pixels)

    @property
    def has_keepable_weights(self) -> bool:
        """Whether they are known, and few enough to stay on chip."""
        return self.has_stored_weights and self.resampled_axis is None

    @property
    def swept(self) -> Shape:
        """The map that is cut into tiles."""
        return self.source if self.is_global else self.target

    @cached_property
    def stored(self) -> Shape:
        planes, height, width = self.target
        return Shape(planes, floor_div(height, self.pool), floor_div(width, self.pool))

    @property
    def weight_taps(self) -> int:
        """Weights for one pair of channels."""
        if self.mode is Mode.MAX:
            return 0
        return 1 if self.is_global else self.window.taps

    @property
    def taps_per_output(self) -> int:
        """A spread input has only one tap in `stride` that is not zero; the rest are skipped."""
        (rows, columns), stride = self.window.kernel, self.window.stride
        if self.spreads:
            return int(ceil_div(rows, stride[0]) * ceil_div(columns, stride[1]))
        return 1 if self.is_global else self.window.taps


@remembered
def job_for(task: Task, lanes: int) -> Job | None:
    """Return the kernel's job, or None for a task that the host must run."""
    job = None if task.layer.on_host else _bare_job(task.layer, lanes)
    if job is None or (not job.is_global and _is_oversized(job.window)):
        return None
    if crop := task.find(Op.REARRANGE):
        job = _cropped(job, crop.output_shape)
    if task.find(Op.MAX_POOL):
        job = replace(job, pool=2)
    return replace(
        job,
        has_residual=any(layer.op in ADDITIONS for layer in task.layers),
        multiplies_residual=any(layer.op is Op.MULTIPLY_MAPS for layer in task.layers),
        activation_units=tuple(
            stage.unit for stage in store_stages(task.layers + score_activations(task.layer))
        ),
    )


def source_and_operand(task: Task) -> tuple[str, str | None]:
    """Return the map that a task sweeps, and its residual or the vector that scales it."""
    head, inner = task.layer, {layer.name for layer in task.layers}
    if head.is_gate:
        source, vector = head.inputs[:: 1 if head.input_shape == head.output_shape else -1]
        return source, vector
    source, *others = (name for x in task.layers for name in x.inputs if name not in inner)
    return source, next(iter(others), None)


def _bare_job(layer: Layer, lanes: int) -> Job | None:
    source, target = (_planes(shape, lanes) for shape in (layer.input_shape, layer.output_shape))
    per_channel = Job(Mode.DEPTHWISE, source, target, layer.window)
    match layer.op:
        case Op.CONV if layer.is_depthwise:
            return replace(per_channel, is_depthwise_convolution=True)
        case Op.CONV:
            return replace(_grouped(layer, lanes), foldable_channels=_foldable(layer, lanes))
        case Op.CONV_TRANSPOSE if layer.window.dilation == (1, 1):
            if layer.groups == layer.input_shape.channels == layer.output_shape.channels > 1:
                return replace(per_channel, spreads=True)
            return replace(_grouped(layer, lanes), spreads=True)
        case Op.DENSE:
            # A flattened map is read as it lies: each of its words is one plane of a vector.
            source = target._replace(channels=source.size // target.pixels)
            return Job(Mode.MIX, source, target, Window())
        case Op.MAX_POOL | Op.AVG_POOL:
            return _pool(layer, per_channel)
        case Op.RESIZE if layer.fast_upscale:
            factor = (target.height // source.height, target.width // source.width)
            return replace(per_channel, window=Window(factor, factor), spreads=True)
        case Op.RESAMPLE:
            return _resampled(per_channel, Resampling.of(layer))
        case Op.ADD if layer.input_shapes == (layer.output_shape,) * 2:
            return per_channel
        case Op.MULTIPLY if layer.is_gate:
            return replace(per_channel, source=target, scales=True)
        case Op.ACTIVATION | Op.BATCH_NORM | Op.QUANTIZE | Op.DEQUANTIZE:
            return per_channel
        case Op.ADD_CONSTANT | Op.MULTIPLY_MAPS:
            return per_channel
        case Op.SCORES | Op.CONTEXT:
            return _product(layer, lanes)
        case Op.CHANNEL_NORM | Op.ARGMAX:
            job = replace(per_channel, source=target, norm=layer.function)
            return replace(
                job, norm_channels=layer.input_shape.channels, norm_planes=source.channels
            )
        case Op.GATHER:
            return _in_blocks(per_channel, *gather_blocks(layer))
        case Op.REARRANGE if layer.function == "crop":
            return _cropped(replace(per_channel, target=source), target)
        case Op.SLICE if is_aligned(layer, lanes):
            return replace(per_channel, source=target)
        case Op.CONCAT | Op.DETECT if _joins_whole_planes(layer, lanes):
            parts = tuple(_planes(shape, lanes).channels for shape in layer.input_shapes)
            return replace(
                per_channel, source=target, parts=parts, joins_scores=layer.op is Op.DETECT
            )
    return None


def _resampled(job: Job, along: Resampling) -> Job:
    """With several phases it is a transposed convolution, whose last tap comes first."""
    axis, taps, phases, stride, padding = along
    if phases > 1:
        taps, stride, padding = taps * phases, phases, (taps - 1 - padding) * phases
    if axis:
        window = Window((1, taps), (1, stride), padding=(0, padding))
    else:
        window = Window((taps, 1), (stride, 1), padding=(padding, 0))
    return replace(job, window=window, spreads=phases > 1, resampled_axis=axis)


def _product(layer: Layer, lanes: int) -> Job:
    planes = (layer.input_shapes[1].channels // layer.groups, key_count(layer))
    source, target = (
        _planes(Shape(n), lanes) for n in planes[:: 1 if layer.op is Op.SCORES else -1]
    )
    job = Job(Mode.MIX, source, target, Window(), product=layer.op, keys=key_count(layer))
    return _in_blocks(job, product_blocks(layer, lanes))


def _in_blocks(job: Job, *blocks: Blocks) -> Job:
    first = blocks[0]
    source, target = (
        Shape(x.channels, first.rows, first.columns) for x in (job.source, job.target)
    )
    return replace(
        job, source=source, target=target, groups=len(first.target.starts), blocks=blocks
    )


def _cropped(job: Job, kept: Shape) -> Job:
    """Move the window on to the first output of the map's centre."""
    top, left = ((job.target[axis] - kept[axis]) // 2 for axis in (1, 2))
    down, across = (-1, -1) if job.spreads else job.window.stride
    padding = job.window.padding[0] - top * down, job.window.padding[1] - left * across
    target = kept._replace(channels=job.target.channels)
    return replace(job, target=target, window=replace(job.window, padding=padding))


def direct_multiplies(task: Task, lanes: int) -> int:
    """Return the layer's multiplications, less those for outputs that a crop drops."""
    job = job_for(task, lanes)
    return task.layer.macs * job.target.pixels // task.layer.output_shape.pixels if job else 0


def _joins_whole_planes(layer: Layer, lanes: int) -> bool:
    joins = layer.op is Op.CONCAT or layer.function == "ssd"
    return joins and all(shape.channels % lanes == 0 for shape in layer.input_shapes[:-1])


def _grouped(layer: Layer, lanes: int) -> Job:
    """Groups that do not fill whole planes are joined, with zero weights between them."""
    inputs, outputs = layer.input_shape, layer.output_shape
    channels = (inputs.channels // layer.groups, outputs.channels // layer.groups)
    joined = lcm(*(lanes // gcd(lanes, count) for count in channels))
    groups = 1 if layer.groups % joined else layer.groups // joined
    source, target = (
        _planes(shape._replace(channels=shape.channels // groups), lanes)
        for shape in (inputs, outputs)
    )
    return Job(Mode.MIX, source, target, layer.window, groups)


def _foldable(layer: Layer, lanes: int) -> int:
    window, channels = layer.window, layer.input_shape.channels
    has_neighbours = window.kernel[1] > 1 and window.dilation[1] == 1
    return channels * (has_neighbours and layer.groups == 1 and channels <= lanes)


def _pool(layer: Layer, job: Job) -> Job | None:
    window, (_, *size), is_inside = layer.window, layer.input_shape, layer.window_is_inside
    if layer.op is Op.MAX_POOL:
        job = replace(job, mode=Mode.MAX)
    elif not is_inside and layer.function != "count_padding":
        return None  # Its divisor changes along the edges.
    return replace(job, is_global=is_inside and window.kernel == tuple(size))


def _is_oversized(window: Window) -> bool:
    return bool(window.taps > MAX_TAPS or window.span(0) * window.span(1) > MAX_WINDOW_WORDS)


def _planes(shape: Shape, lanes: int) -> Shape:
    return shape._replace(channels=ceil_div(shape.channels, lanes))
