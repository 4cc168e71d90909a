"""The keys of an RTL design, and the widths and pipeline depths that follow from them."""

from math import gcd
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from dse.engines.core.filters import input_filter, inverse_factors, output_filter, scale_shift
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.winograd.error import WEIGHT_BITS, transformed_fullness
from dse.engines.winograd.form import Form
from dse.graph import Precision
from dse.schedule import Number, ceil_div, maximum, minimum

# The parts that are built only if a model needs them.
OptionalUnit: TypeAlias = Literal["table", "residual", "residual_slope", "residual_table", "scale"]

# One step of the program.
STEP_BYTES = 320
# The longest burst, which AXI3 ports take as it is. None crosses a multiple of its length.
BURST_WORDS = 16
MOST_OUTPUT_BANKS = 128
MOST_WEIGHT_PORTS = 4
DEEPEST_BUFFER = 2**14
RESIDUAL_FIFO_WORDS = 128
# A memory deeper than this is made of RAM blocks, and any other of LUTs.
DEEPEST_LUT_RAM = 128


class CoreHardware(TiledHardware):
    """Every buffer is doubled, and the depths are those of one half."""

    structure_keys: ClassVar[tuple[str, ...]] = ("ports",)

    flow: Literal["rtl"] = "rtl"
    input_depth: int = Field(default=1024, ge=1, le=DEEPEST_BUFFER)
    weight_depth: int = Field(default=256, ge=1, le=DEEPEST_BUFFER)
    input_in_uram: Literal[False] = False
    ping_pong: Literal["all"] = "all"
    # One reads inputs, one writes outputs, and up to four read weights. Fewer are shared.
    ports: int = Field(default=3, ge=1, le=2 + MOST_WEIGHT_PORTS)
    # Without `units`, the hardware is fitted to the model. With them it is taken as built.
    units: tuple[OptionalUnit, ...] | None = None
    accumulator_bits: int | None = Field(default=None, ge=32, le=64)

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is Precision.FP32:
            raise ValueError("the RTL core computes in fixed point. Use int16 or int8")
        return precision

    @field_validator("units")
    @classmethod
    def _check_units(
        cls, units: tuple[OptionalUnit, ...] | None
    ) -> tuple[OptionalUnit, ...] | None:
        for unit in units or ():
            if unit.startswith("residual_") and "residual" not in (units or ()):
                raise ValueError(f"{unit} follows the unit 'residual'. Add that too")
        return units

    @model_validator(mode="after")
    def _check_banks(self) -> Self:
        if self.tm > MOST_OUTPUT_BANKS * gcd(self.tn, self.tm, max(1, self.port_bits // self.bits)):
            raise ValueError(
                f"tm is over {MOST_OUTPUT_BANKS} words. Make tn and tm multiples of a wider word"
            )
        return self

    @property
    def form(self) -> Form | None:
        """Of the Winograd transforms, if the core has them."""
        return None

    def may_transform(self, job: Job) -> bool:
        window = job.window
        is_plain = not (job.spreads or job.is_global or job.mode is Mode.MAX)
        is_unit = window.stride == window.dilation == (1, 1)
        return bool(self.form) and is_plain and is_unit and window.kernel == (3, 3)

    def transformed_fullness(self, job: Job, kernels: NDArray[np.float64]) -> Number:
        if self.form and self.may_transform(job):
            return transformed_fullness(self.form, kernels, job.window)
        return 0

    def has(self, unit: OptionalUnit) -> bool:
        return unit in (self.units or ())

    # Ports. Masters take the board's ports in the order: input, output, weights.

    @property
    def weight_ports(self) -> int:
        """Each loads the weights of an equal share of the array's rows."""
        most = min(max(1, self.ports - 2), MOST_WEIGHT_PORTS)
        if np.ndim(self.tn):
            return most
        return max(ports for ports in range(1, most + 1) if self.tn % ports == 0)

    @property
    def masters(self) -> list[str]:
        return ["input", "output", *(f"weights{port}" for port in range(self.weight_ports))]

    @property
    def word_bits(self) -> int:
        return 8 * self.word_bytes

    @property
    def step_words(self) -> int:
        return STEP_BYTES // self.word_bytes + bool(STEP_BYTES % self.word_bytes)

    # Widths.

    @property
    def bits(self) -> int:
        return self.precision.bits

    @property
    def operand_bits(self) -> int:
        """Of an input without its zero point, once it is transformed."""
        return self.bits + 1 + (self.form.input_growth_bits if self.form else 0)

    @property
    def weight_bits(self) -> int:
        """A vector that scales gains a bit as it loses its zero point."""
        if self.is_float:
            return self.bits
        growth = bits_for(self.form.weight_gain) if self.form else 0
        return int(max(min(self.bits + growth, WEIGHT_BITS), self.bits + self.has("scale")))

    @property
    def transformed_words(self) -> int:
        """Words of memory for one word's worth of transformed weights."""
        return max(1, WEIGHT_BITS // self.bits)

    @property
    def column_bits(self) -> Any:
        """Of what one column makes of one slice: a tap's sum, or under Winograd a kernel's."""
        return 2 * self.bits + bits_for(self.tn * (9 if self.form else 1)) + self.has("scale")

    @property
    def chain_bits(self) -> Any:
        """Of a column's sum of products. The output transform needs only its low bits."""
        whole = self.operand_bits + self.weight_bits + bits_for(self.tn)
        return minimum(whole, self.column_bits + (scale_shift(self.form) if self.form else 0))

    @property
    def built_accumulator_bits(self) -> int:
        """The key `accumulator_bits`, or its default."""
        return self.bits if self.is_float else self.accumulator_bits or 2 * self.bits + 16

    @property
    def tile_planes(self) -> Any:
        """The most output planes of one tile, whose biases and multipliers the store holds."""
        return maximum(32, 2 ** bits_for(self.output_banks))

    @property
    def channel_words(self) -> int:
        """Words that hold a plane's biases, shifts and multipliers."""
        if self.is_float:
            return 1
        widths = self.widths
        return int(ceil_div(widths.bias + 8 + 2 * widths.multiplier, self.bits))

    @property
    def input_address_bits(self) -> Any:
        return bits_for(self.input_depth) + 1

    @property
    def weight_address_bits(self) -> Any:
        return bits_for(self.weight_depth) + 1

    @property
    def accumulator_address_bits(self) -> Any:
        return bits_for(self.tr * self.tc)

    # Pipeline depths. The gateware is checked against them as it is built.

    @property
    def input_transform_cycles(self) -> int:
        if not (form := self.form):
            return 0
        return sum(map(input_filter(form).cycles, (1, form.side)))

    @property
    def output_transform_cycles(self) -> int:
        if not (form := self.form):
            return 0
        divisions = len(inverse_factors(form))
        return sum(map(output_filter(form).cycles, (1, form.side))) + divisions

    @property
    def compute_cycles(self) -> Number:
        """From an input's address to the write of its accumulator."""
        return self.input_transform_cycles + self.tn + self.output_transform_cycles + 7

    @property
    def product_cycles(self) -> int:
        """The store's multipliers take two cycles more where they span several DSP blocks."""
        return 5 if self.exact_requantizer else 3

    @property
    def table_cycles(self) -> int:
        return 3 if self.bits == 8 else 9

    @property
    def lane_cycles(self) -> int:
        """From an accumulator to the value that is stored."""
        rounding = 2 if self.exact_requantizer else 1
        cycles = 9 + self.product_cycles + rounding + 2 * self.exact_requantizer
        cycles += self.has("table") * self.table_cycles
        if self.has("residual"):
            cycles += 12 + self.product_cycles + rounding + 4 * self.has("residual_slope")
            cycles += self.has("residual_table") * self.table_cycles
        return cycles

    @property
    def write_fifo_words(self) -> int:
        """It has room for all that the store's pipeline holds."""
        return 64 if self.lane_cycles <= 48 else 128


def bits_for(count: Number) -> Any:
    """Return the bits that tell `count` things apart, and at least one."""
    if isinstance(count, np.ndarray):
        return np.maximum(1, np.ceil(np.log2(count)))
    return max(1, (int(count) - 1).bit_length())
