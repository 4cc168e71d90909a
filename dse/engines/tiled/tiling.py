"""How a job is cut into steps.

Every step of a layer is the same size. A piece that would hang over an edge is moved inwards and
overlaps its neighbour, so the kernel has no edge cases and the schedule no edge branches.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from dse.engines.design import LayerMapping
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.schedule import Number, ceil_div, maximum, minimum, where

# Code is written for one design, whose counts are whole; a search has arrays of them.
Count_co = TypeVar("Count_co", int, Number, covariant=True)


@dataclass(frozen=True)
class Share(Generic[Count_co]):
    """A map's planes, cut into pieces in which each port takes a range of adjacent planes."""

    pieces: Count_co
    ports: Count_co
    planes_per_port: Count_co
    # How many times the array must pass over the banks to cover one piece.
    slices: Count_co
    banks_per_port: Count_co


def share(planes: int, ports: Number, banks_per_port: Number, max_slices: Number) -> Share[Number]:
    pieces = ceil_div(planes, ports * banks_per_port * max_slices)
    planes_per_port = ceil_div(planes, pieces * ports)
    return Share(
        pieces=pieces,
        ports=minimum(ports, ceil_div(planes, planes_per_port)),
        planes_per_port=planes_per_port,
        slices=ceil_div(planes_per_port, banks_per_port),
        banks_per_port=banks_per_port,
    )


@dataclass(frozen=True)
class Tiling(Generic[Count_co]):
    inputs: Share[Count_co]
    outputs: Share[Count_co]
    # Of the output before pooling; of the input, for a global pool.
    rows: Count_co
    columns: Count_co
    input_rows: Count_co
    input_columns: Count_co
    # Each tile is summed over `steps_per_tile` loads, and stored once.
    tiles: Count_co
    steps_per_tile: Count_co
    # Steps that find their weights still in the buffers, or with `keeps_inputs` their inputs.
    kept_steps: Count_co | int = 0
    keeps_inputs: Count_co | int = 0

    def stored_patch(self, job: Job, pool: int) -> tuple[Count_co | int, Count_co | int]:
        """Return the rows and columns that the store writes for a tile."""
        return (1, 1) if job.is_global else (self.rows // pool, self.columns // pool)


def tiling(design: TiledHardware, job: Job, mapping: LayerMapping) -> Tiling[Number]:
    rows, columns = mapping["rows"], mapping["columns"]
    patches = ceil_div(job.swept.height, rows) * ceil_div(job.swept.width, columns)
    inputs, outputs = _shares(design, job, mapping)
    input_rows, input_columns = job.inputs_under(0, rows), job.inputs_under(1, columns)
    sizes = (inputs, outputs, rows, columns, input_rows, input_columns)
    if job.is_global:
        return Tiling(*sizes, tiles=outputs.pieces, steps_per_tile=patches)
    mixes = job.mode is Mode.MIX
    tiles, steps_per_tile = job.groups * outputs.pieces * patches, inputs.pieces if mixes else 1
    # If each load of a tile has a copy of the buffers to itself, part of it can stay there: the
    # weights while the tiles sweep a map, or a map of one tile while its output pieces go by.
    keeps_inputs = (patches == 1) & mixes
    sharers = where(keeps_inputs, outputs.pieces, patches)
    later_steps = maximum(0, sharers * steps_per_tile - design.loaded_copies)
    kept_steps = (steps_per_tile <= design.loaded_copies) * (tiles // sharers) * later_steps
    return Tiling(*sizes, tiles, steps_per_tile, kept_steps, 1 * keeps_inputs)


def _shares(
    design: TiledHardware, job: Job, mapping: LayerMapping
) -> tuple[Share[Number], Share[Number]]:
    input_ports, output_ports = design.input_ports, design.output_ports
    input_banks, output_banks = design.input_banks // input_ports, design.banks_at_work(mapping)
    if job.mode is Mode.MIX:
        return (
            share(job.source.channels, input_ports, input_banks, mapping["input_slices"]),
            share(job.target.channels, output_ports, output_banks, mapping["output_slices"]),
        )
    # A channel goes straight from an input bank to the output bank of the same port and place.
    ports, banks = minimum(input_ports, output_ports), minimum(input_banks, output_banks)
    both = share(job.target.channels, ports, banks, mapping["output_slices"])
    return both, both
