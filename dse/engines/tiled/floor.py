"""A schedule that no tiling beats, which lets a search pass over most hardware."""

from dse.engines.tiled.hardware import TiledHardware
from dse.engines.tiled.job import Job, Mode
from dse.engines.tiled.schedule import WINDOW_SIDE, may_slide
from dse.schedule import (
    NOTHING,
    Direction,
    Loop,
    Node,
    Number,
    Overlap,
    Serial,
    Transfer,
    ceil_div,
    minimum,
)


def floor_schedule(design: TiledHardware, job: Job, speedup: Number = 1) -> Node:
    """Every value moves once, in one burst, and the array waits only for what cannot overlap."""
    source, target, word_bytes = job.source, job.target, design.word_bytes
    if job.mode is Mode.MIX:
        passes = ceil_div(source.channels, design.input_banks) * ceil_div(
            target.channels, design.output_banks
        )
        weight_words = source.channels * design.lanes * target.channels * job.weight_taps
    else:
        passes = ceil_div(target.channels, minimum(design.input_banks, design.output_banks))
        weight_words = 0
    taps = job.taps_per_output / (WINDOW_SIDE**2 if may_slide(job) else 1)
    compute = Loop("compute", job.groups * passes * (taps * job.swept.pixels) / speedup)

    def spread(unit: str, direction: Direction, words: Number, ports: Number) -> Transfer:
        per_port = job.groups * words / ports
        return Transfer(unit, direction, per_port, word_bytes, blocks=ports, ports=ports)

    input_ports = minimum(design.input_ports, source.channels)
    output_ports = minimum(design.output_ports, target.channels)
    load = Serial(
        spread("input", "read", source.channels * _pixels_read(job), input_ports),
        spread("weights", "read", weight_words, output_ports) if job.mode is Mode.MIX else NOTHING,
    )
    store = spread("store", "write", sum(job.stored(pool).size for pool in job.pools), output_ports)
    if design.ping_pong == "none":
        return Serial(load, compute, store)
    if design.ping_pong == "inputs":
        return Serial(Overlap(load, compute), store)
    return Overlap(load, compute, store)


def _pixels_read(job: Job) -> int:
    """A stride above the kernel, or a crop, leaves some of the input unread."""
    if job.is_global:
        return job.source.pixels
    rows, columns = (
        min(job.inputs_under(axis, size), size * job.inputs_under(axis, 1))
        for axis, size in enumerate(job.target[1:])
    )
    return int(rows * columns)
