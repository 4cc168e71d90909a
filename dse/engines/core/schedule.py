"""The core's program with counts in place of repetition.

Step i loads piece i, computes on piece i - 1, stores the tile that step i - 1 finished, and fetches
step i + 1. The units start together, and the slowest ends the step.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dse.engines.core.hardware import (
    BURST_WORDS,
    BURSTS_IN_FLIGHT,
    RESIDUAL_FIFO_WORDS,
    CoreHardware,
)
from dse.engines.core.tiling import Tiling
from dse.engines.core.tokens import measuring_steps, norm_cycles, norm_unit, operand_cycles
from dse.engines.tiled.activations import ActivationUnit
from dse.engines.tiled.job import Pitches
from dse.graph.graph import remembered
from dse.schedule import (
    NOTHING,
    Condition,
    Direction,
    Node,
    Number,
    Repeat,
    Serial,
    Transfer,
    anywhere,
    as_count,
    ceil_div,
    floor_div,
    largest,
    maximum,
    minimum,
    remainder,
    times,
    where,
)
from dse.schedule.sharing import loop, overlap, serial, shared, wait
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
    # Of one span, and of all.
    words: Number
    all_words: Number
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
        if anywhere(design.paired) and not design.keeps_weights:
            # A paired array first finds the corrections of new weights. This is a step's mean.
            new_share = where(cut.keeps_inputs, 1, 1 / cut.sharing_tiles)
            depth = depth + design.paired * new_share * (cut.weight_entries + design.chain_cycles)
        self.compute: Node = loop("compute", cut.trips, 1, depth)

    @cached_property
    def openings(self) -> tuple[Node, Node]:
        """The first step; and that step once the job before has loaded its weights."""
        job, widths = self.cut.job, self.design.widths
        fetch = self.fetch(job.activation_units.count(ActivationUnit.TABLE) * widths.table_points)
        alone = overlap(self.inputs, self.weights, fetch)
        return alone, overlap(self.inputs, fetch) if job.has_stored_weights else alone

    @cached_property
    def closing(self) -> Node:
        return self.store(self.fetch(), 0)

    def schedule(self, is_fed: bool = False, next_weights: Node | None = None) -> Node:
        """`is_fed` if its first weights are there already. Its last step may load another job's."""
        cut, last = self.cut, overlap(self.closing, next_weights) if next_weights else self.closing
        if cut.job.staging.stores_twice:
            first_stores = Steps(cut.unpooled, self.timing).schedule(is_fed)
            return Serial(first_stores, Repeat(cut.tiles - 1, self.closing), last)
        return Serial(self.openings[is_fed], self._inner_steps, last)

    @cached_property
    def _inner_steps(self) -> Node:
        """All between the first and the last."""
        cut, constant_words = self.cut, self.cut.tile_planes * self.design.channel_words
        tiles, length, kept = cut.tiles, cut.steps_per_tile, as_count(cut.keeps_inputs)
        reloaded = 1 - kept
        fetch, numbers = self.fetch(), self.fetch(constant_words)
        # A tile's first product comes with the store of the tile before, and its own constants.
        turn = self.store(numbers, constant_words)
        crowded = self.crowding()
        fresh = floor_div(tiles, cut.sharing_tiles)

        def step(inputs: Node | None, loads_weights: bool, output: Node) -> Node:
            loads = [*filter(None, [inputs]), *[self.weights] * loads_weights]
            crowding = crowded[inputs is not None] if output is turn else []
            return overlap(*loads, self.compute, output, *crowding)

        def steps(
            full: Number, light: Number, output: Node, on_chip: tuple[Number, Number]
        ) -> Iterator[Node]:
            """Full steps load inputs and weights, and light ones only that which does not stay.

            `on_chip` counts those of each that load a part on chip, if other parts are not.
            """
            shares = [(self.inputs, full, light)]
            if is_mixed:
                in_dram = self._loads[False], full - on_chip[0], light - on_chip[1]
                shares = [(self._loads[True], *on_chip), in_dram]
            counts: list[tuple[Number, Node | None, bool]] = [(light * kept, None, True)]
            for inputs, with_weights, without in shares:
                counts += [(with_weights, inputs, True), (without * reloaded, inputs, False)]
            return (
                Repeat(n, step(load, weighs, output)) for n, load, weighs in counts if anywhere(n)
            )

        # With one step to a tile, the stores run a step later among the loads.
        sharing, is_short = tiles - fresh, as_count(length == 1)
        closes_alone = as_count(tiles * length == 1)
        closes_turn, opens_light = is_short - closes_alone, minimum(is_short, sharing)
        opens_full = 1 - closes_alone - opens_light
        full_turns, light_turns = fresh - 1 - (closes_turn - opens_light), sharing - opens_light
        full_others = fresh * length - 1 - opens_full - full_turns
        on_chip: list[tuple[Number, Number]] = [(0, 0)] * 3
        if is_mixed := len(set(cut.job.staging.sources_on_chip)) > 1:
            # Of a tile's pieces, the second loads in the step that stores the tile before.
            first, two, every = map(cut.pieces_on_chip, (1, 2, length))
            second, others = two - first, every - two + first
            on_chip = [
                (second, 0),
                (fresh * others - first, sharing * others),
                (full_turns * second, light_turns * second),
            ]
        closings = (turn, closes_turn), (numbers, closes_alone), (fetch, 1 - is_short)
        return Serial(
            *([self._measuring()] if measuring_steps(cut.job) else []),
            *steps(opens_full, opens_light, numbers, on_chip[0]),
            *steps(full_others, sharing * (length - 1), fetch, on_chip[1]),
            *steps(full_turns, light_turns, turn, on_chip[2]),
            *(Repeat(n, step(None, False, output)) for output, n in closings if anywhere(n)),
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
        spans = _spans(
            cut, job.source_pitches, job.norm_planes, cut.rows.loaded, cut.columns.loaded
        )
        setup = _INPUT_CYCLES + norm_cycles(self.design, "")
        load = self._move("input", "read", any(job.staging.sources_on_chip), spans, setup)
        return Repeat(cut.rounds * measuring_steps(job), overlap(load, self.fetch()))

    def fetch(self, constant_words: Number = 0) -> Node:
        if not anywhere(constant_words):
            return _plain_fetch(self.design)
        words = self.design.step_words + constant_words
        return transfer(self.design, "program", "read", words, _FETCH_CYCLES)

    def store(self, fetch: Node, constant_words: Number) -> Node:
        """The store, with the fetch that shares its port."""
        design, job, staging = self.design, self.cut.job, self.cut.job.staging
        if not job.has_residual:
            return overlap(self._write, fetch)
        latency, pace = self._latency(staging.residual_on_chip), self._residual_pace
        if not staging.residual_on_chip:
            # The arbiter gives the fetch a whole burst for each of the residual's, however short.
            spans, fetched = self._target, design.step_words + constant_words
            ahead = minimum(fetched, BURST_WORDS * spans.number * _bursts(spans.words))
            latency = latency + maximum(0, ahead - spans.all_words * (pace - 1))
        write = serial(wait(latency + _RESIDUAL_CYCLES, "store"), self._write)
        return overlap(write, self._residual, fetch)

    @cached_property
    def _write(self) -> Node:
        job, drain = self.cut.job, self.design.lane_cycles + _STORE_CYCLES
        pace = self._residual_pace if job.has_residual else job.pool**2
        return self._move("store", "write", job.staging.target_on_chip, self._target, drain, pace)

    @cached_property
    def _residual(self) -> Node:
        """If other units hold its port up, the last word has the whole pipeline still before it."""
        read = self._move("store", "read", self.cut.job.staging.residual_on_chip, self._target, 0)
        drain = self.design.lane_cycles + _STORE_CYCLES
        return serial(read, wait(drain + _RESIDUAL_CYCLES + self._write_latency, "store"))

    def crowding(self) -> tuple[list[Node], list[Node]]:
        """Return what a store takes where it shares a read port with the step's other units.

        The first is for a step that loads no inputs, and the second for one that does.
        """
        cut, design, staging = self.cut, self.design, self.cut.job.staging
        drain = design.lane_cycles + _STORE_CYCLES
        by_loads: list[Node] = []
        by_array: list[Node] = []
        if staging.residual_on_chip and any(staging.sources_on_chip):
            # Their bursts alternate, and each waits for its first bank.
            words = sum(spans.all_words for spans in (self._source, self._target))
            bursts = [spans.number * _bursts(spans.words) for spans in (self._source, self._target)]
            waits = minimum(sum(bursts), 2 * minimum(*bursts)) * (design.map_banks - 1) / 2
            by_loads.append(loop("store", words + waits, 1, drain))
        if design.form and anywhere(cut.is_transformed):
            # The array reads back what a tile's earlier slices left, and the store must wait.
            reads = cut.is_transformed * cut.needs[2] * (cut.summed_slices - 1)
            trips = times(cut.job.pool**2, self._target.all_words)
            slowed = minimum(trips + reads, trips * cut.trips / (cut.trips - reads))
            by_array.append(loop("store", slowed, 1, drain + self._write_latency))
        return by_array, by_loads + by_array

    @property
    def _write_latency(self) -> Number:
        is_on_chip = self.cut.job.staging.target_on_chip
        return _MAP_LATENCY_CYCLES["write"] if is_on_chip else self.timing.latency_cycles["write"]

    def _latency(self, is_on_chip: bool) -> Number:
        return _MAP_LATENCY_CYCLES["read"] if is_on_chip else self.timing.latency_cycles["read"]

    @cached_property
    def _residual_pace(self) -> Number:
        """The residual's FIFO limits the words in flight."""
        spans, is_on_chip = self._target, self.cut.job.staging.residual_on_chip
        if is_on_chip:
            return spans.map_cycles / spans.all_words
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
        words = spans.all_words
        if is_on_chip:
            depth = setup_cycles + _MAP_LATENCY_CYCLES[direction] + (self.design.map_banks - 1) / 2
            depth += _ARBITER_CYCLES * (direction == "read" and self.design.has("residual"))
            return loop(unit, maximum(times(least_pace, words), spans.map_cycles), 1, depth)
        is_ragged = self._is_ragged if unit == "input" else False
        pace = maximum(least_pace, self._pace(direction, spans.words, is_ragged))
        return transfer(self.design, unit, direction, words, setup_cycles, pace, self.cut.arrays)

    @property
    def _is_ragged(self) -> Condition:
        """Whether some array has every row cut into the most bursts, and so holds the others up."""
        if self.design.tp == 1:
            return False
        columns, pitch = self.cut.columns, self.cut.job.source_pitches[0]
        has_halo = (columns.loaded > columns.positions * columns.stride) & (columns.loaded < pitch)
        return has_halo & (remainder(pitch, BURST_WORDS) == 0)

    def _pace(self, direction: Direction, words: Number, is_ragged: Condition = False) -> Number:
        """Return the cycles a word. Spans follow without a gap, unless their bursts are short."""
        bursts = _bursts(words)
        if anywhere(is_ragged):
            bursts = where(is_ragged, ceil_div(bursts, 1), bursts)
        bursts = bursts / words
        held = bursts * (self.timing.latency_cycles[direction] + 1) + 1
        in_flight = min(self.timing.memory.max_outstanding, BURSTS_IN_FLIGHT)
        return largest([1, _CYCLES_PER_BURST * bursts, held / in_flight])


@remembered
def _plain_fetch(design: CoreHardware) -> Node:
    return transfer(design, "program", "read", design.step_words, _FETCH_CYCLES)


def weight_load(design: CoreHardware, words: Number) -> Node:
    return transfer(design, "weights", "read", words, _WEIGHT_CYCLES)


def source_spans(cut: Tiling) -> Spans:
    return _spans(
        cut, cut.job.source_pitches, cut.loaded_planes, cut.rows.loaded, cut.columns.loaded
    )


def target_spans(cut: Tiling) -> Spans:
    return _spans(cut, cut.job.target_pitches, cut.outputs.planes, *stored_patch(cut))


def stored_patch(cut: Tiling) -> tuple[Number, Number]:
    """Return the rows and columns that the store writes for a tile."""
    rows, columns, pool = cut.rows.piece, cut.columns.piece, cut.job.pool
    return (1, 1) if cut.job.is_global else (floor_div(rows, pool), floor_div(columns, pool))


def joined_spans(
    cut: Tiling, pitches: Pitches, rows: Number, columns: Number
) -> tuple[Condition, Condition]:
    """Return whether a block's rows join into one span, and whether its planes do too."""
    joins_rows = (columns == pitches[0]) | (rows == 1)
    is_band = cut.job.staging.bands > 1
    return joins_rows, not is_band and joins_rows & (rows * columns == pitches[1])


def _spans(cut: Tiling, pitches: Pitches, planes: Number, rows: Number, columns: Number) -> Spans:
    (row_pitch, plane_pitch), banks, pixels = pitches, cut.design.map_banks, rows * columns
    joins_rows, joins_planes = joined_spans(cut, pitches, rows, columns)
    number = planes * where(joins_rows, 1, rows)
    words, all_words = where(joins_rows, pixels, columns), planes * pixels
    if anywhere(joins_planes):
        number, words = where(joins_planes, 1, number), where(joins_planes, all_words, words)
    if not cut.design.map_depth:
        return Spans(number, words, all_words)
    # The banks come round in turn, so a span's first word waits for the words that it skips.
    cycles = all_words
    if banks > 1:
        row_wait = remainder(row_pitch - columns, banks)
        plane_wait = remainder(plane_pitch - (rows - 1) * row_pitch - columns, banks)
        cycles = planes * (pixels + (rows - 1) * row_wait + plane_wait)
    burst_cycles = number * (_CYCLES_PER_BURST * _bursts(words))
    return Spans(number, words, all_words, maximum(cycles, burst_cycles))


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
    port = getattr(design.first_ports, unit, design.first_ports.output)
    words_alone = _words(unit, direction, words, design.word_bytes, port, ports, pace)
    if direction == "read" and design.readers[port] > 1:
        setup_cycles = setup_cycles + _ARBITER_CYCLES
    # These cycles pass with the port idle, so they count even when the port is the limit.
    return serial(wait(setup_cycles, unit), words_alone)


@shared
def _words(
    unit: str,
    direction: Direction,
    words: Number,
    word_bytes: int,
    port: int,
    ports: Number,
    pace: Number,
) -> Node:
    return Transfer(
        unit,
        direction,
        words,
        word_bytes,
        blocks=ports,
        port=port,
        ports=ports,
        cycles_per_word=pace,
        burst_words=BURST_WORDS,
        outstanding=1024,
    )
