"""What every pass ends with: a copy of the graph with some layers marked."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dse.graph import Graph


def marked(graph: Graph, field: str, values: Mapping[str, Any]) -> Graph:
    """Set one field of the layers that `values` names."""
    changes = {name: new for name, new in values.items() if new != getattr(graph[name], field)}
    if not changes:
        return graph
    layers = tuple(
        replace(layer, **{field: changes[layer.name]}) if layer.name in changes else layer
        for layer in graph.layers
    )
    return replace(graph, layers=layers)
