"""Where the DPU's steps differ from the core's.

The widths of its engines are from the target descriptions of Vitis AI (`target_factory`).
"""

from functools import cached_property
from math import prod

from dse.engines.core.hardware import BURST_WORDS
from dse.engines.core.schedule import Steps, stored_patch
from dse.engines.core.tiling import Tiling
from dse.schedule import (
    NOTHING,
    Direction,
    Node,
    Number,
    Serial,
    Transfer,
    ceil_div,
    minimum,
)
from dse.schedule.sharing import loop, overlap, serial, shared, wait
from dse.schedule.timing import Timing

# Depthwise layers and pools have units of their own, half as many pixels wide as the array.
_NARROW_UNIT_II = 2
# The adder is one pixel wide. Assumed: it reads its two operands in turn, while the array waits.
_ADD_II = 2
# PG338's highest rate for a B4096 is 6,453 MB/s. Assumed: that is two ports' reads at 300 MHz.
_READ_CYCLES_PER_WORD = 1.5
_DATA_PORTS = 2


class RowTiling(Tiling):
    """The arrays take neighbouring rows of one map, and share the rows between them."""

    @cached_property
    def rounds(self) -> Number:
        if self.job.is_global:
            return 1
        return ceil_div(self.rows.pieces, self.design.tp) * self.columns.pieces

    @cached_property
    def arrays(self) -> Number:
        """The mean of those at work."""
        return self.patches / self.rounds


class DpuSteps(Steps):
    """The arrays work in the map memory itself. One engine loads it, and one saves from it."""

    def __init__(self, cut: Tiling, timing: Timing, layer_cycles: float) -> None:
        self.cut, self.design, self.timing = cut, cut.design, timing
        design, job, rows = cut.design, cut.job, cut.rows
        new_rows = minimum(rows.positions * rows.stride, rows.loaded)
        loaded_rows = minimum(rows.loaded + (cut.arrays - 1) * new_rows, job.source.height)
        words = cut.inputs.planes * loaded_rows * cut.columns.loaded
        self.inputs = self._map("input", "read", any(job.staging.sources_on_chip), words)
        self.weights = self._burst("weights", "read", cut.weight_words, ports=_DATA_PORTS)
        self._stored_words = cut.arrays * cut.outputs.planes * prod(stored_patch(cut))
        ii = 1 if cut.mixes else _NARROW_UNIT_II
        self.compute = loop("compute", cut.trips, ii, design.compute_cycles)
        if job.has_residual:
            add = loop("add", self._stored_words / cut.steps_per_tile, _ADD_II)
            self.compute = serial(self.compute, add)
        self._instructions = self._burst("program", "read", design.step_words, port=_DATA_PORTS)
        self._start = wait(layer_cycles)

    def schedule(self, is_fed: bool = False, next_weights: Node | None = None) -> Node:
        return Serial(self._start, super().schedule(is_fed, next_weights))

    def fetch(self, constant_words: Number = 0) -> Node:
        return self._instructions

    def store(self, fetch: Node, constant_words: Number) -> Node:
        job, words = self.cut.job, self._stored_words
        stages = [fetch, self._map("store", "write", job.staging.target_on_chip, words)]
        if job.has_residual:
            stages.append(self._map("store", "read", job.staging.residual_on_chip, words))
        if job.pool > 1:
            stages.append(loop("store", words * job.pool**2 / self.design.tp, _NARROW_UNIT_II))
        return overlap(*stages)

    def crowding(self) -> tuple[list[Node], list[Node]]:
        return [], []

    def _map(self, unit: str, direction: Direction, is_on_chip: bool, words: Number) -> Node:
        return NOTHING if is_on_chip else self._burst(unit, direction, words)

    def _burst(
        self, unit: str, direction: Direction, words: Number, port: int = 0, ports: int = 1
    ) -> Node:
        """`words` go through each port."""
        return _transfer(unit, direction, words, self.design.word_bytes, port, ports)


@shared
def _transfer(
    unit: str, direction: Direction, words: Number, word_bytes: int, port: int, ports: int
) -> Node:
    return Transfer(
        unit,
        direction,
        words,
        word_bytes,
        blocks=ports,
        port=port,
        ports=ports,
        cycles_per_word=_READ_CYCLES_PER_WORD if direction == "read" else 1,
        burst_words=BURST_WORDS,
    )
