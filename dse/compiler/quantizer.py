"""Turn each operation's trained values into the accelerator's numbers."""

import math
from dataclasses import replace

import numpy as np

from dse.compiler.arithmetic import (
    LINE_BITS,
    SLOPE_BITS,
    Activation,
    Format,
    OperationNumbers,
    Residual,
    saturate,
)
from dse.compiler.formats import (
    FAR,
    Range,
    apply_functions,
    choose_formats,
    clamp_range,
    integer_range,
    levels_format,
    masked_constant,
    range_format,
    sampled_range,
    table_range,
    without_flat_ends,
)
from dse.compiler.norms import norm_numbers
from dse.compiler.operations import Lowered, Operation
from dse.compiler.statistics import FloatModel
from dse.compiler.weights import WeightRounder, whole_shares
from dse.engines.tiled.activations import ActivationUnit, NormWidths, StoreStage, Widths
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Mode
from dse.graph import Op
from dse.graph.executor.functions import Array
from dse.graph.layer import ADDITIONS
from dse.graph.levels import known_levels

# Of an accumulator, and of a value plus its residual.
_LARGEST_SHIFT, _LARGEST_SUM_SHIFT = 62, 46
# A mask subtracts this many times the whole range of the scores.
_MASK_RANGES = 1.25


class Quantizer:
    """Gives the numbers of int8 or int16 hardware."""

    def __init__(self, lowered: Lowered, model: FloatModel, design: TiledHardware) -> None:
        self.model, self.design = model, design
        self.widths, self.bits = design.widths, design.precision.bits
        self._line_bits = LINE_BITS if self.bits > 8 else 0
        self.graph, self.levels = lowered.graph, known_levels(lowered.graph)
        self.formats = choose_formats(lowered, model, self.bits)
        # The tensors, inner ones too, whose range the file does not give.
        self.calibrated = [name for name in self.formats if not self._file_format(name, self.bits)]
        self.numbers = {operation: self._numbers(operation) for operation in lowered.operations}

    def _numbers(self, operation: Operation) -> OperationNumbers:
        first, second = operation.stages
        target = self.formats[operation.target].of_channels(operation.channels)
        residual, after = Residual(), Activation(*integer_range(self.bits))
        constant = norm = None
        hidden = np.isinf(masked_constant(operation, self.model) if operation.constant_add else 0)
        if operation.job.has_residual:
            total, after = self._stage(second, target)
            added, constant = self._residual(operation, total)
            target, residual = self._addition(operation, total, added)
            if constant is not None and hidden.any():
                # Only the mask may reach the least integer, so the scores are held above it.
                least_bias = added.decode(constant).min(initial=0, where=~hidden)
                lowest = total.decode(np.array(total.low + 1)) - least_bias
                target = replace(target, low=int(target.encode(lowest)[0]))
                after = replace(after, low=integer_range(self.bits)[0])
        requantized, before = self._stage(first, target)
        source = self.formats[operation.source]
        if operation.job.norm:
            norm, source = norm_numbers(operation.head, source, self.model, NormWidths(self.bits))
        weights, biases, units = self._weights(operation, source)
        biases = self._whole_biases(biases / units)
        units = units / 2**self.widths.bias_fraction
        fractions, exponents = np.frexp(units / requantized.scale)
        shifts = (-exponents - self.widths.guard).clip(-self.widths.shifted, _LARGEST_SHIFT)
        # The shift drops bits downwards, which half of what it drops makes up for.
        biases += np.where(shifts < self.widths.bias - 1, (1 << shifts.clip(0).astype(int)) >> 1, 0)
        top = 2**self.widths.multiplier
        positive, negative = (
            np.rint(fractions * slope * top).clip(max=top - 1).astype(np.int64)
            for slope in (1, first.slope)
        )
        return OperationNumbers(
            weights,
            saturate(biases, self.widths.bias),
            shifts.astype(np.int64),
            positive,
            negative,
            (before, after),
            source.zero,
            self.formats[operation.operand].zero if operation.operand else 0,
            residual,
            constant,
            bool(hidden.any()),
            norm,
        )

    def _whole_biases(self, biases: Array) -> Array:
        """Those that a file holds as integers have picked up a float32's error, and lose it."""
        whole = np.rint(biases)
        biases = np.where(np.abs(biases - whole) <= 2**-22 * np.abs(whole), whole, biases)
        return np.asarray(np.rint(biases * 2**self.widths.bias_fraction), np.int64)

    def _stage(self, stage: StoreStage, target: Format) -> tuple[Format, Activation]:
        """Return the format to which a stage rounds, which is its table's input if it has one."""
        rounded, gain, points = target, 1, np.zeros(0)
        if stage.tabled:
            rounded, gain = self._table_format(stage, len(target.scale))
            places = np.arange(self.widths.table_points) << self._line_bits
            inputs = (places - 2 ** (self.bits - 1)) / gain
            points = target.encode(apply_functions(stage.tabled, rounded.decode(inputs)))
        ends = np.rint(np.array(clamp_range(stage)) / rounded.scale.max()) + rounded.zero
        low, high = ends.clip(rounded.low, rounded.high).astype(int).tolist()
        roundings = (layer.function for layer in stage.direct if layer.op is Op.QUANTIZE)
        rounding = next(roundings, "half_even") if self.widths.is_exact else "half_up"
        is_leaky = stage.unit is ActivationUnit.LEAKY
        slope = round(math.ldexp(stage.slope, SLOPE_BITS)) if is_leaky else None
        return rounded, Activation(low, high, rounded.zero, rounding, slope, points, gain)

    def _table_format(self, stage: StoreStage, channels: int) -> tuple[Format, int]:
        """Return the format of a table's input, and the table's gain."""
        name, line_bits = stage.tabled[0].inputs[0], self._line_bits
        if few := self._file_format(name, self.bits - line_bits):
            return few, 2**line_bits
        if line_bits and (given := self._file_format(name, self.bits)):
            # The file's levels outnumber the points, so these go where the function bends.
            low, high = given.decode(np.array([given.low, given.high]))
            span = without_flat_ends(stage.tabled, (min(low, 0), max(high, 0)), self.bits)
        else:
            self.calibrated.append(name)
            span = table_range(self.model, stage.tabled, self.bits)
        # Many functions have a corner at zero, so a line ends there.
        return range_format(span, channels, self.bits, line_bits), 1

    def _residual(self, operation: Operation, total: Format) -> tuple[Format, Array | None]:
        """Return the residual's format, and its integers if it is a constant map."""
        if not operation.constant_add:
            return self.formats[str(operation.operand)], None
        real = masked_constant(operation, self.model)
        # A mask takes any score down to the least integer, even one a little above the range.
        real = np.where(np.isinf(real), -_MASK_RANGES * 2**self.bits * total.scale[0], real)
        added = range_format((min(real.min(), 0), max(real.max(), 0)), len(real), self.bits)
        return added, added.encode(real)

    def _addition(
        self, operation: Operation, total: Format, residual: Format
    ) -> tuple[Format, Residual]:
        """Return the format of the value to which the residual is added, and how it is added."""
        add = next(layer for layer in operation.layers if layer.op in ADDITIONS)
        name = next((each for each in add.inputs if each != operation.operand), add.inputs[0])
        if operation.job.multiplies_residual:
            self.calibrated.append(name)
            bits = self.bits if operation.stages[0].tabled else self.widths.addend
            span = sampled_range(self.model, name, self.bits)
            return _product_numbers(span, bits, total, residual)
        given = self._file_format(name, self.bits)
        addend = given or self._addend_format(operation, name, total, residual)
        ratios = np.array([addend.scale[0], residual.scale[0]]) / total.scale[0]
        top = 2**self.widths.multiplier
        shift = int(
            np.clip(self.widths.multiplier - math.frexp(ratios.max())[1], 0, _LARGEST_SUM_SHIFT)
        )
        main, other = np.rint(ratios * 2**shift).clip(max=top - 1).astype(int).tolist()
        if not given:  # Its scale is free, so can be one that a multiplier gives exactly.
            main = min(math.ceil(ratios[0] * 2**shift), top - 1)
            scale = np.full_like(addend.scale, total.scale[0] * main / 2**shift)
            addend = Format(scale, addend.zero, addend.low, addend.high)
        return addend, Residual(main, other, -addend.zero * main - residual.zero * other, shift)

    def _addend_format(
        self, operation: Operation, name: str, total: Format, residual: Format
    ) -> Format:
        """A table's points are no wider than a value. Otherwise there are bits to spare."""
        first, second = operation.stages
        channels = len(total.scale)
        if first.tabled or second.tabled:
            self.calibrated.append(name)
            return range_format(sampled_range(self.model, name, self.bits), channels, self.bits)
        # Any larger addend would saturate the sum anyway.
        ends = [each.decode(np.array([each.low, each.high])) for each in (total, residual)]
        ends[0][0] /= second.slope or 1
        span = min(ends[0][0] - ends[1][1], 0), max(ends[0][1] - ends[1][0], 0)
        return range_format(span, channels, self.widths.addend)

    def _weights(self, operation: Operation, source: Format) -> tuple[Array, Array, Array]:
        """Return the weights, the biases, and the real value of one in each accumulator."""
        head, job = operation.head, operation.job
        gains, biases = _folded_norms(operation, self.model)
        scale = source.scale[head.first_channel :][: len(gains) if not head.weights else None]
        if job.product:
            operand = self.formats[str(operation.operand)].scale
            return (
                np.zeros(0),
                biases,
                gains * scale[0] * operand[: 1 if job.product is Op.SCORES else None],
            )
        if job.scales or job.mode is Mode.MAX:
            units = scale * self.formats[str(operation.operand)].scale if job.scales else scale
            return np.zeros(0), biases, units
        parameters = self.model.parameters[head.name]
        if head.op is Op.RESAMPLE:
            shares, whole = whole_shares(parameters["weights"], self.bits)
            return shares, biases, scale / whole
        if not head.weights:
            step = 1 / head.window.taps if head.op is Op.AVG_POOL else 1
            parameters = {"weights": np.full((len(gains), 1), step), "weight_step": np.array(step)}
        # The finest unit in which a bias fits its word.
        least = np.maximum(np.abs(biases) / 2 ** (2 * self.bits + 15), 1e-30)
        # Noise says nothing of the real inputs' means.
        has_means = self.model.has_real_samples and head.weights > 0
        means = self.model.statistics[operation.source].mean if has_means else None
        layer = WeightRounder(operation, self.design, parameters["weights"], scale, gains, least)
        if "weight_step" in parameters and (kept := layer.kept(parameters["weight_step"])):
            return kept.weights, biases, kept.units
        weights, units, drifts = layer.rounded(means)
        return weights, biases - drifts, units

    def _file_format(self, name: str, bits: int) -> Format | None:
        levels = self.levels.get(name)
        return (
            levels_format(levels, self.graph[name].output_shape.channels, bits) if levels else None
        )


