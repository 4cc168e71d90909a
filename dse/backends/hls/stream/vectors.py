"""A test image, and what NumPy makes of it.

The image repeats every few rows, and so does the result away from the top and the bottom. A short
frame therefore gives the answer for every row of a tall one.
"""

from dataclasses import dataclass

import numpy as np

from dse.engines.stream.fidelity import run_filter
from dse.engines.stream.filter import Filter, Stage
from dse.graph import Op, Parameters
from dse.graph.executor.functions import Array

# Primes, so that no slip by whole words or bands goes unseen.
_TILE_ROWS, _TILE_COLUMNS = 13, 61
# Odd, so that any one wrong value changes its row's checksum.
_CHECKSUM_FACTOR = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Vectors:
    # The n-th channel of all the inputs is this tile repeated, moved n rows up and n columns left.
    tile: list[list[int]]
    coefficients: dict[str, list[int]]
    # For each output, a checksum of each row of the short frame.
    checksums: dict[str, list[int]]
    # The repeats that the short frame leaves out.
    cut_rows: int
    checksum_factor: int = _CHECKSUM_FACTOR


def check_vectors(stages: Filter, bits: int) -> Vectors:
    random, white = np.random.default_rng(0), 2**bits - 1
    # A third of the pixels are black or white, to reach the ends of every range.
    tile = random.integers(-white // 4, white * 5 // 4, (_TILE_ROWS, _TILE_COLUMNS)).clip(0, white)
    spare_rows = stages.grid.height - sum(stages.halo_rows) - _TILE_ROWS
    cut_rows = max(0, spare_rows) // _TILE_ROWS * _TILE_ROWS
    rows, columns = np.ogrid[: stages.grid.height - cut_rows, : stages.grid.width]
    maps: dict[str, Array] = {}
    for stage in stages.inputs:
        moves = sum(map(len, maps.values())) + np.arange(stage.channels)[:, None, None]
        maps[stage.layer.name] = tile[
            (rows + moves) % _TILE_ROWS, (columns + moves) % _TILE_COLUMNS
        ]
    coefficients, parameters = {}, {}
    for stage in stages.computed:
        if stage.recipe.coefficients:
            coefficients[stage.name], parameters[stage.name] = _some_coefficients(
                stage, bits, random
            )
    maps = run_filter(stages, maps, parameters, white)
    checksums = {stage.name: _checksums(maps[stage.layer.name]) for stage in stages.outputs}
    return Vectors(tile.tolist(), coefficients, checksums, cut_rows)


def _some_coefficients(
    stage: Stage, bits: int, random: np.random.Generator
) -> tuple[list[int], Parameters]:
    """Return them as the kernel takes them and as NumPy does, scaled to saturate seldom."""
    layer, top = stage.layer, 2 ** (bits - 1)
    taps = (stage.recipe.coefficients - 1) // stage.channels - 1
    weights = random.integers(-top, top, (stage.channels, taps))
    biases = random.integers(0, top, stage.channels)
    shift = min(2 * bits - 1, bits - 1 + taps.bit_length() // 2)
    real = (weights / 2**shift).reshape(stage.channels, -1, *layer.window.kernel)
    parameters = {"weights" if layer.op is Op.CONV else "scale": real, "bias": biases}
    return [*weights.ravel().tolist(), *biases.tolist(), shift], parameters


def _checksums(values: Array) -> list[int]:
    rows = values.transpose(1, 2, 0).reshape(values.shape[1], -1).astype(np.uint64)
    powers = np.cumprod(np.full(rows.shape[1], _CHECKSUM_FACTOR, np.uint64))
    return list(map(int, rows @ powers))
