"""What each layer computes, in floating point and plain NumPy."""

from dse.reference.functions import ACTIVATIONS, BINARY, activate
from dse.reference.movement import source_index
from dse.reference.run import run_graph, run_layer

__all__ = ["ACTIVATIONS", "BINARY", "activate", "run_graph", "run_layer", "source_index"]
