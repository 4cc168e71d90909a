"""What a streaming kernel and its host do for one frame."""

from collections import defaultdict
from dataclasses import replace

from dse.engines.host import call_ms
from dse.engines.stream.filter import Stage, power_of_two_from
from dse.engines.stream.hardware import MASTER, Kernel
from dse.files.errors import InputError, suggest
from dse.schedule import (
    Dataflow,
    Direction,
    Exchange,
    Fifo,
    Loop,
    Node,
    Number,
    Overlap,
    Process,
    Repeat,
    Serial,
    Transfer,
    Wait,
    Work,
    maximum,
)

# Added to what a FIFO needs, since the tool may pipeline a stage more deeply than is assumed.
_MARGIN_WORDS = 30


def frame_work(kernel: Kernel) -> Work:
    design = kernel.design
    band = _through_memory if design.data_path == "memory" else _streamed
    strip = Overlap(*(band(kernel, unit) for unit in range(design.compute_units)))
    call_us = 1000 * call_ms(kernel.platform, design.software, flushed_bytes=0)
    calls = Wait(design.compute_units * call_us * design.clock_mhz, "host")
    fabric = Repeat(design.strips, strip)
    if design.data_path == "streams":
        return Work("fabric", fabric)
    hosted = _among_copies(kernel, Serial(calls, strip))
    return Work("fabric", fabric, host_ms=_overhead_ms(kernel), hosted=hosted)


def _overhead_ms(kernel: Kernel) -> float:
    """Where the host shares the memory, dse's driver flushes or copies each input and output."""
    if kernel.platform.link or not kernel.design.has_kernel:
        return 0.0
    word_bytes = sum(map(kernel.stored_word_bytes, kernel.filter.inputs + kernel.filter.outputs))
    frame_bytes = kernel.filter.grid.height * kernel.row_words * word_bytes
    return frame_bytes * kernel.platform.host.overhead_ns_per_byte * 1e-6


def dataflow(kernel: Kernel, unit: int = 0) -> Dataflow:
    """Return the stages of one compute unit, with every FIFO's depth settled."""
    stages = {stage: _process(kernel, unit, stage) for stage in kernel.filter.stages}
    stores = {stage: _mover(kernel, unit, stage, "write") for stage in kernel.filter.outputs}
    fifos = [
        Fifo(name, stages[writer], stages[reader] if reader else stores[writer])
        for name, writer, reader in kernel.filter.channels
    ]
    flow = Dataflow(kernel.band_words, [*stages.values(), *stores.values()], fifos)
    given = _given_depths(kernel)
    for fifo, needed in flow.needed_depths.items():
        fifo.depth = given.get(fifo.name) or power_of_two_from(int(needed) + _MARGIN_WORDS)
    return flow


def _given_depths(kernel: Kernel) -> dict[str, int]:
    given, names = kernel.design.fifo_depth, [channel.name for channel in kernel.filter.channels]
    if not isinstance(given, dict):
        return dict.fromkeys(names, given)
    if unknown := set(given) - set(names):
        name = min(unknown)
        raise InputError(f"fifo_depth: the model has no channel '{name}'. {suggest(name, names)}")
    return given


def _streamed(kernel: Kernel, unit: int) -> Node:
    """Each stage first takes its coefficients into registers, one a cycle."""
    most = max(stage.recipe.coefficients for stage in kernel.filter.stages)
    loading = Wait(0 if kernel.design.constant_weights else most, "weights")
    return Serial(loading, dataflow(kernel, unit))


def _process(kernel: Kernel, unit: int, stage: Stage) -> Process:
    if not stage.sources:
        return _mover(kernel, unit, stage, "read")
    ramp, ii = kernel.ramp_words(stage), kernel.design.ii
    loop = Loop("compute", kernel.band_words + ramp, ii, depth=ii * (1 + stage.latency_cycles))
    return Process(stage.name, loop, lag=ramp + stage.latency_cycles)


def _mover(kernel: Kernel, unit: int, stage: Stage, direction: Direction) -> Process:
    if kernel.design.data_path == "streams":
        return Process(stage.name, Loop("stream", kernel.band_words))
    # A store takes in the halo's words too, and drops them.
    words = kernel.band_words if direction == "read" else kernel.kept_words
    return Process(stage.name, _transfer(kernel, stage, direction, words, kernel.port(unit, stage)))


def _transfer(kernel: Kernel, stage: Stage, way: Direction, words: Number, port: int) -> Transfer:
    unit = "input" if way == "read" else "store"
    transfer = MASTER.transfer(unit, way, words, kernel.stored_word_bytes(stage))
    return replace(transfer, port=port, cycles_per_word=maximum(1, kernel.band_words / words))


def _through_memory(kernel: Kernel, unit: int) -> Node:
    """Kernels whose sources are complete run together, each on a port of its own.

    With no line buffers, a stencil loads a whole column of its window for every word.
    """
    turn = dict.fromkeys(kernel.filter.inputs, 0)
    running: dict[int, list[Node]] = defaultdict(list)
    words = kernel.band_words
    for stage in kernel.filter.computed:
        turn[stage] = 1 + max(turn[source] for source in stage.sources)
        port, loaded = unit + len(running[turn[stage]]), words * stage.layer.window.kernel[0]
        loads = Serial(*(_transfer(kernel, x, "read", loaded, port) for x in stage.sources))
        loop = Loop("compute", words, kernel.design.ii, kernel.design.ii + stage.latency_cycles)
        store = _transfer(kernel, stage, "write", words, port)
        running[turn[stage]].append(Overlap(loads, loop, store))
    return Serial(*(Overlap(*kernels) for kernels in running.values()))


def _among_copies(kernel: Kernel, strip: Node) -> Node:
    """While one strip is filtered, the next goes to the card and the last comes back."""
    design, stages = kernel.design, kernel.filter
    sent, fetched = (
        tuple(words * kernel.stored_word_bytes(stage) for stage in ends) * design.compute_units
        for ends, words in ((stages.inputs, kernel.band_words), (stages.outputs, kernel.kept_words))
    )
    send, fetch = Exchange(to_card_bytes=sent), Exchange(to_host_bytes=fetched)
    steady = Overlap(strip, Exchange(sent, fetched))
    if design.frames_overlap:
        return Repeat(design.strips, steady)
    middle = Repeat(maximum(0, design.strips - 2), steady)
    overlapped = Serial(Overlap(strip, send), middle, Overlap(strip, fetch))
    filtering = Serial(Repeat(design.strips == 1, strip), Repeat(design.strips > 1, overlapped))
    return Serial(send, filtering, fetch)
