"""A network or filter as a graph of layers."""

from dse.graph.graph import Graph, Task
from dse.graph.layer import Layer, Op, Parameters, Shape, Window
from dse.graph.precision import Precision

__all__ = ["Graph", "Layer", "Op", "Parameters", "Precision", "Shape", "Task", "Window"]
