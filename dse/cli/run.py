"""`dse run`: compute a model's outputs, and show what it found."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import dse
from dse.cli import options
from dse.cli.options import option
from dse.cli.printing import console, labelled, print_json, progress_bar, table

if TYPE_CHECKING:
    from dse.compiler.run import Inference

_SHOWN_FRAMES, _SHOWN_ROWS = 20, 20


@options.with_preparation
def run(
    model: options.Model,
    inputs: Annotated[
        list[Path],
        option(
            "PATH",
            "Run on this .npy or .npz file, picture, or folder of pictures. You can repeat this.",
            "--input",
            "-i",
        ),
    ],
    out: Annotated[Path | None, option("FILE.npz", "Write the outputs to this file.")] = None,
    precision: Annotated[
        Literal["float", "int16", "int8"] | None,
        Option(
            case_sensitive=False,
            help="Compute in these numbers. The default is the design's, or what explore takes.",
        ),
    ] = None,
    samples: options.Samples = None,
    platform: options.OptionalPlatform = None,
    design: Annotated[
        str | None, option("DESIGN", "Compute bit for bit as this design does.", "--design", "-d")
    ] = None,
    assignments: options.Set = None,
    batch: options.Batch = None,
    input_shape: options.InputShape = None,
    outputs: options.Outputs = None,
    preparation: Any = None,
    labels: Annotated[
        Path | None, option("FILE", "Name the classes from this file, which has one on each line.")
    ] = None,
    min_score: Annotated[
        float | None,
        option(
            "X", "Drop boxes that score less. The default is the design's, or 0.25.", min=0, max=1
        ),
    ] = None,
    max_overlap: Annotated[
        float,
        option("X", "Drop a box that overlaps a better one of its class by more.", min=0, max=1),
    ] = 0.45,
    max_candidates: Annotated[
        int | None,
        option(
            "N",
            "Let only the N best boxes into suppression. The default is the design's, or all.",
            min=0,
        ),
    ] = None,
    draw: Annotated[
        Path | None,
        option(
            "DIR",
            "Draw the classes or boxes on the pictures, or save a filter's output picture. For one "
            "picture, a file's name will do.",
        ),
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
