"""What each unit does at the start of the fabric's slowest layer."""

from collections.abc import Sequence

from dse.predict.results import Result
from dse.predict.trace import Activity, Recorder
from dse.report.page import Panel, cell_text, escaped
from dse.report.style import gantt, in_unit_order, time_bars, unit_colour

_MOST_SPANS = 300
# A layer with no more spans than this is shown whole.
_FEW_SPANS = 120
# A longer one is shown for this many spans after the last unit, usually the store, has worked.
_SPANS_AFTER = 24


def timeline(result: Result, activities: Sequence[Activity]) -> list[Panel]:
    slowest = max(activities, key=lambda each: each.cost.cycles, default=None)
    if not (slowest and slowest.cost.cycles):
        return []
    spans, end_cycle = Recorder(result).first_spans(slowest.step.work.whole, _MOST_SPANS)
    if not spans:
        return []
    is_whole = len(spans) <= _FEW_SPANS
    if not is_whole:
        units = [span.unit for span in spans]
        last = min(max(map(units.index, {*units})) + _SPANS_AFTER, len(spans) - 1)
        end_cycle = min(end_cycle, spans[last].end_cycle)
    clock_mhz, cost = result.design.clock_mhz, slowest.cost
    time_unit, cycles = (
        ("ms", 1000 * clock_mhz) if end_cycle > 5000 * clock_mhz else ("µs", clock_mhz)
    )
    # What the host does before or after the schedule has no place on this axis.
    hosted = {"host"} - {span.unit for span in spans}
    units = in_unit_order({*slowest.busy_ms} - hosted)
    traces = []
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
        traces += [time_bars("", unit_colour(unit), bars)] if bars else []
    rows = [f"{escaped(unit)} {slowest.busy_ms[unit] / cost.time_ms:.0%}" for unit in units]
    shown = "all" if is_whole else f"the first {cell_text(end_cycle / cycles)} {time_unit}"
    text = (
        f"This is {shown} of {cost.layer.name}, the fabric's slowest layer, which takes "
        f"{cell_text(cost.time_ms)} ms. Bars above one another run at the same time. Beside each "
        "unit is the share of the whole layer for which it is busy."
    )
    figure = gantt(traces, rows, f"{time_unit} from the layer's start", end_cycle / cycles)
    return [Panel("Timeline", text, figure)]
