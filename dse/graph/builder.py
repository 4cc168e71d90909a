"""Assemble a graph layer by layer, checking each as it comes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from dse.errors import InputError
from dse.graph.graph import Graph
from dse.graph.layer import Layer, Op, Shape, Window
from dse.graph.limits import check_layer, check_layer_count


class GraphBuilder:
    """Every method returns the new layer. Errors leave naming the file to the caller."""

    def __init__(self) -> None:
        self._layers: dict[str, Layer] = {}
        self._repeats: Counter[str] = Counter()

    def add(
        self, name: str, op: Op, inputs: Sequence[Layer], shape: Shape | None = None, **fields: Any
    ) -> Layer:
        """Add a layer, by default shaped as its first input. A repeated name gets a number."""
        unique = name
        while unique in self._layers:
            self._repeats[name] += 1
            unique = f"{name}_{self._repeats[name] + 1}"
        names = tuple(source.name for source in inputs)
        shapes = tuple(source.output_shape for source in inputs)
        layer = Layer(unique, op, names, shapes, shape or shapes[0], **fields)
        check_layer(layer)
        check_layer_count(len(self._layers) + 1)
        self._layers[unique] = layer
        return layer

    def convolve(
        self, name: str, op: Op, source: Layer, shape: Shape, groups: int = 1, **fields: Any
    ) -> Layer:
        """Add a convolution, plain or transposed."""
        channels = source.output_shape.channels
        if channels % groups or shape.channels % groups:
            raise InputError(
                f"{groups} groups do not divide {channels} input and {shape.channels} output "
                "channels. Change groups."
            )
        return self.add(name, op, [source], shape, groups=groups, **fields)

    def concat(self, name: str, parts: Sequence[Layer]) -> Layer:
        first = parts[0].output_shape
        for part in parts:
            if part.output_shape[1:] != first[1:]:
                raise InputError(
                    f"cannot join '{parts[0].name}' ({first}) and '{part.name}' "
                    f"({part.output_shape}), maps of different sizes. "
                    "Choose other layers, or an input size that every stride divides."
                )
        channels = sum(part.output_shape.channels for part in parts)
        return self.add(name, Op.CONCAT, parts, first._replace(channels=channels))

    def split(self, name: str, source: Layer, parts: int, index: int) -> Layer:
        """Add one of several equal ranges of channels."""
        channels, rest = divmod(source.output_shape.channels, parts)
        if rest or not 0 <= index < parts:
            raise InputError(
                f"cannot take part {index} of {parts} from {source.output_shape.channels} "
                "channels. Parts must be equal, and count from 0."
            )
        shape = source.output_shape._replace(channels=channels)
        return self.add(name, Op.SLICE, [source], shape, first_channel=index * channels)

    def multiply(self, name: str, features: Layer, factors: Layer) -> Layer:
        """Add a product in which `factors` may be one value a channel, or one a pixel."""
        shape, other = features.output_shape, factors.output_shape
        if any(size not in (1, full) for size, full in zip(other, shape, strict=True)):
            raise InputError(
                f"cannot scale '{features.name}' ({shape}) by '{factors.name}' ({other}). "
                "Each size of the second must match the first, or be 1."
            )
        return self.add(name, Op.MULTIPLY, [features, factors])

    def global_pool(self, name: str, op: Op, source: Layer) -> Layer:
        channels, height, width = source.output_shape
        return self.add(name, op, [source], Shape(channels), window=Window((height, width)))

    def finish(self, name: str, outputs: Sequence[Layer] = ()) -> Graph:
        """Return the graph. Its outputs are those given and every result that nothing reads."""
        read = {source for layer in self._layers.values() for source in layer.inputs}
        results = (read - {layer.name for layer in outputs}).symmetric_difference(self._layers)
        ends = tuple(layer for layer in self._layers if layer in results)
        return Graph(name, tuple(self._layers.values()), ends)
