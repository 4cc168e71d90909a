"""The core's program with counts in place of repetition.

Step i loads piece i, computes on piece i - 1, stores the tile that step i - 1 finished, and fetches
step i + 1. The units start together, and the slowest ends the step.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dse.engines.core.hardware import (
    BURST_WORDS,
    BURSTS_IN_FLIGHT,
    RESIDUAL_FIFO_WORDS,
    CoreHardware,
)
from dse.engines.core.tiling import Tiling
from dse.engines.core.tokens import measuring_steps, norm_cycles, norm_unit, operand_cycles
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.blocks import Places
from dse.schedule import (
    NOTHING,
    Condition,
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
    maximum,
    minimum,
    where,
)
from dse.schedule.timing import Timing

# Registers on each path, counted in the gateware and checked against its simulation. They run from
# a step's start to the next one's, and leave out a unit's words or trips and the memory's latency.
_INPUT_CYCLES, _WEIGHT_CYCLES, _FETCH_CYCLES, _COMPUTE_CYCLES, _STORE_CYCLES = 10, 7, 8, 6, 17
# From a residual's arrival to the store's taking it, less the store's own start.
_RESIDUAL_CYCLES = 5
# What a read gains where several units share its port.
_ARBITER_CYCLES = 2
# The map memory's, with a wait for the first word's bank still to add.
_MAP_LATENCY_CYCLES = {"read": 6, "write": 2}
_CYCLES_PER_BURST = 2


class Spans(NamedTuple):
    """A block of a map, as spans of adjacent words."""

    number: Number
    words: Number
    # The cycles that the map memory spends on them, with each one's wait for its first bank.
    map_cycles: Number = 0


class Steps:
    """The parts from which one job's steps are made."""

    def __init__(self, cut: Tiling, timing: Timing) -> None:
        self.cut, self.design, self.timing = cut, cut.design, timing
        design, staging = cut.design, cut.job.staging
        self._source, self._target = source_spans(cut), target_spans(cut)
        setup = _INPUT_CYCLES + (cut.folded_taps - 1)
        if cut.job.norm:
            setup += norm_cycles(design, norm_unit(cut.job))
        places = staging.sources_on_chip or (False,)
        self._loads = {x: self._move("input", "read", x, self._source, setup) for x in set(places)}
        self.inputs = self._loads[places[0]]
        self.weights: Node = NOTHING
        depth = design.compute_cycles + _COMPUTE_CYCLES
        if cut.job.product:
            self.weights = self._operand()
        elif not design.keeps_weights:
            self.weights = weight_load(design, cut.weight_words)
        if np.any(design.paired) and not design.keeps_weights:
            # A paired array first finds the corrections of new weights. This is a step's mean.
            new_share = where(cut.keeps_inputs, 1, 1 / cut.sharing_tiles)
            depth = depth + design.paired * new_share * (cut.weight_entries + design.chain_cycles)
        self.compute: Node = Loop("compute", cut.trips, depth=depth)

    @cached_property
    def openings(self) -> tuple[Node, Node]:
        """The first step; and that step once the job before has loaded its weights."""
        job, widths = self.cut.job, self.design.widths
        fetch = self.fetch(job.activation_units.count(ActivationUnit.TABLE) * widths.table_points)
        alone = Overlap(self.inputs, self.weights, fetch)
        return alone, Overlap(self.inputs, fetch) if job.has_stored_weights else alone

    @cached_property
    def closing(self) -> Node:
        return self.store(0)

    def schedule(self, is_fed: bool = False, next_weights: Node | None = None) -> Node:
        """`is_fed` if its first weights are there already. Its last step may load another job's."""
        cut, constant_words = self.cut, self.cut.tile_planes * self.design.channel_words
        last = Overlap(self.closing, next_weights or NOTHING)
        if cut.job.staging.stores_twice:
            first_stores = Steps(cut.unpooled, self.timing).schedule(is_fed)
            return Serial(first_stores, Repeat(cut.tiles - 1, self.closing), last)
        tiles, length, kept = cut.tiles, cut.steps_per_tile, where(cut.keeps_inputs, 1, 0)
        fetch, numbers = self.fetch(), self.fetch(constant_words)
        # A tile's first product comes with the store of the tile before, and its own constants.
        turn = self.store(constant_words)
        fresh = tiles // cut.sharing_tiles

        def step(inputs: Node | None, loads_weights: bool, output: Node) -> Node:
            loads = [*filter(None, [inputs]), *[self.weights] * loads_weights]
            crowding = self.crowding(inputs is not None) if output is turn else []
            return Overlap(*loads, self.compute, output, *crowding)

        def steps(
            full: Number, light: Number, output: Node, full_chip: Number, light_chip: Number = 0
        ) -> Node:
            """The last two count the steps that load a part on chip, if other parts are not."""
            shares = [(self.inputs, full, light)]
            if len(set(cut.job.staging.sources_on_chip)) > 1:
                in_dram = self._loads[False], full - full_chip, light - light_chip
                shares = [(self._loads[True], full_chip, light_chip), in_dram]
            counts: dict[tuple[Node | None, bool], Number] = {(None, True): light * kept}
            for inputs, with_weights, without in shares:
                counts |= {(inputs, True): with_weights, (inputs, False): without * (1 - kept)}
            return Serial(
                *(Repeat(n, step(*loads, output)) for loads, n in counts.items() if np.any(n))
            )

        # With one step to a tile, the stores run a step later among the loads.
        is_short = length == 1
        opens_light = where(is_short & (fresh < tiles), 1, 0)
        opens_full = where(tiles * length > 1, 1, 0) - opens_light
        full_turns = fresh - 1 - is_short * opens_full
        light_turns = tiles - fresh - opens_light
        closes_turn = where(is_short & (tiles > 1), 1, 0)
        closes_alone = where(tiles * length == 1, 1, 0)
        # Of a tile's pieces, the second loads in the step that stores the tile before.
        first, two, every = map(cut.pieces_on_chip, (1, 2, length))
        second, others = two - first, every - two + first
        closings = {turn: closes_turn, numbers: closes_alone}
        return Serial(
            self.openings[is_fed],
            *([self._measuring()] if measuring_steps(cut.job) else []),
            steps(opens_full, opens_light, numbers, second),
            steps(
                fresh * length - 1 - opens_full - full_turns,
                (tiles - fresh) * length - opens_light - light_turns,
                fetch,
                fresh * others - first,
                (tiles - fresh) * others,
            ),
            steps(full_turns, light_turns, turn, full_turns * second, light_turns * second),
            *(
                Repeat(n, step(None, False, output))
                for output, n in (closings | {fetch: 1 - closes_turn - closes_alone}).items()
                if np.any(n)
            ),
            last,
        )

    def _operand(self) -> Node:
        """One loader reads a product's keys or values, and then writes the planes of zeros."""
        planes, read_planes, keys = self.cut.operand_block
        setup = _INPUT_CYCLES + operand_cycles(self.design) + (planes - read_planes) * keys
        pace = self._pace("read", keys)
        return transfer(self.design, "weights", "read", read_planes * keys, setup, pace, 1)

    def _measuring(self) -> Node:
        """Return the steps in which the norm unit reads all of a patch, and no other works."""
        cut, job = self.cut, self.cut.job
        spans = _spans(cut, job.source_places, job.norm_planes, cut.rows.loaded, cut.columns.loaded)
        setup = _INPUT_CYCLES + norm_cycles(self.design, "")
        load = self._move("input", "read", any(job.staging.sources_on_chip), spans, setup)
        return Repeat(cut.rounds * measuring_steps(job), Overlap(load, self.fetch()))

    def fetch(self, constant_words: Number = 0) -> Node:
        words = self.design.step_words + constant_words
        return transfer(self.design, "program", "read", words, _FETCH_CYCLES)

    def store(self, constant_words: Number) -> Node:
        """The store, with the fetch that shares its port."""
        design, job, fetch = self.design, self.cut.job, self.fetch(constant_words)
        staging, drain = job.staging, design.lane_cycles + _STORE_CYCLES
        write = partial(self._move, "store", "write", staging.target_on_chip, self._target, drain)
        if not job.has_residual:
            return Overlap(write(job.pool**2), fetch)
        latency, pace = self._latency(staging.residual_on_chip), self._residual_pace
        if not staging.residual_on_chip:
            # The arbiter gives the fetch a whole burst for each of the residual's, however short.
            spans, fetched = self._target, design.step_words + constant_words
            ahead = minimum(fetched, BURST_WORDS * spans.number * _bursts(spans.words))
            latency = latency + maximum(0, ahead - spans.number * spans.words * (pace - 1))
        read = self._move("store", "read", staging.residual_on_chip, self._target, 0)
        # If other units hold its port up, the last word has the whole pipeline still before it.
        read = Serial(read, Wait(drain + _RESIDUAL_CYCLES + self._write_latency, "store"))
        return Overlap(Serial(Wait(latency + _RESIDUAL_CYCLES, "store"), write(pace)), read, fetch)

    def crowding(self, loads_inputs: bool) -> list[Node]:
        """Return what a store takes where it shares a read port with the step's other units."""
        cut, design, staging = self.cut, self.design, self.cut.job.staging
        drain = design.lane_cycles + _STORE_CYCLES
        crowded: list[Node] = []
        if loads_inputs and staging.residual_on_chip and any(staging.sources_on_chip):
            # Their bursts alternate, and each waits for its first bank.
            words = sum(spans.number * spans.words for spans in (self._source, self._target))
            bursts = [spans.number * _bursts(spans.words) for spans in (self._source, self._target)]
            waits = minimum(sum(bursts), 2 * minimum(*bursts)) * (design.map_banks - 1) / 2
            crowded.append(Loop("store", words + waits, depth=drain))
        if design.form and np.any(cut.is_transformed):
            # The array reads back what a tile's earlier slices left, and the store must wait.
            reads = cut.is_transformed * cut.needs[2] * (cut.summed_slices - 1)
            trips = self._target.number * self._target.words * cut.job.pool**2
            slowed = minimum(trips + reads, trips * cut.trips / (cut.trips - reads))
            crowded.append(Loop("store", slowed, depth=drain + self._write_latency))
        return crowded

    @property
    def _write_latency(self) -> Number:
        is_on_chip = self.cut.job.staging.target_on_chip
        return _MAP_LATENCY_CYCLES["write"] if is_on_chip else self.timing.latency_cycles["write"]

    def _latency(self, is_on_chip: bool) -> Number:
        return _MAP_LATENCY_CYCLES["read"] if is_on_chip else self.timing.latency_cycles["read"]

    @property
    def _residual_pace(self) -> Number:
        """The residual's FIFO limits the words in flight."""
        spans, is_on_chip = self._target, self.cut.job.staging.residual_on_chip
        if is_on_chip:
            return spans.map_cycles / (spans.number * spans.words)
        held = (self._latency(False) + 2 * BURST_WORDS) / (RESIDUAL_FIFO_WORDS - BURST_WORDS)
        return maximum(self._pace("read", spans.words), held)

    def _move(
        self,
        unit: str,
        direction: Direction,
        is_on_chip: bool,
        spans: Spans,
        setup_cycles: Number,
        least_pace: Number = 1,
    ) -> Node:
        """Every array at work moves a block."""
        words = spans.number * spans.words
        if is_on_chip:
            depth = setup_cycles + _MAP_LATENCY_CYCLES[direction] + (self.design.map_banks - 1) / 2
            depth += _ARBITER_CYCLES * (direction == "read" and self.design.has("residual"))
            return Loop(unit, maximum(words * least_pace, spans.map_cycles), depth=depth)
        is_ragged = self._is_ragged if unit == "input" else False
        pace = maximum(least_pace, self._pace(direction, spans.words, is_ragged))
        return transfer(self.design, unit, direction, words, setup_cycles, pace, self.cut.arrays)

    @property
    def _is_ragged(self) -> Condition:
        """Whether some array has every row cut into the most bursts, and so holds the others up."""
        columns, pitch = self.cut.columns, self.cut.job.source_places.row_pitch
        if self.design.tp == 1 or pitch % BURST_WORDS:
            return False
        return (columns.loaded > columns.positions * columns.stride) & (columns.loaded < pitch)

    def _pace(self, direction: Direction, words: Number, is_ragged: Condition = False) -> Number:
        """Return the cycles a word. Spans follow without a gap, unless their bursts are short."""
        bursts = where(is_ragged, ceil_div(_bursts(words), 1), _bursts(words)) / words
        held = bursts * (self.timing.latency_cycles[direction] + 1) + 1
        in_flight = min(self.timing.memory.max_outstanding, BURSTS_IN_FLIGHT)
        return largest([1, _CYCLES_PER_BURST * bursts, held / in_flight])


