"""The core's size and clock.

DSP blocks and memories are counted. Logic is counted bit by bit for each part of the gateware, and
each part's count has a factor that experiments/core/measure.py fits to Yosys.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from dse.engines.core.filters import AxisTransform, input_filter, inverse_factors, output_filter
from dse.engines.core.hardware import DEEPEST_LUT_RAM, RESIDUAL_FIFO_WORDS, CoreHardware
from dse.engines.core.memories import BLOCK_BITS, limbs
from dse.engines.core.tokens import token_units
from dse.engines.memories import ram_blocks, uram_blocks
from dse.files.bundled import data_folder
from dse.files.settings import Settings, read_toml, validate
from dse.graph.graph import remembered
from dse.hardware import Chip
from dse.hardware.resources import Resources
from dse.schedule import Number, anywhere, ceil_div, floor_div, maximum, minimum, total, where

# The cells on which a size was measured. AMD and Intel parts all take the 7-series' logic.
Fabric: TypeAlias = Literal["xc7", "ecp5"]
Parts: TypeAlias = dict[str, Number]

# Vivado placed 6,369 LUTs and 8,864 flip-flops around a core with five masters
# (github.com/ucaszyzy/project). Growth with the width beyond 64 bits is assumed.
_INTERCONNECT = Resources(lut=1274, ff=1773)
# In that design a routed path took 1.82 times Yosys's logic delay, on a 7-series part of grade -1.
_ROUTED_PER_LOGIC = 1.82
# What AMD's report_failfast budgets for a LUT, by speed grade, and the most that dse offers.
_LUT_NS = {"dsp48e1": (0.575, 0.5, 0.425), "dsp48e2": (0.35, 0.3, 0.3)}
_MOST_MHZ = {"dsp48e1": 200, "dsp48e2": 300}


class LogicFactors(Settings):
    """What a counted bit of each part costs, and the worst errors on designs left out."""

    lut: dict[str, float]
    ff: dict[str, float]
    worst: dict[str, float]


class Measured(Settings):
    xc7: LogicFactors
    ecp5: LogicFactors
    # The longest path of any measured design, and a clock that every routed one exceeded.
    logic_ns: float
    ecp5_clock_mhz: float
    # Of a whole network, with a board's memory.
    worst_cycles: float

    def fit(self, fabric: Fabric) -> LogicFactors:
        return self.ecp5 if fabric == "ecp5" else self.xc7


class Ram(NamedTuple):
    copies: Number
    depth: Number
    bits: Number
    in_uram: bool = False


def measured_path() -> Path:
    return data_folder("experiments") / "core" / "model.toml"


@cache
def measured() -> Measured:
    return validate(Measured, read_toml(measured_path()), measured_path())


def fabric_of(chip: Chip) -> Fabric:
    return "ecp5" if chip.vendor == "lattice" else "xc7"


def supported_clock_mhz(chip: Chip, logic_ns: float | None = None) -> float:
    """Return the clock that a logic delay on 7-series cells supports; by default the core's."""
    if chip.vendor == "lattice":
        is_as_routed = re.match(r"LFE5UM5G-\d+F-8", chip.part, re.IGNORECASE)
        return measured().ecp5_clock_mhz if is_as_routed else chip.proven_clock_mhz
    if chip.dsp_type not in _LUT_NS:
        return chip.proven_clock_mhz
    # A low-voltage part, or one of unknown grade, is taken as the slowest.
    grade = re.search(r"-([123])(?!\d|L)", chip.part, re.IGNORECASE)
    lut_ns = _LUT_NS[chip.dsp_type][int(grade[1]) - 1 if grade else 0]
    period_ns = (
        _ROUTED_PER_LOGIC * (logic_ns or measured().logic_ns) * lut_ns / _LUT_NS["dsp48e1"][0]
    )
    return min(_MOST_MHZ[chip.dsp_type], int(1000 / period_ns))


def core_resources(design: CoreHardware, chip: Chip) -> Resources:
    if chip.vendor != "intel":
        return fabric_resources(design, fabric_of(chip))
    logic = fabric_resources(design, "xc7")
    # A block has two multipliers of 18 x 19 bits or one of 27 x 27 (Intel's device overviews).
    dsp = total(n * (0.5 if max(bits) <= 19 else 1) for n, *bits in _multipliers(design))
    blocks = total(
        where(depth > DEEPEST_LUT_RAM, count * ram_blocks(depth, bits, chip), 0)
        for count, depth, bits in _rams(design)
    )
    return replace(logic, dsp=dsp, ram_blocks=blocks)


