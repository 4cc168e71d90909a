"""The report on a sweep: which board to take, then the boards side by side."""

import csv
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

from dse.files.bundled import data_folder
from dse.graph import Graph
from dse.hardware import Chip
from dse.hardware.resources import Resources
from dse.importers.cutting import parse_outputs
from dse.report import objectives, verdict
from dse.report.commands import Commands
from dse.report.page import (
    Bar,
    Bars,
    Card,
    Cell,
    Choice,
    Figure,
    Link,
    Panel,
    Table,
    cell_text,
    counted,
    html_page,
    numbered,
    range_text,
)
from dse.report.style import BLUE, GREEN, GREY, INK, PALETTE, dots
from dse.search.goal import Figures, Goal, chip_share
from dse.search.sweep.run import Sweep
from dse.search.sweep.target import SweepRow, members_text, row_cause, row_label

SMALLEST = (
    "The smallest board is the one whose chip has the fewest LUTs, whatever it costs. "
    "Of several settings for it, the one that draws the least power is taken."
)
_MARKERS = list(product(("circle", "square", "diamond", "triangle-up"), PALETTE))


def sweep_report(sweep: Sweep, commands: Commands) -> bytes:
    goal, smallest_boards = sweep.study.goal, sweep.smallest_boards
    graphs = {target.question.graph.name: target.question.graph for target in sweep.targets}
    met = [row for row in sweep.rows if row["best"]]
    links = {row["file"]: Link(row_label(row), f"#design-{n}") for n, row in enumerate(met, 1)}
    chips = {
        row["file"]: target.question.platform.chip
        for row, target in zip(sweep.rows, sweep.targets, strict=True)
    }
    markers = dict(zip(dict.fromkeys(map(row_label, met)), cycle(_MARKERS)))
    sections, cards = [], []
    for model, smallest in smallest_boards.items():
        title = f"Smallest board for {model}"
        if not smallest:
            cards.append(Card(title, "None will do", "The table gives each board's reason."))
            continue
        best = smallest["best"]
        cards.append(Card(title, links[smallest["file"]], _figures(best, goal), best["warnings"]))
        rows = [row for row in met if row["model"] == model]
        baselines = _baselines(graphs[model])
        sections += [
            _side_by_side(rows, smallest, links, baselines, goal),
            _fronts(rows, chips, markers, baselines, goal),
        ]
    sections.append(_table(sweep.rows, links, goal))
    if first := next(filter(None, smallest_boards.values()), None):
        sections.append(
            Panel("Designs", choices=_choices(sweep, commands), chosen=met.index(first))
        )
    text = (
        f"A design was found{goal.constraints_text} on {len(met):,} of "
        f"{counted(len(sweep.rows), 'target')}. {aim_text(sweep)} {SMALLEST} Every figure is "
        f"predicted, unless it is called measured. {verdict.RANGES}"
    )
    others = [row for row in met if row is not smallest_boards[row["model"]]]
    warned = sum(bool(row["best"]["warnings"]) for row in others)
    notes = [f"The table has warnings for {counted(warned, 'other design')}."] * bool(warned)
    return html_page("Sweep", sections, text, cards, notes + sweep.notes)


def aim_text(sweep: Sweep) -> str:
    """Say what each row's design was chosen for, and what its figures cover."""
    text = f"Each design was chosen for {objectives.optimised(sweep.study.goal).aim}."
    is_joint = any(target.members for target in sweep.targets)
    return text + " Its figures are for one frame of each model in turn." * is_joint


def _figures(best: dict[str, Any], goal: Goal) -> str:
    """The rate and the power that the goal is about, with their ranges."""
    rate, power = goal.rate_and_power
    latency_ms, power_w = (best["error_range"][key] for key in ("latency_ms", "power_w"))
    fps = range_text(*(best[rate] * best["latency_ms"] / latency_ms[x] for x in ("high", "low")))
    watts = range_text(*(power_w[x] * best[power] / best["power_w"] for x in ("low", "high")))
    return f"{cell_text(best[rate])} fps ({fps}) at {best[power]:.2f} W ({watts})"


def _baselines(graph: Graph) -> list[dict[str, str]]:
    """Published processors' figures, if they are for this very model."""
    with (data_folder("experiments") / "baselines.csv").open(encoding="utf-8") as file:
        return [
            row
            for row in csv.DictReader(file)
            if (row["input_shape"], int(row["macs"])) == (str(graph.input_shape), graph.macs)
        ]


def _side_by_side(
    rows: Sequence[SweepRow],
    smallest: SweepRow,
    links: dict[str, Link],
    baselines: Sequence[dict[str, str]],
    goal: Goal,
) -> Panel:
    def bar(label: str | Link, fps: float, watts: float, colour: str, *words: str) -> Bar:
        return Bar(
            label, fps, ", ".join([f"{cell_text(fps)} fps", f"{watts:.3g} W", *words]), colour
        )

    bars = [
        bar(
            links[row["file"]],
            *(row["best"][key] for key in goal.rate_and_power),
            GREEN if row is smallest else BLUE,
            *["smallest"] * (row is smallest),
            *["has a warning"] * bool(row["best"]["warnings"]),
        )
        for row in rows
    ]
    bars += [
        bar(x["device"], 1000 / float(x["latency_ms"]), float(x["power_w"]), GREY, "measured")
        for x in baselines
    ]
    text = "Each bar is the frame rate of a board's best design, "
    text += "with frames overlapping." if goal.overlaps_frames else "one frame at a time."
    if sources := "; ".join(dict.fromkeys(baseline["source"] for baseline in baselines)):
        text += f" The grey ones were measured by {sources}."
    ordered = Bars(sorted(bars, key=lambda each: -each.value))
    return Panel(f"{smallest['model']}: best designs", text, bars=ordered, is_narrow=True)


