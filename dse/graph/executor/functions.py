"""Functions of one or two values, by the names that layers give them."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def _erf(x: Array) -> Any:
    """SciPy takes a fifth of a second to load, which only a large array repays."""
    if np.size(x) <= 2**17:
        return np.vectorize(math.erf, [np.result_type(x, np.float32)])(x)
    from scipy.special import erf

    return erf(x)


def sigmoid(x: Array) -> Any:
    """This form keeps its relative accuracy near zero, where a detector's scores lie."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def _hard_sigmoid(x: Array, slope: float = 1 / 6, offset: float = 0.5) -> Any:
    return np.clip(slope * x + offset, 0, 1)


def _softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _elu(x: Array, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _leaky_relu(x: Array, slope: Any = 0.1) -> Any:
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


# The arguments after the first are the layer's coefficients.
ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": _leaky_relu,
    "clip": np.clip,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "swish": lambda x: x * sigmoid(x),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x: x * _hard_sigmoid(x),
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "gelu": lambda x: 0.5 * x * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)),
    "elu": _elu,
    "selu": lambda x, alpha=1.6732632, gamma=1.050701: gamma * _elu(x, alpha),
    "power": np.power,
    "abs": np.abs,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "erf": _erf,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "trunc": np.trunc,
    "threshold": lambda x, level: np.where(x > level, 1.0, 0.0),
    # Darknet's own.
    "hard_mish": lambda x: x * np.clip(x / 2 + 1, 0, 1),
    "ramp": lambda x: np.maximum(x, 0) + 0.1 * x,
    "loggy": lambda x: np.tanh(x / 2),
    "plse": lambda x: 0.01 * x + 0.115 * np.clip(x, -4, 4) + 0.5,
    "lhtan": lambda x: 0.001 * x + 0.999 * np.clip(x, 0, 1),
    "stair": lambda x: x // 2 + np.maximum(x % 2 - 1, 0),
}

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "greater": np.greater,
    "less": np.less,
    "equal": np.equal,
    "quotient": lambda x, y: np.trunc(x / y),
    "modulo": np.mod,
    "remainder": np.fmod,
    "mask": lambda x, y: np.where(y != 0, x, 0),
    "second": lambda x, y: np.broadcast_arrays(x, y)[1],
    "prelu": _leaky_relu,
    "magnitude": lambda x, y: np.abs(x) + np.abs(y),
    "direction": lambda x, y: np.rint(np.arctan2(y, x) / (np.pi / 4)) % 4,
}


def _snapped(rounding: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Keep a count of steps that is whole, or a tie, on paper from missing that in float32."""

    def snap_and_round(x: Array) -> Any:
        near = np.rint(2 * x) / 2
        return rounding(np.where(np.abs(x - near) <= 2**-22 * np.abs(x), near, x))

    return snap_and_round


# How a quantiser rounds a count of steps. "away" is from zero, and "up" towards infinity.
ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "half_even": np.rint,
    "half_odd": lambda x: np.rint(x + 1) - 1,
    "half_up": _snapped(lambda x: np.floor(x + 0.5)),
    "half_away": _snapped(lambda x: np.trunc(x + np.copysign(0.5, x))),
    "half_toward_zero": _snapped(lambda x: np.copysign(np.ceil(np.abs(x) - 0.5), x)),
    "floor": _snapped(np.floor),
    "ceil": _snapped(np.ceil),
    "away": _snapped(lambda x: np.copysign(np.ceil(np.abs(x)), x)),
    "toward_zero": _snapped(np.trunc),
}


def quantize(x: Array, rounding: str, step: Any, low: Any, high: Any) -> Array:
    """Round to a multiple of the step, and clamp."""
    return np.asarray(np.clip(ROUNDINGS[rounding](x / np.float32(step)) * step, low, high))


def _dynamic(x: Array) -> Array:
    """Spread 256 levels, one of them zero, over the frame's own range."""
    low, high = min(x.min(), 0), max(x.max(), 0)
    step = (high - low) / 255 or 1
    zero = np.rint(-low / step)
    return quantize(x, "half_even", step, -zero * step, (255 - zero) * step)


# What a quantiser without a step does.
FORMATS: dict[str, Callable[[Array], Array]] = {
    "": lambda x: x,
    "dynamic": _dynamic,
    "float16": lambda x: x.astype(np.float16),
}


def activate(function: str, x: Array, coefficients: tuple[float, ...] = ()) -> Array:
    """Apply the named activation to every value."""
    return np.asarray(ACTIVATIONS[function](x, *coefficients))
