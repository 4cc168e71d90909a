"""`dse inspect`."""

from typing import TYPE_CHECKING

import dse
from dse.cli import options
from dse.cli.printing import console, print_json, table

if TYPE_CHECKING:
    from dse.api.description import ModelDescription
    from dse.graph import Layer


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
        work = " + ".join(_work(layer) for layer in task.layers)
        rows.add_row(task.layer.name, work, str(task.output_shape), *counts)
    console().print(rows)
    print(f"\n{_totals(description)}")


def _work(layer: "Layer") -> str:
    window = layer.window
    words = ["depthwise" if layer.is_depthwise else _name(layer)]
    if window.taps > 1 or layer.op == "conv":
        stride = "x".join(map(str, dict.fromkeys(window.stride)))
        words.append("{}x{}".format(*window.kernel) + f"/{stride}" * (stride != "1"))
    if layer.groups > 1 and not layer.is_depthwise:
        words.append(f"in {layer.groups} groups")
    if layer.in_place:
        words.append("in place")
    return " ".join(words)


def _name(layer: "Layer") -> str:
    """A function says more than its operator, unless it is only a mode of it."""
    is_mode = layer.op in ("resize", "avgpool")
    return layer.op if is_mode else layer.function or layer.op


def _totals(description: "ModelDescription") -> str:
    graph = description.graph
    return (
        f"{graph.name}: {description.input_shape} to {', '.join(map(str, graph.output_shapes))}\n"
        f"{graph.macs:,} MACs, {graph.weights:,} weights\n"
        f"Peak activation memory: {description.peak_activation_bytes:,} bytes "
        f"in {description.precision}"
    )
