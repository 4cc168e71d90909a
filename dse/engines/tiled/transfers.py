"""What the kernel's loaders and its store move in one step."""

from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.tiling import Share, Tiling
from dse.graph import Shape
from dse.schedule import NOTHING, Direction, Node, Number, Overlap, Serial, Transfer, where

# What Vivado HLS 2018.2 adds, counted in RTL simulation of a published tiled accelerator.
BURST_SETUP_CYCLES = 17
BIAS_BITS = 32
# A master keeps 512 words in flight, which its shallowest block RAM holds.
BURST_WORDS, OUTSTANDING_BURSTS = 32, 16


def load_tables(design: TiledHardware, job: Job) -> Node:
    if not (tables := job.activation_units.count(ActivationUnit.TABLE)):
        return NOTHING
    return _on_each_port(design, "weights", "read", 1, tables, table_points(design))


def table_points(design: TiledHardware) -> int:
    """The ends of 512 straight lines, or of one for each int8 value. Each takes a word."""
    return (1 << min(design.precision.bits, 9)) + 1


def load_inputs(design: TiledHardware, job: Job, cut: Tiling) -> Node:
    patch = (cut.input_rows, cut.input_columns)
    inputs = _move_patch(design, "input", "read", job.source, cut.inputs, *patch)
    if not job.is_gated:
        return inputs
    gates = _on_each_port(design, "input", "read", cut.inputs.ports, 1, cut.inputs.planes_per_port)
    return Serial(gates, inputs)


def load_weights(design: TiledHardware, job: Job, cut: Tiling) -> Node:
    if job.mode is Mode.MAX:
        return NOTHING
    return _on_each_port(
        design, "weights", "read", cut.outputs.ports, 1, block_words(design, job, cut)
    )


def block_words(design: TiledHardware, job: Job, cut: Tiling) -> Number:
    """Return the length of the burst in which one port fetches a step's biases and weights."""
    inputs = cut.inputs.ports * cut.inputs.planes_per_port * design.lanes
    words_per_plane = (inputs if job.mode is Mode.MIX else 1) * job.weight_taps
    bias_words = 0 if job.scales else BIAS_BITS // design.precision.bits
    return cut.outputs.planes_per_port * (words_per_plane + bias_words)


def store_tile(design: TiledHardware, job: Job, cut: Tiling) -> Node:
    def move(direction: Direction, pool: int) -> Node:
        patch = cut.stored_patch(job, pool)
        return _move_patch(
            design, "store", direction, job.stored(pool), cut.outputs, *patch, pool**2
        )

    write = Serial(*(move("write", pool) for pool in job.pools))
    return Overlap(write, move("read", 1)) if job.has_residual else write


def _move_patch(
    design: TiledHardware,
    unit: str,
    direction: Direction,
    whole: Shape,
    planes: Share,
    rows: Number,
    columns: Number,
    cycles_per_word: int = 1,
) -> Transfer:
    """Whole rows join into one burst, and so do whole planes."""
    is_whole_rows = columns == whole.width
    is_whole_planes = is_whole_rows & (rows == whole.height)
    bursts = where(is_whole_planes, 1, planes.planes_per_port * where(is_whole_rows, 1, rows))
    words = planes.planes_per_port * (rows * columns) / bursts
    return _on_each_port(design, unit, direction, planes.ports, bursts, words, cycles_per_word)


def _on_each_port(
    design: TiledHardware,
    unit: str,
    direction: Direction,
    ports: Number,
    bursts: Number,
    words: Number,
    cycles_per_word: int = 1,
) -> Transfer:
    return Transfer(
        unit,
        direction,
        words,
        design.word_bytes,
        bursts=bursts,
        blocks=ports,
        ports=ports,
        setup_cycles=BURST_SETUP_CYCLES,
        cycles_per_word=cycles_per_word,
        burst_words=BURST_WORDS,
        outstanding=OUTSTANDING_BURSTS,
    )
