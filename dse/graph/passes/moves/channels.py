"""Move values between channels by convolutions whose weights are one and zero."""

from collections.abc import Sequence
from itertools import accumulate
from math import gcd
from typing import NamedTuple

import numpy as np

from dse.graph import Layer, Op, Parameters, Shape, Window
from dse.graph.executor.functions import Array
from dse.graph.layer import MOVE
from dse.graph.passes.maps import Maps
from dse.graph.passes.moves.patterns import Picks, Spread
from dse.graph.passes.views import ZERO, counts_to


class Picked(NamedTuple):
    """A tensor that has not been written yet."""

    source: Layer
    picks: Picks

    @classmethod
    def of(cls, source: Layer) -> "Picked":
        shape = source.output_shape
        return cls(source, Picks.of(np.arange(shape.channels), shape))

    @property
    def keeps_pixels(self) -> bool:
        return self.picks.keeps_pixels(self.source.output_shape)

    @property
    def is_source(self) -> bool:
        count = self.source.output_shape.channels
        return self.keeps_pixels and counts_to(self.picks.channels, count)

    def taken(self, channels: Array) -> "Picked":
        return Picked(self.source, self.picks.taken(channels))


def written(maps: Maps, name: str, picked: Picked) -> Layer:
    if (picked := _narrowed(maps, name, picked)).is_source:
        return picked.source
    source, (channels, offsets, stride, sides) = picked
    rows, columns = (offsets.max(0) + 1).tolist()
    taps = np.full((len(channels), rows, columns), ZERO)
    taps[np.arange(len(taps)), *offsets.T] = channels
    return _move(maps, name, Op.CONV, source, taps, stride, sides)


def spread(maps: Maps, name: str, source: Layer, pattern: Spread) -> Layer:
    (_, down, across), (_, height, width) = pattern.channels.shape, source.output_shape
    sides = height * down, width * across
    return _move(maps, name, Op.CONV_TRANSPOSE, source, pattern.channels, (down, across), sides)


def reshaped(maps: Maps, name: str, source: Layer, shape: Shape) -> Layer:
    """One number of channels must divide the other. Planes with other sides lie alike."""
    before, after = source.output_shape.channels, shape.channels

    def viewed(layer: Layer, *sides: int) -> Layer:
        seen = Shape(layer.output_shape.channels, *sides)
        if seen == layer.output_shape:
            return layer
        return maps.add(name, Op.REARRANGE, [layer], seen, function="reshape", in_place=True)

    if before > after:
        rows = Spread(np.arange(before).reshape(after, -1, 1))
        source = spread(maps, name, viewed(source, 1, source.output_shape.pixels), rows)
    elif before < after:
        channels, rows_taken = np.divmod(np.arange(after), after // before)
        picks = Picks(channels, np.outer(rows_taken, (1, 0)), (1, 1), (1, shape.pixels))
        source = written(maps, name, Picked(viewed(source, after // before, shape.pixels), picks))
    return viewed(source, *shape[1:])


def joined(maps: Maps, name: str, parts: Sequence[Picked]) -> Picked:
    """Return a concatenation whose parts do not fill whole planes. In memory each starts one."""
    (source, picks), *_ = parts
    if all(x.source is source and x.picks[2:] == picks[2:] for x in parts):
        channels, offsets = (np.concatenate([x.picks[at] for x in parts]) for at in (0, 1))
        return Picked(source, picks._replace(channels=channels, offsets=offsets))
    counts = [len(part.picks.channels) for part in parts]
    # The last part needs no filling, so that place goes to the one that would cost most to copy.
    costs = [n * bool(n % maps.lanes and x.is_source) for n, x in zip(counts, parts, strict=True)]
    *others, last = order = np.argsort(costs, kind="stable").tolist()
    filled = {at: np.arange(counts[at] + -counts[at] % maps.lanes) for at in others}
    layers = [
        written(maps, f"{name}/part", parts[at].taken(places.clip(max=counts[at] - 1)))
        for at, places in (filled | {last: np.arange(counts[last])}).items()
    ]
    starts = [0, *accumulate(layer.output_shape.channels for layer in layers)]
    whole = maps.add(f"{name}/planes", Op.CONCAT, layers, Shape(starts[-1], *picks.sides))
    places = [starts[order.index(at)] + np.arange(count) for at, count in enumerate(counts)]
    return Picked.of(whole).taken(np.concatenate(places))


def folded(maps: Maps, old: Layer, picked: Picked) -> Layer | None:
    """Let a convolution's own weights pick its inputs, if that takes fewer products."""
    if old.op is not Op.CONV or old.groups > 1 or not picked.keeps_pixels or picked.is_source:
        return None
    source, (channels, *_) = _narrowed(maps, old.name, picked)
    count, taken = source.output_shape.channels, len(channels)
    is_dearer = (count - taken) * old.macs / taken > count * old.input_shape.size
    if is_dearer or ZERO in channels or len(np.unique(channels)) < taken:
        return None

    def load() -> Parameters:
        given = old.load_parameters()
        weights = np.zeros((len(given["weights"]), count, *old.window.kernel), np.float32)
        weights[:, channels] = given["weights"]
        return given | {"weights": weights}

    return maps.like(old, [source], old.output_shape, parameters=old.parameters and load)


def _narrowed(maps: Maps, name: str, picked: Picked) -> Picked:
    """Read only the planes that hold some picked channel."""
    source, picks = picked
    used, count = picks.channels[picks.channels != ZERO], source.output_shape.channels
    first, end = (int(used.min()), int(used.max()) + 1) if used.size else (0, 1)
    first, end = first - first % maps.lanes, min(count, end + -end % maps.lanes)
    if end - first == count:
        return picked
    shape = source.output_shape._replace(channels=end - first)
    planes = maps.add(f"{name}/planes", Op.SLICE, [source], shape, first_channel=first)
    return Picked(planes, picks._replace(channels=(picks.channels - first).clip(ZERO)))


def _move(
    maps: Maps,
    name: str,
    op: Op,
    source: Layer,
    taps: Array,
    stride: tuple[int, int],
    sides: tuple[int, ...],
) -> Layer:
    """`taps` has, by output channel and place in the kernel, the input channel that is taken."""
    count, (outputs, rows, columns) = source.output_shape.channels, np.nonzero(taps != ZERO)
    inputs, common = taps[outputs, rows, columns], gcd(count, len(taps))
    groups = next(
        n
        for n in range(common, 0, -1)
        if not common % n and np.array_equal(inputs * n // count, outputs * n // len(taps))
    )

    def load() -> Parameters:
        weights = np.zeros((len(taps), count // groups, *taps.shape[1:]), np.float32)
        weights[outputs, inputs % (count // groups), rows, columns] = 1
        return {"weights": weights, "channels": taps.max((1, 2)).clip(0)}

    window, shape = Window((taps.shape[1], taps.shape[2]), stride), Shape(len(taps), *sides)
    others = {"window": window, "groups": groups, "function": MOVE, "parameters": load}
    return maps.add(name, op, [source], shape, **others)
