"""A validation as a page with plots, and as the manual's page on accuracy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from dse.accuracy.fitting import Metric
from dse.accuracy.validation.measurements import Comparison
from dse.accuracy.validation.rows import SCORED
from dse.accuracy.validation.scores import Validation
from dse.files.bundled import data_folder
from dse.files.output import write_atomically, write_files
from dse.report import accuracy_tables as tables
from dse.report.page import Card, Panel, Table, cell_text, html_page, template
from dse.report.style import BLUE, GREEN, GREY, INK, dots, line, log_axis

_UNSEEN, _LEFT_OUT, _UNSCORED = "never fitted to", "fitted to, but here left out", "not scored"
_MARKERS = {
    _UNSCORED: {"color": GREY, "symbol": "circle-open"},
    _LEFT_OUT: {"color": BLUE, "symbol": "circle"},
    _UNSEEN: {"color": GREEN, "symbol": "diamond"},
    "": {"color": INK},
}
# The cases of one plot, by their part in the fit. They have no name if all are alike.
_Cases: TypeAlias = Mapping[str, Sequence[Comparison]]


def save_validation(
    validation: Validation, folder: str | Path, *, force: bool = False
) -> list[Path]:
    """Write the page of predicted-against-measured plots, and return its path."""
    return write_files(Path(folder), {"validation.html": accuracy_report(validation)}, force)


def save_manual(validation: Validation) -> None:
    """Rewrite a checkout's docs/accuracy.md."""
    manual = data_folder("experiments").parent / "docs" / "accuracy.md"
    write_atomically(manual, accuracy_manual(validation).encode())


def accuracy_report(validation: Validation) -> bytes:
    labels, scores = tables.LABELS, validation.scores
    cases = {name: _build_cases(validation, name) for name in SCORED}
    cards = [
        Card(f"{labels[name]}, mean error", f"{scores[name].mean:.1%}", _worst_text(cases[name]))
        for name in SCORED
    ]
    units = {"latency_ms": ", ms", "power_w": ", W"}
    layers = [
        replace(layer, name=f"{row.build.id}: {layer.name}")
        for row in validation.rows
        for layer in row.layers
    ]
    core_cycles, dpu = validation.core["core_cycles_board"], validation.dpu
    sections = [
        *(_plot(labels[name] + units.get(name, ""), cases[name]) for name in SCORED),
        _plot(f"{labels['dpu_latency']}, ms", {_LEFT_OUT: dpu["dpu_latency"]}),
        _plot(f"{labels['dpu_layer_ms']}, ms", {"": dpu["dpu_layer_ms"]}),
        _plot(f"{labels['layer_ms']}, ms", {"": layers}),
        _plot(labels["rtl_cycles"], {"": validation.rtl}, "simulated"),
        _plot(labels["core_cycles_board"], {"": core_cycles}, "simulated"),
        Panel("Every score", table=tables.score_table(validation)),
        Panel("Latency by family", table=tables.family_table(validation)),
        Panel("Error ranges", table=tables.range_table(validation)),
        Panel("Speed", tables.LEGEND, table=tables.speed_table(validation)),
        Panel(
            "Power and size",
            f"{tables.LEGEND} A column sorts by the predicted figure.",
            table=tables.size_table(validation),
        ),
        *(Panel(name, table=each) for name, each in tables.comparison_tables(validation).items()),
        Panel("Fitted constants", table=tables.constant_table()),
        Panel("Keys that one core sets", table=tables.lone_key_table(validation)),
        Panel("Sources", table=tables.source_table(validation)),
    ]
    verdict = (
        "These are dse's errors on published builds. A build that the constants were fitted to is "
        "predicted here with constants from a fit without it: without its whole family for its "
        "time, and without its core for its power and size."
    )
    return html_page("Predicted against measured", sections, verdict, cards)


def accuracy_manual(validation: Validation) -> str:
    return template("accuracy.md", markdown=_markdown).render(validation=validation, tables=tables)


def _markdown(table: Table) -> str:
    lines = [table.headers, ["---"] * len(table.headers), *table.rows]
    text = "\n".join(f"| {' | '.join(map(cell_text, line))} |" for line in lines)
    return text.replace("*", r"\*")


def _build_cases(validation: Validation, name: Metric) -> _Cases:
    cases: dict[str, list[Comparison]] = {_UNSCORED: [], _LEFT_OUT: [], _UNSEEN: []}
    for row in validation.rows:
        if (error := row.error(name)) is not None:
            kind = (
                _LEFT_OUT if name in row.fitted else _UNSEEN if name in row.trusted else _UNSCORED
            )
            published = row.published[name]
            cases[kind].append(Comparison(row.build.id, published * (1 + error), published))
    return cases


def _worst(cases: _Cases) -> Comparison:
    scored = (each for kind, found in cases.items() if kind != _UNSCORED for each in found)
    return max(scored, key=lambda each: abs(each.error))


def _worst_text(cases: _Cases) -> str:
    worst = _worst(cases)
    scored = " scored build" * (_UNSCORED in cases)
    return f"The worst{scored} is {worst.name}, at {worst.error:+.1%}."


def _plot(title: str, cases: _Cases, source: str = "published") -> Panel:
    def tip(case: Comparison, kind: str) -> str:
        pair = f"{cell_text(case.predicted)} predicted, {cell_text(case.published)} {source}"
        return f"{case.name}: {case.error:+.1%}\n{pair}\n{kind}".strip()

    values = [n for found in cases.values() for x in found for n in (x.predicted, x.published) if n]
    ends, worst = [min(values), max(values)], _worst(cases)
    traces = [
        dots(kind, [(x.published, x.predicted, tip(x, kind)) for x in found], size=8, **marker)
        for kind, marker in _MARKERS.items()
        if (found := cases.get(kind))
    ]
    label = "worst" + " scored" * bool(cases.get(_UNSCORED))
    figure = {
        "data": [line("", ends, ends), *traces],
        "labels": [{"x": worst.published, "y": worst.predicted, "text": label}],
        "layout": {"xaxis": log_axis(source, ends), "yaxis": log_axis("predicted", ends)},
    }
    return Panel(title, _worst_text(cases), figure, is_narrow=True)
