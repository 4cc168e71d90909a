"""A model's inputs and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from dse.files.errors import InputError
from dse.graph import Graph, Layer, Op, Shape
from dse.importers.place import located
from dse.importers.tracing.layout import Layout
from dse.importers.tracing.tensor import TO_CHANNELS_FIRST, Tensor, Value, as_map
from dse.importers.tracing.trace import Trace


def add_input(
    trace: Trace, declared: Sequence[int | None], channels_last: bool, given: Shape | None
) -> Tensor:
    """Return one frame of an input whose first axis is the batch. None is a symbolic size."""
    rank = len(declared)
    order = TO_CHANNELS_FIRST if channels_last and rank == 4 else tuple(range(rank))
    ordered = [declared[axis] for axis in order]
    batch, frame = ([1], ordered[1:]) if rank > 1 else ([], ordered)
    if given:
        shapes = {1: [given.size], 2: [given.channels, given.pixels], 3: list(given)}
        frame = [*shapes.get(len(frame), frame)]
    sizes = [size for size in frame if size is not None]
    if len(sizes) < len(frame):
        shown = "x".join("?" if size is None else str(size) for size in frame)
        raise InputError(f"its size is {shown}. Give the size with --input-shape CxHxW.")
    if any(size is not None and size < 1 for size in [*declared[: len(batch)], *sizes]):
        raise InputError(f"its size is {list(declared)}. Export it with sizes of at least 1.")
    if batch and not trace.layers:
        trace.batch = declared[0] or 1
    layer = trace.add(Op.INPUT, [], as_map([1, *sizes]))
    dims = [size for _, size in sorted(zip(order, batch + sizes, strict=True))]
    return Tensor(trace, layer, Layout.packed(dims, order))


def _output_layer(x: Tensor) -> Layer:
    """An output may lie with its axes in any order, so that channels-last costs nothing."""
    ordered = x.transposed(x.layout.order)
    sizes, stored_sizes = ([size for size in dims if size > 1] for dims in (ordered.dims, x.shape))
    if x.is_whole and ordered.layout.is_contiguous and sizes == stored_sizes:
        return x.source
    ordered = x.transposed(x.image_order)
    return ordered.stored(as_map(ordered.dims))


def finish(trace: Trace, name: str, outputs: Mapping[str, Value]) -> Graph:
    """Return the graph that computes these named outputs; constant ones need no layer."""
    layers = []
    for output, value in outputs.items():
        if isinstance(value, Tensor):
            with trace.node(output, "output"):
                layers.append(_output_layer(value))
    return trace.graph(name, layers)


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Start each error that arises inside with the file's path."""
    try:
        with located(path):
            yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
