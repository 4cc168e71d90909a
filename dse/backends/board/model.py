"""What the drivers know of a model: tables that are compiled in, and the file that they load.

The file is a row of arrays, each behind its length in bytes, and then its own CRC-32.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from dse.backends.board.host import host_constants, host_statement
from dse.compiler.operations import Lowered, Step
from dse.compiler.program.packing import to_planes
from dse.compiler.program.registers import fingerprint
from dse.engines.core.hardware import CoreHardware
from dse.graph.detectors.heads import find_detector
from dse.graph.executor.functions import Array
from dse.graph.layer import Head
from dse.graph.memory import find_buffers

if TYPE_CHECKING:
    from dse.compiler.golden import GoldenModel
    from dse.compiler.program.image import Program

_MAGIC = b"dse model 1\n"
# In the order of the driver's `Origin`.
_TRAINED, _RANDOM, _NO_SAMPLES = range(3)
# int8 has no headroom, so real frames clip a few values. Assumed.
_INT8_SATURATION_SHARE = 1e-3


@dataclass(frozen=True)
class HostTables:
    """The host's view of a frame, which depends on no number format or weight."""

    lowered: Lowered
    design: CoreHardware

    @cached_property
    def parts(self) -> list[Step | None]:
        """The host's steps, with None for each run of the core."""
        groups = groupby(self.lowered.steps, lambda step: bool(step.operations))
        return [part for is_run, steps in groups for part in ([None] if is_run else steps)]

    @cached_property
    def tensors(self) -> dict[str, int]:
        """The index of each tensor that the host reads or writes."""
        graph = self.lowered.graph
        used = {x.layer for x in (*graph.input_terminals, *graph.output_terminals)}
        used |= {name for step in self.parts if step for name in (*step.reads, step.target)}
        names = (layer.name for layer in graph.layers if layer.name in used)
        return {name: index for index, name in enumerate(names)}

    def indices(self, names: Iterable[str]) -> list[int]:
        return [self.tensors[name] for name in names]

    @cached_property
    def heads(self) -> tuple[Head, ...]:
        return next((x.heads for x in self.lowered.graph.layers if x.heads), ())

    @cached_property
    def frame_parts(self) -> int:
        """How many parts every frame runs. The others are a detector's whole decoding."""
        firsts = (at for at, step in enumerate(self.parts) if step and step.layer.heads)
        return next(firsts, len(self.parts))

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Where each of the host's own tensors starts among its floats. A view lies in place."""
        graph, shared = self.lowered.graph, self.lowered.shared_tensors
        offsets, end = dict[str, int](), 0
        for buffer in find_buffers(graph):
            if shared.isdisjoint(buffer.first_channels):
                pixels = buffer.shape.pixels
                offsets |= {name: end + at * pixels for name, at in buffer.first_channels.items()}
                end += buffer.shape.size
        for name in self.tensors:
            if name not in offsets and name not in shared:
                offsets[name], end = end, end + graph[name].output_shape.size
        return offsets

    @property
    def host_floats(self) -> int:
        graph = self.lowered.graph
        return max((at + graph[x].output_shape.size for x, at in self.offsets.items()), default=0)

    @cached_property
    def fingerprint(self) -> int:
        graph = self.lowered.graph
        shapes = [(name, graph[name].output_shape) for name in self.tensors]
        statements = [step and (step.reads, host_statement(step.layer)) for step in self.parts]
        terminals = graph.input_terminals, graph.output_terminals
        hardware = fingerprint(self.design), self.design.batch, self.design.cores
        return zlib.crc32(repr((hardware, shapes, statements, terminals, self.heads)).encode())


def model_file(program: "Program", golden: "GoldenModel") -> bytes:
    """A trained model that had no samples gets only a header, which makes the drivers say so."""
    parts: list[bytes | memoryview] = [_MAGIC]
    for array in _arrays(program, golden):
        parts += array.nbytes.to_bytes(8, "little"), np.ravel(array).data
    crc = reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0)
    return b"".join([*parts, crc.to_bytes(4, "little")])


def _arrays(program: "Program", golden: "GoldenModel") -> Iterator[Array]:
    tables, graph = HostTables(golden.lowered, program.design), golden.graph
    origin = _RANDOM if golden.floats.invented else _TRAINED
    yield np.array([tables.fingerprint, _NO_SAMPLES if golden.needs_samples else origin], "<u4")
    if golden.needs_samples:
        return
    stored = sum(graph[name].output_shape.size for name in golden.formats)
    saturations = stored * _INT8_SATURATION_SHARE if program.design.bits == 8 else 0
    setups = () if program.setup_entry is None else (program.setup_entry,)
    strides = program.frame_bytes, program.entry_stride
    yield np.array([program.constants_address, saturations, *strides, *setups], "<u4")
    yield np.frombuffer(program.constants, np.uint8)
    for name in filter(program.addresses.__contains__, tables.tensors):
        found = golden.formats.get(name)
        levels = (found.zero, found.low, found.high) if found else (0, 0, 0)
        yield np.array([program.addresses[name], *levels, name in golden.calibrated], "<i8")
        yield np.array(found.scale if found else (), "<f4")
    frame = golden.floats.samples[0]
    known = golden.run(frame)
    for part in program.frame:
        if not isinstance(part, Step):
            yield np.array([part.entry], "<u4")
            continue
        constants = host_constants(part.layer, golden.floats.parameters[part.layer.name])
        yield np.array([(1, 1, 1, *array.shape)[-3:] for array in constants], "<i4")
        yield from (array.astype("<f4") for array in constants)
        is_rounded = part.target in golden.formats
        yield np.frombuffer(
            to_planes(known[part.target], program.design) if is_rounded else b"", np.uint8
        )
    if tables.heads and (detector := find_detector(graph)):
        yield from (anchors.astype("<f4") for anchors in detector.anchors)
    outputs = {name: golden.real(name, known) for name in graph.outputs}
    yield from (x.from_layer(frame[x.layer]).astype("<f4") for x in graph.input_terminals)
    yield from (x.from_layer(outputs.get(x.layer)).astype("<f4") for x in graph.output_terminals)
