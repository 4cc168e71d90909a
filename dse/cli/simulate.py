"""`dse simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import dse
from dse.cli import options
from dse.cli.printing import console, print_files, print_json


def simulate(
    model: options.Model,
    platform: options.Platform,
    design: options.Design,
    method: Annotated[
        Literal["event", "formula"], Option(help="SimPy, or the formula that bounds it.")
    ] = "event",
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    assignments: options.Set = None,
    out: options.Out = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE", help="Write SimPy's whole trace, for Perfetto.")
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Predict the speed, size and power of one design."""
    changes = options.changes(assignments)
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
