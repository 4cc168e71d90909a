"""The formula over a whole array of designs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dse.engines import Design
from dse.errors import InputError, suggest
from dse.evaluate import frame_ms
from dse.graph import Graph
from dse.mapping import best_cost
from dse.platform import Platform

# Designs folded at once. Their arrays must stay in the cache, whatever the size of the grid.
_BATCH_VALUES = 2**14


def grid_latency_ms(
    graph: Graph, platform: Platform, design: Design, values: Mapping[str, ArrayLike]
) -> NDArray[np.float64]:
    """Return each design's latency in the shape that the values broadcast to; NaN if senseless."""
    if unknown := set(values) - set(type(design).model_fields):
        raise InputError(
            f"unknown key '{min(unknown)}'. {suggest(min(unknown), design.model_dump())}"
        )
    arrays = np.broadcast_arrays(*(np.asarray(array, float) for array in values.values()))
    columns = {key: array.reshape(-1, 1) for key, array in zip(values, arrays, strict=True)}
    designs = design.replace(**columns)
    graph = designs.prepare(graph)
    designs = designs.sized_for(graph, platform)
    tasks = {task.signature: task for task in graph.tasks}
    widest = max(
        np.size(c) for task in tasks.values() for c in (1, *designs.mappings(task).values())
    )
    latency_ms = np.empty((arrays[0].size, 1))
    for start in range(0, len(latency_ms), step := max(1, _BATCH_VALUES // widest)):
        batch = _rows(designs, slice(start, start + step))
        with np.errstate(divide="ignore", invalid="ignore"):
            costs = {key: best_cost(batch, task, platform) for key, task in tasks.items()}
        total_ms = frame_ms(costs[task.signature] for task in graph.tasks)
        latency_ms[start : start + step] = np.where(batch.is_buildable(), total_ms, np.nan)
    return latency_ms.reshape(arrays[0].shape)


def _rows(designs: Design, rows: slice) -> Design:
    arrays: dict[str, Any] = {key: value for key, value in designs if np.ndim(value) == 2}
    return designs.replace(**{key: value[rows] for key, value in arrays.items()})
