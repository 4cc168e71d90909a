"""The core's program with counts in place of repetition.

Step i loads piece i, computes on piece i - 1, stores the tile that step i - 1 finished, and fetches
step i + 1. The units start together, and the slowest ends the step.
"""

import numpy as np

from dse.engines.core.hardware import BURST_WORDS, RESIDUAL_FIFO_WORDS, CoreHardware
from dse.engines.core.tiling import Tiling
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.job import Job, Mode
from dse.graph import Shape
from dse.schedule import (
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
    largest,
    minimum,
    where,
)
from dse.schedule.timing import Timing

# Registers on each path, counted in the gateware and checked against its simulation. They run from
# a step's start to the next one's, and leave out a unit's words or trips and the memory's latency.
_INPUT_CYCLES, _WEIGHT_CYCLES, _FETCH_CYCLES, _COMPUTE_CYCLES, _STORE_CYCLES = 10, 7, 8, 6, 17
# From a residual's arrival to the store's taking it, less the store's own start.
_RESIDUAL_CYCLES = 5
_CYCLES_PER_BURST = 2
INPUT_PORT, OUTPUT_PORT, WEIGHT_PORT = range(3)


class Steps:
    """The parts from which one job's steps are made."""

    def __init__(self, cut: Tiling, timing: Timing) -> None:
        self.cut, self.design, self.timing = cut, cut.design, timing
        design, job, rows, columns = cut.design, cut.job, cut.rows, cut.columns
        spans = block_spans(job.source, cut.inputs.planes, rows.loaded, columns.loaded)
        self.inputs = self._spans("input", "read", INPUT_PORT, *spans, _INPUT_CYCLES)
        self.weights: Node = _transfer(
            design, "weights", "read", WEIGHT_PORT, cut.weight_words, _WEIGHT_CYCLES
        )
        self.compute: Node = Loop(
            "compute", cut.trips, depth=design.compute_cycles + _COMPUTE_CYCLES
        )
        self.channel_words = cut.outputs.planes * design.channel_words

    def fetch(self, constant_words: Number = 0) -> Node:
        words = self.design.step_words + constant_words
        return _transfer(self.design, "program", "read", OUTPUT_PORT, words, _FETCH_CYCLES)

    def store(self, constant_words: Number) -> Node:
        """The store, with the fetch that shares its port. A residual queues behind that."""
        design, cut, job = self.design, self.cut, self.cut.job
        pool, before = job.pool, design.step_words + constant_words
        spans, words = block_spans(job.stored, cut.outputs.planes, *stored_patch(cut))
        drain = design.lane_cycles + _STORE_CYCLES
        if not job.has_residual:
            write = self._spans("store", "write", OUTPUT_PORT, spans, words, drain, pool**2)
            return Overlap(write, self.fetch(constant_words))
        latency = self.timing.latency_cycles["read"]
        pace = largest(
            [
                self._pace("read", words),
                (latency + 2 * BURST_WORDS) / (RESIDUAL_FIFO_WORDS - BURST_WORDS),
            ]
        )
        write = self._spans("store", "write", OUTPUT_PORT, spans, words, drain, pace)
        wait = Wait(latency + before + _RESIDUAL_CYCLES, "store")
        return Overlap(Serial(wait, write), self.fetch(constant_words + spans * words))

    def _spans(
        self,
        unit: str,
        direction: Direction,
        port: int,
        spans: Number,
        words: Number,
        setup_cycles: int,
        least_pace: Number = 1,
    ) -> Node:
        pace = largest([least_pace, self._pace(direction, words)])
        return _transfer(self.design, unit, direction, port, spans * words, setup_cycles, pace)

    def _pace(self, direction: Direction, words: Number) -> Number:
        """Return the cycles a word. Spans follow without a gap, unless their bursts are short."""
        bursts = (1 + (words - 1) / BURST_WORDS) / words
        held = bursts * (self.timing.latency_cycles[direction] + 1) + 1
        in_flight = min(self.timing.memory.max_outstanding, 32 if direction == "write" else 1024)
        return largest([1, _CYCLES_PER_BURST * bursts, held / in_flight])