def fabric_resources(
    design: CoreHardware, fabric: Fabric, fit: LogicFactors | None = None
) -> Resources:
    fit = fit or measured().fit(fabric)
    # An ECP5's multiplier is 18 x 18, and Yosys leaves a single bit beyond that to logic.
    dsp = total(
        count * (ceil_div(first - 1, 18) * ceil_div(second - 1, 18) if fabric == "ecp5" else 1)
        for count, first, second in _multipliers(design)
    )
    lut, ff = _priced(lut_parts(design, fabric), fit.lut), _priced(ff_parts(design, fabric), fit.ff)
    return replace(_blocks(_memories(design), fabric), dsp=dsp, lut=lut, ff=ff)


def _blocks(memories: list[Ram], fabric: Fabric) -> Resources:
    halves = total(x.copies * _half_blocks(x.depth, x.bits) for x in memories if not x.in_uram)
    uram = total(x.copies * uram_blocks(x.depth, x.bits) for x in memories if x.in_uram)
    return Resources(ram_blocks=halves if fabric == "ecp5" else halves / 2, uram=uram)


def least_core_resources(design: CoreHardware, chip: Chip) -> Resources:
    """Return the multipliers, the logic and the map memory, which the buffers only add to."""
    fabric = fabric_of(chip)
    parts = lut_parts(design, fabric, with_memories=False)
    dsp = total(count for count, *_ in _multipliers(design)) / (1 + (chip.vendor == "intel"))
    logic = Resources(dsp=dsp, lut=_priced(parts, measured().fit(fabric).lut))
    return logic + _blocks([_map_memory(design)], fabric) if chip.vendor != "intel" else logic


def unshared_luts(design: CoreHardware, chip: Chip) -> Resources:
    """Return the LUTs of a paired array's adders that Yosys's count of logic cells leaves out.

    It lets a LUT of two inputs share a cell with another, but each bit of an adder needs its own.
    """
    fabric = fabric_of(chip)
    share = max(0, 1 - measured().fit(fabric).lut["pairs"])
    return Resources(lut=share * design.tp * _pair_luts(design))


def _pair_luts(design: CoreHardware) -> Number:
    bits = design.tn / 2 * _paired_bits(design) + design.chain_bits
    luts: Number = design.paired * design.tm * bits
    return luts


def interconnect(design: CoreHardware) -> Resources:
    return _INTERCONNECT * (len(design.masters) * max(1, design.word_bits / 64))


def lut_parts(design: CoreHardware, fabric: Fabric, with_memories: bool = True) -> Parts:
    bits, lanes, widths, arrays = design.bits, design.lanes, design.widths, design.tp
    rams = _rams(design) if with_memories else []
    accumulated = design.built_accumulator_bits + widths.shifted
    each = {
        "movers": 600 + 4 * _address_bits(design),
        "rows": design.tn * (bits + 1),
        "columns": design.tm * (2.3 * design.built_accumulator_bits + 3 * bits),
        "requantizer": lanes * (4 * accumulated + 6 * widths.multiplier),
        "residual": design.has("residual") * (300 + lanes * (15 * widths.multiplier + 8 * bits))
        + design.has("residual_product") * lanes * (widths.multiplier + bits),
        "tables": _tables(design) * lanes * (2 if bits == 8 else 6) * bits,
        "pairs": _pair_luts(design),
        "folding": _folding(design, design.fold_channels * bits + 16),
    }
    return {name: arrays * count for name, count in each.items()} | {
        "control": 600 + 16 * _address_bits(design),
        "loaders": design.weight_ports * (150 + lanes * design.weight_bits / 3)
        + design.tn * design.output_banks / 3,
        "arbiters": 45 * _sharing_readers(design),
        "maps": _map_bits(
            design, design.map_pages / 3 + design.map_banks / 2 + 1 + design.has("residual")
        ),
        "lut_ram": total(n * _lut_ram(depth, width, fabric) for n, depth, width in rams),
        "transforms": _transforms(design, "lut"),
        "delays": _delays(design, "lut", fabric),
        **token_units(design).lut,
    }


def ff_parts(design: CoreHardware, fabric: Fabric) -> Parts:
    bits, lanes, widths, arrays = design.bits, design.lanes, design.widths, design.tp
    accumulator = design.built_accumulator_bits
    held = total(n * where(d > DEEPEST_LUT_RAM, 0, width) for n, d, width in _rams(design))
    each = {
        "movers": 700 + 10 * _address_bits(design) + 3 * lanes * bits,
        "rows": design.tn * (2 * bits + 1),
        "columns": design.tm * (3 * accumulator + bits + design.column_bits),
        "requantizer": lanes * (4 * accumulator + 6 * widths.shifted + 6 * widths.multiplier),
        "residual": design.has("residual") * (500 + lanes * (20 * widths.multiplier + 11 * bits))
        + design.has("residual_product") * lanes * (widths.multiplier + 1),
        "tables": _tables(design) * lanes * (2 if bits == 8 else 8) * bits,
        "folding": _folding(design, design.fold_channels * bits + 6),
    }
    corrections = (arrays + 2) * design.chain_bits
    skewed = arrays * design.tn / 2 * design.operand_bits
    parts = {name: arrays * count for name, count in each.items()} | {
        "control": 1700 + 30 * _address_bits(design),
        "loaders": design.weight_ports * (170 + 2 * lanes * bits),
        "arbiters": 20 * _sharing_readers(design),
        "maps": _map_bits(design, design.map_pages + 5),
        "pairs": design.paired
        * (design.tm * (design.tn * design.weight_bits + corrections) + skewed),
        "lut_ram": held,
        "transforms": _transforms(design, "ff"),
        **token_units(design).ff,
    }
    if fabric == "ecp5":  # Yosys leaves its multipliers' registers and adders outside.
        link = design.operand_bits + 2 * design.weight_bits + design.chain_bits
        parts["array"] = design.multipliers * link
    return parts | {"delays": _delays(design, "ff", fabric)}


def _paired_bits(design: CoreHardware) -> int:
    return max(design.operand_bits, design.weight_bits) + 1


def _folding(design: CoreHardware, tap_bits: int) -> Number:
    return where(design.folded_taps > 1, 30 + design.folded_taps * tap_bits, 0)


def _map_bits(design: CoreHardware, words: float) -> float:
    """Each bank of the map memory has this many words of logic, and the addresses of two bursts."""
    return bool(design.map_depth) * design.map_banks * (words * design.word_bits + 120)


def _sharing_readers(design: CoreHardware) -> int:
    """Return how many units read through an arbiter."""
    on_chip = 2 * design.tp * (design.has("residual") and design.map_depth > 0)
    return on_chip + sum(count for count in design.readers.values() if count > 1)


def _priced(parts: Parts, factors: Mapping[str, float]) -> Number:
    return total(count * factors[name] for name, count in parts.items())


def _address_bits(design: CoreHardware) -> Number:
    bits: Number = (
        design.input_address_bits + design.weight_address_bits + design.accumulator_address_bits
    )
    return bits


def _tables(design: CoreHardware) -> int:
    return design.has("table") + design.has("residual_table")


def _map_memory(design: CoreHardware) -> Ram:
    pages = design.map_banks * design.map_pages
    return Ram(pages, 2**design.page_address_bits, design.word_bits, design.map_in_uram)


@remembered
def _memories(design: CoreHardware) -> list[Ram]:
    arrays, lanes, widths = design.tp, design.tp * design.lanes, design.widths
    weights, in_uram = 2**design.weight_address_bits, design.input_in_uram
    accumulators = 2 ** (design.accumulator_address_bits + 1)
    memories = [
        Ram(arrays * design.input_banks, 2**design.input_address_bits, design.word_bits, in_uram),
        Ram(design.tn * design.output_banks, weights, design.lanes * design.weight_bits),
        Ram(design.paired, weights, design.tm * design.chain_bits, in_uram),
        Ram(arrays, accumulators, design.tm * design.built_accumulator_bits),
        Ram(lanes, 2 * design.tile_planes, widths.bias + 8 + 2 * widths.multiplier),
        Ram(lanes * _tables(design), *((256, 8) if design.bits == 8 else (512, 32))),
        Ram(arrays, design.write_fifo_words, design.word_bits),
        Ram(arrays * design.has("residual"), RESIDUAL_FIFO_WORDS, design.word_bits),
        _map_memory(design),
        *(Ram(*each) for each in token_units(design).memories),
    ]
    return [each for each in memories if anywhere(each.copies)]


