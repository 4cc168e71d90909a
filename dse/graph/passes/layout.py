"""Which tensors share a buffer, and at which channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from dse.graph import Graph, Layer, Op


@dataclass(eq=False)
class Group:
    """Tensors at fixed distances from one another."""

    first_channels: dict[str, int]
    # The ranges of channels that some layer writes; the other members are views of them.
    written: list[tuple[int, int]]


class JoinedTensors:
    """Starts with every tensor apart, and joins them as layers are put in place."""

    def __init__(self, graph: Graph) -> None:
        self.groups = {
            layer.name: Group({layer.name: 0}, [(0, layer.output_shape.channels)])
            for layer in graph.layers
        }

    def put_in_place(self, layer: Layer) -> bool:
        """Make a layer a view of its inputs, unless two tensors would then collide.

        Layers must come in graph order.
        """
        shifts: dict[Group, int] = {}
        for name, channel in _input_channels(layer):
            group = self.groups[name]
            shift = channel - group.first_channels[name]
            if shifts.setdefault(group, shift) != shift:
                return False
        written = sorted(
            (start + shift, end + shift)
            for group, shift in shifts.items()
            for start, end in group.written
        )
        if any(end > start for (_, end), (start, _) in pairwise(written)):
            return False
        # The largest group stays where it is, so that long chains of views take linear time.
        kept = max(shifts, key=lambda group: len(group.first_channels))
        origin = shifts.pop(kept)
        kept.written = [(start - origin, end - origin) for start, end in written]
        for group, shift in [*shifts.items(), (self.groups[layer.name], 0)]:
            for name, channel in group.first_channels.items():
                kept.first_channels[name] = channel + shift - origin
                self.groups[name] = kept
        return True


def is_aligned(layer: Layer, channel_multiple: int) -> bool:
    """Whether a view would cut its inputs only between planes."""
    cuts = [channel for _, channel in _input_channels(layer)]
    end = layer.first_channel + layer.output_shape.channels
    if end < layer.input_shape.channels:
        cuts.append(end)
    return all(cut % channel_multiple == 0 for cut in cuts)


def _input_channels(layer: Layer) -> Iterator[tuple[str, int]]:
    """Return where each input starts, counted from the layer's own first channel."""
    if layer.op is not Op.CONCAT:
        return iter([(layer.inputs[0], -layer.first_channel)])
    starts = accumulate((shape.channels for shape in layer.input_shapes), initial=0)
    return zip(layer.inputs, starts, strict=False)
