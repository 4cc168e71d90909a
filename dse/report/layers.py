"""Where the time goes, layer by layer."""

from collections.abc import Sequence

from dse.predict.results import LayerResult, Result
from dse.predict.trace import Activity
from dse.report.page import Cell, Figure, Panel, Table, cell_text, escaped, numbered
from dse.report.style import INK, axis, in_unit_order, unit_colour
from dse.report.verdict import DECODING

_FEWEST_COLUMNS, _MOST_NAMED_COLUMNS = 6, 40
_LONGEST_NAME = 24
_LABELLED = 3
_BARS_PIXELS, _BUSY_ROW_PIXELS = 230, 20
# A unit that is never busy for this share of a layer has no row or column of its own.
_LEAST_BUSY_SHARE = 0.01


def layer_times(result: Result, activities: Sequence[Activity]) -> list[Panel]:
    """Above, what each layer waits for. Below, how busy each unit is meanwhile."""
    timed = [each for each in activities if each.cost.time_ms]
    timed.sort(key=lambda each: (bool(each.cost.layer.heads), each.number))
    if not timed:
        return []
    waits = [dict(each.cost.waits_ms) for each in timed]
    bars = [
        column_bars(unit, [each.get(unit) for each in waits], unit_colour(unit))
        for unit in in_unit_order({*result.waits_ms})
    ]
    names = [(each.number, task_name(each.cost)) for each in timed]
    times_ms = [each.cost.time_ms for each in timed]
    figure = by_layer(names, bars, times_ms, list(map(_time_tip, timed)), "ms")
    units = _busy_units(timed)
    shares = [[round(x.busy_ms.get(unit, 0) / x.cost.time_ms, 3) for x in timed] for unit in units]
    grey = {"colorscale": [[0, "#f4f6f8"], [1, INK]], "zmin": 0, "zmax": 1, "showscale": False}
    gaps = {"ygap": 2, "xgap": 2 * (len(timed) <= _MOST_NAMED_COLUMNS)}
    rows = {"x": list(range(len(timed))), "y": [f"{escaped(unit)} busy" for unit in units]}
    figure["data"].append({"type": "heatmap", "z": shares, "yaxis": "y2", **rows, **grey, **gaps})
    layout, busy_pixels = figure["layout"], _BUSY_ROW_PIXELS * len(units)
    busy_share = busy_pixels / (busy_pixels + _BARS_PIXELS)
    layout["height"] += busy_pixels
    layout["xaxis"]["anchor"] = "y2"
    layout["yaxis"]["domain"] = [busy_share + 0.04, 1]
    layout["yaxis2"] = {"domain": [0, busy_share], "autorange": "reversed", "fixedrange": True}
    layout["yaxis2"] |= {"dtick": 1, "ticks": "", "showgrid": False}
    text = (
        "A bar's colours show what the layer waits for: the slowest unit of each step. The other "
        "units work at the same time. The rows below show for how much of the layer each is busy, "
        "from white for none to black for all of it. Point at a layer for its times."
    )
    if any(each.cost.runs_on == "fabric" and "host" in dict(each.cost.waits_ms) for each in timed):
        text += (
            " In a layer on the fabric, the host's time is for starting it and handing data over."
        )
    return [Panel("Time by layer", text, figure)]


def _time_tip(activity: Activity) -> str:
    cost, waits_ms = activity.cost, dict(activity.cost.waits_ms)
    lines = [f"{numbered(activity.number, task_name(cost))}: {cell_text(cost.time_ms)} ms"]
    for unit in in_unit_order({*activity.busy_ms, *waits_ms}):
        times = {"busy": activity.busy_ms.get(unit), "waited for": waits_ms.get(unit)}
        parts = (f"{what} {cell_text(ms)} ms" for what, ms in times.items() if ms)
        lines.append(f"{unit}: {', '.join(parts)}")
    return "\n".join(lines)


def _busy_units(activities: Sequence[Activity]) -> list[str]:
    return in_unit_order(
        {
            unit
            for each in activities
            for unit, busy_ms in each.busy_ms.items()
            if busy_ms > _LEAST_BUSY_SHARE * each.cost.time_ms
        }
    )


