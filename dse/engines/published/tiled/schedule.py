"""The loop nest of a published tiled design, for a convolution or a pool."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import TypeAlias

from dse.engines.published.tiled.hardware import PublishedHardware
from dse.engines.published.tiled.movers import load_inputs, load_weights, store_outputs
from dse.graph import Shape, Window
from dse.schedule import NOTHING, Loop, Node, Overlap, Repeat, Serial, pieces, pipelined
from dse.schedule.pipeline import Items, in_turn

# Control states around each step of a ping-pong, counted in RTL simulation.
STEP_CYCLES = 2
# The stages of one output tile, given whether it is the first to use its weights.
Stages: TypeAlias = Callable[[Shape, bool], Sequence[Node]]


def convolution(design: PublishedHardware, source: Shape, window: Window, target: Shape) -> Node:
    path = design.datapath
    weight_bytes = design.tm * source.channels * window.taps * design.precision.bytes
    is_cached = path.outer_loop == "outputs" and weight_bytes <= path.weights.cache_bytes

    def stages(tile: Shape, is_first: bool) -> Sequence[Node]:
        compute = _compute(design, window, tile)
        fill = Loop("compute", tile.pixels) if path.presets_accumulators else NOTHING
        store = store_outputs(design, target, tile, design.tm).schedule
        loads = [
            (count, _load(design, source, window, tile, inputs, is_first or not is_cached))
            for count, inputs in pieces(source.channels, design.tn)
        ]
        if path.prefetches and source.channels <= design.tn:
            return loads[0][1], Serial(fill, compute), store
        steps = [(count, (load, compute)) for count, load in loads]
        return Serial(fill, pipelined(steps, STEP_CYCLES)), store

    nest = _nest(design, window, target, design.tm, stages, is_cached)
    return Serial(_load_tables(design, target.channels), nest)


def pool(design: PublishedHardware, source: Shape, window: Window, target: Shape) -> Node:
    """Groups of tn channels pass through the loader, the pooling hardware and the store."""
    cycles = ceil(design.datapath.pool_cycles * window.taps / 4)  # stated for a 2x2 window

    def stages(tile: Shape, is_first: bool) -> Sequence[Node]:
        return (
            _load_inputs(design, source, window, tile),
            Loop("compute", tile.pixels * cycles, depth=design.datapath.depth_cycles),
            store_outputs(design, target, tile, _pooled_banks(design)).schedule,
        )

    return _nest(design, window, target, design.tn, stages)


def tile_size(design: PublishedHardware, window: Window, target: Shape) -> tuple[int, int]:
    if not design.datapath.full_width_tiles:
        return min(design.tr, target.height), min(design.tc, target.width)
    columns = min(target.width, design.tr * design.tc)
    input_rows = design.input_depth // window.span(1, columns)
    rows = min(
        design.tr * design.tc // columns, (input_rows - window.span(0)) // window.stride[0] + 1
    )
    return max(1, min(rows, target.height)), columns


def _nest(
    design: PublishedHardware,
    window: Window,
    target: Shape,
    group_size: int,
    stages: Stages,
    first_differs: bool = False,
) -> Node:
    """Every output group of every tile, with the stages overlapped as far as the design does."""
    rows, columns = tile_size(design, window, target)
    groups = pieces(target.channels, group_size)
    tiles = [
        (down * across, (height, width), False)
        for down, height in pieces(target.height, rows)
        for across, width in pieces(target.width, columns)
    ]
    if first_differs:
        count, size, _ = tiles[0]
        tiles[:1] = [(1, size, True), (count - 1, size, False)]
    # Kinds of tile by kinds of group.
    grid = [
        [stages(Shape(channels, *size), is_first) for _, channels in groups]
        for _, size, is_first in tiles
    ]
    outer, inner = [tile[0] for tile in tiles], [group[0] for group in groups]
    if design.datapath.outer_loop == "outputs":
        outer, inner, grid = inner, outer, list(map(list, zip(*grid, strict=True)))
    loops = [(n, list(zip(inner, row, strict=True))) for n, row in zip(outer, grid, strict=True)]
    return _overlapped(design, loops)


def _overlapped(design: PublishedHardware, loops: Sequence[tuple[int, Sequence[Items]]]) -> Node:
    if design.datapath.store_overlap == "inner_loop":
        return Serial(*(Repeat(count, pipelined(items, STEP_CYCLES)) for count, items in loops))
    flat = [(outer * inner, stages) for outer, items in loops for inner, stages in items]
    if design.datapath.store_overlap == "layer":
        return pipelined(flat, STEP_CYCLES)
    return in_turn(flat)


def _load(
    design: PublishedHardware,
    source: Shape,
    window: Window,
    tile: Shape,
    inputs: int,
    fetches_weights: bool,
) -> Node:
    weights = load_weights(design, window, inputs, tile.channels)
    arranged = Overlap if design.datapath.weights.has_own_ports else Serial
    return arranged(
        _load_inputs(design, source, window, tile._replace(channels=inputs)),
        weights.schedule
        if fetches_weights
        else Loop("weights", weights.passes * weights.steps * weights.copied),
    )


def _load_inputs(design: PublishedHardware, source: Shape, window: Window, tile: Shape) -> Node:
    """Where no copy inserts the padding, writing it takes a cycle for each position."""
    load, loader = load_inputs(design, source, window, tile).schedule, design.datapath.input
    rows, columns = window.span(0, tile.height), window.span(1, tile.width)
    padding = rows * columns - min(rows, source.height) * min(columns, source.width)
    is_written = padding and loader.staging == "none" and not loader.fetches_padding
    return Serial(load, Loop("input", padding)) if is_written else load


def _compute(design: PublishedHardware, window: Window, tile: Shape) -> Node:
    path = design.datapath
    if path.drains_each_position:
        return Repeat(window.taps, Loop("compute", tile.pixels, path.ii, path.depth_cycles))
    return Loop("compute", window.taps * tile.pixels, path.ii, path.depth_cycles)


def _load_tables(design: PublishedHardware, channels: int) -> Node:
    tables = design.datapath.tables
    values_per_word = 1 if tables.burst_words == 1 else design.word_bytes / tables.bytes_each
    words = ceil(channels / values_per_word)
    read = tables.transfer("weights", "read", words, design.word_bytes)
    return Repeat(tables.count, Serial(read, Loop("weights", words)))


def _pooled_banks(design: PublishedHardware) -> int:
    """Pooled channels lie in the first output banks, which matters if ports take ranges."""
    return design.tm if design.datapath.store.ports_take_ranges else design.tn
