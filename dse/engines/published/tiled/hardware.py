"""The keys of a published tiled design, and the quantities that follow from them."""

from typing import Self

from pydantic import field_validator

from dse.engines.design import Design
from dse.engines.published.tiled.datapath import Datapath
from dse.engines.tiled.hardware import Size
from dse.graph import Window
from dse.graph.passes import PASSES
from dse.schedule import ceil_div

# The store of these designs applies a bias and an activation, and nothing more.
_FUSIONS = ("residual", "pooling")


class PublishedHardware(Design):
    engine: str = "tiled"
    passes: tuple[str, ...] = tuple(name for name in PASSES if name not in _FUSIONS)
    tn: Size
    tm: Size
    tr: Size
    tc: Size
    datapath: Datapath

    @field_validator("passes")
    @classmethod
    def _check_fusions(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if set(names) & set(_FUSIONS):
            raise ValueError(f"A design with a datapath cannot fuse {' or '.join(_FUSIONS)}")
        return names

    @property
    def word_bytes(self) -> int:
        return max(self.datapath.port_bits // 8, self.precision.bytes)

    @property
    def values_per_word(self) -> int:
        return self.word_bytes // self.precision.bytes

    @property
    def channels_per_word(self) -> int:
        return self.values_per_word if self.datapath.layout == "interleaved" else 1

    @property
    def pixels_per_word(self) -> int:
        return self.values_per_word // self.channels_per_word

    def planes(self, channels: int) -> int:
        return int(ceil_div(channels, self.channels_per_word))

    def pitch(self, width: int) -> int:
        """Return the pixels from one row of a map in memory to the next."""
        return 1 << (width - 1).bit_length() if self.datapath.layout == "padded" else width

    @property
    def input_depth(self) -> int:
        """An input bank is sized for a 3x3 window at stride 2."""
        window = Window((3, 3), (2, 2))
        return int(window.span(0, self.tr) * window.span(1, self.tc))

    @property
    def pointwise_engine(self) -> Self | None:
        """The second array, as a design of its own."""
        if not (second := self.datapath.pointwise):
            return None
        movers = {"input": second.input, "weights": second.weights, "store": second.store}
        datapath = self.datapath.model_copy(update={**movers, "pointwise": None})
        return self.replace(
            tn=second.tn, tm=second.tm, tr=1, tc=self.tr * self.tc, datapath=datapath
        )
