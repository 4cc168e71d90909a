"""The tiles that a layer may take, and the buffer space that each needs."""

from functools import lru_cache
from itertools import product
from math import isqrt
from typing import NamedTuple

import numpy as np

from dse.engines.design import Candidates, LayerMapping
from dse.engines.tiled.job import Job, Mode
from dse.hardware.arithmetic import N
from dse.schedule import Number, ceil_div, maximum, minimum

MAX_OUTPUT_SLICES = 32  # The depth of the bias buffer.
MAX_INPUT_SLICES = 64  # The gate buffer holds this many.
_PIXEL_LIMITS = (1, 8, 32, 64, 128, 256, 384, 512, 768, 1024, 2048, 4096)
_INPUT_SLICES = (1, 2, 3, 4, 7, 8, 16, 32, MAX_INPUT_SLICES)
_OUTPUT_SLICES = (1, 2, 4, 8, 16, MAX_OUTPUT_SLICES)
# Tiles this small only serve layers that fit in no other way.
_FALLBACK_PIXELS = 8
_HEIGHTS_TRIED = 3


class Needs(NamedTuple):
    """Entries in each bank of the three buffers."""

    inputs: Number
    weights: Number
    accumulators: Number


def needs(job: Job, mapping: LayerMapping) -> Needs:
    rows, columns, output_slices = mapping["rows"], mapping["columns"], mapping["output_slices"]
    input_slices = mapping["input_slices"] if job.mode is Mode.MIX else output_slices
    return Needs(
        inputs=input_slices * job.inputs_under(0, rows) * job.inputs_under(1, columns),
        weights=mapping["input_slices"] * output_slices * job.weight_taps,
        accumulators=output_slices * (1 if job.is_global else rows * columns),
    )


def fixed_tile(job: Job, rows: Number, columns: Number) -> dict[str, Number]:
    """Return the mapping with tiles of this size, or the nearest that the map allows."""
    return {
        "rows": _clipped(rows, job.swept.height, max(job.pools)),
        "columns": _clipped(columns, job.swept.width, max(job.pools)),
        "input_slices": 1,
        "output_slices": 1,
    }


@lru_cache(maxsize=2**12)
def candidates(job: Job) -> Candidates:
    """Return the same candidates for every design, so that a larger buffer is never slower."""
    input_slices = _ladder(_INPUT_SLICES, job.source.channels if job.mode is Mode.MIX else 1)
    slices = list(product(input_slices, _ladder(_OUTPUT_SLICES, job.target.channels)))
    table = [
        (rows, columns, *pair)
        for rows, columns in _tile_shapes(job, max(job.pools))
        for pair in (
            slices if rows * columns >= min(job.swept.pixels, _FALLBACK_PIXELS + 1) else [(1, 1)]
        )
    ]
    keys = ("rows", "columns", "input_slices", "output_slices")
    return dict(zip(keys, np.array(table, float).T.copy(), strict=True))


def _tile_shapes(job: Job, multiple: int) -> list[tuple[int, int]]:
    """For each size of tile: the widest, whose bursts are long, and one with less halo."""
    shapes = set()
    for pixels in _PIXEL_LIMITS:
        for max_columns in (pixels // multiple, isqrt(4 * pixels)):
            columns = _even_part(job.swept.width, min(pixels, max_columns), multiple)
            shapes.add((_thrifty_rows(job, pixels // columns, multiple), columns))
    return sorted(shapes)


def _thrifty_rows(job: Job, limit: int, multiple: int) -> int:
    """Of the few tallest heights within the limit, return the one that moves the fewest rows."""
    height = job.swept.height
    tallest = _even_part(height, limit, multiple)
    return min(
        range(tallest, tallest // 2, -multiple)[:_HEIGHTS_TRIED],
        key=lambda rows: ceil_div(height, rows) * (rows + job.inputs_under(0, rows)),
    )


def _even_part(size: int, limit: int, multiple: int) -> int:
    """Return the least part that cuts `size` into as few pieces as a part of `limit` does."""
    pieces = ceil_div(size, _clipped(limit, size, multiple))
    return int(multiple * ceil_div(size, multiple * pieces))


def _clipped(part: N, size: int, multiple: int) -> N:
    return multiple * maximum(1, minimum(part, size) // multiple)


def _ladder(steps: tuple[int, ...], enough: int) -> list[int]:
    """Return the steps up to the first that covers `enough`."""
    return [step for step, below in zip(steps, (0, *steps), strict=False) if below < enough]
