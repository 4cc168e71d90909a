"""The keys of an RTL design, and the widths and pipeline depths that follow from them."""

from collections import Counter
from functools import cached_property
from math import gcd
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from dse.engines.core.filters import input_filter, inverse_factors, output_filter, scale_shift
from dse.engines.tiled.activations import NormWidths
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.winograd.error import WEIGHT_BITS, transformed_fullness
from dse.engines.winograd.form import Form
from dse.graph import Precision, Window
from dse.graph.graph import remembered
from dse.hardware import Platform
from dse.schedule import Condition, Number, ceil_div, maximum, minimum, where
from dse.schedule.timing import Timing, among_copies

# The parts that are built only if a model needs them.
OptionalUnit: TypeAlias = Literal[
    "table",
    "residual",
    "residual_slope",
    "residual_table",
    "residual_product",
    "scale",
    "product",
    "norm",
    "softmax",
    "argmax",
]
# One unit does these, with only the parts that they need.
NORM_FUNCTIONS: tuple[OptionalUnit, ...] = ("norm", "softmax", "argmax")

# One step of the program, and what each array after the first adds to it.
STEP_BYTES, ARRAY_BYTES = 320, 24
# What the norm unit's descriptor adds to a step, and the operand loader's.
_NORM_BYTES, _OPERAND_BYTES = 32, 32
# The most pixels of a patch that goes through the norm unit.
NORM_PIXELS = 128
# The longest burst, which AXI3 ports take as it is. None crosses a multiple of its length.
BURST_WORDS = 16
# On one port, each way.
BURSTS_IN_FLIGHT = 32
MOST_OUTPUT_BANKS = 128
MOST_WEIGHT_PORTS = 4
MOST_ARRAYS = 8
MOST_PORTS = 2 * MOST_ARRAYS
MOST_CORES = 8
MOST_FOLDED_TAPS = 8
# The map memory is made of pages as deep as a URAM.
PAGE_WORDS, MOST_PAGES = 4096, 64
# The narrower side of a DSP block's multiplier.
_PAIRED_BITS = 18
DEEPEST_BUFFER = 2**14
RESIDUAL_FIFO_WORDS = 128
# A memory deeper than this is made of RAM blocks, and any other of LUTs.
DEEPEST_LUT_RAM = 128
# What Winograd's transforms take. A depthwise layer's kernel may be a sum of such parts.
PART_TAPS = 3
PART_WINDOW = Window((PART_TAPS, PART_TAPS))


class FirstPorts(NamedTuple):
    """Steps, constants and residuals come in through the output's ports."""

    input: int
    output: int
    weights: int


