"""The streaming engine: its figures, what they assume, and the designs that a search may offer."""

from dataclasses import replace
from typing import Any, Self

from dse.engines.design import LayerMapping, Space
from dse.engines.stream.fidelity import expects_pixels, faithful_filter
from dse.engines.stream.filter import as_one_task, cause, filter_of, is_image_filter
from dse.engines.stream.hardware import Kernel, StreamHardware
from dse.engines.stream.schedule import dataflow, frame_work
from dse.engines.stream.size import kernel_resources
from dse.files.errors import InputError
from dse.files.settings import validate
from dse.graph import Graph, Precision, Task
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import Work, ceil_div

_PIXELS_PER_CLOCK = (1, 2, 4, 8, 16, 32, 64)
_COMPUTE_UNITS = (1, 2, 3, 4)
_STRIPS = (1, 2, 4, 8, 16, 32, 64)
# The widest AXI port that HLS builds.
_MAX_WORD_BYTES = 128


class StreamDesign(StreamHardware):
    """A kernel that takes a frame in once, and does all of a filter's layers as it passes."""

    @property
    def batches_in_flight(self) -> int:
        """Its drivers take one frame at a time."""
        return 1

    @property
    def summary(self) -> str:
        lanes, units = self.pixels_per_clock, self.compute_units
        parts = [
            f"stream of {lanes} pixel{'s' * (lanes > 1)} a clock",
            f"{units} compute units" * (units > 1),
            f"copies overlapped in {self.strips} strips" * (self.strips > 1),
            "through memory" * (self.data_path == "memory"),
        ]
        return ", ".join(filter(None, parts))

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        return _assumptions(self.kernel(graph, platform))

    def prepare(self, graph: Graph) -> Graph:
        return as_one_task(graph)

    def kernel(self, graph: Graph, platform: Platform) -> Kernel:
        return Kernel(faithful_filter(graph, self.precision), self, platform)

    def sized_for(self, graph: Graph, platform: Platform) -> Self:
        kernel = self.kernel(graph, platform)
        sized = self.replace(macs_per_pixel=max(1, ceil_div(graph.macs, kernel.filter.grid.pixels)))
        if self.data_path == "memory" or not isinstance(self.fifo_depth, dict):
            return sized
        return sized.replace(fifo_depth={fifo.name: fifo.depth for fifo in dataflow(kernel).fifos})

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        return frame_work(Kernel(filter_of(task, self.precision), self, platform))

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        return f"{len(task.layers)} stage{'s' * bool(task.fused)} at once"

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return kernel_resources(self.kernel(graph, platform))

    @classmethod
    def keeps_function(cls, graph: Graph, precision: Precision) -> bool:
        if cls.refusal(graph, precision):
            return False
        return expects_pixels(graph, faithful_filter(graph, precision))

    @classmethod
    def refusal(cls, graph: Graph, precision: Precision) -> str:
        try:
            faithful_filter(graph, precision)
        except InputError as error:
            return cause(error)
        return ""

    @classmethod
    def spaces(cls, graph: Graph, platform: Platform, pinned: dict[str, Any]) -> list[Space]:
        try:
            stages = faithful_filter(graph, pinned["precision"])
        except InputError:
            return []
        known = {key: value for key, value in pinned.items() if key in cls.model_fields}
        return _spaces(Kernel(stages, validate(cls, known, "--set"), platform))


def fallback_notes(graph: Graph, precision: Precision, is_rtl: bool = False) -> list[str]:
    """Say why an image filter gets the core for networks, if this engine will not take it."""
    if not is_image_filter(graph):
        return []
    if not StreamDesign.keeps_function(graph, precision):
        reason = StreamDesign.refusal(graph, precision) or (
            "the model does not say that its input is whole pixels. If it is, add 'precision int8' "
            "to a .net file, or give an ONNX input the type uint8"
        )
    elif is_rtl:
        reason = "that engine has no RTL flow. For it, take --flow hls"
    else:
        return []
    return [f"This filter gets the core for networks, not the smaller stream engine: {reason}."]


def _spaces(kernel: Kernel) -> list[Space]:
    """`kernel` has the pinned keys. Widths at which pinned FIFOs are too shallow are left out."""
    design, stages, platform = kernel.design, kernel.filter, kernel.platform
    most = min(_most_lanes(kernel), stages.grid.width)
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


def _most_lanes(kernel: Kernel) -> int:
    """Return the pixels that every input's and output's port can move in a cycle."""
    stages = kernel.filter
    return _MAX_WORD_BYTES // max(stage.pixel_bytes for stage in stages.inputs + stages.outputs)


def _is_deep_enough(kernel: Kernel, lanes: int) -> bool:
    flow = dataflow(replace(kernel, design=kernel.design.replace(pixels_per_clock=lanes)))
    return all(fifo.depth >= needed for fifo, needed in flow.needed_depths.items())


def _assumptions(kernel: Kernel) -> list[str]:
    design, stages = kernel.design, kernel.filter.computed
    notes = [f"Input pixels are taken as unsigned {design.precision.bits}-bit whole numbers."]
    if any(stage.recipe.is_rounded for stage in stages):
        notes[0] += " Every stage rounds its result to a whole number."
    if any(stage.recipe.coefficients for stage in stages) and not design.constant_weights:
        notes.append(
            "The model has no weights, so the host gives them, and results saturate to a pixel."
        )
    notes += [
        f"A result of 1 from {stage.layer.function} is stored as {stage.recipe.gain}."
        for stage in stages
        if stage.recipe.gain > 1
    ]
    if design.frames_overlap:
        notes.append("The time is that from frame to frame, with several frames in flight.")
    has_axi_ports = design.has_kernel and kernel.platform.chip.vendor == "amd"
    if has_axi_ports and design.pixels_per_clock > (most := _most_lanes(kernel)):
        notes.append(
            f"Its words are wider than the {8 * _MAX_WORD_BYTES:,} bits of the widest AXI port, so "
            f"it cannot be built as predicted. Set pixels_per_clock to at most {most}."
        )
    return list(dict.fromkeys(notes)) + _link_assumptions(kernel)


def _link_assumptions(kernel: Kernel) -> list[str]:
    design, link = kernel.design, kernel.platform.link
    if not link or design.data_path == "streams":
        return []
    sent, fetched = (
        sum(map(kernel.stored_word_bytes, stages)) / design.pixels_per_clock
        for stages in (kernel.filter.inputs, kernel.filter.outputs)
    )
    is_duplex = link.duplex_gb_s and (design.strips > 1 or design.frames_overlap)
    turns = f"both at once, {link.duplex_gb_s:g} GB/s in all" if is_duplex else "in turn"
    return [
        f"PCIe is assumed to carry {sent:g} B a pixel to the card at {link.to_card_gb_s:g} GB/s "
        f"and {fetched:g} B back at {link.to_host_gb_s:g} GB/s, {turns}."
    ]
