"""A model's inputs and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dse.files.errors import InputError
from dse.graph import Graph, Layer, Op, Shape, Terminal
from dse.importers.place import located
from dse.importers.tracing.constant import Constant
from dse.importers.tracing.layout import Dims, Layout
from dse.importers.tracing.quantization import integer_limits, quantize
from dse.importers.tracing.tensor import Tensor, Value, as_map
from dse.importers.tracing.trace import Trace

# Wider integers are counts or indices, which no accelerator's format follows.
_WIDEST_PIXEL_BYTES = 2


def _frame_sizes(declared: Sequence[int | None], given: Shape | None) -> list[int]:
    """Return the sizes of an input's axes other than the batch, which `given` replaces."""
    if given:
        shapes = {1: [given.size], 2: [given.channels, given.pixels], 3: list(given)}
        if len(declared) not in shapes:
            raise InputError(f"CxHxW cannot size its {len(declared)} axes. Drop --input-shape.")
        return shapes[len(declared)]
    if None in declared:
        shown = "x".join("?" if size is None else str(size) for size in declared)
        raise InputError(f"its size is {shown}. Give the size with --input-shape CxHxW.")
    return [size or 0 for size in declared]


def add_input(
    trace: Trace,
    declared: Sequence[int | None],
    channels_last: bool,
    given: Shape | None,
    batch_axis: int | None = 0,
    **element: Any,
) -> Tensor:
    """Return one frame of the input that the trace's current node names.

    None is a symbolic size. `element` holds the terminal's `dtype`, `scale` and `zero_point`.
    """
    batched = [] if batch_axis is None or len(declared) < 2 else [batch_axis]
    axes = [axis for axis in range(len(declared)) if axis not in batched]
    if channels_last and len(axes) == 3:
        axes = [axes[2], *axes[:2]]
    sizes = _frame_sizes([declared[axis] for axis in axes], given)
    batches = [size for axis in batched if (size := declared[axis]) is not None]
    if min([*batches, *sizes], default=1) < 1:
        raise InputError(f"its size is {list(declared)}. Export it with sizes of at least 1.")
    if not trace.layers:
        trace.batch = max(batches, default=1)
    layer = trace.add(Op.INPUT, [], as_map([1, *sizes]))
    order = (*batched, *axes)
    dims = tuple(dict(zip(axes, sizes, strict=True)).get(axis, 1) for axis in sorted(order))
    terminal = Terminal(trace.node_name, layer.name, layer.output_shape, dims, order, **element)
    if batched:
        terminal = replace(terminal, batch_axis=batch_axis, batch=max(batches, default=1))
    trace.inputs.append(terminal)
    return _as_stored(Tensor(trace, layer, Layout.packed(dims, order)), terminal)


def _as_stored(x: Tensor, terminal: Terminal) -> Tensor:
    """Round an input as storing it in the file's integers would."""
    dtype, zero = np.dtype(terminal.dtype), terminal.zero_point
    levels = integer_limits(dtype)
    if not levels or dtype.itemsize > _WIDEST_PIXEL_BYTES:
        return x
    # Whole pixels do not make the network that reads them a quantised one.
    step, sets_precision = terminal.scale or 1.0, terminal.scale is not None
    return quantize(x, step, levels[0] - zero, levels[1] - zero, sets_precision=sets_precision)


def _output_layer(x: Tensor) -> tuple[Layer, Dims]:
    """Return a layer and how it nests the axes: in any order, so that channels-last is free."""
    ordered = x.transposed(x.layout.order)
    sizes, stored_sizes = ([size for size in dims if size > 1] for dims in (ordered.dims, x.shape))
    if x.is_whole and ordered.layout.is_contiguous and sizes == stored_sizes:
        return x.source, x.layout.order
    ordered = x.transposed(x.image_order)
    return ordered.stored(as_map(ordered.dims)), x.image_order


def _output(trace: Trace, name: str, x: Value) -> Terminal:
    if isinstance(x, Constant):
        values = tuple(x.value.astype(float).ravel().tolist()) if x.load else ()
        order = tuple(range(len(x.dims)))
        return Terminal(name, "", as_map(x.dims), x.dims, order, constant=values)
    layer, order = _output_layer(x)
    terminal = Terminal(name, layer.name, layer.output_shape, x.dims, order)
    is_batched = any(each.batch_axis is not None for each in trace.inputs)
    if is_batched and x.dims and (x.dims[0] == 1 or trace.batch > 1):
        return replace(terminal, batch_axis=0, batch=trace.batch)
    return terminal


def finish(
    trace: Trace,
    name: str,
    outputs: Mapping[str, Value],
    details: Mapping[str, Mapping[str, Any]] | None = None,
) -> Graph:
    """Return the graph that computes these outputs, which have the file's names and order.

    `details` holds, by name, what else the file says of their terminals, such as `dtype`.
    """
    terminals = []
    for output, value in outputs.items():
        with trace.node(output, "output"):
            known = (details or {}).get(output, {})
            terminals.append(replace(_output(trace, str(output), value), **known))
    return trace.graph(name, terminals)


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Start each error that arises inside with the file's path."""
    try:
        with located(path):
            yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
