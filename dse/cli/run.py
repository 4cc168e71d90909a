"""`dse run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import dse
from dse.cli import options
from dse.cli.printing import console, labelled, print_json, progress_bar, table

if TYPE_CHECKING:
    from dse.compiler.run import Inference

_SHOWN_FRAMES, _SHOWN_ROWS = 20, 20


@options.with_preparation
def run(
    model: options.Model,
    inputs: Annotated[
        list[Path],
        Option(
            "--input",
            "-i",
            metavar="FILE",
            help="A .npy or .npz file, a picture, or a folder of pictures. Repeatable.",
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE.npz", help="The file for the model's outputs.")
    ] = None,
    precision: Annotated[
        Literal["float", "int16", "int8"] | None,
        Option(case_sensitive=False, help="Default: the design's, or what explore would take."),
    ] = None,
    samples: options.Samples = None,
    platform: Annotated[
        str | None, Option("--platform", "-p", help="A bundled board or a .toml file.")
    ] = None,
    design: Annotated[
        str | None, Option("--design", "-d", help="Compute bit for bit as this design does.")
    ] = None,
    assignments: options.Set = None,
    batch: options.Batch = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    preparation: Any = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The classes' names, one on each line.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(min=0, max=1, help="The least score of a box. Default: the design's, or 0.25."),
    ] = None,
    max_overlap: Annotated[
        float, Option(min=0, max=1, help="The most that two boxes of one class may overlap.")
    ] = 0.45,
    max_candidates: Annotated[
        int | None,
        Option(min=0, help="The most boxes that enter suppression. Default: the design's, or all."),
    ] = None,
    draw: Annotated[
        Path | None,
        Option(metavar="DIR", help="Draw the results on the pictures; for one, FILE.png will do."),
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Compute the model's outputs for arrays or pictures."""
    with progress_bar("Running") as progress:
        inference = dse.run(
            model,
            inputs,
            precision=precision,
            samples=samples or None,
            platform=platform,
            design=design,
            changes=options.changes(assignments, batch=batch),
            input_shape=input_shape,
            outputs=outputs,
            preparation=preparation,
            labels=labels,
            min_score=min_score,
            max_overlap=max_overlap,
            max_candidates=max_candidates,
            progress=progress,
        )
    paths = [inference.save(out, force)] if out else []
    drawings = inference.draw(draw, force) if draw else []
    if json:
        print_json(inference.to_dict() | {"files": list(map(str, paths + drawings))})
        return
    _print_summary(inference)
    for place in filter(None, (out, draw)):
        console().print(f"Wrote {place}", soft_wrap=True)


def _print_summary(inference: "Inference") -> None:
    count, screen = len(inference.frames), console(long_lines=True)
    rows = [
        ("Model", f"{inference.graph.name}, on {count:,} frame{'s' * (count > 1)}"),
        ("Numbers", f"{inference.precision}: {inference.arithmetic}"),
    ]
    if inference.fidelity:
        rows += [("Numbers", line) for line in inference.fidelity.lines()[1:]]
    if inference.frames.preparer:
        rows.append(("Pictures", str(inference.frames.preparer)))
    for name, values in inference.outputs.items():
        shape = "x".join(map(str, values.shape)) or "one number"
        span = f", from {values.min():.4g} to {values.max():.4g}" if values.size else ""
        rows.append(("Outputs", f"{name}: {shape}{span}"))
    screen.print(labelled(rows + [("Notes", note) for note in inference.notes]))
    corners = (">left", ">top", ">right", ">bottom") * (inference.kind == "detector")
    for name, found in zip(
        inference.frame_names, inference.predictions[:_SHOWN_FRAMES], strict=False
    ):
        lines = table("class", ">score", *corners)
        for each in found[:_SHOWN_ROWS]:
            box = (f"{edge:.0f}" for edge in each.box or ())
            lines.add_row(inference.label(each), f"{each.score:.1%}", *box)
        counted = f": {len(found)} found" * bool(corners)
        screen.print(f"\n{name}{counted}", *[lines] * bool(found))
    longest = max(map(len, inference.predictions), default=0)
    if len(inference.predictions) > _SHOWN_FRAMES or longest > _SHOWN_ROWS:
        screen.print("--json lists the rest.")
