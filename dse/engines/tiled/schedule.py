"""The schedule of the kernel that dse emits: one flat pipeline of load, compute and store."""

import numpy as np

from dse.engines.tiled.curves import Curve
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.tiling import Share, Tiling
from dse.graph import Shape
from dse.schedule import (
    NOTHING,
    Direction,
    Loop,
    Node,
    Number,
    Overlap,
    Repeat,
    Serial,
    Transfer,
    Wait,
    ceil_div,
    maximum,
    minimum,
    where,
)

# Cycles that Vivado HLS 2018.2 adds, counted in RTL simulation of a published tiled accelerator.
RUN_SETUP_CYCLES = 17
STEP_CYCLES = 4
# Assumed: working out the first step's addresses. Later steps' are found during the step before.
START_CYCLES = 16
# Assumed pipeline depths, and the trips that must pass before a sum is read again.
DEPTH_CYCLES = {False: 12, True: 48}  # by is_float
SUM_DISTANCE = {False: 4, True: 12}
# A depthwise layer slides a window of this side over its input, through two line buffers.
WINDOW_SIDE = 3
LINE_WORDS = 256
BIAS_BITS = 32
# A master keeps 512 words in flight, which its shallowest block RAM holds.
BURST_WORDS, OUTSTANDING_BURSTS = 32, 16


def layer_schedule(design: TiledHardware, job: Job, cut: Tiling, compute: Node) -> Node:
    loads = _load_inputs(design, job, cut), _load_weights(design, job, cut)
    pipeline = _pipeline(design, cut, *loads, compute, _store(design, job, cut))
    if not (tables := job.curves.count(Curve.TABLE)):
        return pipeline
    return Serial(
        _on_each_port(design, "weights", "read", 1, tables, table_points(design)), pipeline
    )


def table_points(design: TiledHardware) -> int:
    """The ends of 512 straight lines, or of one for each int8 value. Each takes a word."""
    return (1 << min(design.precision.bits, 9)) + 1


def _pipeline(
    design: TiledHardware, cut: Tiling, inputs: Node, weights: Node, compute: Node, store: Node
) -> Node:
    """Step i loads piece i, computes on piece i - 1, and stores a tile that step i - 1 finished."""
    steps, kept, load = cut.tiles * cut.steps_per_tile, cut.kept_steps, Serial(inputs, weights)
    rest = _repeats((1 - cut.keeps_inputs, inputs), (cut.keeps_inputs, weights))
    control = Wait(STEP_CYCLES * steps + (2 * STEP_CYCLES + START_CYCLES))
    if design.ping_pong == "none":
        turns = _repeats((steps - kept, Serial(load, compute)), (kept, Serial(rest, compute)))
        return Serial(control, turns, Repeat(cut.tiles, store))
    busy, lighter = Overlap(load, compute), Overlap(rest, compute)
    if design.ping_pong == "inputs":
        middle = _repeats((steps - kept - 1, busy), (kept, lighter))
        return Serial(control, load, middle, compute, Repeat(cut.tiles, store))
    # With one step to a tile, the last tile but one is stored when nothing is left to load.
    late_stores = minimum(cut.tiles - 1, 1) * (cut.steps_per_tile == 1)
    kept_stores = ceil_div(kept, cut.steps_per_tile)
    early_stores = cut.tiles - 1 - late_stores - kept_stores
    middle = _repeats(
        (steps - kept - 1 - early_stores, busy),
        (early_stores, Overlap(busy, store)),
        (kept - kept_stores, lighter),
        (kept_stores, Overlap(lighter, store)),
        (1 - late_stores, compute),
        (late_stores, Overlap(compute, store)),
    )
    return Serial(control, load, middle, store)


def _repeats(*counted: tuple[Number, Node]) -> Node:
    """Leave out what never runs, which spares a search the time to cost it."""
    return Serial(*(Repeat(count, node) for count, node in counted if np.any(count)))


