"""A graph as a filter: stages on one grid of pixels, and the channels between them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dse.engines.stream.recipes import Recipe, Unsuited, recipe
from dse.engines.stream.values import Expression, parts
from dse.files.errors import InputError
from dse.graph import Graph, Layer, Op, Precision, Shape, Task
from dse.graph.graph import marked, remembered
from dse.schedule import ceil_div

# Assumed: reading a FIFO, reading the line buffers and writing a FIFO.
_HANDLING_CYCLES = 3

# An image has at most colour and alpha. Anything wider is a network, for another engine.
MAX_CHANNELS = 4
MAX_STAGES = 100
MAX_WIDTH = 2**16
# Rounding to fewer levels than this means that the model expects values around 1, not pixels.
LEAST_ROUNDED_LEVELS = 8
# The floating point of the NumPy reference is exact this far.
_MAX_BITS = 53
_NAME_LETTERS = 32

_TAKES = "the stream engine takes image filters, but "
_ADVICE = ". Use the tiled engine, or let dse explore choose."


@dataclass(eq=False)
class Stage:
    """A layer with a loop of its own. An input of the filter is a stage with no sources."""

    # Unique in its filter, and made of lower-case letters, digits and underscores.
    name: str
    layer: Layer
    sources: tuple["Stage", ...]
    recipe: Recipe
    is_output: bool = False

    @property
    def channels(self) -> int:
        return self.layer.output_shape.channels

    @cached_property
    def parts(self) -> list[Expression]:
        return parts(self.recipe.pixel)

    @cached_property
    def span(self) -> Expression:
        """The range of all its channels together."""
        pixel = self.recipe.pixel
        return Expression("", min(value.low for value in pixel), max(value.high for value in pixel))

    @property
    def value_bytes(self) -> int:
        """The size of the narrowest C type that holds every result."""
        return power_of_two_from(ceil_div(self.span.bits, 8))

    @property
    def pixel_bytes(self) -> int:
        return self.channels * self.value_bytes

    @property
    def latency_cycles(self) -> int:
        return _HANDLING_CYCLES + max(value.latency_cycles for value in self.recipe.pixel)

    @property
    def is_stencil(self) -> bool:
        return self.layer.window.taps > 1

    @property
    def window_rows(self) -> int:
        return int(self.layer.window.span(0))

    def before(self, axis: int) -> int:
        """Return the rows above a pixel, or the columns left of it, that its window covers."""
        return self.layer.window.padding[axis]

    def after(self, axis: int) -> int:
        return int(self.layer.window.span(axis)) - 1 - self.before(axis)

    @cached_property
    def halo_rows(self) -> tuple[int, int]:
        """The input rows above and below a pixel on which it depends."""
        above, below = zip((0, 0), *(source.halo_rows for source in self.sources), strict=True)
        return max(above) + self.before(0), max(below) + self.after(0)


class Channel(NamedTuple):
    name: str
    writer: Stage
    # None for the channel that takes an output to memory.
    reader: Stage | None


@dataclass(frozen=True)
class Filter:
    """Every stage comes after its sources. A smaller map lies in the grid's top left corner."""

    stages: tuple[Stage, ...]

    @property
    def inputs(self) -> list[Stage]:
        return [stage for stage in self.stages if not stage.sources]

    @property
    def computed(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.sources]

    @property
    def outputs(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.is_output]

    @property
    def grid(self) -> Shape:
        return self.stages[0].layer.output_shape

    @cached_property
    def channels(self) -> list[Channel]:
        inner = [
            Channel(f"{source.name}_to_{stage.name}", source, stage)
            for stage in self.stages
            for source in stage.sources
        ]
        return inner + [Channel(f"{stage.name}_to_memory", stage, None) for stage in self.outputs]

    def channels_of(self, stage: Stage) -> list[Channel]:
        return [channel for channel in self.channels if stage in (channel.writer, channel.reader)]

    @property
    def halo_rows(self) -> tuple[int, int]:
        above, below = zip(*(stage.halo_rows for stage in self.stages), strict=True)
        return max(above), max(below)


@remembered
def is_image_filter(graph: Graph) -> bool:
    """Whether every map is a picture, of a few channels, which those of a network are not."""
    most = max(layer.output_shape.channels for layer in graph.layers)
    return most <= MAX_CHANNELS and graph.input_shape.pixels > 1


