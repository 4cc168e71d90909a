"""`<top>_cosim.rpt`: the cycles of each call in RTL co-simulation."""

import re

from dse.accuracy.reports.report import Stage, Values
from dse.accuracy.reports.scanning import number, table_after

KIND = "co-simulation"
SIGNATURE = re.compile(r"^Simulation tool *:", re.MULTILINE)
# By column. Versions before 2020 end at the interval.
_COLUMNS = {
    2: "latency_min_cycles",
    3: "latency_avg_cycles",
    4: "latency_cycles",
    7: "interval_cycles",
    8: "total_cycles",
}


def read(text: str) -> tuple[Stage, Values]:
    rows = table_after(text, "Simulation tool")
    ran = [row for row in rows if len(row) > 4 and row[1] not in ("", "NA", "Status")]
    if not ran:
        raise ValueError("no language in it was simulated")
    row = ran[-1]
    cycles = {key: number(row[column]) for column, key in _COLUMNS.items() if column < len(row)}
    return Stage.COSIM, {"status": row[1], **cycles}
