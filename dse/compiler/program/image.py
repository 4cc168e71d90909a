"""Compile a model for one design: the program, and the memory image that holds it.

The image has the maps first, then the weights and constants, then the steps. Every address counts
from its start, so it may lie on any page of memory.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dse.compiler.golden import GoldenModel
from dse.compiler.operations import Operation, Step
from dse.compiler.program.packing import packed_channels, packed_tables, packed_weights
from dse.compiler.program.steps import Addresses, StepWriter
from dse.engines.core.engine import TiledCore
from dse.engines.core.tiling import Tiling
from dse.files.errors import InputError
from dse.graph.memory import allocate
from dse.hardware import Platform
from dse.predict.mapping import plan

_ADDRESS_BITS = 32


class Launch(NamedTuple):
    """What one start of the core does, from the step at `entry`."""

    entry: int
    # The frame's steps, each with how many of the program's it takes.
    tasks: list[tuple[Step, int]]


@dataclass(frozen=True)
class Program:
    design: TiledCore
    # The core's launches and the host's steps, in the order of a frame.
    frame: list[Launch | Step]
    # Of each tensor that reaches memory.
    addresses: dict[str, int]
    # What is loaded once, at `constants_address`. The maps below it need no first value.
    constants: bytes
    constants_address: int
    steps: NDArray[np.void]

    @property
    def size_bytes(self) -> int:
        return self.constants_address + len(self.constants)


def compile_program(golden: GoldenModel, design: TiledCore, platform: Platform) -> Program:
    """`design` is sized for the model, and `golden` has the model's numbers for that design."""
    graph = golden.graph
    image = _Image(golden, design)
    mappings = {step.task.layer.name: step.mapping for step in plan(design, graph, platform)}
    tables: list[NDArray[np.void]] = []
    frame: list[Launch | Step] = []
    for is_launch, steps in groupby(golden.lowered.steps, lambda step: bool(step.operations)):
        if not is_launch:
            frame += steps
            continue
        launch = Launch(sum(map(len, tables)), [])
        for step in steps:
            mapping = mappings[step.layer.name]
            written = [image.steps(x, design.cut(x.job, mapping)) for x in step.operations]
            launch.tasks.append((step, sum(map(len, written))))
            tables += written
        tables[-1]["is_last"][-1] = True
        frame.append(launch)

    program = np.concatenate(tables) if tables else np.zeros(0, np.void)
    step_bytes = design.step_words * design.word_bytes
    # A last step fetches one more, like any other.
    rows = np.zeros((len(program) + 1, step_bytes), np.uint8)
    rows[:-1, : program.itemsize] = program.view(np.uint8).reshape(len(program), program.itemsize)
    start = image.add(rows.tobytes())
    if image.size_bytes >> _ADDRESS_BITS:
        raise InputError(
            f"{graph.name} needs {image.size_bytes / 2**30:.1f} GiB, and the core reaches 4. "
            "Take a smaller input or int8."
        )
    frame = [
        x._replace(entry=start + x.entry * step_bytes) if isinstance(x, Launch) else x
        for x in frame
    ]
    addresses = {name: image.maps.addresses[name] for name in golden.lowered.shared_tensors}
    return Program(design, frame, addresses, b"".join(image.parts), image.maps.size_bytes, program)


class _Image:
    def __init__(self, golden: GoldenModel, design: TiledCore) -> None:
        self.golden, self.design = golden, design
        self.alignment = max(64, design.word_bytes)
        self.maps = allocate(golden.graph, design.precision, design.lanes, self.alignment)
        self.parts: list[bytes] = []
        self.size_bytes = self.maps.size_bytes

    def add(self, data: bytes) -> int:
        address, gap = self.size_bytes, -len(data) % self.alignment
        self.parts += [data, bytes(gap)]
        self.size_bytes += len(data) + gap
        return address

    def steps(self, operation: Operation, cut: Tiling) -> NDArray[np.void]:
        assert cut.fits, "a mapping is chosen among those that the buffers hold"
        numbers = self.golden.numbers[operation]
        weights = b"" if cut.job.scales else packed_weights(operation, numbers, cut).tobytes()
        addresses = Addresses(
            source=self._address(operation.source, operation.head.first_channel),
            target=self._address(operation.target, operation.channels.start or 0),
            operand=self._address(operation.operand) if operation.operand else 0,
            weights=self.add(weights),
            channels=self.add(packed_channels(numbers, cut)),
            tables=self.add(packed_tables(numbers, self.design)),
        )
        return StepWriter(operation, numbers, cut, addresses).write()

    def _address(self, name: str, channel: int = 0) -> int:
        values = channel * self.golden.graph[name].output_shape.pixels
        return self.maps.addresses[name] + values * self.design.precision.bytes
