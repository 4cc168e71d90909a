"""The report of `dse verify`: what Verilator and Yosys found, beside the prediction."""

from typing import TYPE_CHECKING

from dse.hardware.resources import LABELS, Resources
from dse.report import verdict
from dse.report.design import design_panels, page_title
from dse.report.layers import by_layer, column_bars
from dse.report.page import (
    Card,
    Cell,
    Formatted,
    Panel,
    Table,
    cell_text,
    html_page,
    numbered,
    percent,
)
from dse.report.style import BLUE, ORANGE

if TYPE_CHECKING:
    from dse.backends.rtl.verify import Verification


def verification_report(found: "Verification") -> bytes:
    result = found.result
    tools = "Verilator simulated this RTL core"
    tools += ", and Yosys synthesised it" * bool(found.synthesis)
    outcome = "Every value matches the golden model" if found.matches else "The test failed"
    text = (
        f"{verdict.sentence(verdict.design_text(result.design))} {tools}. {outcome}. "
        f"{verdict.fit_text(result)} A figure is predicted unless it is called simulated or "
        "synthesised; nothing was run on a board."
    )
    panels = [*_cycles(found), *_synthesis(found), *design_panels(result)]
    warnings = [found.simulation.verdict] * (not found.matches) + result.warnings
    if found.synthesis and result.design.clock_mhz > found.synthesis.max_clock_mhz:
        warnings.append(verdict.sentence(f"in synthesis, {clock_text(found)}"))
    return html_page(page_title(result), panels, text, _cards(found), result.remarks, warnings)


def _cards(found: "Verification") -> list[Card]:
    result, batch = found.result, verdict.batch_text(found.result.design)
    passed = found.simulation.verdict.partition(": ")[2] * found.matches
    cards = [Card("Simulated values", "match" if found.matches else "FAIL", passed)]
    if found.cycles:
        error = cell_text(cycle_error(result.cycles, found.cycles))
        cards += [
            Card(f"Simulated cycles{batch}", f"{found.cycles:,}", f"stalls: {stalls_text(found)}"),
            Card(f"Predicted cycles{batch}", f"{result.cycles:,}", f"{error} from the simulated"),
            Card(
                "Latency, from the simulated cycles",
                f"{cell_text(found.latency_ms)} ms",
                f"with {result.host_ms:.3g} ms predicted for the host",
            ),
        ]
    return cards


def cycle_error(predicted: int, simulated: int) -> Formatted | None:
    return percent(predicted / simulated - 1, "+.2%") if simulated else None


def cycle_table(found: "Verification") -> Table:
    rows = [
        (
            cost.layer.name,
            cost.cycles,
            run.cycles,
            cycle_error(cost.cycles, run.cycles),
            f"{run.wrong:,} wrong" if run.wrong else "match",
        )
        for cost, run in found.layers
    ]
    return Table(("Layer", "Predicted", "Simulated", "Error", "Values"), rows)


def stalls_text(found: "Verification") -> str:
    """Return the share of the cycles for which the core's own counters saw each kind of stall."""
    counters = found.simulation.counters
    return ", ".join(
        f"{name.removesuffix('_stalls')} {count / counters['cycles']:.1%}"
        for name, count in counters.items()
        if name.endswith("_stalls")
    )


def clock_text(found: "Verification") -> str:
    synthesis = found.synthesis
    assert synthesis
    source = f"{synthesis.logic_ns:.2f} ns of logic" if synthesis.logic_ns else "nextpnr's routing"
    only = "only " * (found.result.design.clock_mhz > synthesis.max_clock_mhz)
    return f"{source} supports {only}{synthesis.max_clock_mhz:.4g} MHz"


def whole_counts(size: Resources) -> dict[str, float]:
    """Return a core's resources in whole units, and its RAM in half blocks."""
    return {
        key: round(2 * float(count)) / 2 if key == "ram_blocks" else round(float(count))
        for key, count in size.counts().items()
    }


def _cycles(found: "Verification") -> list[Panel]:
    if not (layers := found.layers):
        return []
    numbers = {cost.layer.name: number for number, cost in enumerate(found.result.layers, 1)}
    names = [(numbers[cost.layer.name], cost.layer.name) for cost, _ in layers]
    tips = [
        f"{numbered(number, name)}\n{run.cycles:,} cycles simulated\n{cost.cycles:,} predicted"
        for (number, name), (cost, run) in zip(names, layers, strict=True)
    ]
    bars = [
        column_bars("simulated in Verilator", [run.cycles for _, run in layers], ORANGE),
        column_bars("predicted", [cost.cycles for cost, _ in layers], BLUE),
    ]
    heights = [max(cost.cycles, run.cycles) for cost, run in layers]
    figure = by_layer(names, bars, heights, tips, "Cycles")
    figure["layout"]["barmode"] = "group"
    text = (
        "These are the core's layers in the first frame. The test bench's memory is a model with "
        "the board's rates and latencies, so this checks the core and not the board."
    )
    return [Panel("Simulated beside predicted cycles", text, figure, table=cycle_table(found))]


def _synthesis(found: "Verification") -> list[Panel]:
    if not found.synthesis:
        return []
    predicted, counted = whole_counts(found.predicted_size), whole_counts(found.synthesis.resources)
    rows: list[tuple[Cell, ...]] = [
        (LABELS[key], predicted[key], n, percent(predicted[key] / n - 1, "+.1%") if n else None)
        for key, n in counted.items()
        if n or predicted[key]
    ]
    text = f"This is one core without the interconnect. {verdict.sentence(clock_text(found))}"
    if found.result.platform.chip.vendor == "intel":
        text += " These sizes are in AMD 7-series cells."
    table = Table(("Resource", "Predicted", "Synthesised by Yosys", "Error"), rows)
    return [Panel("Synthesised beside predicted size", text, table=table)]
