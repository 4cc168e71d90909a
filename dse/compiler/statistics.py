"""Run the float model on sample frames, and keep what each channel of each layer did."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from dse.graph import Graph, Layer, Op, Parameters
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array
from dse.graph.layer import ADDITIONS
from dse.graph.levels import known_levels

# C x H x W real values, by the name of their layer.
Frame: TypeAlias = Mapping[str, Array]
# A channel needs this many values before its own range is believed.
LEAST_COUNT = 16
_CHUNK_VALUES = 2**16


@dataclass(frozen=True)
class Statistics:
    """Each array has an entry for each channel."""

    low: Array
    high: Array
    total: Array
    total_square: Array
    count: int

    @classmethod
    def of(cls, values: Array) -> "Statistics":
        rows = values.reshape(len(values), -1)
        # On the short rows of a small map, this is twice as fast as `min` and `max`.
        flat, starts = rows.ravel(), np.arange(0, rows.size, rows.shape[1])
        ends = np.minimum.reduceat(flat, starts), np.maximum.reduceat(flat, starts)
        if not np.isfinite(ends).all():
            return cls.of(finite(rows))
        sums = rows.sum(1), np.einsum("cp,cp->c", rows, rows)
        low, high, total, squares = np.array([*ends, *sums], float)
        return cls(low, high, total, squares, rows.shape[1])

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.total + other.total,
            self.total_square + other.total_square,
            self.count + other.count,
        )

    @property
    def peak(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def mean(self) -> Array:
        return self.total / self.count

    @property
    def mean_square(self) -> Array:
        return self.total_square / self.count


@dataclass
class FloatModel:
    """A graph with every parameter filled in, and what it computed from the samples."""

    graph: Graph
    # The user's frames, or else one of noise.
    samples: Sequence[Frame]
    has_real_samples: bool
    parameters: dict[str, Parameters] = field(default_factory=dict)
    # The layers that were given random weights.
    invented: list[str] = field(default_factory=list)
    statistics: dict[str, Statistics] = field(default_factory=dict)
    # The graph's outputs, for each sample.
    outputs: list[dict[str, Array]] = field(default_factory=list)

    def trace(self, frame: Frame) -> Iterator[tuple[str, Array]]:
        """Yield each layer's name and output, keeping no tensor past its last use."""
        uses = Counter(name for layer in self.graph.layers for name in layer.inputs)
        live: dict[str, Array] = {}
        for layer in self.graph.layers:
            inputs = [live[name] for name in layer.inputs] or [frame[layer.name]]
            live[layer.name] = run_layer(layer, inputs, self._parameters(layer, inputs[0]))
            yield layer.name, live[layer.name]
            uses.subtract(layer.inputs)
            for name in {name for name in (layer.name, *layer.inputs) if not uses[name]}:
                del live[name]

    def _parameters(self, layer: Layer, x: Array) -> Parameters:
        if layer.name not in self.parameters:
            if lacks_parameters(layer):
                self.invented.append(layer.name)
                self.parameters[layer.name] = _invent(layer, x, seed=len(self.invented))
            else:
                self.parameters[layer.name] = layer.load_parameters()
        return self.parameters[layer.name]


def run_floats(
    graph: Graph,
    samples: Sequence[Frame] = (),
    progress: Callable[[float], None] = lambda fraction: None,
) -> FloatModel:
    """Layers that lack parameters get seeded random ones, and so do the inputs if need be."""
    model = FloatModel(graph, samples or [_noise(graph)], bool(samples))
    for done, sample in enumerate(model.samples, 1):
        model.outputs.append({})
        for name, values in model.trace(sample):
            new, old = Statistics.of(values), model.statistics.get(name)
            model.statistics[name] = old + new if old else new
            if name in graph.outputs:
                model.outputs[-1][name] = values
        progress(done / len(model.samples))
    return model


def chunks(values: Array) -> Iterator[slice]:
    """Yield a few rows or channels at a time, so that their temporaries stay in the cache."""
    count = max(1, _CHUNK_VALUES // values[0].size)
    return (slice(first, first + count) for first in range(0, len(values), count))


def finite(values: Array) -> Array:
    """Return the values with zero for any that is infinite or not a number."""
    is_finite = np.isfinite(values)
    return values if is_finite.all() else np.where(is_finite, values, 0)


def lacks_parameters(layer: Layer) -> bool:
    has_constant = layer.op in (Op.ELEMENTWISE, *ADDITIONS) and len(layer.inputs) == 1
    needs_some = bool(layer.weights) or layer.op is Op.BATCH_NORM or has_constant
    return needs_some and not layer.parameters


def _noise(graph: Graph) -> Frame:
    """Seeded, and between 0 and 1 unless the file gives an input's range."""
    random, frame = np.random.default_rng(0), {}
    for layer in (layer for layer in graph.layers if layer.op is Op.INPUT):
        levels = known_levels(graph).get(layer.name)
        low, high = np.multiply(levels[1:], min(levels.steps)) if levels else (0, 1)
        frame[layer.name] = random.uniform(low, high, layer.output_shape).astype(np.float32)
    return frame


def _invent(layer: Layer, x: Array, seed: int) -> Parameters:
    """Return random parameters that keep the output near unit size."""
    random, channels = np.random.default_rng(seed), layer.output_shape.channels
    if layer.op is Op.BATCH_NORM:
        return {
            "scale": random.uniform(0.5, 1.5, channels),
            "bias": random.normal(0, 0.1, channels),
        }
    if layer.op in ADDITIONS:
        return {"constant": random.normal(0, 0.5, layer.output_shape)}
    if layer.op is Op.ELEMENTWISE:
        return {"constant": random.uniform(0.5, 1.5, (channels, 1, 1))}
    shape = (channels, -1) if layer.op is Op.DENSE else (channels, -1, *layer.window.kernel)
    spread = float(np.sqrt(layer.macs / layer.output_shape.size * np.mean(np.square(x))))
    weights = random.standard_normal(layer.weights, np.float32).reshape(shape)
    weights /= spread or 1
    return {"weights": weights, "bias": random.normal(0, 0.1, channels)}
