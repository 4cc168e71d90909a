"""Where activations live in memory, which of them share a buffer, and for how long."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import accumulate, pairwise

from dse.graph import Graph, Layer, Op, Precision, Shape


@dataclass(frozen=True)
class TensorBuffer:
    """Memory for one tensor, or for several that in-place layers join."""

    # The first channel of each tensor, by its layer's name.
    first_channels: dict[str, int]
    # Channels are rounded up to whole planes.
    shape: Shape
    # The first and last index in `Graph.tasks` at which the buffer is in use.
    first_task: int
    last_task: int


@dataclass(frozen=True)
class MemoryMap:
    """The byte address of each tensor that reaches memory, by its layer's name."""

    addresses: dict[str, int]
    size_bytes: int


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
        kept.written = _coalesced((start - origin, end - origin) for start, end in written)
        for group, shift in [*shifts.items(), (self.groups[layer.name], 0)]:
            for name, channel in group.first_channels.items():
                kept.first_channels[name] = channel + shift - origin
                self.groups[name] = kept
        return True


def _coalesced(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return ranges that are in order, with those that touch made one."""
    joined: list[tuple[int, int]] = []
    for start, end in ranges:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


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


def find_buffers(graph: Graph, channel_multiple: int = 1) -> list[TensorBuffer]:
    """Return the buffers in order of first use. Tensors inside a fused chain have none."""
    layout = JoinedTensors(graph)
    for layer in graph.layers:
        if layer.in_place and not layer.fused_into:
            layout.put_in_place(layer)
    uses: dict[Group, list[int]] = {}
    for name, index in _uses(graph):
        uses.setdefault(layout.groups[name], []).append(index)
    buffers = []
    for group, indices in uses.items():
        start, end = group.written[0][0], group.written[-1][1]
        first_channels = {name: channel - start for name, channel in group.first_channels.items()}
        shape = graph[next(iter(first_channels))].output_shape
        shape = shape._replace(channels=_round_up(end - start, channel_multiple))
        buffers.append(TensorBuffer(first_channels, shape, min(indices), max(indices)))
    return sorted(buffers, key=lambda buffer: buffer.first_task)


def peak_activation_bytes(graph: Graph, precision: Precision, channel_multiple: int = 1) -> int:
    """Return the most memory that is in use during any one task."""
    changes = [0] * (len(graph.tasks) + 1)
    for buffer in find_buffers(graph, channel_multiple):
        changes[buffer.first_task] += buffer.shape.size
        changes[buffer.last_task + 1] -= buffer.shape.size
    return max(accumulate(changes)) * precision.bytes


def held_through(buffers: list[TensorBuffer], chains: Iterable[range]) -> list[TensorBuffer]:
    """Tasks that take turns, band by band, need all of their buffers for all of that time."""
    around = {index: chain for chain in chains for index in chain}
    held = (
        replace(
            buffer,
            first_task=around.get(buffer.first_task, [buffer.first_task])[0],
            last_task=around.get(buffer.last_task, [buffer.last_task])[-1],
        )
        for buffer in buffers
    )
    return sorted(held, key=lambda buffer: buffer.first_task)


def allocate(
    graph: Graph,
    precision: Precision,
    channel_multiple: int = 1,
    alignment_bytes: int = 64,
    chains: Iterable[range] = (),
) -> MemoryMap:
    """Give each buffer the lowest aligned address that is free for all of its life."""
    addresses: dict[str, int] = {}
    live: list[tuple[int, int, int]] = []  # a heap of last task, address and size
    free, total_bytes = _FreeSpace(), 0
    for buffer in held_through(find_buffers(graph, channel_multiple), chains):
        while live and live[0][0] < buffer.first_task:
            free.release(*heappop(live)[1:])
        size_bytes = _round_up(buffer.shape.size * precision.bytes, alignment_bytes)
        address = free.take(size_bytes)
        heappush(live, (buffer.last_task, address, size_bytes))
        total_bytes = max(total_bytes, address + size_bytes)
        for name, channel in buffer.first_channels.items():
            addresses[name] = address + channel * buffer.shape.pixels * precision.bytes
    return MemoryMap(addresses, total_bytes)


class _FreeSpace:
    """The addresses at which memory turns free, and taken, in turn. The last gap has no end."""

    def __init__(self) -> None:
        self._edges = [0]

    def take(self, size: int) -> int:
        """Return the start of the lowest gap with this much room."""
        gaps = zip(self._edges[::2], self._edges[1::2], strict=False)
        address = next((start for start, end in gaps if end - start >= size), self._edges[-1])
        self._flip(address, address + size)
        return address

    def release(self, address: int, size: int) -> None:
        self._flip(address, address + size)

    def _flip(self, *edges: int) -> None:
        for edge in edges:
            at = bisect_left(self._edges, edge)
            if self._edges[at : at + 1] == [edge]:
                del self._edges[at]
            else:
                self._edges.insert(at, edge)


def _uses(graph: Graph) -> list[tuple[str, int]]:
    """Return each tensor with each task that needs it; the caller holds inputs and outputs."""
    uses = [(layer.name, 0) for layer in graph.layers if layer.op is Op.INPUT]
    for index, task in enumerate(graph.tasks):
        inner = {layer.name for layer in task.layers}
        read = [name for layer in task.layers for name in layer.inputs if name not in inner]
        uses += [(name, index) for name in (*read, task.layers[-1].name)]
    return uses + [(name, len(graph.tasks) - 1) for name in graph.outputs]


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple
