"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from dse.compiler.pictures import Preparation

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
Force = Annotated[bool, Option("--force", help="Replace another kind of result, or edited files.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

Resize = Annotated[
    Literal["stretch", "letterbox", "crop"] | None,
    Option(help="How a picture is fitted to the input. Default: by the kind of model."),
]
Colors = Annotated[
    Literal["rgb", "bgr", "grey"] | None, Option(help="A picture's channels. Default: rgb or grey.")
]
Normalize = Annotated[
    Literal["unit", "signed", "pixels", "imagenet"] | None,
    Option(help="A picture's values: 0 to 1, -1 to 1, 0 to 255, or by ImageNet's mean and std."),
]
Scale = Annotated[
    str | None, Option(metavar="X", help="A value is (pixel * scale - mean) / std; white is 255.")
]
Mean = Annotated[str | None, Option(metavar="X,X,X", help="One number, or one for each channel.")]
Std = Annotated[str | None, Option(metavar="X,X,X", help="One number, or one for each channel.")]

Engine = Annotated[
    str | None,
    Option(help="tiled, winograd, stream or your own .py file. Default: all that suit the model."),
]
Search = Annotated[
    Literal["auto", "optuna", "exhaustive"] | None,
    Option(help="How hardware is chosen. Default: auto."),
]
Seed = Annotated[int | None, Option(min=0, max=2**32 - 1, help="Seed of Optuna's sampler.")]

# By the key of `Goal` that each sets.
_GOAL_OPTIONS = {
    "objectives": Annotated[
        list[str] | None,
        Option(
            "--objective",
            metavar="NAME",
            help="latency (default), energy, gops_per_w, power or resources. Repeatable.",
        ),
    ],
    "min_fps": Annotated[float | None, Option(help="The least frame rate.")],
    "max_watts": Annotated[float | None, Option(help="The most power for the whole board.")],
    "max_dsp": Annotated[int | None, Option(help="The most DSP blocks.")],
    "max_bram": Annotated[int | None, Option(help="The most RAM blocks (36 Kb on AMD parts).")],
    "max_lut": Annotated[int | None, Option(help="The most LUTs.")],
    "lut_percent": Annotated[float | None, Option(help="The share of LUTs to use. Default: 80.")],
    "bram_percent": Annotated[float | None, Option(help="The share of RAM blocks. Default: 90.")],
    "dsp_percent": Annotated[float | None, Option(help="The share of DSP blocks. Default: 100.")],
    "reserve": Annotated[
        list[str] | None,
        Option(
            metavar="KEY=COUNT",
            help="Keep dsp, bram, uram, lut, ff or bandwidth (mb_s) for your own logic.",
        ),
    ],
}


def changes(assignments: list[str] | None) -> dict[str, Any]:
    from dse.files.settings import parse_assignments

    return parse_assignments(assignments or ())


def preparation(given: dict[str, Any]) -> "Preparation":
    """Return how to prepare pictures, from a command's parameters."""
    from fractions import Fraction

    from dse.compiler.pictures import Preparation
    from dse.files.errors import InputError

    numbers: dict[str, Any] = {}
    for key in ("scale", "mean", "std"):
        if (text := given[key]) is not None:
            try:
                parts = [text] if key == "scale" else text.strip("[]()").split(",")
                values = [float(Fraction(part) if "/" in part else part) for part in parts]
            except (ValueError, ArithmeticError):
                raise InputError(
                    f"--{key} cannot be '{text}'. Write numbers such as 0.5 or 1/255, with commas."
                ) from None
            numbers[key] = values[0] if key == "scale" else values
    return Preparation(given["resize"], given["colors"], given["normalize"], **numbers)


def with_goal(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the goal's options in place of the parameter `goal`, which gets those given."""

    @wraps(command)
    def gather(**given: Any) -> None:
        goal = {key: given.pop(key) for key in _GOAL_OPTIONS}
        reserved = changes(goal["reserve"]).items()
        goal["reserve"] = {"ram_blocks" if key == "bram" else key: n for key, n in reserved}
        command(**given, goal={k: v for k, v in goal.items() if v not in (None, [], {})})

    parameters = list(signature(command).parameters.values())
    at = [parameter.name for parameter in parameters].index("goal")
    parameters[at : at + 1] = [
        parameters[at].replace(name=key, annotation=option, default=None)
        for key, option in _GOAL_OPTIONS.items()
    ]
    gather.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gather
