"""What a Winograd form costs in accuracy.

The datapath never rounds. Its one loss is that transformed weights are larger than the weights, so
these take a coarser step, at which the transformed ones fit their words.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dse.engines.winograd.form import Form
from dse.graph import Precision, Window

# Of a transformed weight, at either precision: it takes two int8 words or one int16 word.
WEIGHT_BITS = 16
# Networks run well in int8, which errs by 1% in the layer below. This adds a tenth to that power.
MAX_ERROR = 0.003

_CHANNELS = 16


def transformed_fullness(form: Form, kernels: NDArray[Any], window: Window) -> NDArray[np.float64]:
    """Return the share of their words that each output's transformed weights fill.

    Kernels divided by it and rounded still fit, since room is left for what rounding can add.
    """
    parts = form.parts(window)
    peaks = np.max([abs(form.transformed(kernels, part)).max((1, 2, 3)) for part in parts], 0)
    return np.asarray(peaks / (2 ** (WEIGHT_BITS - 1) - 1 - form.weight_gain / 2))


@cache
def measured_error(form: Form, precision: Precision) -> float:
    """Return the RMS difference from direct fixed-point convolution, over the output's RMS.

    The layer has seeded normal weights and inputs, both scaled to fill the precision's range.
    """
    window, random = Window((form.kernel, form.kernel)), np.random.default_rng(0)
    inputs, weights = (
        np.rint(values / abs(values).max() * (2 ** (precision.bits - 1) - 1)).astype(np.int64)
        for values in (
            random.normal(size=(_CHANNELS, form.side, form.side)),
            random.normal(size=(_CHANNELS, _CHANNELS, *window.kernel)),
        )
    )
    patches = np.lib.stride_tricks.sliding_window_view(inputs, window.kernel, (1, 2))
    direct = np.einsum("oiuv,iyxuv->oyx", weights, patches)
    steps = transformed_fullness(form, weights, window).clip(1).reshape(-1, 1, 1)
    rounded = np.rint(weights / steps[..., None]).astype(np.int64)
    winograd = form.convolve(inputs, rounded.astype(object), window).astype(float) * steps
    return float(np.linalg.norm(winograd - direct) / np.linalg.norm(direct))


def error_note(form: Form, precision: Precision, max_error: float) -> str:
    error = measured_error(form, precision)
    return (
        f"{form} differs from direct {precision} convolution by {100 * error:.2g}% RMS on a test "
        f"layer, {'within' if error <= max_error else 'above'} the limit of {100 * max_error:g}%."
    )
