"""`dse inspect` and `dse list`: show what a model holds, and what is bundled."""

from typing import TYPE_CHECKING, Annotated, Literal, get_args

from typer import Argument

import dse
from dse.cli import options
from dse.cli.printing import console, print_json, table
from dse.files.bundled import bundled

if TYPE_CHECKING:
    from dse.graph import Layer
    from dse.predict.description import ModelDescription


Listed = Literal["models", "platforms", "designs", "pipelines", "studies"]
# The labels of these operators. Another layer is labelled with its function, or its operator.
_NAMES = {"batch_norm": "bn", "resize": "resize", "avgpool": "avgpool"}


def inspect(
    model: options.Model,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    json: options.Json = False,
) -> None:
    """Show a model's layers, shapes, MACs and weights."""
    description = dse.describe_model(model, input_shape, outputs)
    if json:
        print_json(description.to_dict())
        return
    rows = table("Layer", "Work", ">Output", ">MACs", ">Weights")
    for task in description.graph.tasks:
        counts = (f"{count:,}" if count else "" for count in (task.layer.macs, task.layer.weights))
        if work := " +".join(_work(layer) for layer in task.layers if not _is_cancelled(layer)):
            rows.add_row(task.layer.name, work, str(task.output_shape), *counts)
    console(long_lines=True).print(
        rows, "", _totals(description), *description.graph.notes, sep="\n"
    )


def _is_cancelled(layer: "Layer") -> bool:
    return layer.in_place and layer.op in ("quantize", "dequantize")


def _work(layer: "Layer") -> str:
    window = layer.window
    name = "depthwise" if layer.is_depthwise else _NAMES.get(layer.op, layer.function or layer.op)
    words = ["quantize" if layer.op == "quantize" else name]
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
    cancelled = sum(map(_is_cancelled, graph.layers))
    return (
        f"{graph.name}: {description.input_shape} to {', '.join(map(str, graph.output_shapes))}\n"
        f"{graph.macs:,} MACs, {graph.weights:,} weights\n"
        f"Peak activation memory: {description.peak_activation_bytes:,} bytes "
        f"in {description.precision}"
    ) + f"\nNot shown: {cancelled:,} quantisers that cancel each other" * bool(cancelled)


def list_bundled(
    kind: Annotated[
        Literal[Listed, "boards"] | None,
        Argument(help="Show only this kind. Boards are platforms."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Show the models, boards, designs, pipelines and studies that are bundled."""
    kind = "platforms" if kind == "boards" else kind
    names = {each: list(bundled(each)) for each in ([kind] if kind else get_args(Listed))}
    if json:
        print_json(names)
    elif kind:
        print(*names[kind], sep="\n")
    else:
        for each, listed in names.items():
            print(f"{each}:", *listed, sep="\n  ")
