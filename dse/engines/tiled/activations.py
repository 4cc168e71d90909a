"""The functions of one value that the store applies, before and after it adds a residual."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

from dse.graph import Layer, Op


class ActivationUnit(IntEnum):
    """The hardware that a function needs, the cheapest first."""

    CLAMP = 0
    LEAKY = 1  # a multiplier for negative values, then the clamp
    TABLE = 2  # straight lines between points that each layer loads


def stages(layers: Sequence[Layer]) -> tuple[list[Layer], list[Layer]]:
    """Return a chain's functions of one value: those before its residual add, and those after."""
    found: tuple[list[Layer], list[Layer]] = ([], [])
    stage = 0
    for layer in layers:
        if layer.op is Op.ADD:
            stage = 1
        elif layer.op is Op.BATCH_NORM:
            found[stage].clear()  # It is folded into the weights, so nothing can come between.
        elif layer.op is Op.ACTIVATION or (layer.op is Op.QUANTIZE and layer.coefficients):
            found[stage].append(layer)
    return found


def score_activations(head: Layer) -> tuple[Layer, ...]:
    """An SSD head joins its boxes and its scores. Return the sigmoid that the scores take."""
    if head.op is not Op.DETECT:
        return ()
    scores = replace(head, inputs=head.inputs[1:], coefficients=())
    return (replace(scores, op=Op.ACTIVATION, function="sigmoid"),)


def activation_unit(stage: Sequence[Layer]) -> ActivationUnit:
    return max(map(_unit_for, stage), default=ActivationUnit.CLAMP)


def has_pole(layer: Layer) -> bool:
    """Whether the function is unbounded near zero, where no table can follow it."""
    if layer.op is not Op.ACTIVATION:
        return False
    return layer.function == "log" or (layer.function == "power" and layer.coefficients[0] < 0)


def leaky_slope(layer: Layer) -> float:
    return layer.coefficients[0] if layer.coefficients else 0.1


def _unit_for(layer: Layer) -> ActivationUnit:
    """Of a quantiser that has cancelled against its inverse, only the clamp is left."""
    if layer.in_place or layer.function in ("linear", "relu", "clip"):
        return ActivationUnit.CLAMP
    is_leaky = layer.function == "leaky_relu" and 0 <= leaky_slope(layer) <= 1
    return ActivationUnit.LEAKY if is_leaky else ActivationUnit.TABLE
