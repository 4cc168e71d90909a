"""What the kernel must compute, layer by layer in NumPy. It knows nothing of tiles or packing."""

import numpy as np

from dse.backends.hls.tiled.quantizer import Activation, Numbers, Quantizer
from dse.compiler.arithmetic import clamp_range
from dse.compiler.program import Call, Step, clamps_after
from dse.engines.tiled.activations import ActivationUnit
from dse.graph import Op
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array

_MOVERS = (Op.MAX_POOL, Op.RESIZE, Op.REARRANGE, Op.SLICE)


class Reference:
    """Holds each tensor in float32, which is exact for the kernel's numbers.

    An engine that convolves in another way overrides `accumulate`.
    """

    def __init__(self, quantizer: Quantizer, inputs: dict[str, Array]) -> None:
        self.quantizer, self.arithmetic = quantizer, quantizer.arithmetic
        self.graph, self.tensors = quantizer.accelerator.graph, quantizer.accelerator.tensors
        self._values: dict[str, Array] = {}
        for name, values in inputs.items():
            self._write(name, values)

    def __getitem__(self, name: str) -> Array:
        """Return a tensor's real values. One that no step writes is a view of others."""
        if name not in self._values:
            layer = self.graph[name]
            inputs = [self[source] for source in layer.inputs]
            is_view = layer.op in (Op.CONCAT, Op.SLICE)
            self._values[name] = run_layer(layer, inputs, {}) if is_view else inputs[0]
        return self._values[name]

    def run(self, step: Step, numbers: list[Numbers]) -> list[Array]:
        """Return the real values of the step's targets."""
        if step.calls:
            made = map(self._run_call, step.calls, numbers)
            for name, *parts in zip(step.targets, *made, strict=True):
                real = np.concatenate(parts) / 2.0 ** self.quantizer.fraction_bits[name]
                self._values[name] = real.astype(np.float32)
        else:
            inputs = [self[name].astype(float) for name in step.layer.inputs]
            parameters = self.quantizer.model.parameters.get(step.layer.name, {})
            self._write(step.target, run_layer(step.layer, inputs, parameters))
        return [self[name] for name in step.targets]

    def accumulate(self, call: Call, x: Array, weights: Array) -> Array:
        """Return the layer's accumulators without their biases."""
        head = call.layers[0]
        if head.weights:
            return run_layer(head, [x], {"weights": weights})
        if head.op is Op.MAX_POOL:
            return run_layer(head, [x], {})
        if head.op is Op.AVG_POOL:
            x = self.arithmetic.encode(run_layer(head, [x], {}) * head.window.taps, 0, bits=53)
        elif head.op in _MOVERS:
            x = run_layer(head, [x], {})
        return np.asarray(x * weights.reshape(-1, 1, 1))

    def _run_call(self, call: Call, numbers: Numbers) -> list[Array]:
        operand = self._encoded(call.operand) if call.operand else np.zeros(())
        weights = operand if call.job.scales else numbers.weights
        x = self._encoded(call.source)
        if call.gate:
            x = self.arithmetic.encode(x * self._encoded(call.gate.vector), -numbers.gate_shift)
        accumulators = self.accumulate(call, x, weights)
        x = self.arithmetic.rescale(accumulators + numbers.biases.reshape(-1, 1, 1), numbers.shift)
        x = self._activate(numbers.activations[0], x)
        if call.job.has_residual:
            x = x + self.arithmetic.rescale(operand, numbers.residual_shift)
        x = self._activate(numbers.activations[1], x)
        moved = [run_layer(layer, [x], {}) for layer in call.layers[1:] if layer.op in _MOVERS]
        return [x, *moved] if call.unpooled else moved or [x]

    def _activate(self, activation: Activation, x: Array) -> Array:
        if activation.unit is ActivationUnit.LEAKY:
            x = np.where(x < 0, self.arithmetic.leak(x, activation.slope), x)
        elif activation.unit is ActivationUnit.TABLE:
            x = self.arithmetic.look_up(x, activation.inputs, activation.points)
        return x.clip(activation.low, activation.high)

    def _encoded(self, name: str) -> Array:
        return np.asarray(self[name].astype(float) * 2.0 ** self.quantizer.fraction_bits[name])

    def _write(self, name: str, real: Array) -> None:
        """Keep what the host writes, as it will read it back."""
        real = np.nan_to_num(real).clip(*clamp_range(clamps_after(self.graph, name)))
        if not self.tensors[name].on_host:
            fraction_bits = self.quantizer.fraction_bits[name]
            real = self.arithmetic.encode(real, fraction_bits) / 2.0**fraction_bits
        self._values[name] = real.astype(np.float32)
