"""Turn what a user names into a graph, a board and the design keys that they set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from dse.engines import Design
from dse.graph import Graph, Shape
from dse.importers import load_model
from dse.platform import Platform, load_platform

ModelSource: TypeAlias = str | Path | Graph
PlatformSource: TypeAlias = str | Path | Platform
DesignSource: TypeAlias = str | Path | Design
# Design keys, and platform keys behind "platform.", as `--set` takes them.
Changes: TypeAlias = Mapping[str, Any]

_PLATFORM_PREFIX = "platform."


def load_target(
    model: ModelSource,
    platform: PlatformSource,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
) -> tuple[Graph, Platform, dict[str, Any]]:
    """Return the graph, the changed platform, and the changes that are left for the design."""
    design_changes = dict(changes or {})
    platform_changes = {
        key.removeprefix(_PLATFORM_PREFIX): design_changes.pop(key)
        for key in list(design_changes)
        if key.startswith(_PLATFORM_PREFIX)
    }
    board = load_platform(platform, platform_changes)
    graph = model if isinstance(model, Graph) else load_model(model, input_shape)
    return graph, board, design_changes