def _rams(design: CoreHardware) -> list[tuple[Number, Number, Number]]:
    """Those made of RAM blocks or of LUTs."""
    return [x[:3] for x in _memories(design) if not x.in_uram]


def _half_blocks(depth: Number, bits: Number) -> Number:
    """Return the 18 Kb blocks of a memory that `block_widths` cuts up."""
    width: Number = 1
    for block_depth, block_bits in reversed(BLOCK_BITS.items()):
        width = where(depth <= block_depth, block_bits, width)
    whole = floor_div(bits, width)
    rest = bits - whole * width
    halves = 2 * whole + where(rest > floor_div(width, 2), 2, minimum(rest, 1))
    return where(depth > DEEPEST_LUT_RAM, halves, 0)


def _lut_ram(depth: Number, bits: Number, fabric: Fabric) -> Number:
    """Four LUTs hold 32 x 6 or 64 x 3 bits on AMD parts; six hold 16 x 4 on an ECP5."""
    if fabric == "ecp5":
        luts = ceil_div(depth, 16) * 6 * ceil_div(bits, 4) + bits * (depth // 16 * 0.75)
    else:
        deep = depth / 64 * 4 * ceil_div(bits, 3) + bits * (depth // 128)
        luts = where(depth <= 32, 4 * ceil_div(bits, 6), deep)
    return where(depth > DEEPEST_LUT_RAM, 0, luts)


def _multipliers(design: CoreHardware) -> Iterator[tuple[Number, int, int]]:
    """Yield how many multipliers there are of each pair of signed widths."""
    widths, lanes = design.widths, design.tp * design.lanes
    # A paired array has one more column, for its inputs' correction.
    links = where(design.paired > 0, design.tn // 2 * (design.tm + 1), design.tn * design.tm)
    yield design.tp * links, design.operand_bits, design.weight_bits
    scaled = [widths.shifted, *(widths.addend, design.bits) * design.has("residual")]
    for bits in scaled:
        starts = limbs(bits, widths.multiplier)
        for start, end in zip(starts, [*(each + 1 for each in starts[1:]), bits], strict=True):
            yield lanes, end - start, widths.multiplier + 1
    yield lanes * design.has("residual_slope"), 24, 18
    yield lanes * _tables(design) * (design.bits > 8), 17, 8
    yield token_units(design).multipliers, design.norm_widths.gain + 1, design.norm_widths.centred


def _transforms(design: CoreHardware, kind: str) -> Number:
    """Each adder input has a multiplexer and a register, and each adder a register."""
    if not (form := design.form):
        return 0

    def per_bit(axis: AxisTransform) -> float:
        choices = sum(1 + (len(sources) > 4) for sources in axis.sources)
        return 2 * ((choices if kind == "lut" else axis.inputs) + axis.inputs - 1)

    outputs = per_bit(output_filter(form)) + len(inverse_factors(form))
    inputs = per_bit(input_filter(form)) * (design.operand_bits - form.input_growth_bits / 2)
    count: Number = design.tp * (design.tn * inputs + design.tm * outputs * design.chain_bits)
    return count


def _delays(design: CoreHardware, kind: str, fabric: Fabric) -> Any:
    """The skew of the rows, and the transforms' taps. On AMD parts a LUT delays by 3 to 32."""
    rows, bits, arrays = design.tn, design.operand_bits, design.tp
    together = 1 + design.paired
    links = rows / together
    short, long, spacing = links * design.weight_address_bits, 0.0, 1
    if form := design.form:
        taps: Number = rows * input_filter(form).taps * (bits - form.input_growth_bits / 2)
        taps = arrays * (taps + design.tm * output_filter(form).taps * design.chain_bits)
        short, long, spacing = short + taps, taps, form.side
    link_bits = arrays * together * bits
    if fabric == "ecp5":
        # Its chains of adders are logic too, and so is a product's nineteenth bit.
        chains = design.multipliers * (design.chain_bits + (bits == 19) * 2 * design.weight_bits)
        return (
            chains
            if kind == "lut"
            else short + long * spacing + links * (links - 1) / 2 * link_bits
        )
    if kind == "lut":
        return long + (maximum(0, links - 3) + maximum(0, links - 33)) * link_bits
    return short + minimum(links - 1, 2) * link_bits
