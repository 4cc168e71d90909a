"""What each layer computes, in floating point and plain NumPy."""

from dse.graph.executor.functions import ACTIVATIONS, BINARY, activate
from dse.graph.executor.movement import source_index
from dse.graph.executor.run import run_graph, run_layer

__all__ = ["ACTIVATIONS", "BINARY", "activate", "run_graph", "run_layer", "source_index"]
