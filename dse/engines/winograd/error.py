"""What a Winograd form costs in accuracy.

The datapath never rounds. Its one loss is that transformed weights are larger than the weights, so
these give up low bits until the transformed ones fit their words.
"""

from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from dse.engines.winograd.form import Form
from dse.graph import Precision, Window

# Of a transformed weight, at either precision: it takes two int8 words or one int16 word.
WEIGHT_BITS = 16
# Networks run well in int8, which errs by 1% in the layer below. This adds a tenth to that power.
MAX_ERROR = 0.003

_CHANNELS = 16


def fitted_weights(
    form: Form, weights: NDArray[np.int64], window: Window
) -> tuple[NDArray[np.int64], int]:
    """Return the weights without the low bits that they must give up, and how many those are."""
    for dropped in count():
        rounded = np.rint(weights / 2**dropped).astype(np.int64)
        peak = max(abs(form.transformed(rounded, part)).max() for part in form.parts(window))
        if peak < 2 ** (WEIGHT_BITS - 1):
            break
    return rounded, dropped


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
    rounded, dropped = fitted_weights(form, weights, window)
    winograd = form.convolve(inputs, rounded.astype(object), window).astype(float) * 2**dropped
    return float(np.linalg.norm(winograd - direct) / np.linalg.norm(direct))
