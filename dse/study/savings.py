"""What each graph pass saves, found by costing the design without it."""

from typing import NamedTuple

from dse.engines import Design
from dse.evaluate import evaluate
from dse.graph import Graph
from dse.platform import Platform


class Saving(NamedTuple):
    time_ms: float
    traffic_bytes: int


def pass_savings(graph: Graph, platform: Platform, design: Design) -> dict[str, Saving]:
    """Return the saving of each pass that changes this graph, by the formula."""
    with_all = evaluate(graph, platform, design, "formula")
    prepared, savings = design.prepare(graph), {}
    for name in design.passes:
        lacking = design.replace(passes=tuple(other for other in design.passes if other != name))
        if lacking.prepare(graph) != prepared:
            without = evaluate(graph, platform, lacking, "formula")
            savings[name] = Saving(
                without.latency_ms - with_all.latency_ms,
                without.traffic_bytes - with_all.traffic_bytes,
            )
    return savings
