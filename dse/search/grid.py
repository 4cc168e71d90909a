"""The formula over a whole array of designs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import product
from math import prod
from operator import and_, eq, getitem
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dse.engines.design import Cost, Design
from dse.engines.design_files import load_design
from dse.files.errors import InputError, suggest
from dse.graph import Graph
from dse.hardware import Platform
from dse.predict.evaluate import overlapped_ms
from dse.predict.inputs import DesignSource, ModelSource, PlatformSource, load_target
from dse.predict.mapping import BATCH_VALUES, Indices, Stack, best_times_ms, stacks
from dse.schedule import Numbers, anywhere
from dse.search.tables import Columns, compact

# Designs times tasks whose costs are held at once.
_MOST_COSTS = 2**22
# Finding whether buffers hold a mapping takes this many times less than folding its formula.
_FITS_PER_FOLD = 512


def latency_grid(
    model: ModelSource, platform: PlatformSource, design: DesignSource, **values: ArrayLike
) -> NDArray[np.float64]:
    """Return the formula's latency in ms, with some of the design's numbers given as arrays.

    The arrays broadcast. A combination that the engine cannot build gives NaN.
    """
    graph, board, _ = load_target(model, platform)
    design = load_design(design).clocked_for(board)
    if unknown := min(set(values) - set(type(design).model_fields), default=None):
        raise InputError(f"unknown key '{unknown}'. {suggest(unknown, type(design).model_fields)}")
    if "clock_mhz" in values or "background_mb_s" in values:
        raise InputError("A grid has one clock_mhz and background_mb_s. Set them in the design.")
    try:
        shape = np.broadcast_shapes(
            *(np.asarray_chkfinite(v, float).shape for v in values.values())
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"A grid takes arrays of numbers that broadcast: {error}") from error
    if negative := [key for key, value in values.items() if np.any(np.array(value, float) < 0)]:
        raise InputError(f"{negative[0]} cannot be negative.")
    arrays = {key: np.array(value, float, ndmin=len(shape)) for key, value in values.items()}
    structure = {key: arrays.pop(key) for key in design.structure_keys if key in arrays}
    latency_ms = np.full(shape, np.nan)
    for choice in product(*(np.unique(array).tolist() for array in structure.values())):
        is_chosen = reduce(and_, map(eq, structure.values(), choice), np.True_)
        if is_chosen.any() and (
            each := _changed(design, dict(zip(structure, choice, strict=True)))
        ):
            # A frame's latency is that with the other cores idle.
            found = _buildable_latency_ms(each.one_copy, arrays, shape, graph, board)
            np.copyto(latency_ms, found, where=is_chosen)
    return latency_ms


def _changed(design: Design, changes: dict[str, float]) -> Design | None:
    """Return None if the engine has no such design."""
    try:
        return load_design(design, {k: int(v) if v.is_integer() else v for k, v in changes.items()})
    except InputError:
        return None


def _buildable_latency_ms(
    design: Design, arrays: Columns, shape: tuple[int, ...], graph: Graph, board: Platform
) -> Numbers:
    # Axes stay apart, so that what depends on one key is worked out once for each of its values.
    designs = design.replace(**{key: compact(array[..., None]) for key, array in arrays.items()})
    graph, grid = designs.prepare(graph), _Grid(designs, (*shape, 1))
    is_buildable = np.broadcast_to(designs.is_buildable(), grid.shape)
    latency_ms = np.full(grid.shape, np.nan)
    if is_buildable.any():
        # Most values of a key are often of no use with any value of the others.
        axes = range(is_buildable.ndim)
        kept = [np.flatnonzero(is_buildable.any(tuple({*axes} - {axis}))) for axis in axes]
        for axis, places in enumerate(kept):
            grid = grid.taken(axis, places)
        with np.errstate(divide="ignore", invalid="ignore"):
            grid = grid._replace(designs=grid.designs.sized_for(graph, board))
            latency_ms[np.ix_(*kept)] = _latency_ms(grid, graph, board)
    return np.where(is_buildable, latency_ms, np.nan)[..., 0]


class _Grid(NamedTuple):
    """A design of arrays, and the shape to which they broadcast."""

    designs: Design
    shape: tuple[int, ...]

    @property
    def hardware_shape(self) -> tuple[int, ...]:
        """Without the axes along which only the buffers change."""
        buffers = self.designs.buffer_keys
        shapes = (array.shape for key, array in self.designs.varying.items() if key not in buffers)
        return np.broadcast_shapes((1,) * len(self.shape), *shapes)

    @property
    def weight(self) -> int:
        """The designs whose formula takes as much memory as costing this grid does."""
        return max(prod(self.hardware_shape), prod(self.shape) // _FITS_PER_FOLD)

    def taken(self, axis: int, places: Indices) -> "_Grid":
        """`places` are in order."""
        if len(places) == self.shape[axis]:
            return self
        cut = {
            k: v.take(places, axis) for k, v in self.designs.varying.items() if v.shape[axis] > 1
        }
        shape = (*self.shape[:axis], len(places), *self.shape[axis + 1 :])
        return _Grid(self.designs.replace(**cut), shape)

    def halves(self, axis: int) -> Iterator[tuple["_Grid", tuple[Any, ...]]]:
        """Yield each half, with its index into an array whose last axes are the grid's."""
        middle, later_axes = self.shape[axis] // 2, len(self.shape) - 1 - axis
        for start, stop in ((0, middle), (middle, self.shape[axis])):
            index = ..., slice(start, stop), *[slice(None)] * later_axes
            yield self.taken(axis, np.arange(start, stop)), index

    def distinct(self, axis: int) -> tuple["_Grid", Indices]:
        """Keep one of each design along an axis, and say where each of the others now lies."""
        length = self.shape[axis]
        along = [
            v.swapaxes(0, axis) for v in self.designs.varying.values() if v.shape[axis] == length
        ]
        keys = [b"".join(v[at].tobytes() for v in along) for at in range(length)]
        firsts = {key: at for at, key in enumerate(keys)}
        places = {key: place for place, key in enumerate(firsts)}
        return self.taken(axis, np.array([*firsts.values()])), np.array([places[x] for x in keys])


