"""The report on a sweep: which board to take, then the boards side by side."""

import csv

from dse.files.bundled import data_folder
from dse.graph import Graph
from dse.report.page import Card, Figure, Panel, Table, cell_text, escaped, html_page, range_text
from dse.report.style import BAR_LABELS, BLUE, GREEN, GREY, INK, PALETTE, horizontal_bars, log_axis
from dse.search.goal import Goal
from dse.search.sweep.run import Sweep
from dse.search.sweep.target import SweepRow, row_cause, row_label

_SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def sweep_report(sweep: Sweep) -> bytes:
    graphs = {target.question.graph.name: target.question.graph for target in sweep.targets}
    sections, cards = [], []
    rate, power = sweep.study.goal.rate_and_power
    for model, smallest in sweep.smallest_boards.items():
        if not smallest:
            cards.append(Card(model, "No board", "The table gives each one's reason."))
            continue
        best = smallest["best"]
        latency_ms, power_w = (best["error_range"][key] for key in ("latency_ms", "power_w"))
        fps = range_text(
            *(best[rate] * best["latency_ms"] / latency_ms[x] for x in ("high", "low"))
        )
        watts = range_text(*(power_w[x] * best[power] / best["power_w"] for x in ("low", "high")))
        figures = f"{cell_text(best[rate])} fps ({fps}) at {best[power]:.2f} W ({watts})"
        cards.append(Card(model, row_label(smallest), figures))
        rows = [row for row in sweep.rows if row["model"] == model and row["best"]]
        baselines = _baselines(graphs[model])
        sections += [
            _side_by_side(model, rows, smallest, baselines, sweep.study.goal),
            _fronts(model, rows, baselines),
        ]
    met = sum(bool(row["best"]) for row in sweep.rows)
    verdict = (
        f"{met} of {len(sweep.rows)} targets have a design{sweep.study.goal.constraints_text}. "
        "The smallest board for each model is below. All figures are predicted, except the CPU "
        "and GPU ones that papers measured. Ranges hold nine in ten like cases."
    )
    return html_page("Sweep", [*sections, _table(sweep.rows)], verdict, cards, sweep.notes)


def _baselines(graph: Graph) -> list[dict[str, str]]:
    """Published processors' figures, if they are for this very model."""
    with (data_folder("experiments") / "baselines.csv").open(encoding="utf-8") as file:
        return [
            row
            for row in csv.DictReader(file)
            if (row["input_shape"], int(row["macs"])) == (str(graph.input_shape), graph.macs)
        ]


def _side_by_side(
    model: str,
    rows: list[SweepRow],
    smallest: SweepRow,
    baselines: list[dict[str, str]],
    goal: Goal,
) -> Panel:
    rate, power = goal.rate_and_power
    entries = [
        (
            row["best"][rate],
            row["best"][power],
            row_label(row),
            GREEN if row is smallest else BLUE,
        )
        for row in rows
    ] + [(1000 / float(b["latency_ms"]), float(b["power_w"]), b["device"], GREY) for b in baselines]
    fps, watts, names, colours = zip(*sorted(entries), strict=True)
    labels = [f"{cell_text(round(f, 2))} fps, {w:.3g} W" for f, w in zip(fps, watts, strict=True)]
    bars = horizontal_bars(list(map(escaped, names)), fps, text=labels, hoverinfo="y+text")
    bars |= {"marker": {"color": colours}, **BAR_LABELS}
    layout = {
        "height": max(200, 70 + 22 * len(entries)),
        "xaxis": {"title": {"text": "Frames a second"}},
        "yaxis": {"type": "category", "dtick": 1},
    }
    sources = "; ".join(dict.fromkeys(baseline["source"] for baseline in baselines))
    text = "Green is the smallest board." + (f" Grey is measured: {sources}." if sources else "")
    return Panel(f"{model}: best designs", text, {"data": [bars], "layout": layout}, is_narrow=True)


def _fronts(model: str, rows: list[SweepRow], baselines: list[dict[str, str]]) -> Panel:
    traces: list[Figure] = [
        {
            "name": escaped(row_label(row)),
            "x": [point["latency_ms"] for point in row["pareto"]],
            "y": [point["power_w"] for point in row["pareto"]],
            "mode": "lines+markers",
            "marker": {"symbol": _SYMBOLS[index // len(PALETTE) % len(_SYMBOLS)], "size": 6},
            "hovertemplate": "%{fullData.name}<br>%{x:.3~f} ms, %{y:.2f} W<extra></extra>",
        }
        for index, row in enumerate(rows)
    ]
    traces += [
        {
            "name": "CPU and GPU",
            "x": [float(baseline["latency_ms"]) for baseline in baselines],
            "y": [float(baseline["power_w"]) for baseline in baselines],
            "text": [baseline["device"] for baseline in baselines],
            "mode": "markers+text",
            "textposition": "bottom left",
            "textfont": {"size": 10},
            "marker": {"symbol": "x", "color": INK, "size": 9},
            "hoverinfo": "text",
        }
    ]
    layout = {
        "height": 380 + 7 * min(len(rows), 30),
        "legend": {"y": -0.2, "yanchor": "top", "font": {"size": 11}},
        "xaxis": log_axis("Latency, ms", [x for trace in traces for x in trace["x"]]),
        "yaxis": log_axis("Board power, W", [y for trace in traces for y in trace["y"]]),
    }
    text = "Lower left is better. Click a board in the legend to hide it."
    return Panel(
        f"{model}: Pareto fronts", text, {"data": traces, "layout": layout}, is_narrow=True
    )


def _table(rows: list[SweepRow]) -> Panel:
    shown = {"latency_ms": "ms", "fps": "fps", "throughput_fps": "Throughput"}
    shown |= {"power_w": "W", "gops_per_w": "GOPS/W"}
    headers = ("#", "Model", "Board", *shown.values(), "DSP", "BRAM", "LUT", "Design")
    cells = []
    for number, row in enumerate(rows, 1):
        best = row["best"] or {"resources": {}, "summary": f"none: {row_cause(row)}"}
        used = best["resources"]
        figures = [best.get(key) for key in shown]
        size = (used.get("dsp"), used.get("bram36", used.get("ram_blocks")), used.get("lut"))
        cells.append((number, row["model"], row_label(row), *figures, *size, best["summary"]))
    text = "Click a header to sort. The name of a row's file in designs/ starts with its number."
    return Panel("Every target", text, table=Table(headers, cells))
