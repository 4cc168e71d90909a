"""The schedule of the kernel that dse emits: one flat pipeline of load, compute and store."""

from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.tiling import Tiling
from dse.engines.tiled.transfers import load_inputs, load_tables, load_weights, store_tile
from dse.schedule import (
    NOTHING,
    Condition,
    Loop,
    Node,
    Number,
    Overlap,
    Repeat,
    Serial,
    Wait,
    ceil_div,
    maximum,
    minimum,
    where,
)
from dse.schedule.pipeline import in_turn, ping_pong_steps, pipelined, repeats, together

# What Vivado HLS 2018.2 adds, counted in RTL simulation of a published tiled accelerator.
STEP_CYCLES = 4
# Assumed: working out the first step's addresses. Later steps' are found during the step before.
START_CYCLES = 16
# Assumed pipeline depths, and the trips that must pass before an accumulator is read again.
DEPTH_CYCLES = {False: 12, True: 48}  # by is_float
ACCUMULATOR_DISTANCE = {False: 4, True: 12}
# A depthwise layer slides a window of this side over its input, through two line buffers.
WINDOW_SIDE = 3
LINE_WORDS = 256


def layer_schedule(design: TiledHardware, job: Job, cut: Tiling[Number], compute: Node) -> Node:
    loads = load_inputs(design, job, cut), load_weights(design, job, cut)
    pipeline = _pipeline(design, cut, *loads, compute, store_tile(design, job, cut))
    return Serial(load_tables(design, job), pipeline)


def _pipeline(
    design: TiledHardware,
    cut: Tiling[Number],
    inputs: Node,
    weights: Node,
    compute: Node,
    store: Node,
) -> Node:
    """Step i loads piece i, computes on piece i - 1, and stores a tile that step i - 1 finished."""
    steps, kept, load = cut.tiles * cut.steps_per_tile, cut.kept_steps, Serial(inputs, weights)
    rest = repeats((1 - cut.keeps_inputs, inputs), (cut.keeps_inputs, weights))
    items = [(steps - kept, (load, compute)), (kept, (rest, compute))]
    control = Wait(STEP_CYCLES * steps + (2 * STEP_CYCLES + START_CYCLES))
    if design.ping_pong != "all":
        arranged = in_turn(items) if design.ping_pong == "none" else pipelined(items)
        return Serial(control, arranged, Repeat(cut.tiles, store))
    # With one step to a tile, the last tile but one is stored when nothing is left to load.
    late_stores = minimum(cut.tiles - 1, 1) * (cut.steps_per_tile == 1)
    kept_stores = ceil_div(kept, cut.steps_per_tile)
    stores_beside = {load: cut.tiles - 1 - late_stores - kept_stores, rest: kept_stores}
    counted: list[tuple[Number, Node]] = []
    for (loading, computing), count in ping_pong_steps(items).items():
        step = together((loading, computing))
        if computing is NOTHING:
            counted += [(1, step)]
        elif loading is NOTHING:
            counted += [(1 - late_stores, step), (late_stores, Overlap(step, store))]
        else:
            counted += _in_order(count, stores_beside[loading], cut.steps_per_tile, step, store)
    return Serial(control, repeats(*counted), store)


def _in_order(
    steps: Number, stores: Number, steps_per_tile: Number, step: Node, store: Node
) -> list[tuple[Number, Node]]:
    """Spread the stores among the steps as the kernel does, so that a trace shows its order."""
    others = steps - stores * steps_per_tile
    first = minimum(others, 1)
    tile = Serial(repeats((steps_per_tile - 1, step)), Overlap(step, store))
    return [(first, step), (stores, tile), (others - first, step)]


def compute_loop(design: TiledHardware, job: Job, cut: Tiling[Number]) -> Loop:
    """Each pass adds one tap to every accumulator. A global pool's taps are its piece's pixels."""
    pixels = cut.rows * cut.columns
    accumulators, taps = (1, pixels) if job.is_global else (pixels, job.taps_per_output)
    trips = maximum(cut.outputs.slices * accumulators, ACCUMULATOR_DISTANCE[design.is_float]) * taps
    if job.mode is Mode.MIX:
        trips = trips * cut.inputs.slices
    elif may_slide(job):
        trips = minimum(trips, sliding_trips(design, job, cut))
    return Loop("compute", trips, depth=DEPTH_CYCLES[design.is_float])


def may_slide(job: Job) -> bool:
    is_plain = not (job.spreads or job.is_global) and job.window.dilation == (1, 1)
    return job.mode is Mode.DEPTHWISE and is_plain and job.window.taps > 1


def sliding_trips(design: TiledHardware, job: Job, cut: Tiling[Number]) -> Number:
    """Return the trips to do a 3 x 3 part of the kernel at once, on nine multipliers a channel."""
    parts = ceil_div(job.window.kernel[0], WINDOW_SIDE) * ceil_div(
        job.window.kernel[1], WINDOW_SIDE
    )
    rows = (cut.rows - 1) * job.window.stride[0] + WINDOW_SIDE
    columns = (cut.columns - 1) * job.window.stride[1] + WINDOW_SIDE
    trips = cut.outputs.slices * (parts * (rows * columns + WINDOW_SIDE**2))
    return where(can_slide(design) & (columns <= LINE_WORDS), trips, float("inf"))


def can_slide(design: TiledHardware) -> Condition:
    """A packed pair of int8 multipliers shares an operand, so serves only one channel."""
    if design.is_float:
        return False  # A second set of float adders would cost more DSPs than it saves.
    packing = 2 if design.precision.bits == 8 else 1
    return maximum(design.tn, design.tm) >= packing * WINDOW_SIDE**2
