"""The graph so far, addressed as a cfg addresses it: by the index of a section."""

from functools import cached_property
from typing import Any

from dse.files.errors import InputError, suggest
from dse.graph import Layer, Op, Shape
from dse.graph.builder import GraphBuilder
from dse.importers.darknet.keys import refusal
from dse.importers.darknet.sections import Section
from dse.importers.darknet.weights import ConvArrays, WeightsFile

# Darknet's name: our function and its coefficients, from activations.h.
ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "leaky": ("leaky_relu", (0.1,)),
    "revleaky": ("leaky_relu", (0.1,)),
    "relie": ("leaky_relu", (0.01,)),
    "relu": ("relu", ()),
    "relu6": ("clip", (0.0, 6.0)),
    "hardtan": ("clip", (-1.0, 1.0)),
    "logistic": ("sigmoid", ()),
    "elu": ("elu", (1.0,)),
    "gelu": ("gelu_tanh", ()),
    **{name: (name, ()) for name in ("tanh", "swish", "mish", "hard_mish", "selu")},
    **{name: (name, ()) for name in ("ramp", "loggy", "plse", "stair", "lhtan")},
}
# Activations that work across channels.
NORMALIZERS = {
    "normalize_channels": "positive_share",
    "normalize_channels_softmax": "softmax",
    "normalize_channels_softmax_maxval": "softmax",
}


class Network:
    def __init__(self, sections: list[Section], input_shape: Shape, weights: WeightsFile) -> None:
        self.net, *self.body = sections
        self.builder = GraphBuilder()
        self.weights = weights
        self.input = self.builder.add("input", Op.INPUT, [], input_shape)
        # The last layer of each section.
        self.results: list[Layer] = []
        self.conv_arrays: dict[int, ConvArrays] = {}

    @property
    def last(self) -> Layer:
        return self.results[-1] if self.results else self.input

    def name(self, role: str) -> str:
        return f"{role}_{len(self.results)}"

    def add(
        self, role: str, op: Op, source: Layer, shape: Shape | None = None, **fields: Any
    ) -> Layer:
        return self.builder.add(self.name(role), op, [source], shape, **fields)

    def refuse(self, section: Section, key: str, reason: str) -> None:
        """Refuse a setting that changes values but not the cost, if there are values."""
        if self.weights.is_present:
            raise refusal(section, key, reason)

    @cached_property
    def reread(self) -> set[int]:
        """The indices of the sections that a route, shortcut or scaling reads."""
        found = set()
        for index, section in enumerate(self.body):
            for key in {"layers", "from"} & set(section.options):
                named = section.integers(key) if key == "layers" else [-1, section.integers(key)[0]]
                found |= {other if other >= 0 else index + other for other in named}
        return found

    def sources(self, section: Section, key: str) -> list[Layer]:
        return [self.results[index] for index in self.indices(section, key)]

    def indices(self, section: Section, key: str) -> list[int]:
        """Return a list of absolute and relative indices, all made absolute."""
        count, indices = len(self.results), section.integers(key)
        for index in indices:
            if not -count <= index < count:
                raise InputError(
                    f"'{key}' names layer {index}, but this is layer {count}. Name an earlier one."
                )
        return [index % count for index in indices]

    def activate(self, section: Section, source: Layer, default: str = "linear") -> Layer:
        name = section.text("activation", default)
        if name == "linear":
            return source
        if name in NORMALIZERS:
            return self.add("normalize", Op.NORMALIZE, source, function=NORMALIZERS[name])
        if name not in ACTIVATIONS:
            hint = suggest(name, ["linear", *ACTIVATIONS, *NORMALIZERS])
            raise InputError(f"unknown activation '{name}'. {hint}")
        function, coefficients = ACTIVATIONS[name]
        return self.add(name, Op.ACTIVATION, source, function=function, coefficients=coefficients)


def divided(count: int, parts: int, key: str) -> int:
    if count % parts:
        raise InputError(f"'{key}' cannot be {parts}. Give a divisor of {count}.")
    return count // parts
