"""The size of the engines, their transforms and their FIFOs."""

import numpy as np

from dse.engines import logic
from dse.engines.memories import Buffer
from dse.engines.published.cai.hardware import WINDOWS, CaiHardware
from dse.engines.winograd.form import Form, Part
from dse.engines.winograd.transforms import Matrix, transform
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import ceil_div

# Assumed: memories are made of banks that fill one 36 Kb block, less its parity bits.
_BANK_DEPTH, _BANK_BITS, _BANK_KIB = 1024, 32, 4


def system_resources(design: CaiHardware, platform: Platform) -> Resources:
    bits = design.precision.bits
    # Assumed: the forms share one set of adders, as large as the largest of them needs.
    adders = max(
        design.lanes(window) * sum(_adders(design.form, part) for part in design.form.parts(window))
        for window in WINDOWS
    )
    kib = design.weight_kib + 2 * (design.input_kib + design.output_kib)
    parts = [
        logic.mac_array(platform, design.multipliers, design.precision),
        logic.logic(platform, adders * bits),
        logic.axi_master(platform, design.port_bits) * design.ports,
        Buffer("fifos", ceil_div(kib, _BANK_KIB), _BANK_DEPTH, _BANK_BITS).resources(platform.chip),
    ]
    return sum(parts, logic.control(platform))


def _adders(form: Form, part: Part) -> int:
    """Inputs, weights and outputs are all transformed on chip, a whole tile in each cycle."""
    down, across = (transform(form.tile, taps.length) for taps in part)
    return sum(
        _sums(left) * right.shape[1] + _sums(right) * left.shape[0]
        for left, right in zip(vars(down).values(), vars(across).values(), strict=True)
    )


def _sums(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix)) - len(matrix)
