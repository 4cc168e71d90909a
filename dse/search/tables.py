"""An engine's designs as arrays: a table for each structure.

A table has a row for each choice of hardware, and a column for each choice of buffers.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dse.engines import Design, Space
from dse.files.settings import validate
from dse.graph import Graph
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.predict.evaluate import used_resources
from dse.schedule import Numbers

Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Columns: TypeAlias = dict[str, Numbers]

# The board project's MMCM divides its 100 MHz by 5 and multiplies by eighths up to 64, so it makes
# any multiple of 5 MHz exactly, with a VCO at 800 to 1,200 MHz, as every AMD family allows.
_EXACT_STEP_MHZ = 5
_LOWER_STEP_MHZ = 25


@dataclass(frozen=True)
class DesignTable:
    # Has the structure and the pinned keys.
    template: Design
    # With this table's one value for each key of the structure, the clock among them.
    space: Space
    source: Graph
    platform: Platform
    hardware: Columns
    buffers: Columns
    # The space of the table that this one widens, whose designs it does not offer again.
    narrower: Space | None = None
    # The same table at a higher clock, whose designs have the same sizes.
    faster: "DesignTable | None" = None

    @property
    def structure(self) -> dict[str, Any]:
        return {key: values[0] for key, values in self.space.structure.items()}

    @cached_property
    def shape(self) -> tuple[int, int]:
        return _length(self.hardware), _length(self.buffers)

    @cached_property
    def graph(self) -> Graph:
        return self.faster.graph if self.faster else self.template.prepare(self.source)

    @property
    def needs_host(self) -> bool:
        """Whether its floors tell that some layer runs on a processor, whatever stays on chip."""
        plain = self.template.replace(**unstaged(type(self.template)))
        tasks = (task for task in plain.prepare(self.source).tasks if not task.layer.in_place)
        floors = (plain.floor(task, self.platform) for task in tasks)
        return any(floor and floor.runs_on == "host" for floor in floors)

    @property
    def buffer_axes(self) -> list[int]:
        """The columns are every combination of this many values of each key."""
        return [len(values) for values in self.space.buffers.values()]

    @cached_property
    def designs(self) -> Design:
        """One design of arrays: rows, by an axis for each key of the buffers, by one for mappings.

        What depends on one buffer is then worked out once for each of its sizes.
        """
        if self.faster:
            return self.faster.designs.replace(clock_mhz=self.template.clock_mhz)
        rows, *buffers, _ = np.ix_(range(self.shape[0]), *self.space.buffers.values(), [0])
        arrays = {key: values.reshape(rows.shape) for key, values in self.hardware.items()}
        arrays |= {k: v.astype(float) for k, v in zip(self.buffers, buffers, strict=True)}
        sized = self._sized(self.template.replace(**arrays))
        return sized.replace(**{key: compact(array) for key, array in sized.varying.items()})

    def designs_of(self, rows: Rows) -> Design:
        by_row = {k: v for k, v in self.designs.varying.items() if v.shape[:1] > (1,)}
        return self.designs.replace(**{key: array[rows] for key, array in by_row.items()})

    @cached_property
    def outlined(self) -> Design:
        """Rows, by columns, by an axis for tasks. It is sized only if the floors need that."""
        return self._unsized if (self.faster or self)._least else self._sized(self._unsized)

    def _sized(self, designs: Design) -> Design:
        return designs.as_new_for(self.graph).sized_for(self.graph, self.platform)

    @cached_property
    def least_resources(self) -> Resources:
        """Return the least of any buffers: one column."""
        if self.faster:
            return self.faster.least_resources
        used = (self._least or Resources()).as_achieved(self.template.achieved(self.platform))
        counts = (used * self.template.copies + Resources.of(self.platform.shell)).counts().values()
        zeros = np.zeros((self.shape[0], 1, 1))
        return Resources(*((zeros + count)[..., 0] for count in counts))

    @cached_property
    def _least(self) -> Resources | None:
        least = {key: values.min().item() for key, values in self.buffers.items()}
        return self._unsized.replace(**least).least_resources(self.graph, self.platform)

    @cached_property
    def family(self) -> Hashable:
        """Equal for tables with the same rows and columns, on which a task costs the same."""
        return timing_key(self._unsized)

    @cached_property
    def _unsized(self) -> Design:
        rows = {key: values[:, None, None] for key, values in self.hardware.items()}
        columns = {key: values[:, None] for key, values in self.buffers.items()}
        return self.template.replace(**columns, **rows)

    def design(self, row: int, column: int) -> Design:
        values = {key: values[row].item() for key, values in self.hardware.items()}
        values |= {key: values[column].item() for key, values in self.buffers.items()}
        table = self.template.model_dump(exclude_unset=True) | values
        return validate(type(self.template), table, "search").as_new_for(self.graph)

    @cached_property
    def is_offered(self) -> Mask:
        if self.faster:
            return self.faster.is_offered
        is_offered = spread(self._unsized.is_buildable(), self.shape)
        if not (old := self.narrower):
            return is_offered
        rows = [~np.isin(self.hardware[key], values) for key, values in old.hardware.items()]
        columns = [~np.isin(self.buffers[key], values) for key, values in old.buffers.items()]
        is_new = np.any(rows, axis=0)[..., None] | np.any(columns, axis=0)
        return np.asarray(is_offered & is_new)

    @cached_property
    def resources(self) -> Resources:
        if self.faster:
            return self.faster.resources
        used = used_resources(self.designs, self.graph, self.platform)
        shape = self.shape[0], *self.buffer_axes, 1
        return Resources(
            *(np.broadcast_to(n, shape).reshape(self.shape) for n in used.counts().values())
        )

    def only(self, is_kept: Mask) -> Self:
        if is_kept.all():
            return self
        kept = replace(self, hardware={k: v[is_kept] for k, v in self.hardware.items()})
        vars(kept)["is_offered"] = self.is_offered[is_kept]
        if least := vars(self).get("_least"):
            counts = (n[is_kept] if np.ndim(n) else n for n in least.counts().values())
            vars(kept).update(graph=self.graph, _least=Resources(*counts))
        return kept

    def at_clock(self, clock_mhz: float) -> Self:
        template = self.template.replace(clock_mhz=float(clock_mhz)).clocked_for(self.platform)
        space = replace(self.space, structure=self.space.structure | {"clock_mhz": [clock_mhz]})
        return replace(self, template=template, space=space, faster=self)

    def widened(self, row: int, column: int) -> "DesignTable | None":
        """Return the designs that lie past each edge on which this design lies."""
        space = self.space
        values = {key: values[row] for key, values in self.hardware.items()}
        values |= {key: values[column] for key, values in self.buffers.items()}
        axes = space.hardware | space.buffers
        edges = {key for key in space.beyond if values[key] >= max(axes[key])}
        if not edges:
            return None
        hardware, buffers = (
            {key: [*old, *space.beyond[key]] if key in edges else old for key, old in part.items()}
            for part in (space.hardware, space.buffers)
        )
        beyond = {key: more for key, more in space.beyond.items() if key not in edges}
        wider = Space(space.structure, hardware, buffers, beyond)
        return _table(self.template, wider, self.source, self.platform, space)


def clocks_mhz(engine: type[Design], platform: Platform) -> list[float]:
    """Return the clocks that a search may give an engine, the highest first."""
    highest = engine.highest_clock_mhz(platform.chip)
    top = min(platform.chip.clock_mhz, highest)
    if math.isfinite(highest):
        top = max(top, highest // _EXACT_STEP_MHZ * _EXACT_STEP_MHZ)
    lower = range(_LOWER_STEP_MHZ, math.ceil(top), _LOWER_STEP_MHZ)
    return [top, *(reversed(lower) if engine.makes_own_clock else ())]


def unstaged(engine: type[Design]) -> dict[str, Any]:
    """Return the keys with which nothing stays on chip, so that no time goes on placing maps."""
    return {key: engine.model_fields[key].default for key in engine.staging_keys}


def design_tables(
    engine: type[Design], graph: Graph, platform: Platform, pinned: dict[str, Any]
) -> Iterator[DesignTable]:
    """Yield the engine's buildable designs, with every pinned key held at its value."""
    for space in engine.spaces(graph, platform, pinned):
        structure, hardware, buffers = (
            {key: [pinned[key]] if key in pinned else values for key, values in axes.items()}
            for axes in (space.structure, space.hardware, space.buffers)
        )
        structure |= {key: [pinned[key]] for key in ("clock_mhz", "cores") if key in pinned}
        beyond = {key: more for key, more in space.beyond.items() if more and key not in pinned}
        first = {key: values[0] for key, values in (hardware | buffers).items()}
        for values in product(*structure.values()):
            keys = dict(zip(structure, values, strict=True))
            template = validate(engine, first | keys | pinned, "--set").clocked_for(platform)
            one = Space({key: [value] for key, value in keys.items()}, hardware, buffers, beyond)
            if table := _table(template, one, graph, platform):
                yield table


