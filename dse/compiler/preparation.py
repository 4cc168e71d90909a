"""How a picture becomes a model's input: its size, its colours and the range of its values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from dse.compiler.predictions import Box, model_kind
from dse.engines.stream.fidelity import takes_pixels
from dse.files.errors import InputError, suggest
from dse.graph import Graph, Op, Shape
from dse.graph.detectors.outputs import darknet_heads, is_fastestdet, is_yolo

# The scale, mean and standard deviation of each usual range of values.
NORMALIZATIONS: dict[str, tuple[float, tuple[float, ...], tuple[float, ...]]] = {
    "unit": (1 / 255, (0,), (1,)),
    "signed": (1 / 255, (0.5,), (0.5,)),
    "pixels": (1, (0,), (1,)),
    "imagenet": (1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
_CHOICES = {
    "resize": ("stretch", "letterbox", "crop"),
    "colors": ("rgb", "bgr", "grey"),
    "normalize": tuple(NORMALIZATIONS),
}
# The grey of a letterbox's bars, out of 255.
_DARKNET_GREY, _ULTRALYTICS_GREY = 127.5, 114


@dataclass(frozen=True)
class Preparation:
    """A value is (pixel * scale - mean) / std, where white is 255. None takes the model's default.

    `normalize` names a usual scale, mean and std; any of those three then replaces its part.
    """

    resize: Literal["stretch", "letterbox", "crop"] | None = None
    colors: Literal["rgb", "bgr", "grey"] | None = None
    normalize: str | None = None
    scale: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if (choice := getattr(self, key)) not in (None, *choices):
                raise InputError(f"--{key} cannot be '{choice}'. {suggest(str(choice), choices)}")
        for key in ("scale", "mean", "std"):
            numbers = np.ravel(1 if getattr(self, key) is None else getattr(self, key))
            if not np.isfinite(numbers).all() or (key != "mean" and not numbers.all()):
                raise InputError(f"--{key} cannot be {getattr(self, key)}. Give other numbers.")


class Placement(NamedTuple):
    """Where the whole picture lies in the model's input, in that input's pixels."""

    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Preparer:
    """A preparation with nothing left open, for an input of one shape."""

    shape: Shape
    resize: str
    colors: str
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bar_grey: float
    # Whether the model takes whole numbers, where a deep picture would give fractions.
    rounds: bool

    def __str__(self) -> str:
        how = {"stretch": "stretched", "letterbox": "letterboxed", "crop": "centre-cropped"}
        mean, std = (",".join(f"{n:.4g}" for n in numbers) for numbers in (self.mean, self.std))
        scale = "1/255" if math.isclose(self.scale, 1 / 255) else f"{self.scale:.4g}"
        return (
            f"{how[self.resize]} to {self.shape.width} wide by {self.shape.height}, as with "
            f"--resize {self.resize} --colors {self.colors} --scale {scale} --mean {mean} "
            f"--std {std}"
        )

    def place(self, size: tuple[int, int]) -> Placement:
        room = (self.shape.width, self.shape.height)
        if self.resize == "stretch":
            return Placement(0, 0, *room)
        ratios = [wanted / given for wanted, given in zip(room, size, strict=True)]
        if self.resize == "crop":
            width, height = (side * max(ratios) for side in size)
            return Placement((room[0] - width) / 2, (room[1] - height) / 2, width, height)
        width, height = (max(1, round(side * min(ratios))) for side in size)
        return Placement((room[0] - width) // 2, (room[1] - height) // 2, width, height)

    def to_picture(self, box: Box, size: tuple[int, int]) -> Box:
        """Return a box in the input's pixels as the part of it within the picture, in its own."""
        place = self.place(size)
        corners = (np.reshape(box, (2, 2)) - place[:2]) / place[2:] * size
        left, top, right, bottom = corners.clip(0, size).ravel().tolist()
        return left, top, right, bottom


def reads_picture(graph: Graph) -> bool:
    shape = graph.input_shape
    return len(graph.input_terminals) == 1 and shape.channels <= 4 and shape.pixels > 1


def preparer(graph: Graph, preparation: Preparation | None = None) -> Preparer:
    """Settle what the user left open, by the kind of model."""
    given, shape = preparation or Preparation(), graph.input_shape
    if not reads_picture(graph):
        shapes = " and ".join(str(each.layer_shape) for each in graph.input_terminals)
        raise InputError(
            f"{graph.name} reads {shapes}, not one picture. Give its values in a .npy or .npz file."
        )
    usual_colors = "grey" if shape.channels < 3 else "bgr" if is_fastestdet(graph) else "rgb"
    colors = given.colors or usual_colors
    if colors != "grey" and shape.channels < 3:
        raise InputError(f"{graph.name} reads a grey picture. Leave out --colors {colors}.")
    is_explicit = (given.scale, given.mean, given.std) != (None,) * 3
    preset = given.normalize or ("unit" if is_explicit else None)
    scale, mean, std = NORMALIZATIONS[preset] if preset else _usual_normalization(graph)
    made = Preparer(
        shape,
        given.resize or _usual_resize(graph),
        colors,
        scale if given.scale is None else given.scale,
        mean[:: -1 if colors == "bgr" else 1],
        std[:: -1 if colors == "bgr" else 1],
        _DARKNET_GREY if darknet_heads(graph) else _ULTRALYTICS_GREY,
        takes_pixels(graph) and preset in (None, "pixels"),
    )
    if given.mean is not None:
        made = replace(made, mean=tuple(np.ravel(given.mean).tolist()))
    if given.std is not None:
        made = replace(made, std=tuple(np.ravel(given.std).tolist()))
    if not {len(made.mean), len(made.std)} <= {1, shape.channels}:
        raise InputError(
            f"{graph.name} reads {shape.channels} channel(s). "
            "Give --mean and --std one number, or one for each channel."
        )
    return made


def _usual_resize(graph: Graph) -> str:
    if heads := darknet_heads(graph):
        return "letterbox" if heads[0].load_parameters()["letterbox"] else "stretch"
    if is_yolo(graph):
        return "letterbox"
    return "crop" if model_kind(graph) == "classifier" else "stretch"


def _usual_normalization(graph: Graph) -> tuple[float, tuple[float, ...], tuple[float, ...]]:
    """A quantised input's range shows how the model was fed. Otherwise, follow its framework."""
    (terminal,) = graph.input_terminals
    is_color, readers = graph.input_shape.channels == 3, graph.readers[terminal.layer]
    ranges = [x.coefficients[1:] for x in readers if x.op is Op.QUANTIZE and x.coefficients]
    if takes_pixels(graph):
        return NORMALIZATIONS["pixels"]
    if ranges:
        low, high = ranges[0]
        if is_color and -3 < low < -1.7 and 2 < high < 3:
            return NORMALIZATIONS["imagenet"]
        return (high - low) / 255, (0 - low,), (1,)
    kind, is_darknet = model_kind(graph), terminal.batch_axis is None
    if is_darknet or is_yolo(graph) or is_fastestdet(graph) or not is_color or not kind:
        return NORMALIZATIONS["unit"]
    is_from_torch = kind == "classifier" and terminal.shape[1] == 3
    return NORMALIZATIONS["imagenet" if is_from_torch else "signed"]
