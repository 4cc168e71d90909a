"""The core's schedule as the HLS kernel keeps it.

The steps are the same. But a burst waits for the one before, the output's port does its three jobs
in turn, and a float accumulator takes one tap in each sweep.
"""

import numpy as np

from dse.engines.core.filters import input_filter, output_filter
from dse.engines.core.hardware import CoreHardware
from dse.engines.core.schedule import Steps, source_spans, target_spans
from dse.engines.core.tiling import Tiling
from dse.engines.logic import AxiMaster
from dse.schedule import (
    Direction,
    Node,
    Number,
    Repeat,
    Serial,
    Transfer,
    Wait,
    anywhere,
    floor_div,
    times,
    where,
)
from dse.schedule.sharing import loop, overlap, serial, shared, wait
from dse.schedule.timing import Timing

# A master keeps 512 words in flight, which its shallowest block RAM holds.
MASTER = AxiMaster(burst_words=32, outstanding=16)
# Between the store's three processes. It covers the set-up of a burst.
FIFO_WORDS = 64
# What Vivado HLS 2018.2 adds to a step, counted in RTL simulation of a published accelerator.
_STEP_CYCLES = 4
# Assumed: what the tool adds to the depth of each of the core's pipelines.
_EXTRA_DEPTH_CYCLES = 8
# Assumed: twice the stages that HLS reports give at 10 ns, for the faster clocks offered here.
_FLOAT_MULTIPLY_CYCLES, _FLOAT_ADD_CYCLES = 8, 10
_FLOAT_STORE_OPERATIONS = {"table": 6, "residual": 3, "residual_table": 6}

_transfer = shared(MASTER.transfer)


class KernelSteps(Steps):
    def __init__(self, cut: Tiling, timing: Timing) -> None:
        self.cut, self.design, self.timing = cut, cut.design, timing
        design = cut.design
        self.inputs = self._bursts("input", "read", "input", *source_spans(cut)[:2])
        if anywhere(cut.folded_taps > 1):
            flush = where(cut.folded_taps > 1, cut.folded_taps + _EXTRA_DEPTH_CYCLES, 0)
            self.inputs = serial(self.inputs, wait(flush, "input"))
        self.weights = self._bursts("weights", "read", "weights", 1, cut.weight_words)
        self.compute = _compute(cut)
        self._step = self._bursts("program", "read", "output", 1, design.step_words)
        self._tile = self._store_tile()

    def schedule(self, is_fed: bool = False, next_weights: Node | None = None) -> Node:
        control = Wait(_STEP_CYCLES * (self.cut.tiles * self.cut.steps_per_tile + 2))
        return Serial(control, super().schedule(is_fed, next_weights))

    def crowding(self) -> tuple[list[Node], list[Node]]:
        """Each half of the accumulators is a memory of its own."""
        return [], []

    def fetch(self, constant_words: Number = 0) -> Node:
        if not anywhere(constant_words):
            return self._step
        return serial(self._step, self._bursts("constants", "read", "output", 1, constant_words))

    def store(self, fetch: Node, constant_words: Number) -> Node:
        return serial(fetch, self._tile)

    def _store_tile(self) -> Node:
        cut, job, design = self.cut, self.cut.job, self.design
        spans, words, all_words, _ = target_spans(cut)
        fill = design.lane_cycles + _EXTRA_DEPTH_CYCLES
        if design.is_float:
            units = (
                n for unit, n in _FLOAT_STORE_OPERATIONS.items() if unit in (design.units or ())
            )
            fill = _FLOAT_ADD_CYCLES * (3 + sum(units))
        stages = [
            loop("store", times(job.pool**2, all_words)),
            self._bursts("store", "write", "output", spans, words),
        ]
        if not job.has_residual:
            return serial(wait(fill, "store"), overlap(*stages))
        residual = self._bursts("store", "read", "output", spans, words)
        first_word = self.timing.latency_cycles["read"] + MASTER.setup_cycles
        return serial(wait(fill + first_word, "store"), overlap(*stages, residual))

    def _bursts(
        self, unit: str, direction: Direction, master: str, bursts: Number, words: Number
    ) -> Transfer:
        design = self.design
        arrays = self.cut.arrays if unit in ("input", "store") else 1
        ports = design.weight_ports if master == "weights" else arrays
        port = getattr(design.first_ports, master)
        return _transfer(unit, direction, words, design.word_bytes, bursts, ports, 1, port)


def _transform_trips(design: CoreHardware) -> int:
    """Return the trips after a step's last in which values still pass through the transforms."""
    if not (form := design.form):
        return 0
    return (input_filter(form).lag + output_filter(form).lag) * (1 + form.side)


def _compute(cut: Tiling) -> Node:
    design = cut.design
    if design.is_float:
        adds = np.ceil(np.log2(design.tn)) + 1
        depth = _FLOAT_MULTIPLY_CYCLES + adds * _FLOAT_ADD_CYCLES + _EXTRA_DEPTH_CYCLES
        return Repeat(
            cut.summed_taps, loop("compute", floor_div(cut.trips, cut.summed_taps), 1, depth)
        )
    lag = _transform_trips(design)
    return loop("compute", cut.trips + lag, 1, design.compute_cycles + (_EXTRA_DEPTH_CYCLES - lag))
