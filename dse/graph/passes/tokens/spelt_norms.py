"""Recognise norms that a file spells out in means, powers and quotients.

As with activations, no spelling is matched by structure. The layers are run on probe values.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dse.graph import Graph, Layer, Op
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array

_MEANS = (Op.REDUCE, Op.AVG_POOL)
_STEPS = (*_MEANS, Op.ADD, Op.MULTIPLY, Op.ELEMENTWISE, Op.ACTIVATION, Op.BATCH_NORM, Op.REARRANGE)
_LONGEST_SPELLING = 16
# Large probes show the gain, and small ones the epsilon.
_LEAST_PROBE, _MOST_PROBE = 1e-3, 10


class Norm(NamedTuple):
    """`gain` times a NORMALIZE layer's output."""

    layer: Layer
    gain: float = 1


def spelt_norms(graph: Graph) -> dict[str, Norm]:
    """Return the norm that the last layer of each spelling equals."""
    found: dict[str, Norm] = {}
    order = {layer.name: index for index, layer in enumerate(graph.layers)}
    for mean in filter(_axis, graph.layers):
        root = graph[mean.inputs[0]]
        if root.function == "power" or (root.op is Op.MULTIPLY and len({*root.inputs}) == 1):
            root = graph[root.inputs[0]]
        steps = list(_steps(graph, root, order))
        if found.keys().isdisjoint(x.name for x in steps) and any(map(_takes_root, steps)):
            found |= _probe(root, steps, _axis(mean) or (1, 1, 1))
    return found


def _axis(layer: Layer) -> tuple[int, int, int] | None:
    """Return how a mean or a sum sees its input."""
    if layer.op not in _MEANS:
        return None
    is_global = layer.window.kernel == layer.input_shape[1:]
    is_mean = is_global if layer.op is Op.AVG_POOL else layer.function in ("mean", "sum")
    return input_view(layer) if is_mean else None


def input_view(layer: Layer) -> tuple[int, int, int]:
    """Return how a layer sees its input, as (outer, axis, inner)."""
    if layer.view:
        return layer.view
    channels, pixels = layer.input_shape.channels, layer.input_shape.pixels
    return (1, channels, pixels) if layer.op in (Op.NORMALIZE, Op.REDUCE) else (channels, pixels, 1)


def _takes_root(layer: Layer) -> bool:
    is_power = layer.function == "power" and layer.coefficients in ((0.5,), (-0.5,))
    return is_power or layer.function == "sqrt"


def _steps(graph: Graph, root: Layer, order: dict[str, int]) -> Iterator[Layer]:
    """Yield the first layers that depend on the root alone, and on no trained value."""
    known, waiting = {root.name}, list(graph.readers[root.name])
    while waiting and len(known) <= _LONGEST_SPELLING:
        layer = min(waiting, key=lambda each: order[each.name])
        waiting = [each for each in waiting if each is not layer]
        is_trained = not layer.coefficients and len(layer.inputs) == 1
        is_trained &= layer.op in (Op.BATCH_NORM, Op.ELEMENTWISE)
        if layer.op in _STEPS and known.issuperset(layer.inputs) and not is_trained:
            known.add(layer.name)
            waiting += graph.readers[layer.name]
            yield layer


def _probe(root: Layer, steps: list[Layer], view: tuple[int, int, int]) -> dict[str, Norm]:
    noise = np.random.default_rng(0).normal(0.5, 1, view)
    probes = [noise * size for size in (_MOST_PROBE, _LEAST_PROBE)]
    values = {root.name: [x.reshape(root.output_shape) for x in probes]}
    for layer in steps:
        parameters, operands = layer.load_parameters(), map(values.__getitem__, layer.inputs)
        values[layer.name] = [
            run_layer(layer, [*x], parameters) for x in zip(*operands, strict=True)
        ]
        if (
            not (layer.op is Op.MULTIPLY or layer.function == "divide")
            or layer.output_shape.size != noise.size
        ):
            continue
        for function in ("layer", "rms"):
            centred = [x - x.mean(1, keepdims=True) * (function == "layer") for x in probes]
            if fit := _fit(centred, [y.reshape(view) for y in values[layer.name]]):
                norm = Layer(layer.name, Op.NORMALIZE, (root.name,), (), layer.output_shape)
                norm = replace(norm, function=function, view=view, coefficients=fit[:1])
                return {layer.name: Norm(norm, fit[1])}
    return {}


@np.errstate(all="ignore")
def _fit(probes: list[Array], results: list[Array]) -> tuple[float, float] | None:
    """Return the epsilon and the gain with which each result is its probe over its RMS."""
    powers = [np.mean(x * x, 1, keepdims=True) for x in probes]
    large, small = (power[0, 0, 0] for power in powers)
    first, second = (
        x[0, 0, 0] / np.mean(y[0, :, 0] ** 2) for x, y in zip(powers, results, strict=True)
    )
    slope = (first - second) / (large - small)
    epsilon, gain = max(second / slope - small, 0), slope**-0.5
    pairs = zip(probes, powers, results, strict=True)
    # With a vast epsilon, any multiple of the probe would pass.
    if epsilon < large and all(
        np.allclose(gain * x / np.sqrt(power + epsilon), y, 1e-6, 0) for x, power, y in pairs
    ):
        return float(np.float32(epsilon)), float(np.float32(gain))
    return None
