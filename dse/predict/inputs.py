"""Turn what a user names into a graph, a board and the design keys that they set."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from dse.engines import Design
from dse.graph import Graph, Shape
from dse.hardware import Platform, load_platform
from dse.hardware.platform import split_changes
from dse.importers import load_model
from dse.importers.cutting import Outputs, cut, parse_outputs

ModelSource: TypeAlias = str | Path | Graph
PlatformSource: TypeAlias = str | Path | Platform
DesignSource: TypeAlias = str | Path | Design
# Design keys, and platform keys behind "platform.", as `--set` takes them.
Changes: TypeAlias = Mapping[str, Any]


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
    names = parse_outputs(outputs)
    if isinstance(model, Graph):
        return cut(model, names), board, design_changes
    return _load_traceably(model, input_shape, names), board, design_changes


def _load_traceably(
    model: str | Path, input_shape: Shape | str | None, outputs: tuple[str, ...]
) -> Graph:
    """An emitted project goes back to the model's file for the trained weights."""
    graph = load_model(model, input_shape, outputs)
    place = Path(model).absolute() if Path(model).is_file() else model
    shape = None if input_shape is None else str(input_shape)
    return replace(graph, source=(str(place), shape, outputs))
