"""dse's own text format, described in docs/models.md."""

from collections.abc import Sequence
from pathlib import Path

from dse.graph import Graph, Shape
from dse.importers.cutting import cut
from dse.importers.net.interpreter import Interpreter
from dse.importers.place import located


def read(path: Path, input_shape: Shape | None = None, outputs: Sequence[str] = ()) -> Graph:
    graph = Interpreter(input_shape).read(path)
    with located(path):
        return cut(graph, outputs)
