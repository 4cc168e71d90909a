"""The tilings among which a job chooses."""

from functools import lru_cache
from math import gcd, isqrt, lcm

import numpy as np

from dse.engines.core.hardware import NORM_PIXELS, CoreHardware
from dse.engines.design import Candidates
from dse.engines.tiled.job import Job, Mode
from dse.graph.graph import remembered
from dse.schedule import ceil_div

_PIXELS = (1, 8, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096)
_INPUT_SLICES = (1, 2, 3, 4, 6, 8, 16, 32, 64)
_OUTPUT_SLICES = (1, 2, 3, 4, 8, 16, 32)
# No buffer that a search offers holds more weights beside a multiplier.
_MOST_WEIGHTS = 1024
_SIDES_TRIED = 3

# A tile's rows and columns, and whether Winograd takes it.
_Shape = tuple[int, int, bool]
# For each design, the banks along a side of its array and the most slices that a piece may have.
_Banks = frozenset[tuple[float, float]]


def candidates(design: CoreHardware, job: Job, tile: int, batch: int = 1) -> Candidates:
    """They do not depend on the buffers, so that a larger buffer is never slower.

    `tile` is Winograd's, or 1 for a job that it cannot take.
    """
    inputs, outputs = _bank_choices(design, job.mode is Mode.MIX)
    if job.is_global or job.parts or job.blocks or job.staging.source_planes:
        inputs = outputs = _Banks()  # Their pieces follow other rules, so every step is kept.
    source_planes = job.source.channels if job.mode is Mode.MIX else 1
    return _table(
        _shapes(job, tile, design.tp // gcd(design.tp, batch)),
        _ladder(_INPUT_SLICES, source_planes, inputs),
        _ladder(_OUTPUT_SLICES, job.target.channels, outputs),
        (job.weight_taps, job.weight_taps * tile),
        job.pool,
    )


@remembered
def _bank_choices(design: CoreHardware, mixes: bool) -> tuple[_Banks, _Banks]:
    """Return those of the inputs and of the outputs, for one design or an array of them."""
    outputs = design.output_banks if mixes else np.minimum(design.output_banks, design.input_banks)
    outputs, planes = np.broadcast_arrays(np.maximum(outputs, 1), design.tile_planes)
    inputs = np.ravel(np.maximum(design.input_banks, 1)).tolist()
    return (
        frozenset((banks, max(_INPUT_SLICES)) for banks in inputs),
        frozenset(zip(outputs.ravel().tolist(), (planes // outputs).ravel().tolist(), strict=True)),
    )


@lru_cache(maxsize=2**12)
def _ladder(steps: tuple[int, ...], planes: int, choices: _Banks) -> tuple[int, ...]:
    """Return each step that cuts the planes into fewer pieces than the last, on some design."""
    below = (0, *steps)
    useful = [step for step, last in zip(steps, below, strict=False) if last < planes]
    if not choices:
        return tuple(useful)
    pieces = [[ceil_div(planes, n * min(step, most)) for n, most in choices] for step in useful]
    return tuple(
        x for x, new, old in zip(useful, pieces, [[], *pieces], strict=False) if new != old
    )


@lru_cache(maxsize=2**10)
def _table(
    shapes: frozenset[_Shape],
    inputs: tuple[int, ...],
    outputs: tuple[int, ...],
    weights_each: tuple[int, int],
    pool: int,
) -> Candidates:
    """Return every combination in order, and the least tile, which any design holds."""
    sides = sorted({shape[:2] for shape in shapes} | {(pool, pool)})
    has_method = np.array([[(*x, False) in shapes, (*x, True) in shapes] for x in sides])
    slices = np.outer(inputs, outputs)[..., None]
    is_kept = has_method[:, None, None] & ((slices * weights_each <= _MOST_WEIGHTS) | (slices == 1))
    is_kept[sides.index((pool, pool)), 0, 0, 0] = True
    side, input_step, output_step, method = np.nonzero(is_kept)
    rows, columns = np.array(sides, float).T
    return {
        "rows": rows[side],
        "columns": columns[side],
        "input_slices": np.array(inputs, float)[input_step],
        "output_slices": np.array(outputs, float)[output_step],
        "winograd": method.astype(float),
    }


@remembered
def _shapes(job: Job, tile: int, arrays: int) -> frozenset[_Shape]:
    """Equal sets are one object, which a cache finds without comparing them."""
    shapes: set[_Shape] = set()
    for each in {1, tile}:
        units = job.window.stride if job.spreads else (each, each)
        down, across = (lcm(unit, job.pool) for unit in units)
        for split in _splits(job, arrays):
            height, width = (
                min(size, job.pool * ceil_div(size, job.pool * parts))
                for size, parts in zip(job.swept[1:], split, strict=True)
            )
            most_pixels = NORM_PIXELS if job.norm else max(_PIXELS)
            shapes |= {(*x, each > 1) for x in _sides(height, width, down, across, most_pixels)}
    return _first_of(frozenset(shapes))


@lru_cache(maxsize=2**10)
def _first_of(shapes: frozenset[_Shape]) -> frozenset[_Shape]:
    return shapes


def _splits(job: Job, arrays: int) -> set[tuple[int, int]]:
    """Ways to share a map among the arrays: by rows, whose spans are long, and squarely."""
    if job.is_global:
        return {(1, 1)}
    if job.resampled_axis == 1:
        return {(arrays, 1)}
    if job.swept.height == 1 or job.resampled_axis == 0:
        return {(1, arrays)}
    across = max(n for n in range(1, isqrt(arrays) + 1) if arrays % n == 0)
    is_wide = job.swept.width > 2 * job.swept.height
    return {(arrays, 1), (1, arrays) if is_wide else (arrays // across, across)}


@lru_cache(maxsize=2**10)
def _sides(
    height: int, width: int, down: int, across: int, most_pixels: int
) -> set[tuple[int, int]]:
    """For each size of tile: the widest, whose spans are long, and one with less halo."""
    sides = set()
    for pixels in (n for n in _PIXELS if n <= most_pixels):
        for most_columns in (pixels // down, isqrt(2 * pixels))[: 1 + (height > 1)]:
            columns = _thrifty_side(width, most_columns, across)
            sides.add((_thrifty_side(height, pixels // columns, down), columns))
    return sides


def _thrifty_side(size: int, limit: int, unit: int) -> int:
    """Of the few longest sides within the limit, return the one that repeats the least work."""
    if limit >= size:
        return size
    longest = max(1, limit // unit)
    sides = range(longest, longest // 2, -1)[:_SIDES_TRIED]
    evened = (unit * ceil_div(size, unit * ceil_div(size, unit * side)) for side in sides)
    return min(size, min(evened, key=lambda side: ceil_div(size, side) * (side + 0.25)))
