"""The streaming designs that a search may offer."""

from dataclasses import replace

from dse.engines.design import Space
from dse.engines.stream.hardware import Kernel
from dse.engines.stream.schedule import dataflow

_PIXELS_PER_CLOCK = (1, 2, 4, 8, 16, 32, 64)
_COMPUTE_UNITS = (1, 2, 3, 4)
_STRIPS = (1, 2, 4, 8, 16, 32, 64)
# The widest AXI port that HLS builds.
_MAX_WORD_BYTES = 128


def stream_spaces(kernel: Kernel) -> list[Space]:
    """`kernel` has the pinned keys. Widths at which pinned FIFOs are too shallow are left out."""
    design, stages, platform = kernel.design, kernel.filter, kernel.platform
    pixel_bytes = max(stage.pixel_bytes for stage in stages.inputs + stages.outputs)
    most = min(_MAX_WORD_BYTES // pixel_bytes, stages.grid.width)
    widths = [lanes for lanes in _PIXELS_PER_CLOCK if lanes <= most]
    if "pixels_per_clock" in design.model_fields_set:
        widths = [design.pixels_per_clock]
    # If none is deep enough, the widest stays, so that its deadlock says what it needs.
    safe = [lanes for lanes in widths if _is_deep_enough(kernel, lanes)] or widths[-1:]
    # A second unit only gains on a wider first one by bringing ports of its own.
    ports, rows = len(platform.memory.ports), stages.grid.height
    units = [units for units in _COMPUTE_UNITS if units <= min(ports, rows)]
    strips = [strips for strips in _STRIPS if strips <= rows] if platform.link else [1]
    structure = {"pixels_per_clock": safe, "compute_units": units}
    return [Space(structure=dict(structure), hardware={"strips": strips})]


def _is_deep_enough(kernel: Kernel, lanes: int) -> bool:
    flow = dataflow(replace(kernel, design=kernel.design.replace(pixels_per_clock=lanes)))
    return all(fifo.depth >= needed for fifo, needed in flow.needed_depths.items())
