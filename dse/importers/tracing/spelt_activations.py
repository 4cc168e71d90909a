"""Recognise activations that an exporter spelt out in primitive operators.

There are dozens of spellings, so none is matched by structure. Each chain of pointwise layers is
run on probe values instead, and compared with the functions that have a name.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from dse.graph import Layer, Op
from dse.graph.executor.functions import BINARY, Array, activate

_PROBES = np.concatenate([[-1e4, -100, -20], np.linspace(-8, 8, 65), [20, 100, 1e4]])
_NAMED = ("swish", "hard_swish", "hard_sigmoid", "mish", "gelu", "gelu_tanh")
# The longest spelling, GELU by tanh, has fewer layers.
_LONGEST_CHAIN = 24


def _apply(layer: Layer, operands: list[Array]) -> Array | None:
    """Return the layer's outputs if it does the same to every value."""
    if layer.op is Op.DEQUANTIZE:
        return operands[0]
    if layer.op is Op.ACTIVATION:
        return activate(layer.function, operands[0], layer.coefficients)
    if layer.op is Op.BATCH_NORM and layer.coefficients:
        return operands[0] * layer.coefficients[0] + layer.coefficients[1]
    if layer.op in (Op.ADD, Op.MULTIPLY, Op.ELEMENTWISE) and len(operands) == 2:
        return np.asarray(BINARY[layer.function or layer.op](*operands))
    return None


@cache
def _named_curves() -> Array:
    return np.array([activate(name, _PROBES) for name in _NAMED])


def _identify(curve: Array) -> tuple[str, tuple[float, ...]] | None:
    slope = round(float(curve[0] / _PROBES[0]), 7)
    known = np.vstack([_named_curves(), activate("leaky_relu", _PROBES, (slope,))])
    # Loose enough for constants that were rounded to four digits or to float16.
    errors = (np.abs(known - curve) / (1 + np.abs(known))).max(axis=1)
    best = int(errors.argmin())
    if not errors[best] < 5e-4:
        return None
    if best < len(_NAMED):
        return _NAMED[best], ()
    return ("leaky_relu", (slope,)) if 0 < slope < 0.99 else None


@np.errstate(all="ignore")
def name_activations(layers: dict[str, Layer]) -> dict[str, Layer]:
    """Replace the last layer of each spelling; the others are then read by nobody."""
    named = dict(layers)
    # For each layer, its output as a function of each earlier layer that alone decides it.
    curves: dict[str, dict[str, Array]] = {}
    for name, layer in layers.items():
        operands = [curves[source] for source in layer.inputs]
        curves[name] = {name: _PROBES}
        for root in list(operands[0])[:_LONGEST_CHAIN] if operands else ():
            if not all(root in operand for operand in operands):
                continue
            curve = _apply(layer, [operand[root] for operand in operands])
            if curve is None:
                break
            curves[name][root] = curve
            is_chain = set(layer.inputs) != {root} and layer.op is not Op.DEQUANTIZE
            if is_chain and named[name] is layer and (found := _identify(curve)):
                shape = (layer.output_shape,)
                plain = Layer(name, Op.ACTIVATION, (root,), shape, layer.output_shape)
                named[name] = replace(plain, function=found[0], coefficients=found[1])
    return named
