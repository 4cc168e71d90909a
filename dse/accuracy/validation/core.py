"""The RTL core's model beside its own builds: cycles from Verilator, and sizes from Yosys.

experiments/core/measure.py makes the tables that are read here, and calls `refit`.
"""

import csv
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dse.accuracy.validation.measurements import Comparison
from dse.engines.core.hardware import CoreHardware
from dse.engines.core.size import (
    Fabric,
    LogicFactors,
    Measured,
    fabric_resources,
    ff_parts,
    lut_parts,
    measured,
    measured_path,
)
from dse.engines.design_files import load_design
from dse.files.bundled import data_folder
from dse.files.output import write_atomically
from dse.files.settings import to_toml
from dse.files.text import read_text
from dse.graph import Graph
from dse.graph.graph import remembered
from dse.hardware import load_platform
from dse.importers import load_model
from dse.predict.evaluate import evaluate

_PARTS = {"lut": lut_parts, "ff": ff_parts}
_TABLES: dict[Fabric, str] = {"xc7": "sizes", "ecp5": "ecp5"}
# A factor that strays from 1 by this much costs as much as a 1% error on one design. It holds
# the factors that the designs leave undetermined.
_FACTOR_SPREAD = 0.3
# nextpnr's result varies with its seed, and falls as a chip fills.
_ROUTING_MARGIN = 0.9


@dataclass(frozen=True)
class CoreBuild:
    """A row of one of the tables."""

    design: CoreHardware
    row: dict[str, str]

    @property
    def name(self) -> str:
        return f"{self.design.summary}, {self.design.precision}"

    def __getitem__(self, column: str) -> float:
        return float(self.row[column])


def core_builds(table: str) -> list[CoreBuild]:
    builds = []
    for row in csv.DictReader(read_text(_folder() / f"{table}.csv").splitlines()):
        design = load_design({"flow": "rtl", "clock_mhz": 100} | json.loads(row["design"]))
        assert isinstance(design, CoreHardware)
        builds.append(CoreBuild(design, row))
    return builds


def core_comparisons() -> dict[str, list[Comparison]]:
    """Return today's predictions, by the name of their score."""
    sized = core_builds(_TABLES["xc7"])
    shipped = [fabric_resources(build.design, "xc7").counts() for build in sized]
    left_out = _left_out(sized, "xc7")
    return {
        **_cycles(),
        **{f"core_{x}": _sizes(sized, shipped, x) for x in ("dsp", "ram_blocks", "lut", "ff")},
        **{f"core_{x}_left_out": _sizes(sized, left_out, x) for x in _PARTS},
    }


def refit() -> None:
    """Rewrite the constants of the core's model from the tables."""
    fits = {}
    for fabric, table in _TABLES.items():
        builds = core_builds(table)
        left_out = _left_out(builds, fabric)
        worst = {x: _worst(_sizes(builds, left_out, x)) for x in ("dsp", "ram_blocks", *_PARTS)}
        fits[fabric] = _fit(builds, fabric).model_copy(update={"worst": worst})
    slowest_mhz = min(x["routed_mhz"] for x in core_builds(_TABLES["ecp5"]) if x.row["routed_mhz"])
    model = Measured(
        **fits,
        logic_ns=max(build["logic_ns"] for build in core_builds(_TABLES["xc7"])),
        ecp5_clock_mhz=math.floor(_ROUTING_MARGIN * slowest_mhz),
        worst_cycles=_worst(_cycles()["core_cycles_board"]),
    )
    text = "# Written by experiments/core/measure.py.\n" + to_toml(model.model_dump())
    write_atomically(measured_path(), text.encode())
    measured.cache_clear()


def _cycles() -> dict[str, list[Comparison]]:
    """On the ideal memory, and then with each row's board."""
    network, platform = cache(_network), cache(load_platform)

    def compared(build: CoreBuild, board: str, column: str) -> Comparison:
        name = build.row["network"]
        cycles = evaluate(network(name), platform(board), build.design).cycles
        return Comparison(f"{name} on {board}: {build.name}", cycles, build[column])

    small = core_builds("cycles")
    return {
        "core_cycles_ideal": [compared(x, "rtl-bench", "ideal_cycles") for x in small],
        "core_cycles_board": [
            compared(x, x.row["platform"], "board_cycles") for x in small + core_builds("networks")
        ],
    }


def _network(name: str) -> Graph:
    path = _folder() / "networks" / f"{name}.net"
    return load_model(path if path.exists() else name)


def _sizes(builds: Sequence[CoreBuild], counts: Sequence[Any], figure: str) -> list[Comparison]:
    """A design that has no RAM blocks, and is predicted to have none, has no relative error."""
    pairs = (
        (x.name, float(each[figure]), x[figure]) for x, each in zip(builds, counts, strict=True)
    )
    return [Comparison(*pair) for pair in pairs if any(pair[1:])]


def _left_out(builds: list[CoreBuild], fabric: Fabric) -> list[dict[str, Any]]:
    return [
        fabric_resources(
            build.design, fabric, _fit(builds[:at] + builds[at + 1 :], fabric)
        ).counts()
        for at, build in enumerate(builds)
    ]


def _fit(builds: Sequence[CoreBuild], fabric: Fabric) -> LogicFactors:
    """Least squares on the relative errors, with no factor below zero."""
    from scipy.optimize import nnls

    factors = {}
    for figure in _PARTS:
        parts = [_parts(build, figure, fabric) for build in builds]
        shares = np.array([list(each.values()) for each in parts], float)
        shares /= [[build[figure]] for build in builds]
        prior = np.eye(shares.shape[1]) * 0.01 / _FACTOR_SPREAD
        found, _ = nnls(np.vstack([shares, prior]), [*np.ones(len(builds)), *prior.sum(1)])
        factors[figure] = dict(zip(parts[0], found.round(3).tolist(), strict=True))
    return LogicFactors(**factors, worst={})


@remembered
def _parts(build: CoreBuild, figure: str, fabric: Fabric) -> dict[str, Any]:
    return _PARTS[figure](build.design, fabric)


def _worst(comparisons: list[Comparison]) -> float:
    return math.ceil(1000 * max(abs(each.error) for each in comparisons)) / 1000


def _folder() -> Path:
    return data_folder("experiments") / "core"
