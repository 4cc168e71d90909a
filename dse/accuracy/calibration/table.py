"""Turn a CSV file of measured builds, and reports given by themselves, into builds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dse.accuracy.calibration.builds import Build, Reading
from dse.accuracy.calibration.predictor import Predictor
from dse.accuracy.reports import FlowStage, Report, read_report
from dse.engines import Design
from dse.engines.design_files import load_design
from dse.files.bundled import bundled
from dse.files.errors import DseError, InputError, suggest
from dse.files.settings import parse_assignments
from dse.files.tables import decimal_marks, parse_number, read_rows
from dse.graph import Graph, Shape
from dse.hardware import Platform, load_platform
from dse.hardware.platform import split_changes
from dse.hardware.resources import LABELS
from dse.importers.cutting import Outputs
from dse.predict.inputs import DesignSource, ModelSource, load_graph

_FIGURES = ("latency_ms", "cycles", "power_w", "chip_power_w", *LABELS)
_TEXTS = (
    *("name", "model", "input_shape", "outputs", "design", "set"),
    *("reports", "stage", "platform", "notes"),
)
_EVIDENCE = {*_FIGURES, "reports"}
_ALIASES = {
    **{f"{name}s": name for name in LABELS},
    **dict.fromkeys(("bram", "brams", "bram36"), "ram_blocks"),
    **dict.fromkeys(("id", "build"), "name"),
    "report": "reports",
    "resource_stage": "stage",
    "board": "platform",
    "note": "notes",
}
_STAGES = {
    "implemented": FlowStage.IMPLEMENTED,
    "synthesized": FlowStage.SYNTHESIZED,
    "hls": FlowStage.HLS,
}
_BLANKS = ("", "-", "?", "n/a", "na", "nan", "null", "#n/a")
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_RANGE = (1e-9, 1e15)


@dataclass(frozen=True)
class BuildRow:
    """The filled cells of one row, by column."""

    path: Path
    line: int
    cells: dict[str, str]
    marks: set[str]

    @property
    def is_simulated(self) -> bool:
        """The self-test names its row after the board that it ran on."""
        return self.cells.get("name") == "simulated"

    def readings(self) -> Iterator[Reading]:
        stage = self.cells.get("stage", "implemented").lower()
        if stage not in _STAGES:
            raise InputError(f"unknown stage '{stage}'. {suggest(stage, _STAGES)}")
        for figure in _FIGURES:
            if figure in self.cells and (value := self._figure(figure)):
                is_on_board = figure in ("latency_ms", "cycles", "power_w")
                yield Reading(figure, value, FlowStage.MEASURED if is_on_board else _STAGES[stage])

    def assignments(self) -> list[str]:
        """Return each KEY=VALUE of the `set` cell."""
        text = re.sub(r"\s*=\s*", "=", self.cells.get("set", "").replace("--set", " "))
        parts = re.split(r"[\s;,]+(?=[A-Za-z][\w.]*=)", text.strip(" ;,"))
        return [re.sub(r"=(\d+),(\d+)$", r"=\1.\2", part) for part in parts if part]

    def others(self) -> dict[str, str | float]:
        """Return the cells of all other columns, which may be design or platform keys."""
        return {key: self._value(key) for key in self.cells if key not in (*_FIGURES, *_TEXTS)}

    def report_paths(self) -> list[Path]:
        names = re.split(r"[;|\n]|(?<=\.(?:rpt|xml|txt))[ ,]", self.cells.get("reports", ""))
        return [self.beside(name.strip()) for name in names if name.strip()]

    def source(self, column: str) -> str | Path | None:
        """Return a file beside the table if there is one, else the cell as it stands."""
        name = self.cells.get(column)
        return self.beside(name) if name and self.beside(name).is_file() else name

    def beside(self, name: str) -> Path:
        return self.path.parent / name.replace("\\", "/")

    def _figure(self, column: str) -> float:
        cell = self.cells[column]
        digits = cell.lower().removesuffix(column.rpartition("_")[2])
        try:
            value = parse_number(digits, self.marks, column in ("cycles", *LABELS))
        except ValueError as error:
            raise InputError(f"{column} '{cell}' {error}.") from error
        if not (_RANGE[0] <= value <= _RANGE[1] or (value == 0 and column in LABELS)):
            raise InputError(f"{column} cannot be {cell}. Leave the cell empty if it is unknown.")
        return value

    def _value(self, column: str) -> str | float:
        try:
            return parse_number(self.cells[column], self.marks)
        except ValueError:
            return self.cells[column]


@dataclass
class BuildLoader:
    """The board, and what the command line gives for builds that do not say."""

    board: Platform
    model: ModelSource | None
    design: DesignSource | None
    changes: Mapping[str, Any]
    input_shape: Shape | str | None
    outputs: Outputs = None
    ignored_columns: set[str] = field(default_factory=set)
    _graphs: dict[object, Graph] = field(default_factory=dict)
    _designs: dict[str, Design] = field(default_factory=dict)
    _predictors: dict[object, Predictor] = field(default_factory=dict)

    def from_reports(self, reports: Sequence[Report]) -> Build:
        graph = self._graph(self.model, self.input_shape, self.outputs)
        return Build(graph.name, Predictor(graph, self._design(self.design), {}), reports=reports)

    def from_row(self, row: BuildRow) -> Build:
        try:
            return self._from_row(row)
        except DseError as error:
            raise type(error)(f"{row.path}: line {row.line}: {error}") from error

    def _from_row(self, row: BuildRow) -> Build:
        readings = list(row.readings())
        self._check_board(row.cells.get("platform", "").lower())
        shape = row.cells.get("input_shape", self.input_shape)
        graph = self._graph(
            row.source("model") or self.model, shape, row.cells.get("outputs", self.outputs)
        )
        design = self._design(row.source("design") or self.design)
        changes = self._keys_among(row.others(), design) | parse_assignments(row.assignments())
        reports = [read_report(path) for path in row.report_paths()]
        name = row.cells.get("name", f"line {row.line}")
        return Build(name, self._predictor(graph, design, changes), readings, reports)

    def _predictor(self, graph: Graph, design: Design, changes: Mapping[str, Any]) -> Predictor:
        if (key := (id(graph), id(design), repr(sorted(changes.items())))) not in self._predictors:
            board_changes, design_changes = split_changes(changes)
            predictor = Predictor(graph, load_design(design, design_changes), board_changes)
            predictor.result(self.board)  # A build that cannot run is refused here, with its line.
            self._predictors[key] = predictor
        return self._predictors[key]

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
            if meant := _nearest_column(column, keys):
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
        if (key := str(design)) not in self._designs:
            self._designs[key] = load_design(design, self.changes)
        return self._designs[key]


def read_table(path: Path) -> list[BuildRow]:
    """Return the rows that give a figure or a report, without totals and repeated headers."""
    header, *rows = read_rows(path)
    columns = _columns(header.cells, f"{path}: line {header.line}")
    tables = {
        row.line: _filled(row.cells, columns, f"{path}: line {row.line}")
        for row in rows
        if row.cells != header.cells and row.cells[0].lower().rstrip(":") not in _SUMMARIES
    }
    tables = {line: cells for line, cells in tables.items() if set(cells) & _EVIDENCE}
    if not tables:
        raise InputError(f"{path}: no row gives a figure or a report. Fill one in.")
    marks = decimal_marks(row[key] for row in tables.values() for key in row if key not in _TEXTS)
    return [BuildRow(path, line, cells, marks) for line, cells in tables.items()]


def _nearest_column(name: str, keys: Sequence[str]) -> str | None:
    """Return the column that an unknown one was probably meant to be."""
    known = (*_FIGURES, *_TEXTS, *keys)
    stems = (
        column for column in (*_FIGURES, "clock_mhz") if column.split("_")[0] == name.split("_")[0]
    )
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.8)), next(stems, None))


def _columns(cells: list[str], place: str) -> list[str]:
    """A header such as "Latency (ms)" names the column latency_ms."""
    names = ["_".join(re.findall(r"[\w.]+", cell.lower())) for cell in cells]
    columns = [_ALIASES.get(name, name) for name in names]
    if twice := next((name for name in columns if name and columns.count(name) > 1), None):
        raise InputError(f"{place}: two columns give {twice}. Remove one.")
    if not set(columns) & _EVIDENCE:
        raise InputError(
            f"{place}: neither a vendor's report nor a table of builds. "
            f"A table's header names reports, or one of {', '.join(_FIGURES)}."
        )
    return columns


def _filled(cells: list[str], columns: list[str], place: str) -> dict[str, str]:
    if len(cells) > len(columns):
        raise InputError(
            f"{place}: {len(cells)} cells under {len(columns)} columns. "
            "Put quotes around a cell that holds the separator."
        )
    named = zip(columns, cells, strict=False)
    return {column: cell for column, cell in named if column and cell.lower() not in _BLANKS}
