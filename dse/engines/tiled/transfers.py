"""What the kernel's loaders and its store move in one step."""

import math

from dse.engines.logic import AxiMaster
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.tiling import Share, Tiling
from dse.graph import Shape
from dse.schedule import NOTHING, Direction, Node, Number, Overlap, Serial, Transfer, where

# A master keeps 512 words in flight, which its shallowest block RAM holds.
MASTER = AxiMaster(burst_words=32, outstanding=16)


def load_tables(design: TiledHardware, job: Job) -> Node:
    if not (tables := job.activation_units.count(ActivationUnit.TABLE)):
        return NOTHING
    return MASTER.transfer("weights", "read", design.widths.table_points, design.word_bytes, tables)


def constant_words(design: TiledHardware) -> tuple[int, ...]:
    """Return the words of a plane's biases, shifts, multipliers and negative multipliers."""
    widths = design.widths
    bits = (widths.bias, 8, widths.multiplier, widths.multiplier)
    return (1,) if design.is_float else tuple(math.ceil(each / widths.value) for each in bits)


def load_inputs(design: TiledHardware, job: Job, cut: Tiling[Number]) -> Node:
    patch = (cut.input_rows, cut.input_columns)
    inputs = _move_patch(design, "input", "read", job.source, cut.inputs, *patch)
    if not job.is_gated:
        return inputs
    words, ports = cut.inputs.planes_per_port, cut.inputs.ports
    gates = MASTER.transfer("input", "read", words, design.word_bytes, ports=ports)
    return Serial(gates, inputs)


def load_weights(design: TiledHardware, job: Job, cut: Tiling[Number]) -> Node:
    if job.mode is Mode.MAX:
        return NOTHING
    words = block_words(design, job, cut)
    return MASTER.transfer("weights", "read", words, design.word_bytes, ports=cut.outputs.ports)


def block_words(design: TiledHardware, job: Job, cut: Tiling[Number]) -> Number:
    """Return the length of the burst in which one port fetches a step's weights."""
    inputs = cut.inputs.ports * cut.inputs.planes_per_port * design.lanes
    words_per_plane = (inputs if job.mode is Mode.MIX else 1) * job.weight_taps
    return cut.outputs.planes_per_port * words_per_plane


def store_tile(design: TiledHardware, job: Job, cut: Tiling[Number]) -> Node:
    def move(direction: Direction, pool: int) -> Node:
        patch = cut.stored_patch(job, pool)
        return _move_patch(
            design, "store", direction, job.stored(pool), cut.outputs, *patch, pool**2
        )

    write = Serial(*(move("write", pool) for pool in job.pools))
    words, ports = cut.outputs.planes_per_port * sum(constant_words(design)), cut.outputs.ports
    constants = MASTER.transfer("store", "read", words, design.word_bytes, ports=ports)
    return Serial(constants, Overlap(write, move("read", 1)) if job.has_residual else write)


def _move_patch(
    design: TiledHardware,
    unit: str,
    direction: Direction,
    whole: Shape,
    planes: Share[Number],
    rows: Number,
    columns: Number,
    cycles_per_word: int = 1,
) -> Transfer:
    """Whole rows join into one burst, and so do whole planes."""
    is_whole_rows = columns == whole.width
    is_whole_planes = is_whole_rows & (rows == whole.height)
    bursts = where(is_whole_planes, 1, planes.planes_per_port * where(is_whole_rows, 1, rows))
    words = planes.planes_per_port * (rows * columns) / bursts
    return MASTER.transfer(
        unit, direction, words, design.word_bytes, bursts, planes.ports, cycles_per_word
    )