def weight_load(design: CoreHardware, words: Number) -> Node:
    return transfer(design, "weights", "read", words, _WEIGHT_CYCLES)


def source_spans(cut: Tiling) -> Spans:
    return _spans(
        cut, cut.job.source_places, cut.loaded_planes, cut.rows.loaded, cut.columns.loaded
    )


def target_spans(cut: Tiling) -> Spans:
    return _spans(cut, cut.job.target_places, cut.outputs.planes, *stored_patch(cut))


def stored_patch(cut: Tiling) -> tuple[Number, Number]:
    """Return the rows and columns that the store writes for a tile."""
    pool = cut.job.pool
    return (1, 1) if cut.job.is_global else (cut.rows.piece // pool, cut.columns.piece // pool)


def joined_spans(
    cut: Tiling, places: Places, rows: Number, columns: Number
) -> tuple[Condition, Condition]:
    """Return whether a block's rows join into one span, and whether its planes do too."""
    joins_rows = (columns == places.row_pitch) | (rows == 1)
    is_whole_plane = (rows * columns == places.plane_pitch) & (cut.job.staging.bands == 1)
    return joins_rows, joins_rows & is_whole_plane


def _spans(cut: Tiling, places: Places, planes: Number, rows: Number, columns: Number) -> Spans:
    is_whole_rows, is_whole = joined_spans(cut, places, rows, columns)
    banks = cut.design.map_banks
    number = where(is_whole, 1, planes * where(is_whole_rows, 1, rows))
    words = planes * (rows * columns) // number
    if not cut.design.map_depth:
        return Spans(number, words)
    # The banks come round in turn, so a span's first word waits for the words that it skips.
    row_wait = (places.row_pitch - columns) % banks
    plane_wait = (places.plane_pitch - (rows - 1) * places.row_pitch - columns) % banks
    cycles = planes * (rows * columns + (rows - 1) * row_wait + plane_wait)
    return Spans(number, words, maximum(cycles, _CYCLES_PER_BURST * number * _bursts(words)))


def _bursts(words: Number) -> Number:
    """Return the mean number for a span. None crosses a multiple of its length."""
    return 1 + (words - 1) / BURST_WORDS


def transfer(
    design: CoreHardware,
    unit: str,
    direction: Direction,
    words: Number,
    setup_cycles: Number,
    pace: Number = 1,
    ports: Number | None = None,
) -> Node:
    if ports is None:
        ports = design.weight_ports if unit == "weights" else 1
    words_alone = Transfer(
        unit,
        direction,
        words,
        design.word_bytes,
        blocks=ports,
        port=getattr(design.first_ports, unit, design.first_ports.output),
        ports=ports,
        cycles_per_word=pace,
        burst_words=BURST_WORDS,
        outstanding=1024,
    )
    if direction == "read" and design.readers[words_alone.port] > 1:
        setup_cycles = setup_cycles + _ARBITER_CYCLES
    # These cycles pass with the port idle, so they count even when the port is the limit.
    return Serial(Wait(setup_cycles, unit), words_alone)
