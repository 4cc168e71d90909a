"""The designs of one structure as arrays: a row for each hardware, a column for its buffers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dse.engines import Design
from dse.files.settings import validate
from dse.graph import Graph
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.predict.evaluate import used_resources
from dse.schedule import Numbers

Rows: TypeAlias = NDArray[np.intp]
Columns: TypeAlias = dict[str, Numbers]


@dataclass(frozen=True)
class DesignTable:
    # Has the structure and the pinned keys.
    template: Design
    # The template with every column's buffers, sized for the prepared graph.
    sized: Design
    graph: Graph
    platform: Platform
    hardware: Columns
    buffers: Columns

    @property
    def shape(self) -> tuple[int, int]:
        return _length(self.hardware), _length(self.buffers)

    def designs(self, rows: Rows | slice = slice(None)) -> Design:
        """Return one design of arrays: rows, by columns, by an axis kept for mappings."""
        return self.sized.replace(**{k: v[rows, None, None] for k, v in self.hardware.items()})

    def design(self, row: int, column: int) -> Design:
        values = {key: values[row].item() for key, values in self.hardware.items()}
        values |= {key: values[column].item() for key, values in self.buffers.items()}
        table = self.template.model_dump(exclude_unset=True) | values
        return validate(type(self.template), table, "search")

    def resources(self) -> Resources:
        used = used_resources(self.designs(), self.graph, self.platform)
        return Resources(*(spread(count, self.shape) for count in used.counts().values()))

    def only(self, is_kept: NDArray[np.bool_]) -> Self:
        return replace(self, hardware={k: v[is_kept] for k, v in self.hardware.items()})


def design_tables(
    engine: type[Design], graph: Graph, platform: Platform, pinned: dict[str, Any]
) -> Iterator[DesignTable]:
    """Yield the engine's buildable designs, with every pinned key held at its value."""
    for space in engine.spaces(graph, platform, pinned):
        structure, hardware, buffers = (
            {key: [pinned[key]] if key in pinned else values for key, values in axes.items()}
            for axes in (space.structure, space.hardware, space.buffers)
        )
        first = {key: values[0] for key, values in (hardware | buffers).items()}
        for values in product(*structure.values()):
            keys = first | dict(zip(structure, values, strict=True)) | pinned
            template = validate(engine, keys, "--set")
            prepared, columns = template.prepare(graph), _combinations(buffers)
            sized = template.replace(**{key: values[:, None] for key, values in columns.items()})
            sized = sized.sized_for(prepared, platform)
            table = DesignTable(
                template, sized, prepared, platform, _combinations(hardware), columns
            )
            is_buildable = spread(table.designs().is_buildable(), table.shape).any(axis=1)
            if is_buildable.any():
                yield table.only(np.asarray(is_buildable))


def spread(values: ArrayLike, shape: tuple[int, int]) -> NDArray[Any]:
    """Return an engine's numbers as rows by columns."""
    return np.broadcast_to(values, (*shape, 1))[..., 0]


def _combinations(axes: dict[str, Sequence[float]]) -> Columns:
    grids = np.meshgrid(*(np.array(values, float) for values in axes.values()), indexing="ij")
    return {key: grid.ravel() for key, grid in zip(axes, grids, strict=True)}


def _length(columns: Columns) -> int:
    return max(map(len, columns.values()), default=1)
