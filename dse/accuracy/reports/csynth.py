"""`<top>_csynth.rpt` of Vivado HLS and Vitis HLS."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import hls_resources, identity, number, table_after

KIND = "HLS synthesis"
SIGNATURE = re.compile(r"== (Vivado|Vitis) HLS Report for")


def read(text: str) -> tuple[Stage, Values]:
    # Newer versions put the latency in seconds between the cycles and the interval.
    match table_after(text, "Timing")[1], table_after(text, "Latency")[-1]:
        case [_, target, estimated, *_], [least, most, *_, interval, _]:
            cells = {
                "clock_ns": target,
                "estimated_clock_ns": estimated,
                "latency_min_cycles": least,
                "latency_cycles": most,
                "interval_cycles": interval,
            }
        case _:
            raise ValueError("its timing tables lack columns")
    header, *rows = table_after(text, "Utilization Estimates")
    total = next((row for row in rows if row[0] == "Total"), [])
    return Stage.HLS, {
        **identity(text),
        **{key: number(cell) for key, cell in cells.items()},
        **hls_resources(dict(zip(header, total, strict=False))),
    }
