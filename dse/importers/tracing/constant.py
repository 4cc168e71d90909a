"""Values that the file fixes, which stay on disk until someone needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dse.files.errors import InputError
from dse.graph import Parameters
from dse.graph.executor.functions import Array
from dse.importers.tracing.layout import Dims

# Up to this many elements a constant may be a shape or a setting, and is computed at once.
SMALL = 64
MAX_SETTING_SIZE = 2**24


@dataclass(frozen=True)
class Constant:
    dims: Dims
    dtype: np.dtype[Any]
    load: Callable[[], Array] | None  # None if the data is missing
    # Of quantised values: what they are whole multiples of, as one number or one for each value,
    # and the width of a signed integer that holds those multiples.
    step: "Constant | None" = None
    bits: int = 0

    @staticmethod
    def of(values: ArrayLike) -> "Constant":
        array = np.asarray(values)
        return Constant(array.shape, array.dtype, lambda: array)

    @property
    def size(self) -> int:
        return prod(self.dims)

    @property
    def value(self) -> Array:
        """The data of a constant that the structure of the model depends on."""
        if self.load is None:
            raise InputError(
                "it needs a value from an external data file that is missing. "
                "Put that file beside the model."
            )
        if self.size > MAX_SETTING_SIZE:
            raise InputError(f"a setting has {self.size:,} values. Export the model again.")
        return self.load()

    @property
    def integers(self) -> list[int]:
        return [int(number) for number in self.value.ravel()]

    @property
    def number(self) -> float | None:
        """The value, if there is just one and it is at hand."""
        return float(self.load().item()) if self.size == 1 and self.load else None

    def moved(self, move: Callable[[Array], Array], dims: Sequence[int]) -> "Constant":
        """Return some of the values, or all in another order. Each keeps its step."""
        step = self.step.moved(move, dims) if self.step and self.step.size > 1 else self.step
        return replace(derive(move, [self], dims), step=step, bits=self.bits)

    def reshaped(self, dims: Sequence[int]) -> "Constant":
        return self.moved(lambda array: array.reshape(dims), dims)

    def transposed(self, order: Sequence[int]) -> "Constant":
        return self.moved(lambda array: array.transpose(order), [self.dims[at] for at in order])

    def sliced(self, axis: int, kept: range) -> "Constant":
        dims = list(self.dims)
        dims[axis] = len(kept)
        return self.moved(lambda array: array.take(np.array(kept, int), axis), dims)

    def scaled(self, factor: float) -> "Constant":
        product = derive(lambda array: array * factor, [self], dtype=np.float32)
        step = self.step.scaled(abs(factor)) if self.step and factor else None
        return replace(product, step=step, bits=self.bits)


def derive(
    function: Callable[..., Any],
    operands: Sequence[Constant],
    dims: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
) -> Constant:
    """Return a function of constants; by default they broadcast and the first gives the type."""
    shape = broadcast(*(each.dims for each in operands)) if dims is None else tuple(dims)
    kind = np.dtype(operands[0].dtype if dtype is None else dtype)
    loaders = [each.load for each in operands if each.load]

    def load() -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(function(*(each() for each in loaders)), kind).reshape(shape)

    if len(loaders) < len(operands):
        return Constant(shape, kind, None)
    if min(shape, default=0) < 0:
        raise InputError(f"a constant's size would be {shape}. Export the model again.")
    if max([prod(shape), *(each.size for each in operands)]) <= SMALL:
        return Constant.of(load())
    return Constant(shape, kind, load)


def filled(dims: Sequence[int], value: Constant) -> Constant:
    return derive(lambda array: np.broadcast_to(array.item(), dims), [value], dims)


def broadcast(*shapes: Dims) -> Dims:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError as error:
        raise InputError(
            f"the shapes {' and '.join(map(str, shapes))} do not match. Check the input's size."
        ) from error


def parameters(**constants: Constant | None) -> Callable[[], Parameters] | None:
    """Return the loader of a layer's trained values, or None if any is missing."""
    given = {name: constant for name, constant in constants.items() if constant}
    loaders = {name: constant.load for name, constant in given.items() if constant.load}
    if len(loaders) < len(given):
        return None
    return lambda: {name: np.asarray(load(), np.float32) for name, load in loaders.items()}


def weight_parameters(weights: Constant, bias: Constant | None) -> Callable[[], Parameters] | None:
    """Return the loader of a layer whose weights have the output channel first."""
    load_values = parameters(weights=weights, bias=bias and bias.reshaped(weights.dims[:1]))
    load_steps = weights.step.load if weights.step else None
    if load_values is None or load_steps is None:
        return load_values

    def load() -> Parameters:
        steps = np.broadcast_to(load_steps().ravel(), weights.size).reshape(weights.dims[0], -1)
        least, most = steps.min(axis=1), steps.max(axis=1)
        # Steps that vary within an output channel are of no use to an accumulator.
        is_usable = np.array_equal(least, most) and least.min() > 0
        return load_values() | ({"weight_step": least.astype(np.float32)} if is_usable else {})

    return load
