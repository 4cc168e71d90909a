"""One stage of a filter: what it makes of a pixel, and how its pixels are stored."""

from dataclasses import dataclass, field
from functools import cached_property

from dse.engines.stream.values import Value, parts
from dse.graph import Layer, Parameters
from dse.schedule import ceil_div

# Assumed: reading a FIFO, reading the line buffers and writing a FIFO.
_HANDLING_CYCLES = 3


@dataclass(frozen=True)
class Recipe:
    """A layer in whole numbers."""

    # A value for each channel, from `tap[row][column][channel]` or `in0[channel]`, `in1[channel]`.
    pixel: tuple[Value, ...]
    # What a window sees outside the frame.
    fill: int = 0
    # The trained values, as rounded to the hardware's fractions.
    parameters: Parameters = field(default_factory=dict)
    # If the file has no trained values, the host gives these many: weights, biases and a shift.
    coefficients: int = 0
    # The whole number that stands for a result of 1.
    gain: int = 1
    is_rounded: bool = False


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
    def parts(self) -> list[Value]:
        return parts(self.recipe.pixel)

    @cached_property
    def span(self) -> Value:
        """The range of all its channels together."""
        pixel = self.recipe.pixel
        return Value("", min(value.low for value in pixel), max(value.high for value in pixel))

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


def power_of_two_from(number: int) -> int:
    """Return the least power of two that is at least the number."""
    return 1 << (number - 1).bit_length()