def _fronts(
    rows: Sequence[SweepRow],
    chips: dict[str, Chip],
    markers: dict[str, tuple[str, str]],
    baselines: Sequence[dict[str, str]],
    goal: Goal,
) -> Panel:
    def point(name: str, figures: Figures[float]) -> tuple[float, float, str]:
        return *objectives.place(goal, figures), f"{name}\n{objectives.figures_text(goal, figures)}"

    traces: list[Figure] = []
    traded = [each.objective for each in objectives.traded(goal)]
    for row in rows:
        symbol, colour = markers[row_label(row)]
        figures = (_point_figures(each, chips[row["file"]], goal) for each in row["pareto"])
        front = sorted(point(row_label(row), each) for each in figures)
        joined = {"mode": "lines+markers", "line": {"color": colour, "width": 1.5}}
        trace = dots(row_label(row), front, symbol=symbol, color=colour, size=7)
        traces.append(trace if traded[2:] else trace | joined)
    measured = {
        each["device"]: point(each["device"], Figures(ms, ms, watts, ms * watts, 0.0))
        for each in baselines
        if "resources" not in traded
        for ms, watts in [(float(each["latency_ms"]), float(each["power_w"]))]
    }
    if points := list(measured.values()):
        traces.append(dots("CPU or GPU, measured", points, symbol="x", color=INK, size=9))
    places = [each for trace in traces for each in zip(trace["x"], trace["y"], strict=True)]
    figure = {
        "data": traces,
        "labels": [{"x": x, "y": y, "text": name} for name, (x, y, _) in measured.items()],
        "layout": {"height": 400, **objectives.front_axes(goal, places)},
    }
    text = f"{objectives.front_text(goal)} Click a board in the legend to hide it."
    return Panel(f"{rows[0]['model']}: Pareto fronts", text, figure, is_narrow=True)


def _point_figures(point: dict[str, Any], chip: Chip, goal: Goal) -> Figures[float]:
    """Return what `Goal.figures` gave for a design of a row's front."""
    fps, power_w = (point[name] for name in goal.rate_and_power)
    counts = {key.replace("bram36", "ram_blocks"): n for key, n in point["resources"].items()}
    share = float(chip_share(Resources(**counts), chip))
    return Figures(point["latency_ms"], 1000 / fps, power_w, 1000 * power_w / fps, share)


def _table(rows: Sequence[SweepRow], links: dict[str, Link], goal: Goal) -> Panel:
    shown = {"latency_ms": "ms", "fps": "fps", "power_w": "W", "gops_per_w": "GOPS/W"}
    shown |= {"throughput_fps": "Throughput, fps"}
    shown |= {"throughput_power_w": "W at that rate"} if goal.overlaps_frames else {}
    cells: list[tuple[Cell, ...]] = []
    for number, row in enumerate(rows, 1):
        best = row["best"] or {"resources": {}, "warnings": [f"No design: {row_cause(row)}."]}
        used, dpu = best["resources"], row.get("baseline") or {}
        cells.append(
            (
                number,
                row["model"],
                links.get(row["file"], row_label(row)),
                *map(best.get, shown),
                *(used.get("dsp"), used.get("bram36", used.get("ram_blocks")), used.get("lut")),
                dpu.get(goal.rate_and_power[0]),
                " ".join(best["warnings"]),
            )
        )
    figures = (*shown.values(), "DSP", "BRAM", "LUT")
    figures += ("DPU's throughput, fps" if goal.overlaps_frames else "DPU, fps",)
    headers = ("#", "Model", "Board", *figures, "Warnings")
    text = (
        "Click a board to see its design, or a header to sort. The DPU is the largest of AMD's "
        "that the board holds, if any, as dse predicts it in int8."
    )
    return Panel("Every target", text, table=Table(headers, cells))


def _choices(sweep: Sweep, commands: Commands) -> list[Choice]:
    """A design for several models has a command for each of them."""
    study, choices = sweep.study, []
    names = (x.name for target in sweep.targets for x in target.members or [target.question.graph])
    sources = {
        name: (model, study.input_shape, parse_outputs(study.outputs))
        for name, model in zip(dict.fromkeys(names), dict.fromkeys(study.models), strict=True)
    }
    for number, (target, row) in enumerate(zip(sweep.targets, sweep.rows, strict=True), 1):
        if not (best := row["best"]):
            continue
        design, graphs = best["design"], target.members or (target.question.graph,)
        emits = [
            commands.emit(
                sources[graph.name],
                target.question.platform,
                row["file"],
                f"project-{number}" + f"-{member}" * (len(graphs) > 1),
            )
            for member, graph in enumerate(graphs, 1)
        ]
        lines = [
            verdict.sentence(
                f"{best['summary']}, {design['precision']} at {design['clock_mhz']:g} MHz"
            ),
            f"It runs at {_figures(best, study.goal)}. {verdict.size_text(best['resources'])}",
            *[f"A frame of each model takes: {members_text(row)}."] * bool(target.members),
            *(note for note in best["notes"] if note not in best["warnings"]),
        ]
        label = numbered(number, f"{row['model']} on {row_label(row)}")
        choices.append(
            Choice(label, lines, best["warnings"], row["file"], "\n".join(filter(None, emits)))
        )
    return choices
