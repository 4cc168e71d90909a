"""A result, as a person reads it in a terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.table import Table

from dse.cli.printing import console, table
from dse.resources import LABELS, Resources
from dse.results import Result


def print_summary(result: Result, more: Sequence[tuple[str, str]] = ()) -> None:
    design = result.design
    rows = [
        ("Design", f"{design.summary}, {design.precision} at {design.clock_mhz:g} MHz"),
        ("Speed", _speed(result)),
        (
            "Power",
            f"{result.power_w:.2f} W for the board, {result.energy_mj:,.1f} mJ a frame, "
            f"{result.gops_per_w:.1f} GOPS/W",
        ),
        ("Size", _size(result) or "fixed hardware"),
        ("Range", _ranges(result)),
        ("Bound by", _waits(result)),
        *more,
        *(("Note", note) for note in result.notes),
    ]
    lines = table("", "")
    lines.columns[0].style, lines.columns[0].no_wrap = "bold", True
    for row in rows:
        lines.add_row(*row)
    console().print(f"{result.graph.name} on {result.platform.name} (predicted)", style="bold")
    console().print(lines)


def print_files(folder: Path, paths: Sequence[Path]) -> None:
    parts = (path.relative_to(folder).parts for path in paths)
    names = dict.fromkeys(first + "/" * bool(rest) for first, *rest in parts)
    console().print(f"Wrote {folder}: {', '.join(names)}", soft_wrap=True)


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
                cost.mapping,
            )
    return layers


def _speed(result: Result) -> str:
    return (
        f"{result.latency_ms:,.{2 if result.latency_ms >= 1 else 4}f} ms, {result.fps:,.2f} fps, "
        f"{result.gops:,.1f} GOPS, multipliers {result.mac_utilization:.0%} busy"
    )


def _size(result: Result) -> str:
    chip = Resources.of(result.platform.chip).counts()
    return ", ".join(
        f"{count:,.10g} {LABELS[name]} ({count / chip[name]:.0%})"
        for name, count in result.resources.counts().items()
        if count and chip[name]
    )


def _ranges(result: Result) -> str:
    units = {"latency_ms": "ms", "power_w": "W", "dsp": "DSP", "lut": "LUT"}
    spans = (
        f"{_rounded(span.low)} to {_rounded(span.high)} {units[name]}"
        for name, span in result.error_range.items()
        if name in units and span.high
    )
    return f"{', '.join(spans)}, by the worst errors of dse validate"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _waits(result: Result) -> str:
    total_ms = sum(result.waits_ms.values())
    shares = {unit: time_ms / total_ms for unit, time_ms in result.waits_ms.items()}
    return ", ".join(f"{unit} {share:.0%}" for unit, share in shares.items() if share >= 0.01)
