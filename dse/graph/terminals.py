"""A model's inputs and outputs as its file has them, and the layers that hold their values."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dse.files.errors import InputError
from dse.graph.layer import Layer, Shape


@dataclass(frozen=True)
class Terminal:
    """One input or output. A frame, with its axes put in `order`, is the layer's output."""

    name: str
    # Empty for a constant output. Several terminals may share a layer, which may be an input.
    layer: str
    layer_shape: Shape
    # The file's shape for one frame, with the batch axis if there is one.
    shape: tuple[int, ...]
    # The file's axes as the layer nests them, the outermost first.
    order: tuple[int, ...]
    # Frames are joined along this axis.
    batch_axis: int | None = None
    # How many frames the file was exported to take at once; 1 if it leaves that open.
    batch: int = 1
    # NumPy's name for the file's element type.
    dtype: str = "float32"
    # Layers hold real values. A quantised tensor's are (integer - zero_point) * scale.
    scale: float | None = None
    zero_point: int = 0
    # A constant output's values, row by row.
    constant: tuple[float, ...] = ()

    @staticmethod
    def of(layer: Layer) -> "Terminal":
        """Return the terminal of a format that has layers but no tensors of its own."""
        shape = layer.output_shape
        return Terminal(layer.name, layer.name, shape, tuple(shape), (0, 1, 2))

    def to_layer(self, frame: ArrayLike) -> NDArray[Any]:
        """Return one frame, in the file's axis order, as the layer's C x H x W."""
        return np.reshape(frame, self.shape).transpose(self.order).reshape(self.layer_shape)

    def from_layer(self, values: ArrayLike | None) -> NDArray[Any]:
        """Return the layer's output in the file's shape and axis order. A constant takes None."""
        if values is not None:
            nested = np.reshape(values, [self.shape[axis] for axis in self.order])
            return nested.transpose(np.argsort(self.order))
        if len(self.constant) != prod(self.shape):
            raise InputError(
                f"the output '{self.name}' is a constant whose data is missing. "
                "Put the model's data file beside it."
            )
        return np.array(self.constant, np.float32).reshape(self.shape)
