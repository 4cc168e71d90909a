"""The report on an exploration: the winner's own, with the Pareto front and how the search went."""

from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path

from dse.predict.results import Result
from dse.report import objectives, verdict
from dse.report.design import design_page, design_panels
from dse.report.layers import by_layer, column_bars
from dse.report.page import Cell, Choice, Panel, Table, counted, numbered
from dse.report.style import BLUE, ORANGE, PALETTE, dots, line
from dse.search.exploration import Exploration
from dse.search.ranking import TIE


def exploration_report(
    found: Exploration, designs: Mapping[str, Result], commands: Sequence[str]
) -> bytes:
    """`designs` are those on offer, by their files, the winner first. A command emits each."""
    first = [_front(found, designs, commands), *baseline(found), *_quantization(found)]
    text = (
        "A design that was not costed was ruled out by the limits or by a bound. No design of an "
        "engine beats that engine's choice by more than the proved gap. Of designs within "
        f"{TIE:.0%} of the best, the smallest wins."
    )
    search = Panel("The search", text, table=coverage_table(found), is_narrow=True)
    unchecked = "" if found.fidelity else verdict.unchecked_text(found.best)
    notes = [f"The model's answers: {unchecked[0].lower()}{unchecked[1:]}"] if unchecked else []
    panels = design_panels(found.best, first, [search], found.goal.overlaps_frames)
    choice = f"The search chose it for {objectives.aim_text(found.goal)}. "
    return design_page(found.best, panels, found.advice + notes, choice)


def _front(found: Exploration, designs: Mapping[str, Result], commands: Sequence[str]) -> Panel:
    goal, offered = found.goal, list(designs.values())
    figures = [goal.figures(result) for result in offered]
    points = [objectives.place(goal, each) for each in figures]
    labels = [
        numbered(number, f"{objectives.figures_text(goal, each)}: {result.design.summary}")
        for number, (result, each) in enumerate(zip(offered, figures, strict=True), 1)
    ]
    front = sorted(objectives.place(goal, goal.figures(result)) for result in found.pareto)
    is_flat = len(objectives.traded(goal)) == 2
    traces = [line("", [x for x, _ in front], [y for _, y in front])] * is_flat
    for engine, colour in zip(found.outcomes, PALETTE, strict=False):
        if own := [at for at, result in enumerate(offered) if result.design.engine == engine]:
            marks = [(*points[at], labels[at]) for at in own]
            traces.append(dots(Path(engine).stem, marks, color=colour, size=11) | {"choices": own})
    figure = {
        "data": traces,
        "labels": [{"x": points[0][0], "y": points[0][1], "text": "winner"}],
        "layout": {"height": 250, **objectives.front_axes(goal, points)},
    }
    choices = [
        Choice(label, [_design_line(result)], result.warnings, file, command)
        for label, (file, result), command in zip(labels, designs.items(), commands, strict=True)
    ]
    if len(offered) == 1:
        text = "The winner is the only design on it."
        return Panel("Pareto front", text, choices=choices, is_narrow=True)
    strays = is_flat and len(offered) > len(front)
    text = (
        f"{objectives.front_text(goal)} "
        + "A dot off the line is the best of another engine. " * strays
        + "Choose a design to see it here. The rest of this page is always about the winner."
    )
    return Panel("Pareto front", text, figure, choices=choices, is_narrow=True)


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
            (f"The winner{verdict.batch_text(found.best.design)}", found.best),
            (found.baseline.name, found.baseline.result),
        )
    ]
    figures = ("MHz", "ms", "fps", "Throughput, fps", "DSP", "BRAM", "URAM", "LUT")
    text, precision = str(found.baseline).strip(), found.baseline.result.design.precision
    if precision != found.best.design.precision:
        text += f" To compare like with like, explore with --precision {precision}."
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
        f"{numbered(number, name)}\n{error:.3g}% error in its output\n"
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
    rows = [(", ".join(filter(None, (x.output, x.part))), x.summary) for x in fidelity.parts]
    table = Table(("Output", "Error"), rows)
    return [Panel("Quantisation error by layer", " ".join(sentences), figure, table=table)]


def coverage_table(found: Exploration) -> Table:
    """Return a row for each engine, the best first."""
    goal, quantity = found.goal, objectives.optimised(found.goal)
    scores = {x: quantity.of(goal.figures(y.best)) for x, y in found.outcomes.items() if y.best}
    outcomes = sorted(found.outcomes.items(), key=lambda item: scores.get(item[0], inf))
    is_other = quantity.objective != "latency"
    is_sampled = not is_other and any(outcome.optuna for _, outcome in outcomes)
    rows: list[tuple[Cell, ...]] = [
        (
            Path(name).stem,
            scores.get(name, "over the limits"),
            *[outcome.best.latency_ms if outcome.best else None] * is_other,
            *[(outcome.optuna.best_latency_ms or "none") if outcome.optuna else None] * is_sampled,
            outcome.designs,
            outcome.designs_costed,
            round(100 * outcome.proved_gap, 2) if outcome.best else None,
        )
        for name, outcome in outcomes
    ]
    best = [quantity.header, *["Latency, ms"] * is_other, *["Optuna's ms"] * is_sampled]
    return Table(("Engine", *best, "Designs", "Costed", "Proved gap, %"), rows)
