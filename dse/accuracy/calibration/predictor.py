"""One design on one model, predicted on the many boards that a calibration tries."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dse.accuracy.calibration.trial_boards import TrialBoards
from dse.engines import Design
from dse.graph import Graph
from dse.graph.graph import remembered
from dse.hardware import Achieved, Logic, Platform, load_platform
from dse.hardware.resources import LABELS, Resources
from dse.predict.evaluate import as_built, evaluate
from dse.predict.results import Result
from dse.schedule import Numbers

_SIZE_RATIOS = {"lut_per_estimated_lut", *(f"{name}_ratio" for name in LABELS)}


class Predictor:
    """Keeps each time and size under the part of a board that it depends on."""

    def __init__(self, graph: Graph, design: Design, board_changes: Mapping[str, Any]) -> None:
        """`board_changes` are platform keys that hold on every board, for this design alone."""
        self.design, self._graph, self._board_changes = design, graph, board_changes
        self._prepared = design.prepare(graph)
        self._timed: dict[object, Result] = {}
        self._cores: dict[Logic, Resources] = {}
        self._sizes: dict[tuple[Logic, Achieved], Resources] = {}

    def result(self, board: Platform) -> Result:
        return self._result(self._changed(board) if self._board_changes else board)

    def results(self, boards: TrialBoards) -> list[Result]:
        return list(map(self._result, boards.changed(self._board_changes).each))

    @remembered
    def times(self, figure: str, boards: TrialBoards) -> Numbers:
        """Return "latency_ms" or "cycles" on each board.

        It is simulated on the first, and moved as the formula's is on the others. But a user's
        engine may not take arrays of constants, and one fold leaves out a vendor's runtime.
        """
        if self.design.is_own or self.design.is_vendor_core:
            return np.array([getattr(result, figure) for result in self.results(boards)], float)
        boards = boards.changed(self._board_changes)
        first, is_cycles = self._result(boards.each[0]), figure == "cycles"
        folded = boards.with_free_host if is_cycles else boards
        times_ms = folded.latencies_ms(first.design.one_copy, self._prepared)
        moves = (times_ms - times_ms[0]) * (1000 * first.design.clock_mhz if is_cycles else 1)
        return np.asarray(getattr(first, figure) + moves)

    @remembered
    def _changed(self, board: Platform) -> Platform:
        return load_platform(board, self._board_changes)

    def _result(self, board: Platform) -> Result:
        achieved = (value for key, value in self.design.achieved(board) if key not in _SIZE_RATIOS)
        timing = (board.memory, board.host, board.link, *achieved)
        if (timed := self._timed.get(timing)) is None:
            timed = self._timed[timing] = evaluate(self._graph, board, self.design)
        return replace(timed, platform=board, resources=self._size(timed.design, board))

    def _size(self, sized: Design, board: Platform) -> Resources:
        if (size := self._sizes.get(key := (board.logic, sized.achieved(board)))) is None:
            if board.logic not in self._cores:
                self._cores[board.logic] = sized.resources(self._prepared, board)
            size = self._sizes[key] = as_built(self._cores[board.logic], sized, board)
        return size
