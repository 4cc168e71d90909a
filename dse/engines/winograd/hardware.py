"""The keys of a Winograd design, and the quantities that follow from them."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from dse.engines.design import LayerMapping
from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.winograd.error import MAX_ERROR, WEIGHT_BITS, transformed_fullness
from dse.engines.winograd.form import Form
from dse.graph import Precision
from dse.schedule import Condition, Number, where


class WinogradHardware(TiledHardware):
    """The array takes one position of one transformed tile a cycle, or works directly."""

    engine: str = "winograd"
    # The m and r of F(m x m, r x r). Larger kernels and strides are split into parts that fit.
    tile: Literal[2, 4, 6] = 2
    kernel: Literal[2, 3, 5] = 3
    # The share of the array's columns with wide multipliers and output transforms.
    winograd_share: float = Field(default=1, gt=0, le=1)
    # A search takes no form whose measured error is larger.
    max_error: float = Field(default=MAX_ERROR, ge=0)

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is Precision.FP32:
            raise ValueError("the Winograd engine computes in fixed point. Use int16 or int8")
        return precision

    @property
    def form(self) -> Form:
        return Form(self.tile, self.kernel)

    @property
    def winograd_banks(self) -> Number:
        """Of each port's output banks."""
        banks = np.ceil(self.winograd_share * super().banks_at_work({}))
        return banks if np.ndim(banks) else int(banks)

    @property
    def winograd_columns(self) -> Number:
        return self.winograd_banks * self.output_ports * self.lanes

    @property
    def operand_bits(self) -> int:
        """Of a transformed input, which has gained a bit by losing its zero point."""
        return self.precision.bits + 1 + self.form.input_growth_bits

    @property
    def words_per_weight(self) -> int:
        return WEIGHT_BITS // self.precision.bits

    def transformed_fullness(self, job: Job, kernels: NDArray[np.float64]) -> Number:
        return transformed_fullness(self.form, kernels, job.window) if helps(self.form, job) else 0

    def banks_at_work(self, mapping: LayerMapping) -> Number:
        return where(is_winograd(mapping), self.winograd_banks, super().banks_at_work(mapping))


def is_winograd(mapping: LayerMapping) -> Condition:
    return mapping.get("winograd", 0) > 0


def helps(form: Form, job: Job) -> bool:
    """Return whether the form can do this job, and with fewer multiplications."""
    is_plain = not (job.spreads or job.is_global) and job.window.dilation == (1, 1)
    return job.mode is not Mode.MAX and is_plain and form.saving(job.window) > 1
