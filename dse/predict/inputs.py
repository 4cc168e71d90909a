"""Turn what a user names into a graph, a board and the design keys that they set."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from dse.engines import Design
from dse.files.errors import InputError
from dse.graph import Graph, Shape
from dse.hardware import Platform, load_platform
from dse.hardware.platform import split_changes
from dse.importers import OnnxModel, load_model, parse_shape
from dse.importers.cutting import Outputs, cut, parse_outputs

ModelSource: TypeAlias = str | Path | Graph | OnnxModel
PlatformSource: TypeAlias = str | Path | Platform
DesignSource: TypeAlias = str | Path | Design | Mapping[str, Any]
# Design keys, and platform keys behind "platform.", as `--set` takes them.
Changes: TypeAlias = Mapping[str, Any]
# Takes the fraction of a long job that is done.
Progress: TypeAlias = Callable[[float], None]


def load_target(
    model: ModelSource,
    platform: PlatformSource,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
) -> tuple[Graph, Platform, dict[str, Any]]:
    """Return the graph, the changed platform, and the changes that are left for the design."""
    platform_changes, design_changes = split_changes(changes or {})
    board = load_platform(platform, platform_changes)
    return load_graph(model, input_shape, outputs), board, design_changes


def load_graph(model: ModelSource, input_shape: Shape | str | None, outputs: Outputs) -> Graph:
    """Record the model's file, if it has one: an emitted project reads the weights from it."""
    names, shape = parse_outputs(outputs), None if input_shape is None else str(input_shape)
    if isinstance(model, Graph):
        if shape and parse_shape(shape) not in (model.input_shape, model.written_input):
            raise InputError("a loaded model's size is fixed. Give input_shape to load_model.")
        return cut(model, names)
    graph = load_model(model, input_shape, names)
    if isinstance(model, OnnxModel):
        return graph
    place = Path(model).absolute() if Path(model).is_file() else model
    return replace(graph, source=(str(place), shape, names))
