"""The keys of a published tiled design. Its `datapath` holds the choices in which they differ."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from dse.engines.design import Design
from dse.engines.logic import AxiMaster
from dse.engines.tiled.hardware import Size
from dse.files.settings import Settings
from dse.graph import Op, Window
from dse.graph.passes import PASSES
from dse.schedule import ceil_div

Cycles = Annotated[int, Field(ge=0, le=10**6)]
Ports = Annotated[int, Field(ge=1, le=64)]

# The store of these designs applies a bias and an activation, and nothing more.
_FUSIONS = ("residual", "pooling")


class Mover(AxiMaster):
    """A loader or a store."""

    ports: Ports = 1
    # The buffer between the bus and the banks. "single": a request and its copy take turns.
    # "double": they overlap. "whole": they take turns, and the buffer holds the whole tile.
    staging: Literal["none", "single", "double", "whole"] = "none"
    # What each copy between that buffer and the banks costs beyond its values.
    copy_cycles: Cycles = 7


class MapMover(Mover):
    """Moves a tile of a map: a request for each row of each channel."""

    # Channels that each port serves in turn, for one copy of them all.
    channels_per_port: Size = 1
    # Each port is wired to a range of channels, so that a part-filled group leaves ports idle.
    ports_take_ranges: bool = False
    moves_unused_channels: bool = False
    # Pairs: a group of the first count of channels is moved as one of the second.
    padded_groups: tuple[tuple[Size, Size], ...] = ()
    # Rows of padding are requested too, and not just written on chip.
    fetches_padding: bool = False
    # On maps of these widths, a tile that spans the map moves several rows in a request: one
    # channel's, or as many as make `join_pixels`.
    join_widths: tuple[Size, ...] | Literal["all"] = ()
    join_pixels: int | None = Field(default=None, ge=1)

    def joins(self, width: int) -> bool:
        return self.join_widths == "all" or width in self.join_widths


class WeightLoader(Mover):
    # What one request holds: a step's weights, one kernel position's, or one output channel's.
    request: Literal["step", "position", "channel"] = "step"
    copied_per_cycle: Size = 1
    # Otherwise the input's masters read the weights, after the input.
    has_own_ports: bool = True
    # Holds one output group's weights from tile to tile, if they fit and outputs are outermost.
    cache_bytes: int = Field(default=0, ge=0, le=2**30)


class Tables(AxiMaster):
    """Values for each output channel, such as biases, that are read before a layer starts."""

    count: Size = 1
    bytes_each: Literal[1, 2, 4, 8] = 2


class Pointwise(Settings):
    """A second array for 1x1 convolutions, whose tiles are tr x tc consecutive pixels."""

    tn: Size
    tm: Size
    input: MapMover
    weights: WeightLoader
    store: MapMover


class Unit(AxiMaster):
    """Hardware for one operator, which reads, computes and writes in turn on one port."""

    # What it takes at a time: a tile, a row or a plane of one channel, or a number of words.
    piece: Literal["tile", "row", "plane"] | Size
    cycles_per_word: Cycles = 1  # of output


class Datapath(Settings):
    port_bits: Literal[8, 16, 32, 64, 128, 256, 512, 1024] = 32
    # A word holds neighbouring pixels ("planar"; "padded" if rows are padded to a power of two),
    # or neighbouring channels ("interleaved").
    layout: Literal["planar", "padded", "interleaved"] = "planar"
    outer_loop: Literal["tiles", "outputs"] = "tiles"
    # Tiles are as wide as the map, and as high as the buffers for tr x tc allow.
    full_width_tiles: bool = False
    # How long the output ping-pong runs before it drains.
    store_overlap: Literal["none", "inner_loop", "layer"] = "inner_loop"
    # With a single input group, one tile's load overlaps the tile before.
    prefetches: bool = False

    ii: Size = 1
    depth_cycles: Size = 10
    # The array's pipeline drains after each kernel position, not just after each step.
    drains_each_position: bool = False
    # The accumulators are set to the bias in a pass of their own.
    presets_accumulators: bool = False
    accumulator_bits: Size = 32
    # Each product is shifted, by an amount that the layer chooses, before it is added.
    shifts_products: bool = False
    # Cycles for each output of a max pool that shares the loader and the store; 0 if none does.
    pool_cycles: Cycles = 0

    input: MapMover = MapMover()
    weights: WeightLoader = WeightLoader()
    store: MapMover = MapMover()
    tables: Tables = Tables()
    pointwise: Pointwise | None = None
    # A unit for "concat" rescales all but the first of the maps that it joins.
    units: dict[Literal["maxpool", "resize", "concat"], Unit] = Field(default_factory=dict)
    # Left to the host although there is hardware; "rearrange" is space-to-depth, done as a pool.
    on_host: tuple[Op, ...] = ()

    software: Literal["bare_metal", "linux", "python"] = "bare_metal"
    # The host flushes each call's input from its cache, and invalidates its output.
    flushes_cache: bool = False
    # Camera and display paths that share the chip.
    video_streams: int = Field(default=0, ge=0, le=64)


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
        return ceil_div(channels, self.channels_per_word)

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
