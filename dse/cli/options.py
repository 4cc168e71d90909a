"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

Model = Annotated[
    str, Argument(help="A bundled name, or an .onnx, .tflite, .cfg, .csv or .net file.")
]
Platform = Annotated[str, Option("--platform", "-p", help="A bundled board or a .toml file.")]
Design = Annotated[str, Option("--design", "-d", help="A bundled design or a .toml file.")]
InputShape = Annotated[str | None, Option(metavar="CxHxW", help="The size of the model's input.")]
Outputs = Annotated[
    str | None, Option(metavar="NAME,NAME", help="Cut the model at these tensors or layers.")
]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set a design key (tn=8) or a platform key (platform.chip.dsp=180). Repeatable.",
    ),
]
Out = Annotated[Path | None, Option(metavar="DIR", help="The folder to write to.")]
Force = Annotated[bool, Option("--force", help="Replace files even if they were edited.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

Engine = Annotated[
    str | None,
    Option(help="tiled, winograd, stream or your own .py file. Default: all that suit the model."),
]
Search = Annotated[
    Literal["auto", "optuna", "exhaustive"] | None,
    Option(help="How hardware is chosen. Default: auto."),
]
Seed = Annotated[int | None, Option(min=0, max=2**32 - 1, help="Seed of Optuna's sampler.")]
Objective = Annotated[
    list[str] | None,
    Option(
        "--objective",
        metavar="NAME",
        help="latency (default), energy, gops_per_w, power or resources. Repeatable.",
    ),
]
MinFps = Annotated[float | None, Option(help="The least frame rate.")]
MaxWatts = Annotated[float | None, Option(help="The most power for the whole board.")]
MaxDsp = Annotated[int | None, Option(help="The most DSP blocks.")]
MaxBram = Annotated[int | None, Option(help="The most RAM blocks (36 Kb on AMD parts).")]
MaxLut = Annotated[int | None, Option(help="The most LUTs.")]
LutPercent = Annotated[float | None, Option(help="The share of LUTs to use. Default: 80.")]
BramPercent = Annotated[float | None, Option(help="The share of RAM blocks to use. Default: 90.")]
DspPercent = Annotated[float | None, Option(help="The share of DSP blocks to use. Default: 100.")]
Reserve = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=COUNT",
        help="Keep dsp, bram, uram, lut, ff or bandwidth (mb_s) for your own logic.",
    ),
]


def changes(assignments: list[str] | None) -> dict[str, Any]:
    from dse.files.settings import parse_assignments

    return parse_assignments(assignments or ())


def goal_table(given: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a `Goal` from a command's parameters, leaving out those not given."""
    from dse.search.goal import Goal

    table = {key: given.get(key) for key in Goal.model_fields}
    reserved = changes(given.get("reserve")).items()
    table["reserve"] = {"ram_blocks" if k == "bram" else k: count for k, count in reserved} or None
    return {key: value for key, value in table.items() if value not in (None, [], ())}
