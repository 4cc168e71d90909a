"""Choose each tensor's format, and turn each call's trained values into the kernel's numbers."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from dse.backends.hls.tiled.accelerator import Accelerator
from dse.compiler.arithmetic import SPARE_BITS, apply_stage, arithmetic, clamp_range, useful_reach
from dse.compiler.floats import FloatModel
from dse.compiler.program import JOINS, Call
from dse.engines.tiled.activations import ActivationUnit, leaky_slope, stages
from dse.engines.tiled.job import Mode
from dse.engines.tiled.transfers import BIAS_BITS, table_points
from dse.graph import Layer, Op
from dse.graph.executor.functions import Array

# Room for values above those of the samples, by bits. In int8 a bit is too dear to keep spare.
_HEADROOM = {8: 1, 16: 2, 32: 1}
# For trained weights that have seen only noise, which excites them less than a real frame may.
_GUESSED_HEADROOM = {8: 1, 16: 4, 32: 1}
_MAX_SHIFT = 62


@dataclass(frozen=True)
class Activation:
    unit: ActivationUnit
    slope: float
    low: float
    high: float
    # Of a table.
    inputs: Array = field(default_factory=lambda: np.zeros(0))
    points: Array = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True)
class Numbers:
    """Weights are in the layer's own order, or are one for each channel if it has none."""

    weights: Array
    biases: Array
    shift: int
    residual_shift: int
    gate_shift: int
    activations: tuple[Activation, Activation]


class Quantizer:
    """An engine with other weights than the layer's overrides `encode_weights`."""

    def __init__(self, accelerator: Accelerator, model: FloatModel) -> None:
        self.accelerator, self.model = accelerator, model
        self.bits = accelerator.design.precision.bits
        self.arithmetic = arithmetic(accelerator.design.precision)
        self.headroom = (_GUESSED_HEADROOM if model.is_guess else _HEADROOM)[self.bits]
        tensors = accelerator.tensors
        families = _format_families(accelerator)
        peaks: dict[int, float] = defaultdict(float)
        tabled = [(call.target, self._table_peak(call)) for call in accelerator.calls]
        for name, peak in [*((name, model.peaks[name]) for name in tensors), *tabled]:
            peaks[families[name]] = max(peak, peaks[families[name]])
        self.fraction_bits = {
            name: 0 if tensor.on_host else self._format(peaks[families[name]])
            for name, tensor in tensors.items()
        }

    def numbers(self, call: Call) -> Numbers:
        source, target = self.fraction_bits[call.source], self.fraction_bits[call.target]
        gate_shift = 0
        if call.gate:
            product = source + self.fraction_bits[call.gate.vector]
            gate_shift = self._shift(product - self._format(self.model.peaks[call.gate.product]))
            source = product - gate_shift
        operand = self.fraction_bits[call.operand] if call.operand else 0
        weights, biases = self._folded(call)
        # A bias is added to the accumulator, so the accumulator's format must leave room for it.
        bias_bits = min(BIAS_BITS, int(self.accelerator.buffers["accumulators"].bits) - 1)
        room = self.arithmetic.fraction_bits(max(np.abs(biases).max(), 1e-30), bias_bits) - source
        weights, weight_format = self.encode_weights(call, weights, room)
        if call.job.scales or call.job.mode is Mode.MAX:
            weight_format = operand
        biases = self.arithmetic.encode(biases, source + weight_format, bias_bits)
        # A table reads one format and writes another; every other unit keeps its format.
        (before, after), (first, second) = stages(call.layers), call.job.activation_units
        middle = target
        if second is ActivationUnit.TABLE:
            middle = self._format(max(self._input_peak(after), self._table_peak(call)))
        start = self._format(self._reach(before)) if first is ActivationUnit.TABLE else middle
        activations = (
            self._activation(first, before, start, middle, self.bits + SPARE_BITS),
            self._activation(second, after, middle, target, self.bits),
        )
        shift, residual_shift = map(self._shift, (source + weight_format - start, operand - middle))
        return Numbers(weights, biases, shift, residual_shift, gate_shift, activations)

    def encode_weights(self, call: Call, weights: Array, most_bits: int) -> tuple[Array, int]:
        """Return the weights as the kernel's numbers, and their fraction bits."""
        fraction_bits = min(self.arithmetic.fraction_bits(np.abs(weights).max()), most_bits)
        return self.arithmetic.encode(weights, fraction_bits), fraction_bits

    def _folded(self, call: Call) -> tuple[Array, Array]:
        """Return the float weights and biases, with every batch norm of the chain in them."""
        head, parameters = call.layers[0], self.model.parameters
        written = self.accelerator.graph[call.source] if head.op in JOINS else head
        channels = written.output_shape.channels
        weights = np.full(channels, 1 / head.window.taps if head.op is Op.AVG_POOL else 1.0)
        biases = np.zeros(channels)
        if head.weights:
            weights = parameters[head.name]["weights"].astype(float)
            biases += np.ravel(parameters[head.name].get("bias", 0))
        for norm in (parameters[layer.name] for layer in call.layers if layer.op is Op.BATCH_NORM):
            weights = (weights.T * norm["scale"].ravel()).T
            biases = biases * norm["scale"].ravel() + np.ravel(norm.get("bias", 0))
        return weights, biases

    def _activation(
        self, unit: ActivationUnit, stage: list[Layer], source: int, target: int, bits: int
    ) -> Activation:
        encode = self.arithmetic.encode
        ends = clamp_range([] if unit is ActivationUnit.TABLE else stage)
        low, high = encode(np.array(ends), target, bits)
        if unit is not ActivationUnit.TABLE:
            slopes = [leaky_slope(layer) for layer in stage if layer.function == "leaky_relu"]
            return Activation(unit, self.arithmetic.slope((*slopes, 1)[0]), low, high)
        count = table_points(self.accelerator.design)
        inputs = self.arithmetic.table_inputs(self._reach(stage), source, count)
        points = encode(apply_stage(stage, inputs), target)
        per_unit = (count - 1) / np.ptp(inputs) if self.accelerator.design.is_float else 0
        return Activation(unit, per_unit, low, high, inputs, points)

    def _format(self, peak: float) -> int:
        return self.arithmetic.fraction_bits(peak * self.headroom)

    def _shift(self, bits: int) -> int:
        return min(max(bits, -self.bits - SPARE_BITS), _MAX_SHIFT)

    def _input_peak(self, stage: list[Layer]) -> float:
        return self.model.peaks[stage[0].inputs[0]]

    def _reach(self, stage: list[Layer]) -> float:
        return useful_reach(stage, self._input_peak(stage))

    def _table_peak(self, call: Call) -> float:
        """A table's points have no spare bits, so the format that follows must hold them."""
        is_table = call.job.activation_units[0] is ActivationUnit.TABLE
        return self.model.peaks[stages(call.layers)[0][-1].name] if is_table else 0.0


def _format_families(accelerator: Accelerator) -> dict[str, int]:
    """Number the tensors alike that share a buffer, or that one store writes."""
    families = {name: tensor.buffer for name, tensor in accelerator.tensors.items()}
    for call in accelerator.calls:
        if call.unpooled:
            old, new = families[call.target], families[call.unpooled]
            families = {name: new if at == old else at for name, at in families.items()}
    return families
