"""`dse verify`: build a design as Verilog, and measure it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import dse
from dse.cli import options
from dse.cli.printing import console, labelled, print_files, print_json, progress_bar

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
    if out:
        found = replace(found, paths=[*found.paths, dse.save_verification(found, out, force=force)])
    if json:
        print_json(found.to_dict())
    else:
        _print_summary(found)
        print_files(out, found.paths)
    if not found.matches:
        raise Exit(1)


def _print_summary(found: "Verification") -> None:
    from dse.cli.summary import from_page
    from dse.report import verdict, verification
    from dse.report.page import cell_text

    result = found.result
    rows = [("Design", verdict.design_text(result.design)), ("Verdict", found.simulation.verdict)]
    if found.cycles:
        simulated = f"{found.cycles:,} simulated{verdict.batch_text(result.design)}"
        error = cell_text(verification.cycle_error(result.cycles, found.cycles))
        latency = f"{cell_text(found.latency_ms)} ms"
        rows += [
            ("Cycles", f"{simulated}, {result.cycles:,} predicted ({error})"),
            ("Latency", f"{latency}, with {result.host_ms:.3g} predicted for the host"),
            ("Stalls", verification.stalls_text(found)),
            ("Saturated", f"{found.simulation.counters['saturations']:,} words"),
        ]
    sizes = {"Predicted": found.predicted_size}
    if found.synthesis:
        sizes["Yosys"] = found.synthesis.resources
    for label, size in sizes.items():
        counts = verdict.counts_text(verification.whole_counts(size))
        rows.append((label, f"{counts}, without the interconnect"))
    if found.synthesis:
        rows.append(("Clock", verification.clock_text(found)))
    rows += (("Warning", warning) for warning in result.warnings)
    if result.platform.chip.vendor == "intel":
        rows.append(("Notes", "These sizes are in AMD 7-series cells."))
    console().print(from_page(verification.cycle_table(found)), "")
    console().print(f"{result.graph.name} on {result.platform.name} (simulated)", style="bold")
    console().print(labelled(rows))