def _load_inputs(design: TiledHardware, job: Job, cut: Tiling) -> Node:
    patch = (cut.input_rows, cut.input_columns)
    inputs = _move_patch(design, "input", "read", job.source, cut.inputs, *patch)
    if not job.is_gated:
        return inputs
    gates = _on_each_port(design, "input", "read", cut.inputs.ports, 1, cut.inputs.planes_per_port)
    return Serial(gates, inputs)


def _load_weights(design: TiledHardware, job: Job, cut: Tiling) -> Node:
    if job.mode is Mode.MAX:
        return NOTHING
    return _on_each_port(
        design, "weights", "read", cut.outputs.ports, 1, block_words(design, job, cut)
    )


def block_words(design: TiledHardware, job: Job, cut: Tiling) -> Number:
    """Return the length of the run in which one port fetches a step's biases and weights."""
    inputs = cut.inputs.ports * cut.inputs.planes_per_port * design.lanes
    words_per_plane = (inputs if job.mode is Mode.MIX else 1) * job.weight_taps
    bias_words = 0 if job.scales else BIAS_BITS // design.precision.bits
    return cut.outputs.planes_per_port * (words_per_plane + bias_words)


def compute_loop(design: TiledHardware, job: Job, cut: Tiling) -> Loop:
    """Each pass adds one tap to every sum. A global pool's taps are the pixels of its piece."""
    pixels = cut.rows * cut.columns
    sums, taps = (1, pixels) if job.is_global else (pixels, job.taps_per_output)
    trips = maximum(cut.outputs.slices * sums, SUM_DISTANCE[design.is_float]) * taps
    if job.mode is Mode.MIX:
        trips = trips * cut.inputs.slices
    elif may_slide(job):
        trips = minimum(trips, sliding_trips(design, job, cut))
    return Loop("compute", trips, depth=DEPTH_CYCLES[design.is_float])


def may_slide(job: Job) -> bool:
    is_plain = not (job.spreads or job.is_global) and job.window.dilation == (1, 1)
    return job.mode is Mode.DEPTHWISE and is_plain and job.window.taps > 1


def sliding_trips(design: TiledHardware, job: Job, cut: Tiling) -> Number:
    """Return the trips to do a 3 x 3 part of the kernel at once, on nine multipliers a channel."""
    parts = ceil_div(job.window.kernel[0], WINDOW_SIDE) * ceil_div(
        job.window.kernel[1], WINDOW_SIDE
    )
    rows = (cut.rows - 1) * job.window.stride[0] + WINDOW_SIDE
    columns = (cut.columns - 1) * job.window.stride[1] + WINDOW_SIDE
    trips = cut.outputs.slices * (parts * (rows * columns + WINDOW_SIDE**2))
    return where(can_slide(design) & (columns <= LINE_WORDS), trips, float("inf"))


def can_slide(design: TiledHardware) -> Number:
    """A packed pair of int8 multipliers shares an operand, so serves only one channel."""
    if design.is_float:
        return False  # A second set of float adders would cost more DSPs than it saves.
    packing = 2 if design.precision.bits == 8 else 1
    return maximum(design.tn, design.tm) >= packing * WINDOW_SIDE**2


def _store(design: TiledHardware, job: Job, cut: Tiling) -> Node:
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
    """Whole rows join into one run, and so do whole planes."""
    is_whole_rows = columns == whole.width
    is_whole_planes = is_whole_rows & (rows == whole.height)
    runs = where(is_whole_planes, 1, planes.planes_per_port * where(is_whole_rows, 1, rows))
    words = planes.planes_per_port * (rows * columns) / runs
    return _on_each_port(design, unit, direction, planes.ports, runs, words, cycles_per_word)


def _on_each_port(
    design: TiledHardware,
    unit: str,
    direction: Direction,
    ports: Number,
    runs: Number,
    words: Number,
    cycles_per_word: int = 1,
) -> Transfer:
    return Transfer(
        unit,
        direction,
        words,
        design.word_bytes,
        runs=runs,
        blocks=ports,
        ports=ports,
        setup_cycles=RUN_SETUP_CYCLES,
        cycles_per_word=cycles_per_word,
        burst_words=BURST_WORDS,
        outstanding=OUTSTANDING_BURSTS,
    )
