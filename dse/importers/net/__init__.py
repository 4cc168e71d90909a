"""dse's own text format, described in docs/models.md."""

from pathlib import Path

from dse.graph import Graph, Shape
from dse.importers.net.interpreter import Interpreter


def read(path: Path, input_shape: Shape | None = None) -> Graph:
    return Interpreter(input_shape).read(path)