def job_schedule(parts: Steps) -> Node:
    cut, design = parts.cut, parts.design
    tiles, length = cut.tiles, cut.steps_per_tile
    both, kept = Overlap(parts.inputs, parts.weights), where(cut.keeps_inputs, 1, 0)
    rest = _repeats((1 - kept, parts.inputs), (kept, parts.weights))
    fetch, numbers = parts.fetch(), parts.fetch(parts.channel_words)
    # A tile's first product comes with the store of the tile before, and with its own constants.
    turn = parts.store(parts.channel_words)

    def steps(full: Number, light: Number, output: Node) -> Node:
        loads = ((full, both), (light, rest))
        return _repeats(*((n, Overlap(load, parts.compute, output)) for n, load in loads))

    # With one step to a tile, the stores run a step later among the loads.
    is_short, fresh = length == 1, tiles // cut.sharing_tiles
    opens_light = where(is_short & (fresh < tiles), 1, 0)
    opens_full = where(tiles * length > 1, 1, 0) - opens_light
    full_turns = fresh - 1 - is_short * opens_full
    light_turns = tiles - fresh - opens_light
    closes_turn = where(is_short & (tiles > 1), 1, 0)
    closes_alone = where(tiles * length == 1, 1, 0)
    tables = cut.job.activation_units.count(ActivationUnit.TABLE) * design.widths.table_points
    return Serial(
        Overlap(both, parts.fetch(tables)),
        steps(opens_full, opens_light, numbers),
        steps(
            fresh * length - 1 - opens_full - full_turns,
            (tiles - fresh) * length - opens_light - light_turns,
            fetch,
        ),
        steps(full_turns, light_turns, turn),
        _repeats(
            (closes_turn, Overlap(parts.compute, turn)),
            (closes_alone, Overlap(parts.compute, numbers)),
            (1 - closes_turn - closes_alone, Overlap(parts.compute, fetch)),
        ),
        parts.store(0),
    )


def floor_schedule(design: CoreHardware, job: Job) -> Node:
    """No tiling beats this: every value moves once, and everything overlaps."""
    source, target = job.source, job.target
    taps: Number = job.taps_per_output * job.swept.pixels
    if design.form and design.may_transform(job):
        tile, side = design.form.tile, design.form.side
        taps = min(taps, side**2 * ceil_div(target.height, tile) * ceil_div(target.width, tile))
    weights: Number = 0
    passes = ceil_div(target.channels, minimum(design.input_banks, design.output_banks))
    if job.mode is Mode.MIX:
        passes = ceil_div(source.channels, design.input_banks)
        passes = passes * ceil_div(target.channels, design.output_banks)
        weights = passes * job.window.taps * design.tn * design.output_banks / design.weight_ports
    pixels = 1 if job.spreads else min(source.pixels, job.swept.pixels)
    stages = (
        Loop("compute", passes * taps),
        _transfer(design, "input", "read", INPUT_PORT, source.channels * pixels, 0),
        _transfer(design, "weights", "read", WEIGHT_PORT, weights, 0),
        Loop("store", target.size),
    )
    return Repeat(job.groups, Overlap(*stages))


def block_spans(
    whole: Shape, planes: Number, rows: Number, columns: Number
) -> tuple[Number, Number]:
    """Return the spans and their words. Whole rows join into one span, and so do whole planes."""
    is_whole_rows = columns == whole.width
    spans = where(is_whole_rows & (rows == whole.height), 1, planes * where(is_whole_rows, 1, rows))
    return spans, planes * (rows * columns) // spans


def stored_patch(cut: Tiling) -> tuple[Number, Number]:
    """Return the rows and columns that the store writes for a tile."""
    pool = cut.job.pool
    return (1, 1) if cut.job.is_global else (cut.rows.piece // pool, cut.columns.piece // pool)


def _transfer(
    design: CoreHardware,
    unit: str,
    direction: Direction,
    master: int,
    words: Number,
    setup_cycles: int,
    pace: Number = 1,
) -> Node:
    ports = design.weight_ports if master == WEIGHT_PORT else 1
    words_alone = Transfer(
        unit,
        direction,
        words,
        design.word_bytes,
        blocks=ports,
        port=master % design.ports,
        ports=ports,
        cycles_per_word=pace,
        burst_words=BURST_WORDS,
        outstanding=1024,
    )
    # These cycles pass with the port idle, so they count even when the port is the limit.
    return Serial(Wait(setup_cycles, unit), words_alone)


def _repeats(*counted: tuple[Number, Node]) -> Node:
    """Leave out what never runs, which spares a search the time to cost it."""
    return Serial(*(Repeat(count, node) for count, node in counted if np.count_nonzero(count)))