def spread(values: ArrayLike, shape: tuple[int, int]) -> NDArray[Any]:
    """Return an engine's numbers as rows by columns."""
    return np.broadcast_to(values, (*shape, 1))[..., 0]


def timing_key(designs: Design) -> Hashable:
    """Equal for arrays of designs that differ only in what stays on chip."""
    return tuple(
        (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)
        for key, value in designs
        if key not in designs.staging_keys
    )


def compact(values: NDArray[Any]) -> NDArray[Any]:
    """Return the least array that broadcasts to the same, so that less is worked out."""
    for axis in range(values.ndim):
        if values.shape[axis] > 1 and (values == (first := values.take([0], axis))).all():
            values = first
    return values


def _table(
    template: Design, space: Space, graph: Graph, platform: Platform, narrower: Space | None = None
) -> DesignTable | None:
    hardware, buffers = _combinations(space.hardware), _combinations(space.buffers)
    table = DesignTable(template, space, graph, platform, hardware, buffers, narrower)
    is_kept = np.asarray(table.is_offered.any(axis=1))
    return table.only(is_kept) if is_kept.any() else None


def _combinations(axes: dict[str, Sequence[float]]) -> Columns:
    return dict(zip(axes, _grid(tuple(map(tuple, axes.values()))), strict=True))


@lru_cache(maxsize=64)
def _grid(axes: tuple[tuple[float, ...], ...]) -> list[Numbers]:
    grids = np.meshgrid(*(np.array(values, float) for values in axes), indexing="ij")
    return [grid.ravel() for grid in grids]


def _length(columns: Columns) -> int:
    return max(map(len, columns.values()), default=1)
