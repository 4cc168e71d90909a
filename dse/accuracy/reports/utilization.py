"""Vivado's `report_utilization`."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import (
    identity,
    number,
    numbers,
    require,
    table_after,
    vivado_stage,
)

KIND = "Vivado utilisation"
SIGNATURE = re.compile(r"^Utilization Design Information", re.MULTILINE)
_HIERARCHY = "Utilization by Hierarchy"


def read(text: str) -> tuple[Stage, Values]:
    counts = _top_instance(text) if _HIERARCHY in text else _site_types(text)
    require(counts, "lut", "ff", "bram_tiles", "dsp")
    # A tile is a 36 Kb block.
    halves = {"bram_18k": round(2 * float(counts["bram_tiles"] or 0))}
    return vivado_stage(text), {**identity(text), **counts, **halves}


def _site_types(text: str) -> Values:
    return numbers(
        text,
        lut=r"(?:Slice|CLB) LUTs\*?",
        ff="(?:Slice |CLB )?Registers",
        bram_tiles="Block RAM Tile",
        dsp="DSPs|DSP Slices",
        uram="URAM",
    )


def _top_instance(text: str) -> Values:
    header, top, *_ = table_after(text, _HIERARCHY)
    cells = dict(zip(header, top, strict=False))
    names = {"Total LUTs": "lut", "FFs": "ff", "URAM": "uram"}
    names |= {name: "dsp" for name in cells if name.startswith("DSP")}
    counts: Values = {key: number(cells[name]) for name, key in names.items() if name in cells}
    if {"RAMB36", "RAMB18"} <= set(cells):
        counts["bram_tiles"] = (number(cells["RAMB36"]) or 0) + (number(cells["RAMB18"]) or 0) / 2
    return counts