class CoreHardware(TiledHardware):
    """Every buffer is doubled, and the depths are those of one half."""

    structure_keys: ClassVar[tuple[str, ...]] = (
        *("ports", "tp", "weight_loaders", "map_depth", "max_recompute", "batch", "cores"),
        *("port_bits", "tile", "fold_channels", "keeps_weights", "exact_requantizer"),
        *("max_candidates", "accumulator_bits"),
    )

    staging_keys: ClassVar[tuple[str, ...]] = (
        *("map_depth", "map_in_uram", "input_in_uram", "max_recompute"),
    )

    core_counts: ClassVar[tuple[int, ...]] = (1, 2, 3, 4)

    flow: Literal["rtl"] = "rtl"
    input_depth: int = Field(default=1024, ge=1, le=DEEPEST_BUFFER)
    weight_depth: int = Field(default=256, ge=1, le=DEEPEST_BUFFER)
    # Arrays of tn x tm. They share their weights, and each works on pixels of its own.
    tp: int = Field(default=1, ge=1, le=MOST_ARRAYS)
    # Two products share each multiplier.
    paired: bool = False
    # A layer with no more input channels than this has several taps side by side in the rows.
    fold_channels: int = Field(default=0, ge=0, le=64)
    # Words in each bank of the memory that keeps maps on chip.
    map_depth: int = Field(default=0, ge=0, le=PAGE_WORDS * MOST_PAGES)
    map_in_uram: bool = False
    # The share of their work that layers may repeat to run in bands. With 0, none are fused.
    max_recompute: float = Field(default=0, ge=0, le=4)
    # Every weight is loaded once, before the first frame.
    keeps_weights: bool = False
    # Frames that go through each layer together.
    batch: int = Field(default=1, ge=1, le=64)
    # Copies of the whole core. Each takes the board's next `ports` ports, and then the first again.
    cores: int = Field(default=1, ge=1, le=MOST_CORES)
    # Older files have this key. It is read, but not written.
    ping_pong: Literal["all"] = Field(default="all", exclude=True)
    # Each array reads inputs and writes outputs, and up to four loaders read weights. With too
    # few ports to have one each, they share.
    ports: int = Field(default=3, ge=1, le=MOST_PORTS)
    weight_loaders: int | None = Field(default=None, ge=1, le=MOST_WEIGHT_PORTS)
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

    @model_validator(mode="after")
    def _check_arrays(self) -> Self:
        if self.ports < max(self.tp, self.weight_loaders or 1):
            raise ValueError("each array and each weight loader needs a port. Raise ports")
        if self.fold_channels > self.lanes:
            raise ValueError(f"fold_channels is over a word's {self.lanes} channels. Lower it")
        if self.paired and not self.may_pair:
            raise ValueError(
                "paired needs an even tn, and operands that leave a multiplier room for their sum. "
                "Those of Winograd in int16 do not"
            )
        return self

    @property
    def buffer_depths(self) -> dict[str, Number]:
        """Of one half of each buffer, by its keys."""
        depths = {key: getattr(self, key) for key in ("input_depth", "weight_depth")}
        return depths | {"tr x tc": self.tr * self.tc}

    @property
    def may_pair(self) -> Condition:
        return (self.tn % 2 == 0) & (max(self.operand_bits, self.weight_bits) < _PAIRED_BITS)

    @property
    def multipliers(self) -> Number:
        return self.tp * self.tn * self.tm

    @property
    def shares_planes(self) -> bool:
        """A global pool has no patches, so its arrays take other planes, if not other frames."""
        return self.tp > 1

    @property
    def copies(self) -> int:
        return self.cores

    @cached_property
    def one_copy(self) -> Self:
        return self.replace(cores=1)

    def timing(self, platform: Platform) -> Timing:
        """With every core at work, which is what the tiles are chosen for."""
        timing = super().timing(platform)
        return among_copies(timing, self.cores, self.built_ports) if self.cores > 1 else timing

    @cached_property
    def folded_taps(self) -> Any:
        if not self.fold_channels:
            return 1
        return minimum(MOST_FOLDED_TAPS, self.tn // self.fold_channels)

    def may_fold(self, job: Job) -> bool:
        return 0 < job.foldable_channels <= self.fold_channels

    @property
    def form(self) -> Form | None:
        """Of the Winograd transforms, if the core has them."""
        return None

    def may_transform(self, job: Job) -> bool:
        return bool(self.form and kernel_parts(job))

    def transformed_fullness(self, job: Job, kernels: NDArray[np.float64]) -> Number:
        if self.form and self.may_transform(job):
            parts = split_kernels(kernels).reshape(len(kernels), -1, *PART_WINDOW.kernel)
            return transformed_fullness(self.form, parts, PART_WINDOW)
        return 0

    def has(self, unit: OptionalUnit) -> bool:
        return unit in (self.units or ())

    @cached_property
    def has_norm_unit(self) -> bool:
        return any(map(self.has, NORM_FUNCTIONS))

    # Ports.

    @cached_property
    def built_ports(self) -> int:
        """Each array has one, even in a kernel whose design gives fewer."""
        return max(self.ports, self.tp)

    @cached_property
    def weight_ports(self) -> int:
        """Each loads the weights of an equal share of the array's rows."""
        most = self.weight_loaders or min(max(1, self.ports - 2 * self.tp), MOST_WEIGHT_PORTS)
        most = min(most, self.built_ports)
        if isinstance(self.tn, np.ndarray):
            return most
        return max(ports for ports in range(1, most + 1) if self.tn % ports == 0)

    @cached_property
    def first_ports(self) -> FirstPorts:
        """Each kind of unit takes the next ports, or starts again at 0 if too few are left."""
        output = self.tp * (2 * self.tp <= self.built_ports)
        weights = output + self.tp
        return FirstPorts(0, output, weights * (weights + self.weight_ports <= self.built_ports))

    @cached_property
    def master_ports(self) -> dict[str, int]:
        """The port that each AXI master takes."""
        _, output, weights = self.first_ports
        return {f"port{n}": n for n in range(max(output + self.tp, weights + self.weight_ports))}

    @property
    def masters(self) -> list[str]:
        return list(self.master_ports)

    @cached_property
    def readers(self) -> Counter[int]:
        """How many units read through each master."""
        inputs, output, weights = self.first_ports
        residuals = range(output, output + self.tp * self.has("residual"))
        loaders = *range(inputs, inputs + self.tp), *range(weights, weights + self.weight_ports)
        return Counter([output, *residuals, *loaders, *[weights] * self.has("product")])

    @property
    def writing_masters(self) -> list[str]:
        return self.masters[self.first_ports.output :][: self.tp]

    @property
    def word_bits(self) -> int:
        return 8 * self.word_bytes

    @property
    def step_bytes(self) -> int:
        units = _NORM_BYTES * self.has_norm_unit + _OPERAND_BYTES * self.has("product")
        return STEP_BYTES + ARRAY_BYTES * (self.tp - 1) + units

    @cached_property
    def step_words(self) -> int:
        return ceil_div(self.step_bytes, self.word_bytes)

    # The map memory.

    @cached_property
    def map_banks(self) -> int:
        """Neighbouring words lie in different banks, of which each array has one at a time."""
        return 1 << (self.tp - 1).bit_length()

    @property
    def map_pages(self) -> int:
        return ceil_div(self.map_depth, PAGE_WORDS)

    @property
    def page_address_bits(self) -> int:
        return int(bits_for(min(self.map_depth, PAGE_WORDS)))

    @property
    def frame_map_words(self) -> int:
        """Each frame of a batch has an equal share."""
        return self.map_banks * self.map_depth // self.batch

    @property
    def map_bytes(self) -> int:
        return self.map_banks * self.map_depth * self.word_bytes

    # Widths.

    @cached_property
    def bits(self) -> int:
        return self.precision.bits

    @cached_property
    def norm_widths(self) -> NormWidths:
        return NormWidths(self.bits)

    @cached_property
    def operand_bits(self) -> int:
        """Of an input without its zero point, once it is transformed."""
        return self.bits + 1 + (self.form.input_growth_bits if self.form else 0)

    @cached_property
    def weight_bits(self) -> int:
        """A vector that scales gains a bit as it loses its zero point."""
        if self.is_float:
            return self.bits
        growth = bits_for(self.form.weight_gain) if self.form else 0
        return int(max(min(self.bits + growth, WEIGHT_BITS), self.bits + self.has("scale")))

    @cached_property
    def transformed_words(self) -> int:
        """Words of memory for one word's worth of transformed weights."""
        return max(1, WEIGHT_BITS // self.bits)

    @cached_property
    def column_bits(self) -> Any:
        """Of what one column makes of one slice: a tap's sum, or under Winograd a kernel's."""
        return 2 * self.bits + bits_for(self.tn * (9 if self.form else 1)) + self.has("scale")

    @cached_property
    def chain_bits(self) -> Any:
        """Of a column's sum of products. The output transform needs only its low bits."""
        whole = self.operand_bits + self.weight_bits + bits_for(self.tn)
        return minimum(whole, self.column_bits + (scale_shift(self.form) if self.form else 0))

    @property
    def built_accumulator_bits(self) -> int:
        """The key `accumulator_bits`, or its default."""
        return self.bits if self.is_float else self.accumulator_bits or 2 * self.bits + 16

    @cached_property
    def tile_planes(self) -> Any:
        """The most output planes of one tile, whose biases and multipliers the store holds."""
        return maximum(32, 2 ** bits_for(self.output_banks))

    @cached_property
    def channel_words(self) -> int:
        """Words that hold a plane's biases, shifts and multipliers."""
        if self.is_float:
            return 1
        widths = self.widths
        return int(ceil_div(widths.bias + 8 + 2 * widths.multiplier, self.bits))

    @cached_property
    def input_address_bits(self) -> Any:
        return bits_for(self.input_depth) + 1

    @cached_property
    def weight_address_bits(self) -> Any:
        return bits_for(self.weight_depth) + 1

    @cached_property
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

    @cached_property
    def chain_cycles(self) -> Any:
        """From the first row's operand to a column's sum of products."""
        return where(self.paired > 0, self.tn // 2 + 4, self.tn + 2)

    @cached_property
    def compute_cycles(self) -> Number:
        """From an input's address to the write of its accumulator."""
        transforms = self.input_transform_cycles + self.output_transform_cycles
        cycles: Number = transforms + self.chain_cycles + 5
        return cycles

    @property
    def product_cycles(self) -> int:
        """The store's multipliers take two cycles more where they span several DSP blocks."""
        return 5 if self.exact_requantizer else 3

    @property
    def table_cycles(self) -> int:
        return 3 if self.bits == 8 else 9

    @cached_property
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


@remembered
def kernel_parts(job: Job) -> tuple[int, int] | None:
    """Return how many parts lie down and across a job's kernel, if Winograd can take it."""
    window = job.window
    is_plain = not (job.spreads or job.is_global or job.mode is Mode.MAX)
    if not (is_plain and window.stride == window.dilation == (1, 1)):
        return None
    # Other layers need the loop over a step's parts for their input channels.
    is_split = job.is_depthwise_convolution and window.kernel in ((5, 5), (7, 7))
    if not (is_split or window.kernel == PART_WINDOW.kernel):
        return None
    return ceil_div(window.kernel[0], PART_TAPS), ceil_div(window.kernel[1], PART_TAPS)


def split_kernels(kernels: NDArray[Any]) -> NDArray[Any]:
    """Turn the last two axes into parts down, parts across, and a part's rows and columns."""
    *outer, rows, columns = kernels.shape
    if (rows, columns) != PART_WINDOW.kernel:
        zeros = [(0, -size % PART_TAPS) for size in (rows, columns)]
        kernels = np.pad(kernels, [(0, 0)] * len(outer) + zeros)
    split = kernels.reshape(*outer, -1, PART_TAPS, ceil_div(columns, PART_TAPS), PART_TAPS)
    return split.swapaxes(-3, -2)


def bits_for(count: Number) -> Any:
    """Return the bits that tell `count` things apart, and at least one."""
    if isinstance(count, np.ndarray):
        return np.maximum(1, np.ceil(np.log2(count)))
    return max(1, (int(count) - 1).bit_length())
