"""Run the float model on sample inputs, to find the range of every layer."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dse.compiler.samples import random_samples
from dse.graph import Graph, Layer, Op, Parameters
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array


@dataclass
class FloatModel:
    """A graph with every parameter filled in, and what it computed from the samples."""

    parameters: dict[str, Parameters]
    # The user's frames, or else one of noise.
    samples: list[dict[str, Array]]
    saw_real_frames: bool
    # The layers that were given random weights.
    invented: list[str] = field(default_factory=list)
    # The greatest magnitude of each layer's output.
    peaks: dict[str, float] = field(default_factory=dict)
    # The graph's outputs for the first sample.
    outputs: dict[str, Array] = field(default_factory=dict)

    @property
    def is_guess(self) -> bool:
        """Whether the network is fit for real frames, but its ranges are not known to be."""
        return not (self.saw_real_frames or self.invented)


def needs_parameters(layer: Layer) -> bool:
    has_constant = layer.op is Op.ELEMENTWISE and len(layer.inputs) == 1
    return bool(layer.weights) or layer.op is Op.BATCH_NORM or has_constant


def run_floats(
    graph: Graph, trained: dict[str, Parameters], samples: list[dict[str, Array]]
) -> FloatModel:
    """Layers that lack parameters get seeded random ones, and so do the inputs if need be."""
    model = FloatModel(dict(trained), samples or random_samples(graph), bool(samples))
    random = np.random.default_rng(0)

    def run(layer: Layer, inputs: list[Array]) -> Array:
        if needs_parameters(layer) and layer.name not in model.parameters:
            model.parameters[layer.name] = _invent(layer, inputs[0], random)
            model.invented.append(layer.name)
        output = run_layer(layer, inputs, model.parameters.get(layer.name, {}))
        peak = float(np.abs(output).max(initial=0, where=np.isfinite(output)))
        model.peaks[layer.name] = max(peak, model.peaks.get(layer.name, 0))
        return output

    for sample in model.samples:
        outputs = _run_graph(graph, sample, run)
        model.outputs = model.outputs or outputs
    return model


def _run_graph(
    graph: Graph, sample: dict[str, Array], run: Callable[[Layer, list[Array]], Array]
) -> dict[str, Array]:
    """Return the outputs, keeping no other tensor past its last use."""
    uses = Counter([*graph.outputs, *(name for layer in graph.layers for name in layer.inputs)])
    live: dict[str, Array] = {}
    for layer in graph.layers:
        live[layer.name] = run(layer, [live[name] for name in layer.inputs] or [sample[layer.name]])
        uses.subtract(layer.inputs)
        for name in {name for name in layer.inputs if not uses[name]}:
            del live[name]
    return {name: live[name] for name in graph.outputs}


def _invent(layer: Layer, x: Array, random: np.random.Generator) -> Parameters:
    """Return random parameters that keep the output near unit size."""
    channels = layer.output_shape.channels
    if layer.op is Op.BATCH_NORM:
        return {
            "scale": random.uniform(0.5, 1.5, channels),
            "bias": random.normal(0, 0.1, channels),
        }
    if layer.op is Op.ELEMENTWISE:
        return {"constant": random.uniform(0.5, 1.5, (channels, 1, 1))}
    shape = (channels, -1) if layer.op is Op.DENSE else (channels, -1, *layer.window.kernel)
    spread = float(np.sqrt(layer.macs / layer.output_shape.size * np.mean(np.square(x))))
    weights = random.standard_normal(layer.weights, np.float32).reshape(shape) / (spread or 1)
    return {"weights": weights, "bias": random.normal(0, 0.1, channels)}
