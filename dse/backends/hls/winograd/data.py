"""Transform weights offline. The datapath is exact, so the reference stays a direct convolution."""

from dataclasses import replace

import numpy as np

from dse.backends.hls.tiled.data import DataWriter
from dse.backends.hls.tiled.quantizer import Numbers, Quantizer
from dse.backends.hls.winograd.accelerator import WinogradAccelerator, is_transformed
from dse.compiler.program import Call
from dse.engines.winograd.error import fitted_weights
from dse.graph.executor.functions import Array


class WinogradQuantizer(Quantizer):
    accelerator: WinogradAccelerator

    def encode_weights(self, call: Call, weights: Array, most_bits: int) -> tuple[Array, int]:
        encoded, fraction_bits = super().encode_weights(call, weights, most_bits)
        if not is_transformed(call):
            return encoded, fraction_bits
        fitted, dropped = fitted_weights(self.accelerator.design.form, encoded, call.job.window)
        return fitted, fraction_bits - dropped


class WinogradDataWriter(DataWriter):
    accelerator_class, quantizer_class = WinogradAccelerator, WinogradQuantizer
    accelerator: WinogradAccelerator

    def packed(self, call: Call, numbers: Numbers) -> Array:
        """The positions of each part take the place of a kernel's taps, the low byte first."""
        if not is_transformed(call):
            return super().packed(call, numbers)
        form, weights = self.accelerator.design.form, numbers.weights
        parts = [
            form.transformed(weights, part).reshape(*weights.shape[:2], -1)
            for part in form.parts(call.job.window)
        ]
        words = np.concatenate(parts, -1).astype("<i2").view(self.quantizer.arithmetic.value_type)
        return super().packed(call, replace(numbers, weights=words))
