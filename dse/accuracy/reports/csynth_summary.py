"""`csynth.rpt` of Vitis HLS: one table of all modules and loops, the top one first."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import hls_resources, identity, number, require, table_after

KIND = "HLS synthesis"
SIGNATURE = re.compile(r"== Synthesis Summary Report of")
_COLUMNS = {"Latency(cycles)": "latency_cycles", "Interval": "interval_cycles"}


def read(text: str) -> tuple[Stage, Values]:
    rows = table_after(text, "Performance & Resource Estimates")
    top = next((index for index, row in enumerate(rows) if row[0].startswith("+")), None)
    if top is None:
        raise ValueError("its table has no module")
    # A column's name runs over the rows above the top module's.
    cells = {
        "".join(names).replace(" ", ""): cell
        for *names, cell in zip(*rows[: top + 1], strict=False)
    }
    times: Values = {key: number(cells[name]) for name, key in _COLUMNS.items() if name in cells}
    return Stage.HLS, identity(text) | require(times, "latency_cycles") | hls_resources(cells)
