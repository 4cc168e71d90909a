"""Fold a padding layer into the window of the convolution or pool that reads it."""

from dataclasses import replace
from math import inf

from dse.graph import Layer, Op
from dse.graph.layer import QUANTIZERS


def _behind_quantizers(name: str, layers: dict[str, Layer]) -> Layer:
    layer = layers[name]
    while layer.op in QUANTIZERS:
        layer = layers[layer.inputs[0]]
    return layer


def _is_never_negative(layer: Layer) -> bool:
    return layer.function == "relu" or (layer.function == "clip" and layer.coefficients[0] >= 0)


def _folded(layer: Layer, pad: Layer, source: Layer) -> Layer:
    """Return the layer reading what the pad reads, if that gives the same values."""
    window, (fill,) = layer.window, pad.coefficients
    top, left = (a + b for a, b in zip(window.padding, pad.window.padding, strict=True))
    folded = replace(
        layer,
        inputs=pad.inputs,
        input_shapes=pad.input_shapes,
        window=replace(window, padding=(top, left)),
    )
    axes = [(axis, layer.output_shape[axis + 1]) for axis in (0, 1)]
    if layer.op is Op.CONV and fill == 0:
        return folded
    if layer.op is Op.AVG_POOL and fill == 0:
        stays_inside = window.padding == (0, 0) and all(
            window.span(axis, outputs) <= layer.input_shape[axis + 1] for axis, outputs in axes
        )
        if stays_inside or layer.function == "count_padding":
            return replace(folded, function="count_padding")
    if layer.op is Op.MAX_POOL and (fill == -inf or (fill == 0 and _is_never_negative(source))):
        always_meets_image = window.dilation == (1, 1) and all(
            before < window.kernel[axis]
            and (outputs - 1) * window.stride[axis] < before + pad.input_shape[axis + 1]
            for (axis, outputs), before in zip(axes, (top, left), strict=True)
        )
        if always_meets_image:
            return folded
    return layer


def fold_padding(layers: dict[str, Layer]) -> dict[str, Layer]:
    folded = dict(layers)
    for name, layer in layers.items():
        if layer.op in (Op.CONV, Op.AVG_POOL, Op.MAX_POOL):
            pad = _behind_quantizers(layer.inputs[0], layers)
            if (pad.op, pad.function) == (Op.REARRANGE, "pad"):
                folded[name] = _folded(layer, pad, _behind_quantizers(pad.inputs[0], layers))
    return folded
