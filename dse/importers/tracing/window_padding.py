"""Fold a padding layer into the window of the convolution or pool that reads it."""

from dataclasses import replace
from math import inf

from dse.graph import Layer, Op


def _behind(name: str, layers: dict[str, Layer], *ops: Op) -> list[Layer]:
    """Return the layers of these kinds that lead to a tensor, and last the one that feeds them."""
    chain = [layers[name]]
    while chain[-1].op in ops:
        chain.append(layers[chain[-1].inputs[0]])
    return chain


def _least(layer: Layer) -> float:
    """Return a bound on the layer's values."""
    if layer.op is Op.QUANTIZE and layer.coefficients:
        return layer.coefficients[1]
    if layer.function == "clip":
        return layer.coefficients[0]
    return 0 if layer.function == "relu" else -inf


def _changes_nothing(layer: Layer, source: Layer, fill: float) -> bool:
    """Whether a quantiser after a pad only repeats the one before it."""
    if layer.op is Op.DEQUANTIZE:
        return True
    if source.op is not Op.QUANTIZE or not layer.coefficients:
        return False
    _, low, high = layer.coefficients
    return source.coefficients == layer.coefficients and fill in (0, low) and low <= fill <= high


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
    if layer.op is Op.MAX_POOL and fill <= _least(source):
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
            *between, pad = _behind(layer.inputs[0], layers, Op.QUANTIZE, Op.DEQUANTIZE)
            if (pad.op, pad.function) == (Op.REARRANGE, "pad"):
                source = _behind(pad.inputs[0], layers, Op.DEQUANTIZE)[-1]
                if all(_changes_nothing(each, source, *pad.coefficients) for each in between):
                    folded[name] = _folded(layer, pad, source)
    return folded
