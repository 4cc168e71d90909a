"""A validation as a page with plots, and as the manual's page on accuracy."""

from typing import Any

from dse.accuracy.fitting import Figure
from dse.accuracy.validation.measurements import Comparison
from dse.accuracy.validation.rows import SCORED
from dse.accuracy.validation.study import Validation
from dse.report import accuracy_tables as tables
from dse.report.page import (
    BLUE,
    GREY,
    ORANGE,
    Card,
    Section,
    Table,
    cell_text,
    html_page,
    log_axis,
    plain,
    template,
)


def accuracy_report(validation: Validation) -> str:
    cards = [
        Card(tables.LABELS[name], f"{found.mean:.1%}", f"mean; worst {found.worst:.1%}")
        for name, found in validation.scores.items()
        if name in SCORED
    ]
    layers = [layer for row in validation.rows for layer in row.layers]
    sections = [
        *(_figure_plot(validation, name) for name in SCORED),
        _plot(tables.LABELS["rtl_cycles"], list(validation.rtl), []),
        _plot(f"{tables.LABELS['layer_ms']}, ms", layers, []),
        Section("Speed", tables.LEGEND, table=tables.speed_table(validation)),
        Section("Power and size", table=tables.size_table(validation)),
        *(Section(name, table=each) for name, each in tables.comparison_tables(validation).items()),
        Section("Fitted constants", table=tables.constant_table()),
        Section("Sources", table=tables.source_table(validation)),
    ]
    verdict = (
        "The errors of dse on published builds. Each scored build is predicted by constants that "
        "were not fitted to it or its kin."
    )
    return html_page("Predicted against measured", sections, verdict, cards)


def accuracy_manual(validation: Validation) -> str:
    return template("accuracy.md", markdown=_markdown).render(validation=validation, tables=tables)


def _markdown(table: Table) -> str:
    lines = [table.headers, ["---"] * len(table.headers), *table.rows]
    text = "\n".join(f"| {' | '.join(map(cell_text, line))} |" for line in lines)
    return text.replace("*", r"\*")


def _figure_plot(validation: Validation, name: Figure) -> Section:
    points: dict[bool, list[Comparison]] = {True: [], False: []}
    for row in validation.rows:
        if (error := row.error(name)) is not None:
            published = row.published[name]
            point = Comparison(row.build.id, published * (1 + error), published)
            points[name in row.trusted].append(point)
    unit = {"latency_ms": ", ms", "power_w": ", W"}.get(name, "")
    return _plot(tables.LABELS[name] + unit, points[True], points[False])


def _plot(title: str, scored: list[Comparison], others: list[Comparison]) -> Section:
    values = [value for each in scored + others for value in (each.predicted, each.published)]
    ends = [min(filter(None, values)), max(values)]
    equal = {"x": ends, "y": ends, "mode": "lines", "name": "equal", "hoverinfo": "skip"}
    data = [
        equal | {"line": {"color": GREY, "width": 1}},
        _points("not scored", others, {"color": ORANGE, "symbol": "circle-open"}),
        _points("scored", scored, {"color": BLUE}),
    ]
    layout = {"xaxis": log_axis("published", ends), "yaxis": log_axis("predicted", ends)}
    return Section(title, figure={"data": data, "layout": layout}, is_narrow=True)


def _points(name: str, points: list[Comparison], marker: dict[str, str]) -> dict[str, Any]:
    return {
        "name": name,
        "mode": "markers",
        "marker": marker | {"size": 8},
        "x": [point.published for point in points],
        "y": [point.predicted for point in points],
        "text": [f"{plain(point.name)}: {point.error:+.1%}" for point in points],
        "hoverinfo": "text",
    }
