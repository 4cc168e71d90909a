"""Turn a table's rows, and reports given by themselves, into builds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dse.accuracy.calibration.builds import Build
from dse.accuracy.calibration.table import BuildRow, nearest_column
from dse.accuracy.reports import Report, read_report
from dse.engines import Design
from dse.engines.design_files import load_design
from dse.files.bundled import bundled
from dse.files.errors import InputError
from dse.files.settings import parse_assignments
from dse.graph import Graph, Shape
from dse.hardware import Platform, load_platform
from dse.hardware.platform import split_changes
from dse.importers.cutting import Outputs
from dse.predict.inputs import DesignSource, ModelSource, load_graph


@dataclass
class Loader:
    """The board, and what the command line gives for builds that do not say."""

    board: Platform
    model: ModelSource | None
    design: DesignSource | None
    changes: Mapping[str, Any]
    input_shape: Shape | str | None
    outputs: Outputs = None
    ignored_columns: set[str] = field(default_factory=set)
    _graphs: dict[object, Graph] = field(default_factory=dict)

    def from_reports(self, reports: Sequence[Report]) -> Build:
        graph = self._graph(self.model, self.input_shape, self.outputs)
        return Build(graph.name, graph, self._design(self.design), reports=reports)

    def from_row(self, row: BuildRow) -> Build:
        try:
            return self._from_row(row)
        except InputError as error:
            raise InputError(f"{row.path}: line {row.line}: {error}") from error

    def _from_row(self, row: BuildRow) -> Build:
        self._check_board(row.cells.get("platform", "").lower())
        shape = row.cells.get("input_shape", self.input_shape)
        graph = self._graph(
            row.source("model") or self.model, shape, row.cells.get("outputs", self.outputs)
        )
        design = self._design(row.source("design") or self.design)
        changes = self._keys_among(row.others(), design) | parse_assignments(row.assignments())
        board_changes, design_changes = split_changes(changes)
        load_platform(self.board, board_changes)
        return Build(
            row.cells.get("name", f"line {row.line}"),
            graph,
            load_design(design, design_changes),
            board_changes,
            list(row.readings()),
            [read_report(path) for path in row.report_paths()],
        )

    def _check_board(self, name: str) -> None:
        if name in bundled("platforms") and load_platform(name).chip.part != self.board.chip.part:
            raise InputError(
                f"this build is on {name}, but -p gives {self.board.name}. "
                "Make a table for each board."
            )

    def _keys_among(self, cells: Mapping[str, Any], design: Design) -> dict[str, Any]:
        """Return the cells whose columns are design or platform keys."""
        keys = (*type(design).model_fields, *(key for key in cells if "platform." in key))
        for column in sorted(set(cells) - set(keys)):
            if meant := nearest_column(column, keys):
                raise InputError(f"unknown column '{column}'. Did you mean '{meant}'?")
            self.ignored_columns.add(column)
        return {key: cell for key, cell in cells.items() if key in keys}

    def _graph(
        self, model: ModelSource | None, shape: Shape | str | None, outputs: Outputs
    ) -> Graph:
        if not model:
            raise InputError("the build's model is not given. Pass -m, or add a model column.")
        key = (model if isinstance(model, str | Path) else id(model), str(shape), str(outputs))
        if key not in self._graphs:
            self._graphs[key] = load_graph(model, shape, outputs)
        return self._graphs[key]

    def _design(self, design: DesignSource | None) -> Design:
        if not design:
            raise InputError("the build's design is not given. Pass -d, or add a design column.")
        return load_design(design, self.changes)
