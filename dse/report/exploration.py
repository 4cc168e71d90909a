"""The report on an exploration: the winner's own, with the Pareto front and how the search went."""

from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path

from dse.predict.results import Result
from dse.report import verdict
from dse.report.design import design_page, design_panels
from dse.report.layers import by_layer, column_bars
from dse.report.page import Cell, Choice, Panel, Table, cell_text, counted
from dse.report.style import BLUE, ORANGE, PALETTE, axis, dots, line, log_axis
from dse.search.exploration import Exploration
from dse.search.goal import Goal


def exploration_report(
    found: Exploration, designs: Mapping[str, Result], commands: Sequence[str]
) -> bytes:
    """`designs` are those on offer, by their files, the winner first. A command emits each."""
    first = [_front(found, designs, commands), *baseline(found), *_quantization(found)]
    text = (
        "A design that was not costed was ruled out by the limits or by a bound. No design of an "
        "engine beats that engine's choice by more than the proved gap."
    )
    search = Panel("The search", text, table=coverage_table(found), is_narrow=True)
    unchecked = "" if found.fidelity else verdict.unchecked_text(found.best)
    notes = [f"The model's answers: {unchecked[0].lower()}{unchecked[1:]}"] if unchecked else []
    return design_page(found.best, design_panels(found.best, first, [search]), found.advice + notes)


def _front(found: Exploration, designs: Mapping[str, Result], commands: Sequence[str]) -> Panel:
    goal, offered = found.goal, list(designs.values())
    points = [_point(goal, result) for result in offered]
    labels = [
        f"{number}. {cell_text(time_ms)} ms, {power_w:.2f} W: {result.design.summary}"
        for number, (result, (time_ms, power_w)) in enumerate(zip(offered, points, strict=True), 1)
    ]
    front_ms, front_w = zip(*sorted(_point(goal, x) for x in found.pareto), strict=True)
    traces = [line("", front_ms, front_w)]
    for engine, colour in zip(found.outcomes, PALETTE, strict=False):
        if own := [at for at, result in enumerate(offered) if result.design.engine == engine]:
            marks = [(*points[at], labels[at]) for at in own]
            traces.append(dots(Path(engine).stem, marks, color=colour, size=11) | {"choices": own})
    speed = "Time from frame to frame, ms" if goal.overlaps_frames else "Latency, ms"
    figure = {
        "data": traces,
        "labels": [{"x": points[0][0], "y": points[0][1], "text": "winner"}],
        "layout": {
            "height": 250,
            "xaxis": log_axis(speed, [time_ms for time_ms, _ in points]),
            "yaxis": axis("Board power, W"),
        },
    }
    choices = [
        Choice(label, [_design_line(result)], result.warnings, file, command)
        for label, (file, result), command in zip(labels, designs.items(), commands, strict=True)
    ]
    text = "Choose a design to see it here. The rest of this page is always about the winner."
    return Panel("Pareto front", text, figure, choices=choices, is_narrow=True)


def _point(goal: Goal, result: Result) -> tuple[float, float]:
    figures = goal.figures(result)
    return figures.frame_ms if goal.overlaps_frames else figures.latency_ms, figures.power_w


def _design_line(result: Result) -> str:
    design = verdict.sentence(verdict.design_text(result.design))
    return f"{design} {verdict.size_text(result.resource_counts)}"


def baseline(found: Exploration) -> list[Panel]:
    if not found.baseline:
        return []
    rows = [
        (
            name,
            str(result.design.precision),
            result.design.clock_mhz,
            result.latency_ms,
            result.fps,
            result.throughput_fps,
            *map(result.resource_counts.get, ("dsp", "bram36", "uram", "lut")),
        )
        for name, result in (
            ("The winner", found.best),
            (found.baseline.name, found.baseline.result),
        )
    ]
    figures = ("MHz", "ms", "fps", "Throughput, fps", "DSP", "BRAM", "URAM", "LUT")
    text, precision = str(found.baseline).strip(), found.baseline.result.design.precision
    if precision != found.best.design.precision:
        text += f" To compare like with like, explore with --set precision={precision}."
    return [Panel("Beside AMD's DPU", text, table=Table(("Design", "Precision", *figures), rows))]


def _quantization(found: Exploration) -> list[Panel]:
    if not (fidelity := found.fidelity):
        return []
    # The input has an error of its own, and comes before the first layer.
    numbers = {cost.layer.name: number for number, cost in enumerate(found.best.layers, 1)}
    errors = [
        (numbers.get(name, 0), name, 100 * error, 100 * added)
        for name, (error, added) in fidelity.layer_errors.items()
    ]
    tips = [
        f"{number}. {name}\n{error:.3g}% error in its output\n"
        + (f"{added:.3g}% of that is new" if added > 0 else "None of that is new")
        for number, name, error, added in errors
    ]
    bars = [
        column_bars("from earlier layers", [x - max(0, new) for *_, x, new in errors], BLUE),
        column_bars("new in this layer", [max(0, new) for *_, new in errors], ORANGE),
    ]
    names = [(number, name) for number, name, *_ in errors]
    figure = by_layer(names, bars, [error for *_, error, _ in errors], tips, "RMS error, %")
    worst, answers = max(errors, key=lambda row: row[-1]), fidelity.answers
    sentences = [
        f"This compares the design's {fidelity.precision} values, computed bit for bit, with the "
        f"float model's. The chart is for the worst of {counted(fidelity.samples, 'sample')}, and "
        f"the table for all. The most error arises in '{worst[1]}'."
    ]
    if answers and answers.total:
        sentences.append(f"The design keeps {answers.kept} of {answers.total} {answers.kind}.")
    if random := len(fidelity.random_layers):
        sentences.append(
            f"The model has no weights for {counted(random, 'layer')}, so these errors are those "
            "of random ones."
        )
    table = Table(
        ("Output", "Part", "Error"), [(x.output, x.part, x.summary) for x in fidelity.parts]
    )
    return [Panel("Quantisation error by layer", " ".join(sentences), figure, table=table)]


def coverage_table(found: Exploration) -> Table:
    """Return a row for each engine, the fastest first."""
    outcomes = sorted(
        found.outcomes.items(), key=lambda item: item[1].best.latency_ms if item[1].best else inf
    )
    is_sampled = any(outcome.optuna for _, outcome in outcomes)
    rows: list[tuple[Cell, ...]] = [
        (
            Path(name).stem,
            outcome.best.latency_ms if outcome.best else "over the limits",
            *[(outcome.optuna.best_latency_ms or "none") if outcome.optuna else None] * is_sampled,
            outcome.designs,
            outcome.designs_costed,
            round(100 * outcome.proved_gap, 2) if outcome.best else None,
        )
        for name, outcome in outcomes
    ]
    sampled = ["Optuna's ms"] * is_sampled
    return Table(("Engine", "Best ms", *sampled, "Designs", "Costed", "Proved gap, %"), rows)
