"""The keys of a tiled design, and the quantities that follow from them."""

from functools import cached_property
from math import gcd
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dse.engines.design import Design
from dse.engines.host_kernels import mark_host_work
from dse.engines.host_terms import Layout
from dse.engines.tiled.activations import Widths
from dse.engines.tiled.job import Job
from dse.graph import Graph, Precision
from dse.graph.detectors.outputs import MIN_SCORE
from dse.graph.levels import known_levels
from dse.graph.passes import PASSES, apply_passes
from dse.graph.passes.floats import keep_in_floats
from dse.hardware import Platform
from dse.schedule import Number

Size = Annotated[int, Field(ge=1, le=4096)]


class TiledHardware(Design):
    """Maps lie in memory as planes: all pixels of `lanes` channels, one pixel to a word."""

    makes_own_clock: ClassVar[bool] = True

    engine: str = "tiled"
    # The back end that builds it.
    flow: Literal["hls", "rtl"] = "hls"
    passes: tuple[str, ...] = (*PASSES, "crop")
    # Input and output channels that the array takes in one cycle.
    tn: Size
    tm: Size
    # The output buffer holds tr x tc accumulators for each of the tm columns.
    tr: Size = 16
    tc: Size = 32
    # Words in each input bank, and weights beside each multiplier.
    input_depth: int = Field(default=2048, ge=1, le=2**24)
    weight_depth: Size = 64
    input_in_uram: bool = False
    ports: int = Field(default=2, ge=1, le=64)
    port_bits: Literal[8, 16, 32, 64, 128, 256, 512, 1024] = 64
    # "best": each layer takes its fastest tile that fits. "fixed": every tile is tr x tc.
    tiles: Literal["best", "fixed"] = "best"
    # Wider requantisers, which round as a quantised file does. Such a file always gets them.
    exact_requantizer: bool = False
    # A detector's driver decodes only the best scores that reach the threshold, and at most this
    # many. With 0 it computes the file's whole outputs in every frame, and decodes nothing.
    min_score: float = Field(default=MIN_SCORE, ge=0, le=1)
    max_candidates: int = Field(default=200, ge=0, le=10**7)

    @cached_property
    def lanes(self) -> int:
        """Channels in one word: as many as the port carries, if that divides the array's sides."""
        lanes = max(1, self.port_bits // self.precision.bits)
        is_array = isinstance(self.tn, np.ndarray) or isinstance(self.tm, np.ndarray)
        return lanes if is_array else gcd(lanes, self.tn, self.tm)

    @cached_property
    def word_bytes(self) -> int:
        return self.lanes * self.precision.bytes

    @cached_property
    def input_banks(self) -> Number:
        return self.tn // self.lanes

    @cached_property
    def output_banks(self) -> Number:
        return self.tm // self.lanes

    @property
    def multipliers(self) -> Number:
        return self.tn * self.tm

    @cached_property
    def is_float(self) -> bool:
        return self.precision is Precision.FP32

    @cached_property
    def widths(self) -> Widths:
        return Widths(self.precision.bits, self.exact_requantizer)

    def prepare(self, graph: Graph) -> Graph:
        graph = apply_passes(keep_in_floats(graph, not self.is_float), self.passes, self.lanes)
        return mark_host_work(graph, self.lanes, self.max_candidates > 0)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.precision, self.lanes)

    def screens(self, graph: Graph) -> bool:
        """Return whether the driver takes this model's boxes straight from its raw maps."""
        return any(layer.heads for layer in self.prepare(graph).layers)

    def notes(self, graph: Graph, platform: Platform) -> list[str]:
        note = (
            f"The time includes decoding and suppressing {self.max_candidates:,} candidates "
            f"(max_candidates) that score {self.min_score:g} or more (min_score), and not the "
            "file's whole outputs. For those, set max_candidates=0."
        )
        return [note] * self.screens(graph)

    def with_requantizer_for(self, graph: Graph) -> Self:
        is_needed = bool(known_levels(graph)) and not (self.is_float or self.exact_requantizer)
        return self.replace(exact_requantizer=True) if is_needed else self

    def transformed_fullness(self, job: Job, kernels: NDArray[np.float64]) -> Number:
        """Return the share of its words that each output's weights fill, once transformed."""
        return 0
