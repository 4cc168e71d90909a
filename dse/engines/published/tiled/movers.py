"""What the loaders, the store and the units for single operators move."""

from dataclasses import dataclass, replace
from math import ceil

from dse.engines.published.tiled.hardware import MapMover, Mover, PublishedHardware, Unit
from dse.graph import Layer, Op, Shape, Window
from dse.schedule import Direction, Loop, Node, Overlap, Repeat, Serial, Transfer, Wait

# Control states on entering a mover and between its passes, counted in RTL simulation.
ENTRY_CYCLES, PASS_CYCLES = 4, 2


@dataclass(frozen=True)
class Movement:
    """Passes of several steps, each a request on every channel and a copy of what they hold."""

    mover: Mover
    step: Transfer
    copied: float
    steps: int
    passes: int = 1

    @property
    def schedule(self) -> Node:
        """Equal steps are joined into one transfer and one loop, which take the same time."""
        control = Wait(ENTRY_CYCLES + PASS_CYCLES * self.passes)
        steps = self.passes * self.steps
        if self.mover.staging == "none":
            return Serial(control, self._requests(steps))
        hidden = steps - self.passes if self.mover.staging == "double" else 0
        together = [Overlap(self._requests(hidden), self._copies(hidden))] if hidden else []
        order = [self._requests(steps - hidden), *together, self._copies(steps - hidden)]
        return Serial(control, *(order if self.step.direction == "read" else order[::-1]))

    def _requests(self, steps: int) -> Transfer:
        return replace(self.step, bursts=steps)

    def _copies(self, steps: int) -> Loop:
        cycles = self.copied + self.mover.copy_cycles
        return Loop(self.step.unit, steps, ii=cycles, depth=cycles)


def load_inputs(design: PublishedHardware, source: Shape, window: Window, tile: Shape) -> Movement:
    """Return the load of the input under an output tile, for the tile's count of channels."""
    patch = Shape(tile.channels, window.span(0, tile.height), window.span(1, tile.width))
    # Padding moves the start of a row back into the word before.
    offset = -window.padding[1] % design.pixels_per_word
    return _move_patch(design, design.datapath.input, "read", source, patch, design.tn, offset)


def store_outputs(design: PublishedHardware, target: Shape, tile: Shape, banks: int) -> Movement:
    patch = tile._replace(width=design.pitch(tile.width))
    return _move_patch(design, design.datapath.store, "write", target, patch, banks)


def load_weights(design: PublishedHardware, window: Window, inputs: int, outputs: int) -> Movement:
    loader = design.datapath.weights
    # Weights that arrive by position are pipelined only within a row of the kernel.
    passes, steps = {
        "step": (1, 1),
        "position": window.kernel,
        "channel": (1, ceil(outputs / loader.ports)),
    }[loader.request]
    outputs = design.planes(outputs) * design.channels_per_word
    words = inputs * outputs * window.taps / (design.values_per_word * loader.ports)
    words = ceil(words / (passes * steps))
    step = loader.transfer("weights", "read", words, design.word_bytes, ports=loader.ports)
    step = replace(step, port=design.datapath.input.ports * loader.has_own_ports)
    # The copy covers every multiplier, with zeros for those that have no channel.
    copied = design.tn * design.tm * window.taps / loader.copied_per_cycle
    return Movement(loader, step, copied / (passes * steps), steps, passes)


def unit_schedule(design: PublishedHardware, unit: Unit, layer: Layer) -> Node:
    """An operator with hardware of its own makes a narrow pass that overlaps nothing."""
    if layer.op is Op.CONCAT:
        return Serial(*(_pass(design, unit, shape, shape) for shape in layer.input_shapes[1:]))
    return _pass(design, unit, layer.input_shape, layer.output_shape)


def _move_patch(
    design: PublishedHardware,
    mover: MapMover,
    direction: Direction,
    whole: Shape,
    patch: Shape,
    banks: int,
    offset: int = 0,
) -> Movement:
    """A pass moves some planes side by side; a step, one row of each or the rows that join."""
    passes, side_by_side = _passes(design, mover, patch.channels, banks)
    rows = patch.height if mover.fetches_padding else min(patch.height, whole.height)
    pitch, joined_rows, joined_planes = design.pitch(whole.width), 1, 1.0
    pixels: float = min(patch.width + offset, pitch + 2 * mover.fetches_padding)
    if whole.width <= patch.width and mover.joins(whole.width):
        most_rows = max(1, mover.join_pixels // pitch) if mover.join_pixels else rows
        joined_rows = min(most_rows, rows)
        if rows >= whole.height:
            joined_passes = ceil(passes / (most_rows // joined_rows))
            passes, joined_planes = joined_passes, passes / joined_passes
        pixels = pitch * joined_rows * joined_planes
    steps = ceil(rows / joined_rows)
    unit = "input" if direction == "read" else "store"
    step = replace(
        mover.transfer(unit, direction, ceil(pixels / design.pixels_per_word), design.word_bytes),
        blocks=side_by_side,
        ports=min(mover.ports, ceil(side_by_side)),
    )
    copied_rows = joined_rows if steps > 1 else patch.height * joined_planes
    return Movement(mover, step, copied_rows * patch.width, steps, passes)


def _passes(
    design: PublishedHardware, mover: MapMover, channels: int, banks: int
) -> tuple[int, float]:
    """Return the passes that a group of channels needs, and the mean count of planes in one."""
    channels = dict(mover.padded_groups).get(channels, channels)
    planes = design.planes(banks if mover.moves_unused_channels else channels)
    wired = design.planes(banks) if mover.ports_take_ranges else planes
    passes = min(planes, ceil(wired / (mover.ports * mover.channels_per_port)))
    return passes, planes / passes


def _pass(design: PublishedHardware, unit: Unit, source: Shape, target: Shape) -> Node:
    down, across = _cuts(design, unit, target)
    read = _move(design, unit, "read", source, down, across)
    write = _move(design, unit, "write", target, down, across)
    compute = Loop("compute", write.bursts * write.words * unit.cycles_per_word)
    count = ceil(design.planes(target.channels) * down * across)
    return Repeat(count, Serial(read, compute, write))


def _cuts(design: PublishedHardware, unit: Unit, target: Shape) -> tuple[float, int]:
    """Return how many pieces lie down and across one plane; under one if a piece spans planes."""
    match unit.piece:
        case "tile":
            return ceil(target.height / design.tr), ceil(target.width / design.tc)
        case "row":
            return target.height, 1
        case "plane":
            return 1, 1
    return target.height * design.pitch(target.width) / design.pixels_per_word / unit.piece, 1


def _move(
    design: PublishedHardware,
    unit: Unit,
    direction: Direction,
    shape: Shape,
    down: float,
    across: int,
) -> Transfer:
    rows = shape.height / down
    bursts = ceil(rows) if unit.piece in ("tile", "row") else 1
    words = rows / bursts * design.pitch(shape.width) / across / design.pixels_per_word
    name = "input" if direction == "read" else "store"
    return unit.transfer(name, direction, ceil(round(words, 6)), design.word_bytes, bursts)
