"""The HLS kernel's two engines. They run the RTL core's program."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from dse.engines.core.engine import TiledCore, WinogradCore
from dse.engines.core.hardware import MOST_OUTPUT_BANKS, MOST_WEIGHT_PORTS
from dse.engines.core.tiling import Tiling
from dse.engines.design import Design, Space, is_rtl
from dse.engines.hls.schedule import MASTER, KernelSteps
from dse.engines.hls.size import kernel_resources
from dse.engines.tiled.hardware import Size
from dse.engines.winograd.form import Form, shared_form
from dse.files.errors import suggest
from dse.graph import Graph, Precision
from dse.hardware import Chip, Platform
from dse.hardware.resources import Resources
from dse.schedule import Condition, Node, Number

# Designs of format 1 list these by default. Their layers now take a pass of the array each.
_RETIRED_PASSES = ("shared_pooling", "gate")
_RTL_KEYS = ("map_depth", "map_in_uram", "max_recompute", "keeps_weights")
_ADDRESS_FIELD_BITS = 16
_SMALL_CHIP_LUT, _NARROW_WORD_BITS = 30_000, 16
# A search offers this many arrays if the chip has these LUTs for each, with its masters and store.
_ARRAYS, _LUT_PER_ARRAY = (2, 4), 25_000


class TiledDesign(TiledCore):
    """The kernel with direct convolution alone."""

    keeps_headroom: ClassVar[bool] = True

    flow: Literal["hls"] = "hls"  # type: ignore[assignment]
    input_depth: int = Field(default=2048, ge=1, le=2**24)
    weight_depth: Size = 64
    # Two columns share each DSP block, on any design whose operands allow it.
    paired: bool = True
    ping_pong: Literal["all", "inputs", "none"] = Field(default="all", exclude=True)  # type: ignore[assignment]
    ports: int = Field(default=2, ge=1, le=64)

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        return precision

    @field_validator("passes")
    @classmethod
    def _check_passes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names, known = tuple(name.lower() for name in names), cls.model_fields["passes"].default
        if unknown := set(names) - {*known, *_RETIRED_PASSES}:
            raise ValueError(suggest(min(unknown), known).removesuffix("."))
        return names

    @model_validator(mode="after")
    def _check_banks(self) -> Self:
        """A design that no program can address is still predicted."""
        return self

    @model_validator(mode="after")
    def _check_arrays(self) -> Self:
        for key in _RTL_KEYS:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"only the RTL core has {key}. Take it out, or set flow = rtl")
        if self.tp > 1 and self.is_float:
            raise ValueError("in fp32 the kernel has one array. Set tp = 1, or use int16 or int8")
        return self

    @model_validator(mode="after")
    def _pair_if_possible(self) -> Self:
        object.__setattr__(self, "paired", self.paired and self.may_pair)
        return self

    @model_serializer(mode="wrap")
    def _without_rtl_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key not in _RTL_KEYS}

    @cached_property
    def master_ports(self) -> dict[str, int]:
        """Each unit has a master of its own."""
        inputs, outputs, weights = self.first_ports
        return {
            **{array_name("input", n): inputs + n for n in range(self.tp)},
            **{array_name("output", n): outputs + n for n in range(self.tp)},
            **{f"weights{n}": weights + n for n in range(self.weight_ports)},
        }

    @property
    def may_pair(self) -> Condition:
        """Two columns' weights must fit one operand, and the twin pairs rows."""
        is_narrow = self.precision is Precision.INT8 and not self.form
        return (self.tn % 2 == 0) & (self.tm % 2 == 0) & is_narrow

    @cached_property
    def chain_cycles(self) -> Any:
        return self.tn + 2

    @classmethod
    def class_for(cls, table: dict[str, Any]) -> type[Design]:
        """A `datapath` table describes someone else's hardware, not the kernel that dse emits."""
        if "datapath" in table:
            from dse.engines.published.tiled.engine import PublishedDesign

            return PublishedDesign
        return TiledCore if is_rtl(table) else cls

    @property
    def summary(self) -> str:
        return super().summary.removeprefix("RTL ")

    @property
    def has_program(self) -> bool:
        """Whether a step's fields are wide enough for these buffers."""
        bits = max(self.input_address_bits, self.weight_address_bits, self.accumulator_address_bits)
        return bool(bits <= _ADDRESS_FIELD_BITS and self.output_banks <= MOST_OUTPUT_BANKS)

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        phrases = [
            f"{key} = {getattr(self, key)} is built as {built}"
            for key, built in self.as_built.items()
            if getattr(self, key) != built
        ]
        unbuilt = [f"The kernel has no such choice: {', and '.join(phrases)}."] * bool(phrases)
        return unbuilt + super().notes(graph, platform)

    @property
    def as_built(self) -> dict[str, object]:
        """The values that the kernel takes for these keys, whatever a design gives."""
        ports = min(self.built_ports, 2 * self.tp + MOST_WEIGHT_PORTS)
        loaders = self.weight_loaders and min(self.weight_loaders, ports)
        return {"ping_pong": "all", "ports": ports, "weight_loaders": loaders}

    def prepare(self, graph: Graph) -> Graph:
        passes = tuple(name for name in self.passes if name not in _RETIRED_PASSES)
        return TiledCore.prepare(self.replace(passes=passes), graph)

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        """The kernel is emitted for one model, so a design always grows to what that needs."""
        return self._grown_for(graph)

    def steps(self, cut: Tiling, platform: Platform) -> KernelSteps:
        return KernelSteps(cut, self.timing(platform))

    def weight_load(self, words: Number) -> Node:
        ports, port = self.weight_ports, self.first_ports.weights
        return MASTER.transfer("weights", "read", words, self.word_bytes, 1, ports, port=port)

    def least_resources(self, graph: Graph, platform: Platform) -> Resources:
        """A block holds at most two multipliers."""
        return Resources(dsp=self.multipliers // 2)

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return kernel_resources(self, platform)

    @classmethod
    def highest_clock_mhz(cls, chip: Chip) -> float:
        """The tool pipelines for the clock that it is given."""
        return math.inf

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        """The adapters take so much of a small chip that a store of two lanes may not fit."""
        spaces = super().spaces(graph, platform, pinned)
        widths = [bits for space in spaces for bits in space.structure["port_bits"]]
        is_small = platform.chip.lut < _SMALL_CHIP_LUT and "port_bits" not in pinned
        if is_small and min(widths, default=0) > _NARROW_WORD_BITS >= pinned["precision"].bits:
            spaces += super().spaces(graph, platform, pinned | {"port_bits": _NARROW_WORD_BITS})
        if cls.model_construct(tn=2, tm=2, clock_mhz=1, precision=pinned["precision"]).may_pair:
            spaces = [replace(x, hardware=x.hardware | {"paired": [0, 1]}) for x in spaces]
        return spaces + _with_arrays(spaces, platform, pinned)


class WinogradDesign(TiledDesign, WinogradCore):
    """The kernel on which a 3 x 3 convolution runs by Winograd or directly, as is faster."""

    engine: str = "winograd"
    tile: Literal[2, 4, 6] = 2  # type: ignore[assignment]
    kernel: Literal[2, 3, 5] = 3  # type: ignore[assignment]
    winograd_share: float = Field(default=1, gt=0, le=1)

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is Precision.FP32:
            raise ValueError("the Winograd engine computes in fixed point. Use int16 or int8")
        return precision

    @classmethod
    def class_for(cls, table: dict[str, Any]) -> type[Design]:
        return WinogradCore if is_rtl(table) else cls

    @cached_property
    def form(self) -> Form:
        return shared_form(min(self.tile, 4), 3)

    @property
    def as_built(self) -> dict[str, object]:
        form = self.form
        return super().as_built | {"tile": form.tile, "kernel": form.kernel, "winograd_share": 1}


def array_name(name: str, array: int) -> str:
    """The first array's masters and pointers have no number."""
    return f"{name}{array or ''}"


def _with_arrays(spaces: list[Space], platform: Platform, pinned: dict[str, Any]) -> list[Space]:
    """Several arrays are for moving more words, so they take the widest word and every port."""
    if "tp" in pinned or pinned["precision"] is Precision.FP32 or not spaces:
        return []
    ports = pinned.get("ports", len(platform.memory.ports))
    return [
        replace(
            spaces[0],
            structure=spaces[0].structure
            | {
                "tp": [arrays],
                "ports": [min(ports, 2 * arrays + MOST_WEIGHT_PORTS)],
                "weight_loaders": [2],
            },
        )
        for arrays in _ARRAYS
        if arrays <= min(ports, platform.chip.lut / _LUT_PER_ARRAY)
    ]
