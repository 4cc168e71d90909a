"""The accelerator of Cai et al., Electronics 10(23) 2889, 2021. It is simulated, not emitted."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from dse.engines import logic
from dse.engines.design import Design, LayerMapping
from dse.engines.host import host_work
from dse.engines.logic import AxiMaster
from dse.engines.memories import Buffer
from dse.engines.tiled.hardware import Size
from dse.engines.winograd.form import Form, Part
from dse.engines.winograd.transforms import Matrix, transform
from dse.graph import Graph, Layer, Op, Precision, Task, Window
from dse.graph.graph import marked
from dse.hardware import Platform
from dse.hardware.resources import Resources
from dse.schedule import (
    Direction,
    Loop,
    Node,
    Overlap,
    Repeat,
    Serial,
    Transfer,
    Work,
    ceil_div,
    pipelined,
)

Kibibytes = Annotated[int, Field(ge=1, le=2**20)]

# The convolutions that a Winograd engine has transforms for.
WINDOWS = tuple(Window((side, side), (stride, stride)) for side in (3, 5) for stride in (1, 2))

_POOLS = (Op.MAX_POOL, Op.AVG_POOL)
_WEIGHTLESS_ON_FABRIC = (*_POOLS, Op.ADD, Op.MULTIPLY, Op.ACTIVATION, Op.BATCH_NORM)

_MASTER = AxiMaster(outstanding=16)
# Assumed: the depth of an engine's pipeline.
_DEPTH_CYCLES = 12

# Assumed: memories are made of banks that fill one 36 Kb block, less its parity bits.
_BANK_DEPTH, _BANK_BITS, _BANK_KIB = 1024, 32, 4


class CaiDesign(Design):
    """Separate Winograd and pointwise engines, under a controller that needs no host calls.

    A Winograd engine takes whole tiles, of as many pairs of channels as its multipliers hold.
    """

    engine: str = "cai"
    tile: Literal[2, 4, 6] = 2
    winograd_engines: Size
    winograd_multipliers: Size
    # These also upsample, and do squeeze-and-excitation.
    pointwise_engines: Size
    pointwise_multipliers: Size
    weight_kib: Kibibytes
    # The size of each of the two groups of FIFOs.
    input_kib: Kibibytes
    output_kib: Kibibytes
    ports: int = Field(ge=1, le=64)
    port_bits: Literal[32, 64, 128, 256, 512] = 64
    # Where the box predictors' convolutions run. The host always decodes their boxes.
    predictors: Literal["host", "fabric"] = "fabric"

    @field_validator("precision")
    @classmethod
    def _check_precision(cls, precision: Precision) -> Precision:
        if precision is not Precision.INT16:
            raise ValueError("this accelerator computes only in int16")
        return precision

    @property
    def form(self) -> Form:
        return Form(self.tile, 5)

    @property
    def pointwise_array(self) -> int:
        return self.pointwise_engines * self.pointwise_multipliers

    @property
    def multipliers(self) -> int:
        return self.winograd_engines * self.winograd_multipliers + self.pointwise_array

    def lanes(self, window: Window) -> int:
        """Return the tiles that all the Winograd engines take in one cycle."""
        return self.winograd_engines * (self.winograd_multipliers // self.form.multiplies(window))

    def is_winograd(self, layer: Layer) -> bool:
        window = Window(layer.window.kernel, layer.window.stride, layer.window.dilation)
        return layer.op is Op.CONV and window in WINDOWS and self.lanes(window) > 0

    @property
    def summary(self) -> str:
        return (
            f"{self.winograd_engines} Winograd engines of {self.winograd_multipliers} multipliers "
            f"and {self.pointwise_engines} pointwise ones of {self.pointwise_multipliers}, "
            f"{self.tile} x {self.tile} tiles"
        )

    def prepare(self, graph: Graph) -> Graph:
        graph = _chain_on_chip(super().prepare(graph))
        return _outputs_first(_join_predictors(graph) if self.predictors == "host" else graph)

    def describe(self, task: Task, mapping: LayerMapping) -> str:
        engines = (
            "Winograd" if self.is_winograd(c) else "pointwise" for c in task.layers if c.macs
        )
        return ", then ".join(engines)

    def work(self, task: Task, platform: Platform, mapping: LayerMapping) -> Work:
        decodes = task.layers[-1].op is Op.DETECT
        if not decodes and (task.layer.weights or task.layer.op in _WEIGHTLESS_ON_FABRIC):
            return Work(
                "fabric", _task_schedule(self, task), multiplies=_useful_multiplies(self, task)
            )
        return replace(host_work(task, platform, self.precision), host_in_background=decodes)

    def resources(self, graph: Graph, platform: Platform) -> Resources:
        return _system_resources(self, platform)


def _task_schedule(design: CaiDesign, task: Task) -> Node:
    """Weights that overflow their buffer come in several sets, and each set reads the inputs."""
    value_bytes = design.precision.bytes
    weight_bytes = value_bytes * sum(
        layer.weights + layer.output_shape.channels for layer in task.layers if layer.weights
    )
    sets = max(1, ceil_div(weight_bytes, 1024 * design.weight_kib))
    read_bytes, write_bytes = value_bytes * _values_read(task), value_bytes * _values_written(task)
    bands = max(
        ceil_div(task.layer.output_shape.height, design.tile),
        ceil_div(read_bytes, 1024 * design.input_kib),
        ceil_div(write_bytes, 1024 * design.output_kib * sets),
    )
    engines = (
        Loop("compute", ceil_div(cycles, sets * bands), depth=_DEPTH_CYCLES)
        for cycles in _engine_cycles(design, task)
    )
    stages = (
        _move(design, "input", "read", read_bytes / bands),
        Overlap(*engines),
        _move(design, "store", "write", write_bytes / (sets * bands)),
    )
    weights = [_move(design, "weights", "read", weight_bytes / sets)] if weight_bytes else []
    return Repeat(sets, Serial(*weights, pipelined([(bands, stages)])))


def _useful_multiplies(design: CaiDesign, task: Task) -> float:
    return sum(
        layer.macs / (design.form.saving(layer.window) if design.is_winograd(layer) else 1)
        for layer in task.layers
    )


def _engine_cycles(design: CaiDesign, task: Task) -> tuple[int, int]:
    """Return the cycles of the Winograd engines and of the pointwise ones, which run at once."""
    winograd = [layer for layer in task.layers if design.is_winograd(layer)]
    # A task's first layer always takes time. Fused activations, adds and pools add none.
    others = [layer for layer in task.layers if layer.macs or layer is task.layer]
    return (
        sum(_winograd_cycles(design, layer) for layer in winograd),
        sum(_pointwise_cycles(design, layer) for layer in others if layer not in winograd),
    )


def _winograd_cycles(design: CaiDesign, layer: Layer) -> int:
    _, height, width = layer.output_shape
    tiles = ceil_div(height, design.tile) * ceil_div(width, design.tile)
    return tiles * ceil_div(layer.weights // layer.window.taps, design.lanes(layer.window))


def _pointwise_cycles(design: CaiDesign, layer: Layer) -> int:
    """Upsampling multiplies each input once by each tap, and never by an inserted zero."""
    if not layer.weights:
        return ceil_div(layer.output_shape.size * layer.window.taps, design.pointwise_array)
    return layer.macs // layer.weights * ceil_div(layer.weights, design.pointwise_array)


def _values_read(task: Task) -> int:
    """The rows that one band shares with the next stay on chip."""
    made = {layer.name for layer in task.layers}
    return sum(
        shape.size
        for layer in task.layers
        for name, shape in zip(layer.inputs, layer.input_shapes, strict=True)
        if name not in made
    )


def _values_written(task: Task) -> int:
    """A pool works on a copy, so the map before it is stored too."""
    pools = [layer for layer in task.fused if layer.op in _POOLS]
    return task.output_shape.size + sum(layer.input_shape.size for layer in pools)


def _move(design: CaiDesign, unit: str, direction: Direction, size_bytes: float) -> Transfer:
    word_bytes = design.port_bits // 8
    words = ceil_div(size_bytes, word_bytes * design.ports)
    return _MASTER.transfer(unit, direction, words, word_bytes, ports=design.ports)


def _system_resources(design: CaiDesign, platform: Platform) -> Resources:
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
        _additions(left) * right.shape[1] + _additions(right) * left.shape[0]
        for left, right in zip(vars(down).values(), vars(across).values(), strict=True)
    )


def _additions(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix)) - len(matrix)


def _chain_on_chip(graph: Graph) -> Graph:
    """Pool a map as it is made, and pass upsampled and scaled maps straight to their reader."""
    heads = {layer.name: task.layer.name for task in graph.tasks for layer in task.layers}
    tasks = {task.layer.name: task for task in graph.tasks}
    moved: dict[str, str] = {}
    for task in graph.tasks:
        head = moved.get(task.layer.name, task.layer.name)
        for follower in _followers(graph, task):
            if heads[follower.name] == follower.name:
                moved |= {layer.name: head for layer in tasks[follower.name].layers}
    return marked(graph, "fused_into", moved)


def _followers(graph: Graph, task: Task) -> list[Layer]:
    readers = graph.readers[task.layers[-1].name]
    if task.layer.op is Op.CONV:
        return [layer for layer in readers if layer.op in _POOLS][:1]
    if task.layer.op is Op.CONV_TRANSPOSE or task.layer.is_gate:
        return _path_to_convolution(graph, task.layers[-1])
    return []


def _path_to_convolution(graph: Graph, layer: Layer) -> list[Layer]:
    """Return the crops and joins that lead to a map's only reader, with that convolution."""
    path: list[Layer] = []
    while len(graph.readers[layer.name]) == 1 and layer.name not in graph.outputs:
        path.append(layer := graph.readers[layer.name][0])
        if layer.op is Op.CONV:
            return path
        if layer.op is not Op.CONCAT and layer.function != "crop":
            break
    return []


