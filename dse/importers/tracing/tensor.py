"""A computed tensor of any rank, as a view of one layer's output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeAlias

from dse.files.errors import InputError
from dse.graph import Layer, Op, Shape
from dse.graph.executor.movement import StridedIndex
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.layout import Dims, Layout, Run
from dse.importers.tracing.trace import Trace

TO_CHANNELS_FIRST = (0, 3, 1, 2)
TO_CHANNELS_LAST = (0, 2, 3, 1)


def as_map(dims: Sequence[int]) -> Shape:
    """Return the C x H x W under which a tensor of these dimensions is stored."""
    dims = dims[1:] if dims and dims[0] == 1 else dims
    if len(dims) == 2:
        return Shape(dims[0], 1, dims[1])
    return Shape(prod(dims[:-2]), *dims[-2:]) if len(dims) > 2 else Shape(prod(dims))


@dataclass(frozen=True)
class Tensor:
    trace: Trace
    source: Layer
    layout: Layout

    @property
    def dims(self) -> Dims:
        return self.layout.dims

    @property
    def size(self) -> int:
        return prod(self.dims)

    @property
    def shape(self) -> Shape:
        """The shape of the layer underneath."""
        return self.source.output_shape

    @property
    def is_whole(self) -> bool:
        """Whether this holds each value of its layer once."""
        return self.layout.covers(self.shape.size)

    @property
    def image_order(self) -> Dims:
        """The order of axes that puts an image's channels first; other tensors keep theirs."""
        if len(self.dims) != 4:
            return tuple(range(len(self.dims)))
        if last := self.layout.axes[3]:
            channels_last = all(abs(run.stride) >= self.shape.pixels for run in last)
        else:
            channels_last = self.shape.channels == 1 < self.dims[1]
        return TO_CHANNELS_FIRST if channels_last else (0, 1, 2, 3)

    def viewing(self, layer: Layer, dims: Sequence[int], order: Dims | None = None) -> "Tensor":
        """Return the tensor whose axes, nested in this order, are the layer's output."""
        return Tensor(self.trace, layer, Layout.packed(dims, order))

    def then(self, op: Op, *others: Layer, **fields: Any) -> "Tensor":
        """Append a layer that leaves every value in its place. The tensor must be whole."""
        layer = self.trace.add(op, [self.source, *others], self.shape, **fields)
        return replace(self, source=layer)

    def transposed(self, order: Sequence[int]) -> "Tensor":
        if sorted(axis % len(order) for axis in order) != list(range(len(self.dims))):
            raise InputError(
                f"{list(order)} does not order the axes of {self.dims}. Export the model again."
            )
        return replace(self, layout=self.layout.transposed(order))

    def expanded(self, dims: Dims) -> "Tensor":
        return replace(self, layout=self.layout.expanded(dims))

    def reshaped(self, dims: Sequence[int]) -> "Tensor":
        if prod(dims) != self.size or min(dims, default=1) < 1:
            raise InputError(
                f"cannot reshape {self.dims} to {tuple(dims)}. Check the input's size."
            )
        layout = self.layout.reshaped(dims)
        if layout is None:
            return self.viewing(self.stored(as_map(dims)), dims)
        return replace(self, layout=layout)

    def sliced(self, axis: int, kept: range) -> "Tensor":
        if kept == range(self.dims[axis]):
            return self
        layout = self.layout.sliced(axis, kept)
        return replace(self, layout=layout) if layout else self.settled().sliced(axis, kept)

    def settled(self) -> "Tensor":
        """Return the same values as all of a layer's output, with at most the axes reordered."""
        order = self.layout.order
        if self.is_whole and self.layout.transposed(order).is_contiguous:
            return self.viewing(self.source, self.dims, order)
        order = self.image_order if len(self.dims) == 4 else order
        ordered = self.transposed(order)
        shape = as_map(ordered.dims)
        if ordered.layout.is_contiguous and self.size % self.shape.pixels == 0:
            shape = self.shape._replace(channels=self.size // self.shape.pixels)
        return self.viewing(ordered.stored(shape), self.dims, order)

    def stored(self, shape: Shape) -> Layer:
        """Return a layer of this shape whose output is these values in row-major order."""
        if self.layout.is_contiguous and shape == self.shape:
            return self.source
        key = (self.source.name, self.layout.runs, self.layout.offset, shape)
        if key not in self.trace.copies:
            op, fields = self._copy(shape)
            role = fields.get("function", op)
            self.trace.copies[key] = self.trace.add(op, [self.source], shape, role, **fields)
        return self.trace.copies[key]

    def _copy(self, shape: Shape) -> tuple[Op, dict[str, Any]]:
        """Return the simplest operator that gathers these values, with its fields."""
        layout, pixels = self.layout, self.shape.pixels
        same_pixels = shape[1:] == self.shape[1:]
        if layout.is_contiguous and same_pixels and layout.offset % pixels == 0:
            return Op.SLICE, {"first_channel": layout.offset // pixels}
        if layout.is_contiguous and self.is_whole:
            return Op.REARRANGE, {"function": "reshape"}
        if shape == self.shape and self.is_whole and layout.runs[0].stride == pixels:
            members, groups = layout.runs[0].size, layout.runs[1].size
            if members * groups == shape.channels and layout.runs[1] == Run(
                groups, members * pixels
            ):
                return Op.REARRANGE, {"function": "shuffle", "groups": groups}
        return Op.REARRANGE, {
            "function": "transpose" if self.is_whole else "gather",
            "parameters": StridedIndex(layout.offset, layout.runs, shape),
        }


Value: TypeAlias = Tensor | Constant