def column_bars(name: str, values: Sequence[float | None], colour: str) -> Figure:
    """Return a trace for `by_layer`, with a value or None for each layer."""
    shown = {at: value for at, value in enumerate(values) if value}
    places = {"x": list(shown), "y": list(shown.values())}
    return {"type": "bar", "name": name, "marker": {"color": colour}, **places}


def by_layer(
    names: Sequence[tuple[int, str]],
    traces: Sequence[Figure],
    heights: Sequence[float],
    tips: Sequence[str],
    title: str,
) -> Figure:
    """Return a figure with a column for each layer, given their numbers and names.

    If they are too many to name, the axis has their numbers, and the tallest get labels.
    """
    columns, is_named = range(len(names)), len(names) <= _MOST_NAMED_COLUMNS
    texts = [numbered(number, short_name(name)) for number, name in names]
    ticks = map(escaped, texts) if is_named else (str(number) for number, _ in names)
    # On an axis of categories, Plotly names as many columns as there is room for.
    x_axis = {
        "type": "category",
        "categoryarray": list(columns),
        "labelalias": dict(zip(map(str, columns), ticks, strict=True)),
        "range": [-0.5, max(len(names), _FEWEST_COLUMNS) - 0.5],
        "tickfont": {"size": 11},
        "ticks": "",
        "showgrid": False,
        **({"tickangle": -90} if is_named else axis("Layer's number", tickangle=0, nticks=7)),
    }
    tallest = [] if is_named else sorted(columns, key=lambda at: -heights[at])[:_LABELLED]
    names_pixels, headroom = (6 * max(map(len, texts)), 1.08) if is_named else (40, 1.25)
    return {
        "data": [*traces, {"x": list(columns), "y": heights, "tips": tips, "mode": "none"}],
        "labels": [{"x": at, "y": heights[at], "text": texts[at]} for at in tallest],
        "layout": {
            "height": _BARS_PIXELS + names_pixels + 20,
            "barmode": "stack",
            "bargap": 0.2 * is_named,
            "xaxis": x_axis,
            "yaxis": axis(title, fixedrange=True, range=[0, headroom * max(heights) or 1]),
        },
    }


def task_name(cost: LayerResult) -> str:
    return DECODING if cost.layer.heads else cost.layer.name


def short_name(name: str) -> str:
    """Exporters' names differ at the end, so a long one keeps the last parts of its path."""
    if len(name) <= _LONGEST_NAME:
        return name
    end = name[-_LONGEST_NAME:]
    return "…" + end[max(0, end.find("/", 0, _LONGEST_NAME // 2)) :]


def every_layer(result: Result, activities: Sequence[Activity]) -> Panel:
    by_name = {each.cost.layer.name: each for each in activities}
    units = _busy_units(activities)
    figures = ("Waits most for", *(f"{unit} busy, ms" for unit in units), "MB read", "MB written")
    rows: list[tuple[Cell, ...]] = []
    for number, cost in enumerate(result.layers, 1):
        layer = cost.layer
        cells: tuple[Cell, ...] = (None,) * len(figures)
        if cost.time_ms:
            busy_ms = map(by_name[layer.name].busy_ms.get, units)
            cells = (cost.bound_by, *busy_ms, cost.read_bytes / 1e6, cost.write_bytes / 1e6)
        head = by_name.get(layer.fused_into)
        place = f"fused into #{head.number}" if head else cost.runs_on
        place += f", {DECODING}" * bool(layer.heads)
        kind = str(layer.op), str(layer.output_shape), cost.mapping
        rows.append((number, layer.name, cost.time_ms or None, place, *cells, *kind))
    headers = ("#", "Layer", "ms", "Runs on", *figures, "Operator", "Output", "Mapping")
    text = (
        "A fused layer's time is part of the layer that it is fused into. Click a header to sort."
    )
    return Panel("Every layer", text, table=Table(headers, rows))