def _join_predictors(graph: Graph) -> Graph:
    """Make one task of each head's decoding, its last convolutions and their depthwise ones."""
    ending_in = {task.layers[-1].name: task for task in graph.tasks}

    def feeders(layer: Layer) -> list[Task]:
        private = (name for name in layer.inputs if len(graph.readers[name]) == 1)
        tasks = (ending_in[name] for name in private if name in ending_in)
        return [task for task in tasks if task.layer.op is Op.CONV]

    moved: dict[str, str] = {}
    for decode in (layer for layer in graph.layers if layer.op is Op.DETECT):
        last = feeders(decode)
        spatial = [task for end in last for task in feeders(end.layer) if task.layer.is_depthwise]
        names = {decode.name} | {layer.name for task in last + spatial for layer in task.layers}
        head, *rest = (layer.name for layer in graph.layers if layer.name in names)
        moved |= dict.fromkeys(rest, head)
    return marked(graph, "fused_into", moved)


def _outputs_first(graph: Graph) -> Graph:
    """Finish each output before starting what only later ones need, so that the host can begin."""
    first_need = {name: index for index, name in enumerate(graph.outputs)}
    for layer in reversed(graph.layers):
        own = first_need.get(layer.name, len(graph.outputs))
        first_need[layer.name] = min(
            [own, *(first_need[r.name] for r in graph.readers[layer.name])]
        )
    layers = sorted(graph.layers, key=lambda layer: first_need[layer.name])
    return replace(graph, layers=tuple(layers))
