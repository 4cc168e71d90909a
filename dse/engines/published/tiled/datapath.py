"""The `datapath` table: the independent choices in which published tiled designs differ."""

from typing import Annotated, Literal

from pydantic import Field

from dse.engines.logic import AxiMaster
from dse.engines.tiled.hardware import Size
from dse.files.settings import Settings
from dse.graph import Op

Cycles = Annotated[int, Field(ge=0, le=10**6)]
Ports = Annotated[int, Field(ge=1, le=64)]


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
    # The sums are set to the bias in a pass of their own.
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