class FloatQuantizer:
    """Gives the numbers of fp32 hardware, in which only tables depend on the samples."""

    def __init__(self, lowered: Lowered, model: FloatModel) -> None:
        self.model = model
        self.formats: dict[str, Format] = {}
        self.calibrated: list[str] = []
        self.numbers = {operation: self._numbers(operation) for operation in lowered.operations}

    def _numbers(self, operation: Operation) -> OperationNumbers:
        head, (gains, biases) = operation.head, _folded_norms(operation, self.model)
        weights = np.full(len(gains), 1 / head.window.taps if head.op is Op.AVG_POOL else 1.0)
        weights = self.model.parameters[head.name]["weights"] if head.weights else weights
        first, second = map(self._stage, operation.stages)
        folded = (weights.T * gains.astype(np.float32)).T.astype(np.float32, copy=False)
        if head.op is Op.RESAMPLE:
            folded = self.model.parameters[head.name]["weights"]
        unscaled = np.zeros(0)
        residual = Residual(is_product=operation.job.multiplies_residual)
        constant = masked_constant(operation, self.model) if operation.constant_add else None
        return OperationNumbers(
            *(folded, biases, unscaled, unscaled, unscaled, (first, second)),
            residual=residual,
            constant=constant,
        )

    def _stage(self, stage: StoreStage) -> Activation:
        slope = stage.slope if stage.unit is ActivationUnit.LEAKY else None
        if not stage.tabled:
            return Activation(*clamp_range(stage), slope=slope)
        self.calibrated.append(stage.tabled[0].inputs[0])
        reach = np.abs(table_range(self.model, stage.tabled, 32)).max() or 1
        inputs = np.linspace(-reach, reach, Widths(32).table_points)
        points = apply_functions(stage.tabled, inputs).astype(np.float32)
        return Activation(*clamp_range(stage), points=points, table_gain=len(inputs) // 2 / reach)


def _product_numbers(
    span: Range, bits: int, total: Format, residual: Format
) -> tuple[Format, Residual]:
    """Return the format of the value that the residual multiplies, and how it does so.

    Only a shift follows the product, so that value's scale makes up the rest. Its zero point is
    taken off by the residual's own multiplier, which has no sign and few bits.
    """
    least, most = integer_range(bits)
    zero = least if span[0] >= 0 and bits <= Widths(bits).multiplier else 0
    needed = max(span[0] / least, span[1] / (most - zero))
    unit = total.scale[0] / residual.scale[0]
    shift = int(np.clip(math.floor(math.log2(unit / (needed or unit))), 0, _LARGEST_SUM_SHIFT))
    factor = Format(np.full_like(total.scale, unit / 2**shift), zero, least, most)
    return factor, Residual(0, -zero, zero * residual.zero, shift, True, residual.zero)


def _folded_norms(operation: Operation, model: FloatModel) -> tuple[Array, Array]:
    """Return each output channel's gain and bias, with every batch norm of the chain in them."""
    channels = len(range(operation.head.output_shape.channels)[operation.channels])
    gains, biases = np.ones(channels), np.zeros(channels)
    for layer in operation.layers:
        parameters = model.parameters[layer.name]
        if layer.op is Op.BATCH_NORM:
            gains, biases = (each * parameters["scale"].ravel() for each in (gains, biases))
        if layer.op is Op.BATCH_NORM or layer.weights:
            biases = biases + np.ravel(parameters.get("bias", 0))
    # A mask may add an infinite bias.
    return gains, biases.clip(-FAR, FAR)
