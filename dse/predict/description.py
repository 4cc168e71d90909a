"""What a model is, before any board is chosen."""

from dataclasses import dataclass
from typing import Any

from dse.graph import Graph, Op, Precision, Shape, Terminal
from dse.graph.memory import peak_activation_bytes
from dse.graph.passes import PASSES, apply_passes
from dse.importers.cutting import Outputs
from dse.predict.inputs import ModelSource, load_graph


@dataclass(frozen=True)
class ModelDescription:
    # With the marks of every pass.
    graph: Graph
    # The model's own if it is quantised, and otherwise int16.
    precision: Precision
    peak_activation_bytes: int

    @property
    def input_shape(self) -> Shape:
        return self.graph.written_input or self.graph.input_shape

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.graph.name,
            "input_shape": list(self.input_shape),
            "output_shapes": [list(shape) for shape in self.graph.output_shapes],
            "inputs": list(map(_described, self.graph.input_terminals)),
            "outputs": list(map(_described, self.graph.output_terminals)),
            "notes": self.graph.notes,
            "macs": self.graph.macs,
            "weights": self.graph.weights,
            "precision": self.precision.value,
            "peak_activation_bytes": self.peak_activation_bytes,
            "layers": [
                {
                    "name": layer.name,
                    "op": layer.op.value,
                    "function": layer.function,
                    "inputs": list(layer.inputs),
                    "output_shape": list(layer.output_shape),
                    "macs": layer.macs,
                    "weights": layer.weights,
                    "fused_into": layer.fused_into or None,
                    "in_place": layer.in_place,
                }
                for layer in self.graph.layers
                if layer.op is not Op.INPUT
            ],
        }


def _described(terminal: Terminal) -> dict[str, Any]:
    return {"name": terminal.name, "shape": list(terminal.shape), "batch_axis": terminal.batch_axis}


def describe_model(
    model: ModelSource, input_shape: Shape | str | None = None, outputs: Outputs = None
) -> ModelDescription:
    """Return a model's layers and counts, what fuses, and the memory that its activations need."""
    graph = apply_passes(load_graph(model, input_shape, outputs), PASSES)
    precision = graph.precision or Precision.INT16
    return ModelDescription(graph, precision, peak_activation_bytes(graph, precision))
