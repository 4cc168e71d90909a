"""What each graph pass saves, found by costing the design without it."""

from operator import sub
from typing import NamedTuple

from dse.evaluate import evaluate
from dse.results import Result


class Saving(NamedTuple):
    time_ms: float
    traffic_bytes: int
    peak_activation_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.time_ms:,.3f} ms, {self.traffic_bytes / 1e6:,.2f} MB of traffic, "
            f"{self.peak_activation_bytes / 1e6:,.2f} MB of peak memory"
        )


def pass_savings(result: Result) -> dict[str, Saving]:
    """Return the saving of each pass that changes this result's graph, by the formula."""
    graph, design = result.graph, result.design

    def costs(passes: tuple[str, ...]) -> tuple[float, int, int]:
        variant = design.replace(passes=passes)
        found = evaluate(graph, result.platform, variant, "formula")
        peak_bytes = variant.working_bytes(variant.prepare(graph))
        return found.latency_ms, found.traffic_bytes, peak_bytes

    prepared, with_all = design.prepare(graph), costs(design.passes)
    savings = {}
    for name in design.passes:
        others = tuple(other for other in design.passes if other != name)
        if design.replace(passes=others).prepare(graph) != prepared:
            savings[name] = Saving(*map(sub, costs(others), with_all))
    return savings
