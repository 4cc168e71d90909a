"""The kernel's registers. The C structs are written from these classes, notes and all."""

from dataclasses import dataclass, fields
from typing import Annotated as Noted

from dse.engines.tiled.job import Job
from dse.engines.tiled.schedule import WINDOW_SIDE
from dse.engines.tiled.tiling import Share, Tiling
from dse.graph import Shape
from dse.schedule import ceil_div

RECIPROCAL_BITS = 30


@dataclass(frozen=True)
class Axis:
    """The rows or the columns of a layer."""

    source: int
    swept: Noted[int, "The output before pooling; the input, for a global pool."]
    tile: int
    pieces: int
    loaded: Noted[int, "Inputs that are loaded for a tile."]
    kernel: int
    stride: int
    dilation: int
    padding: int
    sweep: Noted[int, "Places that one pass visits, and the passes that cover the window."]
    passes: int
    reciprocal: Noted[int, f"2^{RECIPROCAL_BITS} / stride, rounded up."]


@dataclass(frozen=True)
class Map:
    """A map in memory, and the part of it that one port moves in one step."""

    base: int
    group_words: Noted[int, "From one group, piece, port, plane or row to the next."]
    piece_words: int
    port_words: int
    plane_words: int
    row_words: int
    last_port: Noted[int, "The furthest that a port's planes may start within a group."]
    bursts: Noted[int, "Whole rows join into one burst, and so do whole planes."]
    bursts_per_plane: int
    words_per_burst: int
    ports: Noted[int, "Ports at work; the planes of each; the banks and slices that those fill."]
    planes: int
    banks: int
    slices: int
    slice_words: int


UNUSED_MAP = Map(*(0 for _ in fields(Map)))


@dataclass(frozen=True)
class Blocks:
    """The weights, as one block for each port and step."""

    base: int
    piece_words: int
    last_port: int
    words: Noted[int, "Of one block."]
    taps: Noted[int, "Buffer entries for one pair of slices, and for one output slice."]
    slice_words: int


@dataclass(frozen=True)
class Registers:
    """Everything about a layer that its shape settles."""

    mode: str
    walk: str
    groups: int
    output_pieces: int
    input_pieces: Noted[int, "Loads over which each tile is summed."]
    writes_output: Noted[int, "The store writes the map, its 2 x 2 max pool, or both."]
    writes_pooled: int
    keeps_weights: Noted[int, "What stays in each copy of the buffers, and is not loaded again."]
    keeps_inputs: int
    is_gated: Noted[int, "Each input channel is scaled by its value in `gates`."]
    is_scaling: Noted[int, "The weights are a computed vector, which has a zero point."]
    has_residual: int
    residual: int
    first_unit: Noted[str, "Before the residual is added, and after."]
    second_unit: str
    tables: int
    rows: Axis
    columns: Axis
    input: Map
    output: Map
    constants: Noted[Map, "Of each output channel: its bias, its shift and its multipliers."]
    weights: Blocks
    pooled: Map
    gates: Map


def axis_registers(job: Job, cut: Tiling[int], axis: int, walk: str) -> Axis:
    source, tile = job.source[1 + axis], (cut.rows, cut.columns)[axis]
    loaded, window = (cut.input_rows, cut.input_columns)[axis], job.window
    if job.is_global:
        return Axis(source, source, tile, ceil_div(source, tile), loaded, 1, 1, 1, 0, 1, tile, 0)
    swept, kernel, stride = job.target[1 + axis], window.kernel[axis], window.stride[axis]
    taps_per_pass = {"SLIDE": WINDOW_SIDE, "SPREAD": stride}.get(walk, 1)
    return Axis(
        source,
        swept,
        tile,
        ceil_div(swept, tile),
        loaded,
        kernel,
        stride,
        window.dilation[axis],
        window.padding[axis],
        sweep=(tile - 1) * stride + WINDOW_SIDE if walk == "SLIDE" else tile,
        passes=ceil_div(kernel, taps_per_pass),
        reciprocal=ceil_div(2**RECIPROCAL_BITS, stride) * job.spreads,
    )


def map_registers(
    base: int, whole: Shape, share: Share[int], patch: tuple[int, int], slice_words: int
) -> Map:
    (rows, columns), planes = patch, share.planes_per_port
    bursts_per_plane = 1 if columns == whole.width else rows
    bursts = 1 if patch == whole[1:] else planes * bursts_per_plane
    return Map(
        base=base,
        group_words=whole.size,
        piece_words=share.ports * planes * whole.pixels,
        port_words=planes * whole.pixels,
        plane_words=whole.pixels,
        row_words=whole.width,
        last_port=(whole.channels - planes) * whole.pixels,
        bursts=bursts,
        bursts_per_plane=bursts_per_plane,
        words_per_burst=planes * rows * columns // bursts,
        ports=share.ports,
        planes=planes,
        banks=share.banks_per_port,
        slices=share.slices,
        slice_words=slice_words,
    )
