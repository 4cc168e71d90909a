"""What a design computes, bit for bit. It works on whole layers, and knows nothing of tiles."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from dse.compiler.arithmetic import FloatArithmetic, IntegerArithmetic
from dse.compiler.norms import normalize
from dse.compiler.operations import Operation, Step, lower
from dse.compiler.quantizer import FloatQuantizer, Quantizer
from dse.compiler.statistics import Frame, chunks, run_floats
from dse.engines.tiled.activations import NormWidths
from dse.engines.tiled.hardware import TiledHardware
from dse.graph import Graph, Layer, Op
from dse.graph.executor import run_layer
from dse.graph.executor.functions import Array
from dse.graph.executor.windows import convolved_bands

_MOVERS = (Op.MAX_POOL, Op.RESIZE, Op.REARRANGE, Op.SLICE, Op.GATHER)
# A convolution copies out this many inputs at a time, which the processor's cache holds.
_PATCH_VALUES = 2**18
# Up to here, float32 holds every whole number.
_FLOAT32_REACH = 2**24

# Some rows of a layer's accumulators, with their place among all.
_Bands: TypeAlias = Iterator[tuple[slice, Array]]


class GoldenModel:
    """A model with the numbers of one design.

    A stored tensor is its integers if it has one of `formats`, and otherwise its floats.
    """

    def __init__(
        self,
        graph: Graph,
        design: TiledHardware,
        samples: Sequence[Frame] = (),
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        self.precision, self.graph = design.precision, design.prepare(graph)
        self.lowered = lower(self.graph, design.lanes)
        self.floats = run_floats(self.graph, samples, progress)
        design = design.with_requantizer_for(self.graph)
        chosen = (
            FloatQuantizer(self.lowered, self.floats)
            if design.is_float
            else Quantizer(self.lowered, self.floats, design)
        )
        self.arithmetic = FloatArithmetic() if design.is_float else IntegerArithmetic(design.widths)
        self._stored_type = f"{'f' if design.is_float else 'i'}{self.precision.bytes}"
        self.formats, self.numbers = chosen.formats, chosen.numbers
        # The tensors whose ranges came from the samples, or from noise if there were none.
        self.calibrated = chosen.calibrated
        self._latest: tuple[Frame, dict[str, Array]] | None = None

    @property
    def needs_samples(self) -> bool:
        """Whether a trained model's ranges are guesses, which only a test of the logic may use."""
        floats = self.floats
        return bool(self.calibrated) and not (floats.has_real_samples or floats.invented)

    def __call__(self, frame: Frame) -> dict[str, Array]:
        """Return the real values of the graph's outputs."""
        stored = self.run(frame)
        return {name: self.real(name, stored).astype(np.float32) for name in self.graph.outputs}

    def run(self, frame: Frame) -> dict[str, Array]:
        """Return every stored tensor.

        The latest frame's are kept, since the judge, the test bench and the driver's self-test
        often ask for the same one.
        """
        if not (self._latest and self._latest[0] is frame):
            self._latest = None
            stored = {name: self._store(name, values) for name, values in frame.items()}
            for step in self.lowered.steps:
                stored[step.target] = self._run_step(step, stored)
            self._latest = frame, stored
        return dict(self._latest[1])

    def fetch(self, name: str, stored: dict[str, Array]) -> Array:
        """Return a stored tensor. One that no step writes is a view of others."""
        if name not in stored:
            layer = self.graph[name]
            joined = np.concatenate([self.fetch(source, stored) for source in layer.inputs])
            stored[name] = joined[layer.first_channel :][: layer.output_shape.channels]
            stored[name] = stored[name].reshape(layer.output_shape)
        return stored[name]

    def real(self, name: str, stored: dict[str, Array]) -> Array:
        values = self.fetch(name, stored)
        return self.formats[name].decode(values) if name in self.formats else values.astype(float)

    def _store(self, name: str, real: Array) -> Array:
        """Return what the host writes."""
        if name in self.formats:
            return self.formats[name].encode(real).astype(self._stored_type)
        with np.errstate(over="ignore"):
            return real.astype(np.float32)

    def _run_step(self, step: Step, stored: dict[str, Array]) -> Array:
        if not step.operations:
            # The driver computes in single precision.
            inputs = [self.real(name, stored).astype(np.float32) for name in step.layer.inputs]
            real = run_layer(step.layer, inputs, self.floats.parameters[step.layer.name])
            return self._store(step.layer.name, real)
        return _joined([self._operate(each, stored) for each in step.operations])

    def _operate(self, operation: Operation, stored: dict[str, Array]) -> Array:
        numbers = self.numbers[operation]
        x, *others = (self.fetch(name, stored) for name in operation.reads)
        if numbers.norm:
            x = normalize(x, numbers.norm, NormWidths(self.precision.bits))
        x = np.subtract(x, numbers.source_zero, dtype=np.float32)
        bands = self._accumulators(operation, x, others)
        residual = None
        if operation.job.has_residual:
            residual = others[0] if numbers.constant is None else numbers.constant
        x = self._through_store(bands, residual, operation)
        for layer in operation.layers[1:]:
            x = run_layer(layer, [x], {}) if layer.op in _MOVERS else x
        return x.astype(self._stored_type, copy=False)

    def _accumulators(self, operation: Operation, x: Array, others: list[Array]) -> _Bands:
        """Yield the sums without their biases. A convolution's come some rows at a time."""
        head, numbers = operation.head, self.numbers[operation]
        dtype = np.float32 if self._fits_float32(operation, x) else np.float64
        if head.op is Op.CONV:
            yield from convolved_bands(head, x, numbers.weights, dtype, _PATCH_VALUES)
            return
        x = x.astype(dtype, copy=False)
        if operation.job.scales:
            x = x * (others[0].astype(float) - numbers.operand_zero)
        elif operation.job.product:
            x = run_layer(head, [x, others[0]], {})
        else:
            x = _accumulate(head, x, numbers.weights, is_whole=bool(self.formats))
        yield slice(0, x.shape[1]), x

    def _fits_float32(self, operation: Operation, x: Array) -> bool:
        """Whether float32, which multiplies twice as fast as float64, holds every sum exactly.

        No partial sum exceeds the length of an output's weights times that of a window's inputs,
        both taken as vectors.
        """
        head, numbers = operation.head, self.numbers[operation]
        if self.precision.bits > 8 or not head.weights:
            return False
        terms = numbers.weights[0].size
        if terms * 128 * 255 < _FLOAT32_REACH:
            return True
        pixels = terms // len(x) if head.op is Op.DENSE else head.window.taps
        window_length = np.sqrt(pixels * np.einsum("chw,chw->hw", x, x).max())
        # The margin covers the rounding of the lengths themselves.
        return bool(window_length * numbers.weight_length < 0.99 * _FLOAT32_REACH)

    def _through_store(self, bands: _Bands, residual: Array | None, operation: Operation) -> Array:
        numbers, parts = self.numbers[operation], []
        for rows, sums in bands:
            parts.append(results := np.empty(sums.shape, self._stored_type))
            for channels in chunks(sums):
                x = self.arithmetic.requantize(sums[channels], numbers, channels)
                if residual is not None:
                    x = self.arithmetic.add(x, residual[channels, rows], numbers)
                results[channels] = x
        return _joined(parts, axis=1)


def _joined(parts: list[Array], axis: int = 0) -> Array:
    return np.concatenate(parts, axis) if parts[1:] else parts[0]


def _accumulate(head: Layer, x: Array, weights: Array, is_whole: bool) -> Array:
    if head.weights or head.op is Op.RESAMPLE:
        return run_layer(head, [x], {"weights": weights})
    if head.op is Op.AVG_POOL:
        x = run_layer(head, [x], {}) * head.window.taps
        x = np.rint(x) if is_whole else x
    elif head.op in _MOVERS:
        x = run_layer(head, [x], {})
    return x if head.op is Op.MAX_POOL else np.asarray(x * weights.reshape(-1, 1, 1))
