"""What each unit does at the start of the fabric's slowest layer."""

from collections.abc import Sequence
from math import inf

from dse.predict.results import Result
from dse.predict.trace import Activity, Recorder
from dse.report.layers import short_name
from dse.report.page import Panel, cell_text, escaped, numbered
from dse.report.style import gantt, in_unit_order, time_bars, unit_colour

_MOST_SPANS = 300
# A layer with no more spans than this is shown whole.
_FEW_SPANS = 120
# A longer one is shown for this many spans after the last unit, usually the store, has worked.
_SPANS_AFTER = 24
# A gap of this share of the chart needs explaining.
_PLAIN_GAP = 0.05


def timeline(result: Result, activities: Sequence[Activity]) -> list[Panel]:
    slowest = max(activities, key=lambda each: each.cost.cycles, default=None)
    if not (slowest and slowest.cost.cycles):
        return []
    spans, end_cycle = Recorder(result).first_spans(slowest.step.work.whole, _MOST_SPANS)
    if not spans:
        return []
    whole_cycle = end_cycle if len(spans) < _MOST_SPANS else inf
    if len(spans) > _FEW_SPANS:
        units = [span.unit for span in spans]
        if (last := max(map(units.index, {*units})) + _SPANS_AFTER) < len(spans):
            end_cycle = min(end_cycle, spans[last].end_cycle)
    clock_mhz, cost = result.design.clock_mhz, slowest.cost
    time_unit, cycles = (
        ("ms", 1000 * clock_mhz) if end_cycle > 5000 * clock_mhz else ("µs", clock_mhz)
    )
    # What the host does before or after the schedule has no place on this axis.
    host_ms = float(slowest.step.work.host_ms)
    time_ms = cost.time_ms - host_ms
    busy_ms = slowest.busy_ms | {"host": slowest.busy_ms.get("host", 0) - host_ms}
    units = in_unit_order({unit for unit, ms in busy_ms.items() if ms})
    traces, later = [], []
    for row, unit in enumerate(units):
        own = [
            (start / cycles, end / cycles)
            for name, start, end in spans
            if name == unit and start < end_cycle
        ]
        bars = [
            (row, start, end, f"{unit}: {cell_text(start)} to {cell_text(end)} {time_unit}")
            for start, end in own
        ]
        if bars:
            traces.append(time_bars("", unit_colour(unit), bars))
        else:
            later.append(f" The {unit} row is empty because that unit starts later.")
    rows = [escaped(f"{unit} {_share_text(busy_ms[unit] / time_ms)}") for unit in units]
    if min(span.start_cycle for span in spans) > _PLAIN_GAP * end_cycle:
        later.append(" The gap at the start is the layer's overheads, in which no unit works.")
    shown = (
        "all"
        if end_cycle == whole_cycle
        else f"the first {cell_text(end_cycle / cycles)} {time_unit}"
    )
    name = numbered(slowest.number, short_name(cost.layer.name))
    hosted = f", and the host needs {cell_text(host_ms)} ms more for it" * bool(host_ms)
    text = (
        f"This is {shown} of the fabric's slowest layer, {name}. It takes "
        f"{cell_text(time_ms)} ms{hosted}. Bars above one another run at the same time. Beside "
        f"each unit is the share of the {cell_text(time_ms)} ms for which it is busy."
    )
    figure = gantt(traces, rows, f"{time_unit} from the layer's start", end_cycle / cycles)
    return [Panel("Timeline", text + "".join(later), figure)]


def _share_text(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "<1%"