def _latency_ms(grid: _Grid, graph: Graph, board: Platform) -> Numbers:
    tasks = graph.distinct_tasks.values()
    if prod(grid.shape) > max(1, _MOST_COSTS // max(1, len(tasks))):
        latency_ms = np.empty(grid.shape)
        for half, index in grid.halves(int(np.argmax(grid.shape))):
            latency_ms[index] = _latency_ms(half, graph, board)
        return latency_ms
    costs: dict[str, Cost] = {}
    for stack in stacks(grid.designs, tasks, grid.weight):
        costs |= stack.by_task(Cost(0.0, 0)._replace(**_stack_times_ms(grid, stack, board)))
    return np.broadcast_to(overlapped_ms(graph, costs), grid.shape)


def _stack_times_ms(grid: _Grid, stack: Stack, board: Platform) -> dict[str, Numbers]:
    """Return the parts of a `Cost` that are not zero. Designs alike to a task share them."""
    seen, places = grid._replace(designs=grid.designs.seen_by(stack.tasks[0])), {}
    changed = (v for k, v in grid.designs.varying.items() if getattr(seen.designs, k) is not v)
    for axis in sorted({axis for v in changed for axis, n in enumerate(v.shape) if n > 1}):
        seen, places[axis] = seen.distinct(axis)
    parts: dict[str, Numbers] = defaultdict(lambda: np.zeros((*seen.shape[:-1], len(stack.tasks))))
    _fill(seen, stack, board, parts)
    for axis in reversed([axis for axis in places if seen.shape[axis] < grid.shape[axis]]):
        parts = {name: part.take(places[axis], axis) for name, part in parts.items()}
    return parts


def _fill(
    grid: _Grid, stack: Stack, board: Platform, parts: dict[str, Numbers], *cuts: Any
) -> None:
    """Write the stack's cost into `parts`, a batch at a time. `cuts` lead to the grid's place."""
    if grid.weight * sum(stack.counts) <= 4 * BATCH_VALUES or prod(grid.shape) == 1:
        for name, values in best_times_ms(grid.designs, stack, board)._asdict().items():
            if anywhere(values):
                reduce(getitem, cuts, parts[name])[...] = values
        return
    # Halves with the same hardware would both fold its formula.
    shape = grid.hardware_shape if prod(grid.hardware_shape) > 1 else grid.shape
    for half, index in grid.halves(int(np.argmax(shape))):
        # Arrays that are more alike have fewer candidates.
        fewer = stack._replace(candidates=[half.designs.mappings(task) for task in stack.tasks])
        _fill(half, fewer, board, parts, *cuts, index)
