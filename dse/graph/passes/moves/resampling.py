"""Work along the columns and then along the rows, with weights for each output."""

from functools import partial
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from dse.graph import Layer, Op, Shape, Window
from dse.graph.executor.functions import Array
from dse.graph.executor.windows import resize_sampling, resize_taps
from dse.graph.layer import Resampling
from dse.graph.passes.maps import Maps
from dse.graph.passes.moves.patterns import Lines
from dse.graph.passes.views import ZERO

# Beside a multiplier, for the least piece of a map. It is the default depth of a weight buffer.
_MOST_WEIGHTS = 256
# Weights that would drift across more inputs than this are spread over a finer grid first.
_MANY_TAPS, _MOST_REFINEMENT = 16, 4
# A weight below this is only the error of a position that is whole on paper.
_NEGLIGIBLE = 1e-7


class Taps(NamedTuple):
    """The inputs along one axis and their weights, each by tap and output."""

    inputs: Array
    weights: Array


def resizing_taps(layer: Layer) -> list[Taps]:
    return [Taps(*resize_taps(layer, axis)) for axis in (1, 2)]


def line_taps(lines: Lines) -> list[Taps]:
    return [Taps(each.clip(0)[None], 1.0 * (each != ZERO)[None]) for each in lines]


def averaging_taps(layer: Layer) -> list[Taps]:
    """Of a pool that leaves its padding out of each mean."""
    window, found = layer.window, []
    for axis, size in enumerate(layer.input_shape[1:]):
        firsts = np.arange(layer.output_shape[1 + axis]) * window.stride[axis]
        taps = np.arange(window.kernel[axis])[:, None] * window.dilation[axis]
        inputs = firsts + taps - window.padding[axis]
        is_inside = (inputs >= 0) & (inputs < size)
        found.append(Taps(inputs, is_inside / is_inside.sum(0)))
    return found


def resampled(
    maps: Maps, name: str, source: Layer, both: list[Taps], function: str
) -> Layer | None:
    """Return None if some output's inputs lie too far from its neighbours'."""
    # A pass along the columns moves shorter spans, so it takes the map with the fewer rows.
    axes = (1, 0) if both[0].inputs.shape[1] >= source.output_shape.height else (0, 1)
    passes = []
    for axis in axes:
        if not _is_identity(both[axis], size := source.output_shape[1 + axis]):
            if not (found := _passes(axis, both[axis], size)):
                return None
            passes += found
    for at, (along, table) in enumerate(passes, 1):
        sides = list(source.output_shape)
        sides[1 + along.axis] = len(table)
        source = maps.add(
            name if at == len(passes) else f"{name}/{('rows', 'columns')[along.axis]}",
            Op.RESAMPLE,
            [source],
            Shape(*sides),
            function=function,
            coefficients=along,
            parameters=partial(dict, weights=table),
        )
    return source


def _passes(axis: int, taps: Taps, size: int) -> list[tuple[Resampling, Array]]:
    """A ratio such as 3 / 2 may take two: up by 3, and then every second value."""
    is_used, count = np.abs(taps.weights) > _NEGLIGIBLE, taps.inputs.shape[1]
    inputs, outputs, options = taps.inputs[is_used], np.nonzero(is_used)[1], []
    for spacing in range(1, _MOST_REFINEMENT + 1):
        if along := _resampling(axis, inputs, outputs * spacing, size / count / spacing):
            options.append((along.taps * spacing, spacing, along))
            if along.taps <= _MANY_TAPS:
                break
    if not options:
        return []
    _, spacing, along = min(options)
    table, places = np.zeros((count * spacing, along.taps), np.float32), outputs * spacing
    np.add.at(table, (places, inputs - along.first_inputs(places)), taps.weights[is_used])
    thinning = Resampling(axis, 1, 1, spacing, 0), np.ones((count, 1), np.float32)
    return [(along, table), *[thinning] * (spacing > 1)]


def _is_identity(taps: Taps, size: int) -> bool:
    if taps.inputs.shape[1] != size:
        return False
    own = (taps.weights * (taps.inputs == np.arange(size))).sum(0)
    return bool(np.allclose(own, 1) and np.allclose(np.abs(taps.weights).sum(0), 1))


def _resampling(axis: int, inputs: Array, outputs: Array, step: float) -> Resampling | None:
    """Of the even paces near this step, return the one that leaves the fewest taps."""
    paces = [(1, stride) for stride in (0, 1, floor(step), ceil(step))]
    most = min(ceil(2 / step), _MOST_WEIGHTS)
    paces += [(phases, 1) for phases in range(max(2, floor(0.5 / step)), most + 1)]
    found = []
    for phases, stride in paces:
        places = inputs - outputs // phases * stride
        first, last = int(places.min()), int(places.max())
        if (last - first + 1) * phases <= _MOST_WEIGHTS:
            found.append(Resampling(axis, last - first + 1, phases, stride, -first))
    return min(found, default=None)


def rounded_once(maps: Maps, old: Layer, source: Layer, bits: int) -> Layer | None:
    """Return a bilinear upscale in one pass, if whole weights of this width give it exactly.

    It is a transposed convolution of the map with its edges repeated.
    """
    kernels, factors, paddings, weight_step = [], [], [], 1.0
    for axis in (1, 2):
        step, offset = resize_sampling(old, axis)
        factor = round(1 / step) if step else 0
        if not np.isclose(factor * step, 1) or not -1 < offset <= 0:
            return None
        first = floor((-1 - offset) * factor + _NEGLIGIBLE) + 1
        kernel = (1 - np.abs((first + np.arange(2 * factor)) / factor + offset)).clip(0)
        wholes = [n for n in (factor, 2 * factor) if np.allclose(kernel * n, np.rint(kernel * n))]
        if not wholes:
            return None
        kernels.append(kernel)
        factors.append(factor)
        paddings.append(factor - first)
        weight_step /= wholes[0]
    kernel, (channels, *sides) = np.outer(*kernels), old.input_shape
    if max(factors) > 8 or kernel.max() / weight_step >= 2 ** (bits - 1) - 0.5:
        return None
    edges = Lines(*(np.arange(-1, side + 1).clip(0, side - 1) for side in sides))
    padded = resampled(maps, f"{old.name}/edges", source, line_taps(edges), "nearest")
    assert padded, "it takes three taps"
    weights = np.tile(np.float32(kernel), (channels, 1, 1, 1))
    return maps.add(
        old.name,
        Op.CONV_TRANSPOSE,
        [padded],
        old.output_shape,
        window=Window(kernel.shape, (factors[0], factors[1]), padding=(paddings[0], paddings[1])),
        groups=channels,
        parameters=partial(dict, weights=weights, weight_step=np.full(channels, weight_step)),
    )
