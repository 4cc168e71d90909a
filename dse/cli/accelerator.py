"""`dse explore`, `dse simulate` and `dse emit`: find, predict and write one accelerator."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import dse
from dse.cli import options
from dse.cli.printing import console, print_files, print_json, progress_bar


@options.with_goal
@options.with_preparation
def explore(
    model: options.Model,
    platform: options.Platform,
    *,
    engine: options.Engine = None,
    flow: options.Flow = None,
    precision: options.Precision = None,
    search: options.Search = "auto",
    seed: options.Seed = 0,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    batch: options.Batch = None,
    samples: options.Samples = None,
    preparation: Any = None,
    goal: dict[str, Any],
    out: options.Out = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Find the best accelerator, and write its design, report and project."""
    from dse.files.settings import validate

    with progress_bar("Searching") as progress:
        found = dse.explore(
            model,
            platform,
            goal=validate(dse.Goal, goal, "options"),
            engine=engine,
            search=search or "auto",
            seed=seed or 0,
            changes=options.changes(assignments, flow=flow, precision=precision, batch=batch),
            input_shape=input_shape,
            outputs=outputs,
            samples=samples or None,
            preparation=preparation,
            progress=progress,
        )
    folder = out or Path("reports", f"{found.best.graph.name}-{Path(platform).stem}")
    paths = dse.save(found, folder, force=force)
    if json:
        print_json(found.to_dict() | {"files": [str(path) for path in paths]})
        return
    from dse.cli.summary import fidelity_rows, from_page, print_summary
    from dse.report.exploration import coverage_table

    rows: list[tuple[str, Any]] = [("Search", from_page(coverage_table(found)))]
    if found.baseline:
        rows.append(("Baseline", str(found.baseline)))
    if getattr(found.best.design, "flow", "") == "hls":
        rows.append(("Flow", "HLS. --flow rtl gives Verilog, which dse verify simulates."))
    rows += [("Advice", text) for text in found.advice]
    print_summary(found.best, [*rows, *fidelity_rows(found.best, found.fidelity)])
    print_files(folder, paths)


def simulate(
    model: options.Model,
    platform: options.Platform,
    design: options.Design,
    method: Annotated[
        Literal["event", "formula"],
        Option(help="Simulate with SimPy (event), or take the formula's lower bound (formula)."),
    ] = "event",
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    batch: options.Batch = None,
    out: options.Out = None,
    trace: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the simulation's whole trace, which Perfetto opens."),
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Predict the speed, size and power of one design."""
    changes = options.changes(assignments, batch=batch)
    result = dse.simulate(
        model,
        platform,
        design,
        method=method,
        changes=changes,
        input_shape=input_shape,
        outputs=outputs,
    )
    # A trace inside the output folder is a part of its result.
    inside = None
    if out and trace and trace.resolve().is_relative_to(out.resolve()):
        inside = str(trace.resolve().relative_to(out.resolve()))
    paths = dse.save(result, out, force=force, inputs=[design], trace=inside) if out else []
    if trace and not inside:
        dse.save_trace(result, trace, force=force)
    saved = dse.pass_savings(result)
    if json:
        passes = {name: saving._asdict() for name, saving in saved.items()}
        print_json(result.to_dict() | {"passes": passes})
        return
    from dse.cli.summary import layer_table, print_summary

    console().print(layer_table(result), "")
    print_summary(result, [("Saved", f"{name}: {saving}") for name, saving in saved.items()])
    print_files(out, paths)


@options.with_preparation
def emit(
    model: options.Model,
    platform: options.Platform,
    design: options.Design,
    out: Annotated[Path, options.OUT],
    tool: Annotated[
        Literal["vitis", "vivado"],
        Option(help="Write for Vitis HLS, or for Vivado HLS up to 2020.1."),
    ] = "vitis",
    samples: options.Samples = None,
    preparation: Any = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    batch: options.Batch = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Write the HLS or RTL project of one design."""
    project = dse.emit(
        model,
        platform,
        design,
        out,
        tool=tool,
        samples=samples or None,
        preparation=preparation,
        changes=options.changes(assignments, batch=batch),
        input_shape=input_shape,
        outputs=outputs,
        force=force,
    )
    if json:
        print_json(project.to_dict())
        return
    from dse.cli.summary import fidelity_rows, print_summary

    print_summary(project.result, fidelity_rows(project.result, project.fidelity))
    print_files(out, project.paths)
    target = "sim" if project.result.is_rtl else "csim"
    has_twin = project.result.design.engine in ("tiled", "winograd")
    console().print(
        f"Check it with: make -C {shlex.quote(str(out))} {target}"
        if project.has_kernel
        else "These are pragmas and sizes alone: dse has no kernel for this design on this board."
        + " For Verilog, add --set flow=rtl." * has_twin,
        soft_wrap=True,
    )
