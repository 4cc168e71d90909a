"""A network or filter as a graph of layers."""

from dse.graph.graph import Graph, Precision, Task
from dse.graph.layer import Layer, Op, Parameters, Shape, Window
from dse.graph.terminals import Terminal

__all__ = ["Graph", "Layer", "Op", "Parameters", "Precision", "Shape", "Task", "Terminal", "Window"]
