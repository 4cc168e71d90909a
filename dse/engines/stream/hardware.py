"""The keys of a streaming design, and how they lay a filter's frame out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import Field, field_validator

from dse.engines.design import Design
from dse.engines.logic import AxiMaster
from dse.engines.stream.filter import Filter, Stage, power_of_two_from
from dse.hardware import Platform
from dse.schedule import Number, ceil_div, minimum
from dse.schedule.dataflow import SPARE_WORDS

_MAX_FIFO_WORDS = 2**40

# Each master keeps this many words in flight, which covers the latency of every bundled board.
MASTER = AxiMaster(setup_cycles=0, burst_words=64, outstanding=4)


class StreamHardware(Design):
    """Pixels pass in raster order, `pixels_per_clock` to a word, with their channels together."""

    engine: str = "stream"
    passes: tuple[str, ...] = ()
    pixels_per_clock: int = Field(default=1, ge=1, le=256)
    # Cycles between a stage's words.
    ii: int = Field(default=1, ge=1, le=1024)
    # Copies of the kernel, which share the frame in bands of rows.
    compute_units: int = Field(default=1, ge=1, le=32)
    # Parts of the frame that run in turn, so that a card copies some while it filters another.
    strips: int = Field(default=1, ge=1, le=4096)
    # In words: one depth for all, or a table by channel. A channel left out gets what it needs.
    fifo_depth: int | dict[str, int] = Field(default_factory=dict)
    # Counted from the model, whatever the file says.
    macs_per_pixel: int = Field(default=1, ge=1)
    # Copies of other frames overlap the kernel, and the time is that from frame to frame.
    frames_overlap: bool = False
    software: Literal["bare_metal", "linux", "python"] = "bare_metal"

    # The remaining keys describe other people's hardware, for which dse writes no kernel.
    # "memory": each layer is a kernel that loads and stores every value, with no line buffers.
    # "streams": the kernel alone, fed and drained by other logic.
    data_path: Literal["channels", "memory", "streams"] = "channels"
    # There is a line buffer for the row that is arriving too.
    buffers_every_row: bool = False
    # Weights that the model leaves out are constants, each one adder.
    constant_weights: bool = False

    @field_validator("fifo_depth")
    @classmethod
    def _check_depths(cls, given: int | dict[str, int]) -> int | dict[str, int]:
        depths = given.values() if isinstance(given, dict) else [given]
        if not all(SPARE_WORDS <= depth <= _MAX_FIFO_WORDS for depth in depths):
            raise ValueError(f"A depth should be from {SPARE_WORDS} to {_MAX_FIFO_WORDS:,} words")
        return given

    @property
    def has_kernel(self) -> bool:
        """False for other people's hardware."""
        is_published = self.buffers_every_row or self.constant_weights
        return self.data_path == "channels" and not is_published

    @property
    def multipliers(self) -> Number:
        """Those that a direct filter would need, though constants take shifts and adds."""
        return self.macs_per_pixel * self.pixels_per_clock * self.compute_units


@dataclass(frozen=True)
class Kernel:
    """One filter on one design and board. A call filters one band of rows."""

    filter: Filter
    design: StreamHardware
    platform: Platform

    @cached_property
    def row_words(self) -> int:
        """Rows are padded to whole words."""
        return self.words_for(self.filter.grid.width)

    @cached_property
    def kept_rows(self) -> Number:
        return ceil_div(self.filter.grid.height, self.design.strips * self.design.compute_units)

    @cached_property
    def band_rows(self) -> Number:
        """The rows that a call reads: those that it keeps, and their halo."""
        return minimum(self.filter.grid.height, self.kept_rows + sum(self.filter.halo_rows))

    @cached_property
    def band_words(self) -> Number:
        return self.band_rows * self.row_words

    @cached_property
    def kept_words(self) -> Number:
        return self.kept_rows * self.row_words

    def words_for(self, pixels: int) -> int:
        return ceil_div(pixels, self.design.pixels_per_clock)

    def ramp_words(self, stage: Stage) -> int:
        """Return the words that a stage reads before its first window is whole."""
        return stage.after(0) * self.row_words + self.words_for(stage.after(1))

    def window_words(self, stage: Stage) -> int:
        return self.words_for(stage.before(1)) + 1 + self.words_for(stage.after(1))

    def word_bytes(self, stage: Stage) -> int:
        return self.design.pixels_per_clock * stage.pixel_bytes

    def stored_word_bytes(self, stage: Stage) -> int:
        """An AXI master moves words of a power of two bytes. Intel's load units realign."""
        size = self.word_bytes(stage)
        return size if self.platform.chip.vendor == "intel" else power_of_two_from(size)

    def port(self, unit: int, stage: Stage) -> int:
        """Return the memory port of an input or output. Each direction takes the ports in turn."""
        inputs, outputs = self.filter.inputs, self.filter.outputs
        peers, first = (outputs, len(inputs)) if stage.sources else (inputs, 0)
        return (first + unit * len(peers) + peers.index(stage)) % len(self.platform.memory.ports)
