"""`dse inspect`."""

from typing import TYPE_CHECKING

import dse
from dse.cli import options
from dse.cli.printing import console, print_json, table

if TYPE_CHECKING:
    from dse.api.description import ModelDescription
    from dse.graph import Layer

# Other layers go by their function, or else their operator.
_NAMES = {"batch_norm": "bn", "resize": "resize", "avgpool": "avgpool"}
# In a file or a pipe, each task keeps to one line.
_PIPE_COLUMNS = 1000


def inspect(
    model: options.Model, input_shape: options.InputShape = None, json: options.Json = False
) -> None:
    """Show a model's layers, shapes, MACs and weights."""
    description = dse.describe_model(model, input_shape)
    if json:
        print_json(description.to_dict())
        return
    rows = table("Layer", "Work", ">Output", ">MACs", ">Weights")
    for task in description.graph.tasks:
        counts = (f"{count:,}" if count else "" for count in (task.layer.macs, task.layer.weights))
        work = " +".join(_work(layer) for layer in task.layers)
        rows.add_row(task.layer.name, work, str(task.output_shape), *counts)
    screen = console()
    if not screen.is_terminal:
        screen.width = _PIPE_COLUMNS
    screen.print(rows)
    print(f"\n{_totals(description)}")


def _work(layer: "Layer") -> str:
    window = layer.window
    name = "depthwise" if layer.is_depthwise else _NAMES.get(layer.op, layer.function or layer.op)
    words = [name]
    if window.taps > 1 or layer.op == "conv":
        stride = "x".join(map(str, dict.fromkeys(window.stride)))
        words.append("{}x{}".format(*window.kernel) + f"/{stride}" * (stride != "1"))
    if layer.groups > 1 and not layer.is_depthwise:
        words.append(f"in {layer.groups} groups")
    if layer.in_place:
        words.append("in place")
    return " ".join(words)


def _totals(description: "ModelDescription") -> str:
    graph = description.graph
    return (
        f"{graph.name}: {description.input_shape} to {', '.join(map(str, graph.output_shapes))}\n"
        f"{graph.macs:,} MACs, {graph.weights:,} weights\n"
        f"Peak activation memory: {description.peak_activation_bytes:,} bytes "
        f"in {description.precision}"
    )
