"""A task's schedule: its weights are loaded, then its maps pass through in bands of rows."""

from dse.engines.logic import AxiMaster
from dse.engines.published.cai.hardware import CaiHardware
from dse.engines.tiled.schedule import DEPTH_CYCLES
from dse.graph import Layer, Op, Task
from dse.schedule import (
    Direction,
    Loop,
    Node,
    Overlap,
    Repeat,
    Serial,
    Transfer,
    ceil_div,
    pipelined,
)

_MASTER = AxiMaster(outstanding=16)


def task_schedule(design: CaiHardware, task: Task) -> Node:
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
        Loop("compute", ceil_div(cycles, sets * bands), depth=DEPTH_CYCLES[False])
        for cycles in _engine_cycles(design, task)
    )
    stages = (
        _move(design, "input", "read", read_bytes / bands),
        Overlap(*engines),
        _move(design, "store", "write", write_bytes / (sets * bands)),
    )
    weights = [_move(design, "weights", "read", weight_bytes / sets)] if weight_bytes else []
    return Repeat(sets, Serial(*weights, pipelined([(bands, stages)])))


def useful_multiplies(design: CaiHardware, task: Task) -> float:
    return sum(
        layer.macs / (design.form.saving(layer.window) if design.is_winograd(layer) else 1)
        for layer in task.layers
    )


def _engine_cycles(design: CaiHardware, task: Task) -> tuple[int, int]:
    """Return the cycles of the Winograd engines and of the pointwise ones, which run at once."""
    winograd = [layer for layer in task.layers if design.is_winograd(layer)]
    # A task's head is never free; activations, adds and pools behind it ride on its pipeline.
    others = [layer for layer in task.layers if layer.macs or layer is task.layer]
    return (
        sum(_winograd_cycles(design, layer) for layer in winograd),
        sum(_pointwise_cycles(design, layer) for layer in others if layer not in winograd),
    )


def _winograd_cycles(design: CaiHardware, layer: Layer) -> int:
    _, height, width = layer.output_shape
    tiles = ceil_div(height, design.tile) * ceil_div(width, design.tile)
    return int(tiles * ceil_div(layer.weights // layer.window.taps, design.lanes(layer.window)))


def _pointwise_cycles(design: CaiHardware, layer: Layer) -> int:
    """Upsampling multiplies each input once by each tap, and never by an inserted zero."""
    if not layer.weights:
        return int(ceil_div(layer.output_shape.size * layer.window.taps, design.pointwise_array))
    return int(layer.macs // layer.weights * ceil_div(layer.weights, design.pointwise_array))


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
    pools = [layer for layer in task.fused if layer.op in (Op.MAX_POOL, Op.AVG_POOL)]
    return task.output_shape.size + sum(layer.input_shape.size for layer in pools)


def _move(design: CaiHardware, unit: str, direction: Direction, size_bytes: float) -> Transfer:
    word_bytes = design.port_bits // 8
    words = ceil_div(size_bytes, word_bytes * design.ports)
    return _MASTER.transfer(unit, direction, words, word_bytes, ports=design.ports)
