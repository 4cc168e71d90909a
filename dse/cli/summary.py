"""A result, as a person reads it in a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table

from dse.cli.printing import console, labelled, table
from dse.predict.results import Result
from dse.report import page, verdict

if TYPE_CHECKING:
    from dse.compiler.fidelity import Fidelity

_MOSTLY_FABRIC = 0.8


def print_summary(result: Result, more: Sequence[tuple[str, str | Table]] = ()) -> None:
    rows = [
        ("Design", verdict.design_text(result.design)),
        ("Speed", _speed(result)),
        ("Throughput", _throughput(result)),
        (
            "Power",
            f"{result.power_w:.2f} W for the board, {result.energy_mj:,.1f} mJ a frame, "
            f"{result.gops_per_w:.1f} GOPS/W",
        ),
        ("Size", _size(result) or "fixed hardware"),
        ("Size", verdict.fit_text(result)),
        ("Range", _ranges(result)),
        ("Bound by", _waits(result)),
        *more,
        *(("Warning", warning) for warning in result.warnings),
        *(("Notes", remark) for remark in result.remarks),
    ]
    console().print(f"{result.graph.name} on {result.platform.name} (predicted)", style="bold")
    console().print(labelled(rows))


def fidelity_rows(result: Result, fidelity: "Fidelity | None") -> list[tuple[str, str]]:
    """Return how the design's answers compare with the float model's, or ask for samples."""
    if fidelity:
        return [("Answers", "\n".join(fidelity.lines()))]
    unchecked = verdict.unchecked_text(result)
    return [("Answers", unchecked)] if unchecked else []


def from_page(shown: page.Table) -> Table:
    """Return a report's table for the terminal, with columns of numbers to the right."""
    columns = zip(shown.numeric, shown.headers, strict=True)
    lines = table(*(">" * is_numeric + header for is_numeric, header in columns))
    for row in shown.rows:
        lines.add_row(*map(page.cell_text, row))
    return lines


def layer_table(result: Result) -> Table:
    """Return a row for each layer that takes time."""
    layers = table("Layer", "Runs on", ">ms", "Bound by", ">MB in", ">MB out", "Mapping")
    for cost in result.layers:
        if cost.time_ms:
            layers.add_row(
                cost.layer.name,
                cost.runs_on,
                f"{cost.time_ms:.3f}",
                cost.bound_by,
                f"{cost.read_bytes / 1e6:.2f}",
                f"{cost.write_bytes / 1e6:.2f}",
                verdict.DECODING if cost.layer.heads else cost.mapping,
            )
    return layers


def _throughput(result: Result) -> str:
    found = result.throughput
    text = f"{found.fps:,.2f} fps at {result.throughput_power_w:.2f} W, bound by the "
    if result.throughput_bound_by not in found.loads:
        return text + result.throughput_bound_by
    loads = ", ".join(f"{name} {load:.0%}" for name, load in found.loads.items())
    return f"{text}{found.bound_by} ({loads})"


def _speed(result: Result) -> str:
    batch, share = verdict.batch_text(result.design), verdict.fabric_share(result)
    meanwhile = f" in the {share:.0%} of the time that the fabric runs" * (share < _MOSTLY_FABRIC)
    return (
        f"{result.latency_ms:,.{2 if result.latency_ms >= 1 else 4}f} ms{batch}, "
        f"{result.fps:,.2f} fps, "
        f"{result.gops:,.1f} GOPS, multipliers {result.mac_utilization:.0%} busy{meanwhile}"
    )


def _size(result: Result) -> str:
    return ", ".join(f"{x.used:,.10g} {x.label} ({x.share:.0%})" for x in result.usage)


def _ranges(result: Result) -> str:
    spans = [
        f"{page.range_text(*result.error_range['latency_ms'])} ms",
        f"{page.range_text(*result.error_range['power_w'])} W",
        *(f"{verdict.count_range_text(x)} {x.label}" for x in result.usage if x.has_range),
    ]
    return f"{', '.join(spans)}, nine times in ten"


def _waits(result: Result) -> str:
    total_ms = sum(result.waits_ms.values())
    shares = {unit: time_ms / total_ms for unit, time_ms in result.waits_ms.items()}
    return ", ".join(f"{unit} {share:.0%}" for unit, share in shares.items() if share >= 0.01)
