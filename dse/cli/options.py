"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import dse


def option(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    """Return an option that takes a value, which the help calls `metavar`."""
    return Option(*names, metavar=metavar, help=text, **limits)


Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A bundled model's name, or an .onnx, .tflite, .cfg, .csv or .net file.",
    ),
]
_PLATFORM = option("BOARD", "A bundled board's name, or a .toml file.", "--platform", "-p")
Platform = Annotated[str, _PLATFORM]
OptionalPlatform = Annotated[str | None, _PLATFORM]
Design = Annotated[
    str, option("DESIGN", "A bundled design's name, or a .toml file.", "--design", "-d")
]
InputShape = Annotated[
    str | None, option("CxHxW", "Give the model an input of this size, such as 3x416x416.")
]
Outputs = Annotated[str | None, option("NAME,NAME", "Cut the model at these tensors or layers.")]
Set = Annotated[
    list[str] | None,
    option(
        "KEY=VALUE",
        "Set a key of the design, as in tn=8, or of the board, as in platform.chip.dsp=180. "
        "You can repeat this.",
        "--set",
    ),
]
Batch = Annotated[
    int | None, option("N", "Take N frames through each layer together, like --set batch=N.", min=1)
]
OUT = option("DIR", "Write the results to this folder.")
Out = Annotated[Path | None, OUT]
Force = Annotated[
    bool,
    Option(
        "--force",
        help="Replace another kind of result. Back up and replace files that you edited.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]

Samples = Annotated[
    list[Path] | None,
    option(
        "PATH",
        "Choose the number formats from these real frames: a .npy or .npz file, a picture, or a "
        "folder of pictures. You can repeat this.",
    ),
]

_PICTURE_OPTIONS = {
    "resize": Annotated[
        Literal["stretch", "letterbox", "crop"] | None,
        Option(help="Fit each picture to the input in this way. The default suits the model."),
    ],
    "colors": Annotated[
        Literal["rgb", "bgr", "grey"] | None,
        Option(help="Give the model these channels. The default is rgb, or grey if it takes one."),
    ],
    "normalize": Annotated[
        Literal["unit", "signed", "pixels", "imagenet"] | None,
        Option(
            help="Bring pixels to the range 0 to 1 (unit), -1 to 1 (signed) or 0 to 255 (pixels), "
            "or use ImageNet's mean and standard deviation. The default suits the model."
        ),
    ],
    "scale": Annotated[
        str | None, option("X", "Give the model (pixel * scale - mean) / std, where white is 255.")
    ],
    "mean": Annotated[
        str | None, option("X,X,X", "Subtract this number, or one for each channel, after --scale.")
    ],
    "std": Annotated[
        str | None, option("X,X,X", "Divide by this number, or one for each channel, after --mean.")
    ],
}

Engine = Annotated[
    str | None,
    option(
        "NAME",
        "Search only this engine: tiled, winograd, stream or your own .py file. By default, all "
        "that suit the model are searched.",
    ),
]
Flow = Annotated[
    Literal["hls", "rtl"] | None,
    Option(
        help="Design for C++ and Vitis HLS (hls), or for Verilog (rtl). The default is hls on AMD "
        "boards, and rtl on others."
    ),
]
Precision = Annotated[
    str | None,
    option(
        "<int8|int16|fp32>",
        "Design for these numbers, like --set precision=int8. The default is a quantised file's "
        "own, or int16.",
    ),
]
Search = Annotated[
    Literal["auto", "optuna", "exhaustive"] | None,
    Option(
        help="Run Optuna before the bound search: briefly if the space is large (auto, the "
        "default), at length (optuna), or not at all (exhaustive).",
        show_default=False,
    ),
]
Seed = Annotated[int | None, option("N", "Seed Optuna's sampler.", min=0, max=2**32 - 1)]

# By the key of `Goal` that each sets.
_GOAL_OPTIONS = {
    "objectives": Annotated[
        list[str] | None,
        option(
            "NAME",
            "Optimise latency (the default), throughput, energy, gops_per_w, power or resources. "
            "If you give several, the first picks the winner and all are axes of the Pareto front.",
            "--objective",
        ),
    ],
    "min_fps": Annotated[
        float | None,
        option(
            "FPS",
            "Require this frame rate. It counts one frame at a time, unless throughput is an "
            "objective.",
        ),
    ],
    "max_watts": Annotated[float | None, option("W", "Limit the power of the whole board.")],
    "max_dsp": Annotated[int | None, option("N", "Use at most N DSP blocks.")],
    "max_bram": Annotated[
        int | None, option("N", "Use at most N RAM blocks (36 Kb on AMD parts).")
    ],
    "max_lut": Annotated[int | None, option("N", "Use at most N LUTs.")],
    "lut_percent": Annotated[
        float | None, option("PERCENT", "Use at most this share of the LUTs. The default is 80.")
    ],
    "bram_percent": Annotated[
        float | None, option("PERCENT", "Use at most this share of the RAM. The default is 90.")
    ],
    "dsp_percent": Annotated[
        float | None, option("PERCENT", "Use at most this share of the DSPs. The default is 100.")
    ],
    "reserve": Annotated[
        list[str] | None,
        option(
            "KEY=COUNT",
            "Keep resources for your own logic. KEY is dsp, bram, uram, lut, ff, or mb_s for "
            "memory bandwidth. You can repeat this.",
        ),
    ],
}


def changes(assignments: list[str] | None, **options: object) -> dict[str, Any]:
    """Return the keys that --set gives, and those that have options of their own."""
    from dse.files.settings import parse_assignments

    keys = {key: value for key, value in options.items() if value}
    return parse_assignments(assignments or ()) | keys


def _preparation(given: dict[str, Any]) -> "dse.Preparation | None":
    if not any(given.values()):
        return None
    from fractions import Fraction

    numbers: dict[str, Any] = {}
    for key in ("scale", "mean", "std"):
        if (text := given[key]) is not None:
            try:
                parts = [text] if key == "scale" else text.strip("[]()").split(",")
                values = [float(Fraction(part) if "/" in part else part) for part in parts]
            except (ValueError, ArithmeticError):
                raise dse.InputError(
                    f"--{key} cannot be '{text}'. Write numbers such as 0.5 or 1/255, with commas."
                ) from None
            numbers[key] = values[0] if key == "scale" else values
    return dse.Preparation(given["resize"], given["colors"], given["normalize"], **numbers)


def _goal(given: dict[str, Any]) -> dict[str, Any]:
    reserved = changes(given["reserve"]).items()
    given["reserve"] = {"ram_blocks" if key == "bram" else key: n for key, n in reserved}
    return {key: value for key, value in given.items() if value not in (None, [], {})}


def _gathering(
    name: str,
    group: dict[str, Any],
    gather: Callable[[dict[str, Any]], Any],
    command: Callable[..., None],
) -> Callable[..., None]:
    """Show Typer a group of options in place of one parameter, which gets them gathered."""

    @wraps(command)
    def call(**given: Any) -> None:
        gathered = gather({key: given.pop(key) for key in group})
        command(**given, **{name: gathered})

    parameters = list(signature(command).parameters.values())
    at = [parameter.name for parameter in parameters].index(name)
    parameters[at : at + 1] = [
        parameters[at].replace(name=key, annotation=option, default=None)
        for key, option in group.items()
    ]
    call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


with_goal = partial(_gathering, "goal", _GOAL_OPTIONS, _goal)
with_preparation = partial(_gathering, "preparation", _PICTURE_OPTIONS, _preparation)