def as_one_task(graph: Graph) -> Graph:
    """Return the graph with all its layers marked as one pass over memory."""
    head = next((layer for layer in graph.layers if layer.inputs), None)
    if not head:
        raise InputError(f"{graph.name} has no layer to stream. Add one.")
    fused = {x.name: head.name for x in graph.layers if x.inputs and x is not head}
    return marked(graph, "fused_into", fused)


@remembered
def filter_of(task: Task, precision: Precision) -> Filter:
    """Return the filter that does a task on unsigned pixels, or say why there is none."""
    if precision is Precision.FP32:
        raise InputError("the stream engine works on whole pixels. Set precision to int8 or int16.")
    stages: dict[str, Stage] = {}
    for layer in (*_input_layers(task), *task.layers):
        try:
            _check_place(layer, list(stages.values()))
            stages[layer.name] = _stage(layer, stages, precision.bits, layer.name in task.outputs)
        except Unsuited as reason:
            raise unsuited(layer, reason) from None
    return Filter(tuple(stages.values()))


def unsuited(layer: Layer, reason: object) -> InputError:
    return InputError(f"{_TAKES}layer '{layer.name}' ({layer.op}) {reason}{_ADVICE}")


def cause(refusal: InputError) -> str:
    """Return what is wrong with a filter, without the advice."""
    return str(refusal).removeprefix(_TAKES).removesuffix(_ADVICE).removesuffix(".")


def peak_bits(stage: Stage) -> int:
    """Return a signed width that no partial result of the stage overflows."""
    peaks = (max(x.largest, sum(operand.largest for operand in x.operands)) for x in stage.parts)
    return max(peaks).bit_length() + 3  # the sign, and room to round


def power_of_two_from(number: int) -> int:
    """Return the least power of two that is at least the number."""
    return 1 << (number - 1).bit_length()


def _input_layers(task: Task) -> list[Layer]:
    shapes = {n: s for x in task.layers for n, s in zip(x.inputs, x.input_shapes, strict=True)}
    made = {layer.name for layer in task.layers}
    return [Layer(name, Op.INPUT, (), (), shapes[name]) for name in shapes if name not in made]


def _check_place(layer: Layer, earlier: Sequence[Stage]) -> None:
    if (channels := layer.output_shape.channels) > MAX_CHANNELS:
        raise Unsuited(f"has {channels} channels, and an image at most {MAX_CHANNELS}")
    if (width := layer.output_shape.width) > MAX_WIDTH:
        raise Unsuited(f"is {width:,} pixels wide, and a line at most {MAX_WIDTH:,}")
    if len(earlier) >= MAX_STAGES:
        raise Unsuited(f"comes after {MAX_STAGES} stages, which is the limit")
    if earlier and not layer.inputs and layer.output_shape[1:] != earlier[0].layer.output_shape[1:]:
        raise Unsuited("differs in size from the first input")


def _stage(layer: Layer, stages: dict[str, Stage], bits: int, is_output: bool) -> Stage:
    sources = {name: stages[name] for name in layer.inputs}
    made = Recipe((Expression("", 0, 2**bits - 1),) * layer.output_shape.channels)
    if sources:
        made = recipe(layer, {name: source.recipe.pixel for name, source in sources.items()}, bits)
    name = _unique_name(layer.name, {"memory", *(stage.name for stage in stages.values())})
    stage = Stage(name, layer, tuple(sources.values()), made, is_output)
    if peak_bits(stage) > _MAX_BITS:
        raise Unsuited(f"can exceed {_MAX_BITS} bits")
    if made.is_rounded and stage.span.high - stage.span.low < LEAST_ROUNDED_LEVELS:
        raise Unsuited("gives fractions, which would be lost as whole pixels")
    # A scaled result may be read only if the host gives coefficients, which can undo the scale.
    is_free = any(other.recipe.coefficients for other in (stage, *stages.values()))
    if not is_free and any(source.recipe.gain > 1 for source in stage.sources):
        raise Unsuited("reads fractions, which would be lost as whole pixels")
    return stage


def _unique_name(text: str, taken: set[str]) -> str:
    """No name holds "_to_", so the names of channels are unique as well."""
    words = [word for word in re.findall("[a-z0-9]+", text.lower()) if word != "to"]
    name = "_".join(words)[:_NAME_LETTERS].removesuffix("_to").strip("_") or "stage"
    while name in taken:
        name += f"_{len(taken)}"
    return name
