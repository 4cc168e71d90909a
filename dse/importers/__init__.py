"""Read a model file of any supported format into a graph."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, runtime_checkable

from dse.files.bundled import locate
from dse.files.errors import InputError
from dse.graph import Graph, Op, Precision, Shape
from dse.graph.levels import known_levels
from dse.importers.cutting import Outputs, cut, parse_outputs

# Each module has `read(path, input_shape, outputs)`, and is imported only when a file needs it.
READERS = {
    ".cfg": "darknet",
    ".csv": "scalesim",
    ".net": "net",
    ".onnx": "onnx",
    ".tflite": "tflite",
    ".tsv": "scalesim",
}


@runtime_checkable
class OnnxModel(Protocol):
    """An `onnx.ModelProto`, known without importing onnx."""

    graph: Any

    def SerializeToString(self) -> bytes: ...  # noqa: N802


def load_model(
    model: str | Path | OnnxModel, input_shape: Shape | str | None = None, outputs: Outputs = None
) -> Graph:
    """Return a bundled model or a file as it is described, before any pass.

    `outputs` cuts it at these tensors, or at these layers in a format that names no tensors.
    """
    if isinstance(model, OnnxModel):
        from dse.importers.onnx.file import saved

        model = saved(model)
    path = locate("models", model)
    if path.suffix.lower() not in READERS:
        raise InputError(
            f"{path}: not a kind of model that dse reads. Use one of: {', '.join(READERS)}."
        )
    shape = None if input_shape is None else parse_shape(str(input_shape))
    reader = import_module(f"{__name__}.{READERS[path.suffix.lower()]}")
    try:
        graph = _read(reader, path, shape, parse_outputs(outputs))
    except InputError as error:
        if shape and shape.width <= 4 < min(shape.channels, shape.height):
            first = Shape(shape.width, shape.channels, shape.height)
            raise InputError(f"{error} Channels come first, as in {first}.") from error
        raise
    if all(layer.op is Op.INPUT for layer in graph.layers):
        advice = "Cut it further on" if outputs else "Check that the file is complete"
        raise InputError(f"{path}: the model has no layers. {advice}.")
    # int8 is a file's own arithmetic only if it rounds the input of every layer with weights.
    levels, weighted = known_levels(graph), [layer for layer in graph.layers if layer.weights]
    if graph.precision and levels and any(layer.inputs[0] not in levels for layer in weighted):
        return replace(graph, precision=Precision.INT16)
    return graph


def _read(reader: ModuleType, path: Path, shape: Shape | None, names: tuple[str, ...]) -> Graph:
    """A reader knows the file's own names. The layers that it adds are named NODE/ROLE."""
    try:
        graph: Graph = reader.read(path, shape, names)
    except InputError:
        if any("/" in name for name in names):
            with suppress(InputError):
                return cut(reader.read(path, shape, ()), names)
        raise
    return graph


def parse_shape(text: str) -> Shape:
    """Read `CxHxW`; `CxL` is a 1-D signal and `N` a vector."""
    sizes = re.split(r"\s*[x,*\N{MULTIPLICATION SIGN}]\s*", text.strip(" \t()[],").lower())
    if len(sizes) > 3 or not all(re.fullmatch(r"0*[1-9][0-9]{0,17}", size) for size in sizes):
        raise InputError(
            f"input shape '{text}' is not CxHxW. "
            "Give positive channels, height and width, without the batch, such as 3x416x416."
        )
    channels, *rest = map(int, sizes)
    return Shape(channels, 1, *rest) if len(rest) == 1 else Shape(channels, *rest)
