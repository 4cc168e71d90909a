"""Figures of streaming filters that are not one build's time or size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from dse.accuracy.validation.measurements import Comparison
from dse.engines.design_files import load_design
from dse.engines.stream.engine import StreamDesign
from dse.engines.stream.size import line_buffers
from dse.files.bundled import data_folder
from dse.graph import Shape
from dse.predict.evaluate import evaluate
from dse.predict.inputs import load_target

# All from Almomany et al., SACJ 32(1), 2020. Its powers are those above idle.
SOBEL_SIZES = tuple(
    Shape(1, rows, columns)
    for rows, columns in zip(
        (144, 240, 360, 480, 720, 1080, 1440, 2160, 3480),
        (256, 426, 480, 640, 1280, 1920, 2560, 3860, 5760),
        strict=True,
    )
)
_CPU_CYCLES_PER_PIXEL = {"plain": 200, "-O3": 81}
_CPU_MHZ, _CPU_W, _FPGA_W = 2900, 31, 7.687
# Over each CPU build: the speed-up without and with copies, and the gain in energy.
_PUBLISHED_GAINS = {"plain": (88, 37, 53), "-O3": (36, 15, 21)}

_RATE_NOTE = "5 pixels a clock is the paper's measured rate."
_LINK_NOTE = "The link's rate is fitted to the paper's speed-ups."
_NAIVE_NOTE = "The naive design is a reconstruction, made with this ratio known."
_ENERGY_NOTE = (
    "With the paper's own powers, and the host alone charged during copies. "
    "Charging both, as its text says, gives {:.0f}."
)


@dataclass(frozen=True)
class SobelFrame:
    """One frame on the paper's CPU, from its cycles a pixel, and on its two designs, simulated."""

    pixels: int
    kernel_ms: float
    naive_kernel_ms: float
    copies_ms: float

    @classmethod
    def of(cls, shape: Shape) -> Self:
        graph, platform, _ = load_target("sobel", "de5-net", input_shape=shape)
        tuned, naive = (
            evaluate(graph, platform, load_design(name))
            for name in ("almomany2020", "almomany2020-naive")
        )
        kernels_ms = (result.latency_ms - result.host_ms for result in (tuned, naive))
        return cls(shape.pixels, next(kernels_ms), next(kernels_ms), tuned.host_ms)

    @property
    def frame_ms(self) -> float:
        return self.kernel_ms + self.copies_ms

    @property
    def energy_mj(self) -> float:
        return _FPGA_W * self.kernel_ms + _CPU_W * self.copies_ms

    def cpu_ms(self, build: str) -> float:
        return self.pixels * _CPU_CYCLES_PER_PIXEL[build] / (1000 * _CPU_MHZ)

    def cpu_mj(self, build: str) -> float:
        return _CPU_W * self.cpu_ms(build)


def sobel_ratios() -> Iterator[Comparison]:
    """The paper's figures for its largest frame."""
    frame = SobelFrame.of(SOBEL_SIZES[-1])
    pixel_ns = 1e6 * frame.kernel_ms / frame.pixels
    yield Comparison("kernel ns a pixel", pixel_ns, 0.784, "From the speed-up of 88. " + _RATE_NOTE)
    for build, (alone, with_copies, energy) in _PUBLISHED_GAINS.items():
        over, cpu_ms, cpu_mj = f"over the {build} CPU", frame.cpu_ms(build), frame.cpu_mj(build)
        yield Comparison(f"speed-up {over}", cpu_ms / frame.kernel_ms, alone, _RATE_NOTE)
        yield Comparison(
            f"speed-up {over}, with copies", cpu_ms / frame.frame_ms, with_copies, _LINK_NOTE
        )
        note = _ENERGY_NOTE.format(cpu_mj / (frame.energy_mj + _FPGA_W * frame.copies_ms))
        yield Comparison(f"energy gain {over}", cpu_mj / frame.energy_mj, energy, note)
    over, naive_ms = "speed-up over the naive FPGA", frame.naive_kernel_ms
    yield Comparison(over, naive_ms / frame.kernel_ms, 25, _NAIVE_NOTE)
    yield Comparison(
        f"{over}, with copies", (naive_ms + frame.copies_ms) / frame.frame_ms, 11, _NAIVE_NOTE
    )


def tutorial_size() -> Iterator[Comparison]:
    """The 15 x 15 tutorial counts the blocks of its line buffers alone."""
    model = data_folder("experiments") / "networks/filter15-1080p.net"
    graph, platform, _ = load_target(model, "alveo-u200")
    design = load_design("filter15-u200")
    assert isinstance(design, StreamDesign)
    (lines,) = line_buffers(design.kernel(graph, platform))
    blocks = float(lines.resources(platform.chip).ram_blocks)
    yield Comparison("filter15-u200 line buffers, BRAM36", blocks, 7)
