"""A validation as a page with plots, and as the manual's page on accuracy."""

from pathlib import Path
from typing import Any

from dse.accuracy.fitting import Metric
from dse.accuracy.validation.measurements import Comparison
from dse.accuracy.validation.rows import SCORED
from dse.accuracy.validation.scores import Validation
from dse.files.bundled import data_folder
from dse.files.output import write_atomically, write_files
from dse.report import accuracy_tables as tables
from dse.report.page import Card, Panel, Table, cell_text, escaped, html_page, template
from dse.report.style import BLUE, GREY, ORANGE, log_axis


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
    cards = [
        Card(tables.LABELS[name], f"{found.mean:.1%}", f"mean; worst {found.worst:.1%}")
        for name, found in validation.scores.items()
        if name in SCORED
    ]
    layers = [layer for row in validation.rows for layer in row.layers]
    sections = [
        *(_figure_plot(validation, name) for name in SCORED),
        *(_plot(f"{tables.LABELS[name]}, ms", each, []) for name, each in validation.dpu.items()),
        _plot(tables.LABELS["rtl_cycles"], list(validation.rtl), []),
        _plot(f"{tables.LABELS['layer_ms']}, ms", layers, []),
        Panel("Latency by family", table=tables.family_table(validation)),
        Panel("Error ranges", table=tables.range_table(validation)),
        Panel("Speed", tables.LEGEND, table=tables.speed_table(validation)),
        Panel("Power and size", table=tables.size_table(validation)),
        *(Panel(name, table=each) for name, each in tables.comparison_tables(validation).items()),
        Panel("Fitted constants", table=tables.constant_table()),
        Panel("Keys that one core sets", table=tables.lone_key_table(validation)),
        Panel("Sources", table=tables.source_table(validation)),
    ]
    verdict = (
        "The errors of dse on published builds. Each scored build is predicted by constants that "
        "were fitted without its family, for its time, or without its core, for the rest."
    )
    return html_page("Predicted against measured", sections, verdict, cards)


def accuracy_manual(validation: Validation) -> str:
    return template("accuracy.md", markdown=_markdown).render(validation=validation, tables=tables)


def _markdown(table: Table) -> str:
    lines = [table.headers, ["---"] * len(table.headers), *table.rows]
    text = "\n".join(f"| {' | '.join(map(cell_text, line))} |" for line in lines)
    return text.replace("*", r"\*")


def _figure_plot(validation: Validation, name: Metric) -> Panel:
    points: dict[bool, list[Comparison]] = {True: [], False: []}
    for row in validation.rows:
        if (error := row.error(name)) is not None:
            published = row.published[name]
            point = Comparison(row.build.id, published * (1 + error), published)
            points[name in row.trusted].append(point)
    unit = {"latency_ms": ", ms", "power_w": ", W"}.get(name, "")
    return _plot(tables.LABELS[name] + unit, points[True], points[False])


def _plot(title: str, scored: list[Comparison], others: list[Comparison]) -> Panel:
    values = [value for each in scored + others for value in (each.predicted, each.published)]
    ends = [min(filter(None, values)), max(values)]
    equal = {"x": ends, "y": ends, "mode": "lines", "name": "equal", "hoverinfo": "skip"}
    data = [
        equal | {"line": {"color": GREY, "width": 1}},
        _points("not scored", others, {"color": ORANGE, "symbol": "circle-open"}),
        _points("scored", scored, {"color": BLUE}),
    ]
    layout = {"xaxis": log_axis("published", ends), "yaxis": log_axis("predicted", ends)}
    return Panel(title, figure={"data": data, "layout": layout}, is_narrow=True)


def _points(name: str, points: list[Comparison], marker: dict[str, str]) -> dict[str, Any]:
    return {
        "name": name,
        "mode": "markers",
        "marker": marker | {"size": 8},
        "x": [point.published for point in points],
        "y": [point.predicted for point in points],
        "text": [f"{escaped(point.name)}: {point.error:+.1%}" for point in points],
        "hoverinfo": "text",
    }
