"""A product of two computed tensors, as scores or as a context."""

from typing import NamedTuple

import numpy as np

from dse.graph import Op, Shape
from dse.graph.executor.functions import Array
from dse.graph.layer import PRODUCTS, Layer
from dse.graph.passes.maps import Maps
from dse.graph.passes.views import ZERO, View, used


class _Form(NamedTuple):
    """One way to compute a batch of products, with the two maps that it needs as matrices."""

    op: Op
    is_transposed: bool
    # The place in the batch of each head's product in each window.
    batch: Array
    source: View
    operand: View


def add_product(maps: Maps, name: str, left: View, right: View, keys_are_rows: bool) -> View:
    """Return `left @ right`, whose keys are its columns unless `keys_are_rows`.

    Of the forms, it takes the one for which the host reorders the fewest values, if any.
    """
    both = left, right.transposed(0, 2, 1)
    forms = [
        _form(maps, op, is_transposed, *both[:: -1 if is_transposed else 1])
        for is_transposed in (keys_are_rows, not keys_are_rows)
        for op in PRODUCTS
    ]
    form = min(forms, key=lambda x: sum(y.pixel.size for y in x[3:] if not maps.grids(y)))
    (heads, windows), (_, queries, _) = form.batch.shape, both[form.is_transposed].pixel.shape
    outputs = both[not form.is_transposed].pixel.shape[1]
    place = np.argsort(form.batch, None).reshape(-1, 1, 1)
    query, output = np.arange(queries).reshape(-1, 1), np.arange(outputs)
    source, operand = (maps.hoisted(maps.build(x)) for x in (form.source, form.operand))
    operand = _whole_words(maps, operand, heads)
    if form.op is Op.SCORES:
        source, shape = _whole_words(maps, source, heads), Shape(outputs, heads, windows * queries)
        channel, pixel = output, place * queries + query
    else:
        shape = Shape(operand.output_shape.channels, *_query_sides(maps, source, windows * queries))
        channel = place // windows * (shape.channels // heads) + output
        pixel = place % windows * queries + query
    view = View.at(maps.add(name, form.op, [source, operand], shape, groups=heads), channel, pixel)
    return view.transposed(0, 2, 1) if form.is_transposed else view


def _form(maps: Maps, op: Op, is_transposed: bool, source: View, operand: View) -> _Form:
    """Both are by batch, then by what the result keeps, then by what it sums over."""
    # Products that read the same channels, or the same row of scores, are one head's.
    firsts = (source if op is Op.SCORES else operand).channel[:, 0, 0]
    if op is Op.CONTEXT and _origin(maps, source.source).op is Op.SCORES:
        firsts = source.pixel[:, 0, 0] // source.source.output_shape.width
    counts = np.bincount(firsts)[used(firsts)]
    batch = np.lexsort((source.pixel[:, 0, 0], firsts))
    batch = batch.reshape(-1, 1 if np.ptp(counts) else counts[0])
    source, operand = source.taken(batch), operand.taken(batch)
    heads, _, outputs, terms = operand.pixel.shape
    if op is Op.SCORES:
        source, operand = (
            x.transposed(0, 3, 1, 2).reshaped(heads * terms, -1) for x in (source, operand)
        )
    else:
        source = source.transposed(3, 0, 1, 2).reshaped(terms, -1)
        operand = operand.transposed(0, 2, 1, 3).reshaped(heads * outputs, -1)
    return _Form(op, is_transposed, batch, source, operand)


def _origin(maps: Maps, layer: Layer) -> Layer:
    while layer.op in (Op.CHANNEL_NORM, Op.ADD_CONSTANT, Op.BATCH_NORM, Op.ACTIVATION):
        layer = maps.source_of(layer)
    return layer


def _query_sides(maps: Maps, scores: Layer, pixels: int) -> tuple[int, ...]:
    """A context keeps the height and width of the queries' map."""
    scores = _origin(maps, scores)
    shape = scores.input_shape if scores.op is Op.SCORES else scores.output_shape
    return shape[1:] if shape.pixels == pixels else (1, pixels)


def _whole_words(maps: Maps, layer: Layer, heads: int) -> Layer:
    """Fill up each head's channels with zeros."""
    channels = np.arange(layer.output_shape.channels).reshape(heads, -1)
    widths = (0, 0), (0, -channels.shape[1] % maps.lanes)
    return maps.select(layer, np.pad(channels, widths, constant_values=ZERO).ravel())
