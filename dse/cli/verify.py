"""`dse verify`: build a design as Verilog, and measure it."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import dse
from dse.cli import options
from dse.cli.printing import console, labelled, print_files, print_json, progress_bar, table

if TYPE_CHECKING:
    from dse.backends.rtl.verify import Verification


@options.with_preparation
def verify(
    model: options.Model,
    platform: options.Platform,
    design: options.Design,
    synth: Annotated[bool, Option("--synth", help="Also synthesise the core with Yosys.")] = False,
    frames: Annotated[
        int, options.option("N", "Run N frames, or batches, in a row.", min=1, max=64)
    ] = 1,
    samples: options.Samples = None,
    preparation: Any = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    batch: options.Batch = None,
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Simulate the RTL core in Verilator, and check every layer bit for bit."""
    with progress_bar("Verifying") as progress:
        found = dse.verify(
            model,
            platform,
            design,
            synth=synth,
            frames=frames,
            out=out,
            samples=samples or None,
            preparation=preparation,
            changes=options.changes(assignments, batch=batch),
            input_shape=input_shape,
            outputs=outputs,
            force=force,
            progress=progress,
        )
    if json:
        print_json(found.to_dict())
    else:
        _print_layers(found)
        _print_summary(found)
        print_files(out, found.paths)
    if not found.matches:
        raise Exit(1)


def _print_layers(found: "Verification") -> None:
    layers = table("Layer", ">Predicted", ">Simulated", ">Error", "Values")
    for predicted, run in found.layers:
        cycles = f"{predicted.cycles:,}", f"{run.cycles:,}", _error(predicted.cycles, run.cycles)
        layers.add_row(
            predicted.layer.name, *cycles, f"{run.wrong:,} wrong" if run.wrong else "match"
        )
    console().print(layers, "")


def _print_summary(found: "Verification") -> None:
    from dse.hardware.resources import LABELS

    result, counters = found.result, found.simulation.counters
    design = result.design
    rows = [
        ("Design", f"{design.summary}, {design.precision} at {design.clock_mhz:g} MHz"),
        ("Verdict", found.simulation.verdict),
    ]
    if found.cycles:
        batch = f" for {design.frames} frames" * (design.frames > 1)
        stalls = (name for name in counters if name.endswith("_stalls"))
        shares = (
            f"{x.removesuffix('_stalls')} {counters[x] / counters['cycles']:.1%}" for x in stalls
        )
        rows += [
            (
                "Cycles",
                f"{found.cycles:,} simulated{batch}, {result.cycles:,} predicted "
                f"({_error(result.cycles, found.cycles)})",
            ),
            (
                "Latency",
                f"{found.latency_ms:,.4g} ms, with {result.host_ms:.3g} predicted for the host",
            ),
            ("Stalls", ", ".join(shares)),
            ("Saturated", f"{counters['saturations']:,} words"),
        ]
    sizes = {"Predicted": found.predicted_size}
    if synthesis := found.synthesis:
        sizes["Yosys"] = synthesis.resources
    for label, size in sizes.items():
        counts = size.counts().items()
        text = (
            f"{round(2 * float(n)) / 2 if x == 'ram_blocks' else round(float(n)):,g} {LABELS[x]}"
            for x, n in counts
            if n
        )
        rows.append((label, f"{', '.join(text)}, without the interconnect"))
    if synthesis:
        verdict = "supports" if design.clock_mhz <= synthesis.max_clock_mhz else "supports only"
        source = (
            f"{synthesis.logic_ns:.2f} ns of logic" if synthesis.logic_ns else "nextpnr's routing"
        )
        rows.append(("Clock", f"{source} {verdict} {synthesis.max_clock_mhz:.4g} MHz"))
    if result.platform.chip.vendor == "intel":
        rows.append(("Notes", "These sizes are in AMD 7-series cells."))
    console().print(f"{result.graph.name} on {result.platform.name} (simulated)", style="bold")
    console().print(labelled(rows))


def _error(predicted: float, measured: float) -> str:
    return f"{predicted / measured - 1:+.2%}"
