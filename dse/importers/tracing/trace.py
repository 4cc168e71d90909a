"""The layers found so far."""

import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dse.files.errors import InputError
from dse.graph import Graph, Layer, Op, Precision, Shape, Terminal
from dse.graph.builder import GraphBuilder
from dse.importers.cutting import ending_at
from dse.importers.place import located
from dse.importers.tracing.spelt_activations import name_activations
from dse.importers.tracing.window_padding import fold_padding

# What operators raise when a node's inputs or attributes are not what its kind promises.
_MALFORMED = (
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
    struct.error,
)


class Trace:
    def __init__(self) -> None:
        self._builder = GraphBuilder()
        self.layers = self._builder.layers
        # The layers that reorder or round a tensor, so that two readers share one.
        self.copies: dict[Hashable, Layer] = {}
        # The widths of the quantised weights and activations.
        self.bits: set[int] = set()
        # The batch that the file was exported for, which its reshapes may spell out.
        self.batch = 1
        self.inputs: list[Terminal] = []
        self.node_name = ""

    @contextmanager
    def node(self, name: str, kind: str) -> Iterator[None]:
        """Name the layers and the errors that arise inside after this node of the file."""
        self.node_name = str(name)  # protobuf gives bytes where a name is not UTF-8
        place = f"node {name!r} ({repr(kind)[1:-1]})"
        try:
            with located(place):
                yield
        except _MALFORMED as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{place} is malformed ({cause}). Export the model again.") from error

    def add(
        self, op: Op, inputs: Sequence[Layer], shape: Shape, role: str = "", **fields: Any
    ) -> Layer:
        """Append a layer. `role` tells a helper from the node's main layer."""
        if not role and self.node_name in self.layers:
            role = fields.get("function") or op
        name = f"{self.node_name}/{role}" if role else self.node_name
        return self._builder.add(name, op, inputs, shape, **fields)

    def graph(self, name: str, outputs: Sequence[Terminal]) -> Graph:
        """Return the layers that these outputs need."""
        layers = tuple(fold_padding(name_activations(self.layers)).values())
        widest = Precision.INT8 if max(self.bits, default=0) <= 8 else Precision.INT16
        terminals = (tuple(self.inputs), ())
        traced = Graph(name, layers, (), widest if self.bits else None, terminals=terminals)
        graph = ending_at(traced, outputs)
        if all(layer.op is Op.INPUT for layer in graph.layers):
            raise InputError("the model computes nothing from its input. Export it again.")
        return graph
