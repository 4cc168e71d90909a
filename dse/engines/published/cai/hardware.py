"""The keys of a design with separate Winograd and pointwise engines."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from dse.engines.design import Design
from dse.engines.tiled.hardware import Size
from dse.engines.winograd.form import Form
from dse.graph import Layer, Op, Precision, Window

Kibibytes = Annotated[int, Field(ge=1, le=2**20)]

# The convolutions that a Winograd engine has transforms for.
WINDOWS = tuple(Window((side, side), (stride, stride)) for side in (3, 5) for stride in (1, 2))


class CaiHardware(Design):
    """A Winograd engine takes whole tiles, of as many pairs of channels as its multipliers hold."""

    engine: str = "cai"
    tile: Literal[2, 4, 6] = 2
    winograd_engines: Size
    winograd_multipliers: Size
    # These also upsample, and do squeeze-and-excitation.
    pointwise_engines: Size
    pointwise_multipliers: Size
    weight_kib: Kibibytes
    # Of each of the two groups of FIFOs.
    input_kib: Kibibytes
    output_kib: Kibibytes
    ports: int = Field(ge=1, le=64)
    port_bits: Literal[32, 64, 128, 256, 512] = 64
    # Where the box predictors' convolutions run. The host always decodes their boxes.
    predictors: Literal["host", "fabric"] = "fabric"

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is not Precision.INT16:
            raise ValueError("this accelerator computes only in int16")
        return precision

    @property
    def form(self) -> Form:
        return Form(self.tile, 5)

    @property
    def pointwise_array(self) -> int:
        return self.pointwise_engines * self.pointwise_multipliers

    @property
    def multipliers(self) -> int:
        return self.winograd_engines * self.winograd_multipliers + self.pointwise_array

    def lanes(self, window: Window) -> int:
        """Return the tiles that all the Winograd engines take in one cycle."""
        return self.winograd_engines * (self.winograd_multipliers // self.form.multiplies(window))

    def is_winograd(self, layer: Layer) -> bool:
        window = Window(layer.window.kernel, layer.window.stride, layer.window.dilation)
        return layer.op is Op.CONV and window in WINDOWS and self.lanes(window) > 0
