"""Compile a model for one design: the program, and the memory image that holds it.

The image has the maps first, then the weights and constants, then the steps. Every address counts
from its start, so it may lie on any page of memory.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, groupby
from typing import NamedTuple

from dse.compiler.golden import GoldenModel
from dse.compiler.operations import Operation, Step
from dse.compiler.program.packing import (
    packed_channels,
    packed_tables,
    packed_weights,
    padded,
    to_planes,
)
from dse.compiler.program.pieces import Addresses, View
from dse.compiler.program.steps import write_setup, write_steps
from dse.compiler.program.table import StepFormat, Steps, step_bytes
from dse.compiler.program.units import Units
from dse.engines.core.chains import Chain, first_input
from dse.engines.core.engine import TiledCore
from dse.engines.core.tiling import Tiling, frames_together, kept_entries
from dse.engines.design import LayerMapping, MappedTask
from dse.engines.tiled.job import Job
from dse.files.errors import InputError
from dse.graph.executor.functions import Array
from dse.graph.memory import allocate
from dse.hardware import Platform
from dse.predict.mapping import plan

_ADDRESS_BITS = 32


class Pass(NamedTuple):
    """One task's turn on the core: for the whole map, or for one band of it."""

    step: Step
    # How many of the program's steps it takes.
    length: int
    # Where it leaves these rows of this tensor.
    target: str
    view: View
    rows: range


class Launch(NamedTuple):
    """What one start of the core does, from the step at `entry`."""

    entry: int
    passes: list[Pass]

    @property
    def tasks(self) -> list[Step]:
        return list({each.step.layer.name: each.step for each in self.passes}.values())


@dataclass(frozen=True)
class Program:
    design: TiledCore
    # The core's launches and the host's steps, in the order of a frame.
    frame: list[Launch | Step]
    # Of each tensor in the DRAM. Each further frame of a batch lies `frame_bytes` on.
    addresses: dict[str, int]
    frame_bytes: int
    # What is loaded once, at `constants_address`. The maps below it need no first value.
    constants: bytes
    constants_address: int
    # Each further batch in flight has maps of its own, after those of the batch before, and so
    # steps of its own, which lie this far on.
    entry_stride: int
    # On a design that keeps its weights: where the run starts that loads them, once.
    setup_entry: int | None = None

    @property
    def size_bytes(self) -> int:
        return self.constants_address + len(self.constants)


def compile_program(
    golden: GoldenModel,
    design: TiledCore,
    platform: Platform,
    mappings: Mapping[str, LayerMapping] | None = None,
) -> Program:
    """`design` is sized for the model, and `golden` has the model's numbers for that design.

    `mappings` are a result's, which then need not be searched for again.
    """
    image = _Image(golden, design, plan(design, golden.graph, platform, mappings))
    frame: list[Launch | Step] = []
    for is_launch, group in groupby(golden.lowered.steps, lambda step: bool(step.operations)):
        steps = list(group)
        frame += [image.launch(steps)] if is_launch else steps
    batch_steps = image.step_count
    for first_frame in range(design.batch, image.frames, design.batch):
        image.first_frame = first_frame
        for launch in (part for part in frame if isinstance(part, Launch)):
            image.launch(launch.tasks)
    setup = image.step_count if image.setups else None
    stride = design.step_words * design.word_bytes
    start = image.add_steps(stride)
    shared = golden.lowered.shared_tensors - image.residents.keys()
    return Program(
        design,
        [x._replace(entry=start + x.entry * stride) if isinstance(x, Launch) else x for x in frame],
        addresses={name: image.maps.addresses[name] for name in shared},
        frame_bytes=image.maps.size_bytes,
        constants=image.constants.getvalue(),
        constants_address=image.frames * image.maps.size_bytes,
        entry_stride=batch_steps * stride,
        setup_entry=None if setup is None else start + setup * stride,
    )


class _Turn(NamedTuple):
    """A task's job for one band, with the first rows of that band in its source and its target."""

    step: Step
    job: Job
    source_row: int = 0
    target_row: int = 0
    padding: int | None = None


class _Image:
    def __init__(self, golden: GoldenModel, design: TiledCore, tasks: list[MappedTask]) -> None:
        self.golden, self.design, graph = golden, design, golden.graph
        self.alignment = max(64, design.word_bytes)
        self.mapped = {each.task.layer.name: each for each in tasks}
        placement = design.placement(graph)
        self.residents, self.chains = placement.residents, placement.chains
        self.accesses, spans = placement.accesses, placement.spans
        self.maps = allocate(graph, design.precision, design.lanes, self.alignment, spans)
        self.constants, self.form = io.BytesIO(), StepFormat(design)
        self.frames, self.first_frame = design.batches_in_flight * design.batch, 0
        self.size_bytes = self.frames * self.maps.size_bytes
        self.tables: list[Steps] = []
        self.setups: list[Steps] = []
        self._constants: dict[Operation, Addresses] = {}
        self.step_count = self._kept_entries = 0

    def add(self, parts: Iterable[bytes | Array]) -> int:
        """Append contiguous data, one straight after another, and return the first's address."""
        address = self.size_bytes
        for part in parts:
            self.size_bytes += self.constants.write(part if isinstance(part, bytes) else part.data)
            self._check_size(self.size_bytes)
        self.size_bytes += self.constants.write(bytes(-self.size_bytes % self.alignment))
        return address

    def add_steps(self, stride: int) -> int:
        """Append the program. Each step is padded to whole words, which take `stride` bytes."""
        if self.setups:
            self.setups[-1]["is_last"][-1] = True
        # A last step fetches one more, like any other.
        tables = *self.tables, *self.setups, self.form.empty(1)
        return self.add(padded(step_bytes(steps), 1, stride) for steps in tables)

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes >> _ADDRESS_BITS:
            raise InputError(
                f"{self.golden.graph.name} needs {size_bytes / 2**30:.1f} GiB or more, and the "
                "core reaches 4. Take a smaller input or batch, fewer cores, or int8."
            )

    def launch(self, steps: Sequence[Step]) -> Launch:
        """Write the steps of tasks that follow one another on the core."""
        launch = Launch(self.step_count, [])
        for turn in self._turns([step for step in steps if step.layer.name in self.accesses]):
            step, job = turn.step, turn.job
            written = [
                self._steps(operation, call, turn, frame)
                for frame in range(0, self.design.batch, frames_together(self.design, job))
                for operation, call in zip(cycle(step.operations), job.calls)
            ]
            if self.mapped[step.layer.name].is_helped:
                # The task before loads this one's first weights, in its last step.
                self.form.copy_unit("weights", written[0][:1], self.tables[-1][-1:])
                written[0]["weights.is_on"][0] = False
            access, length = self.accesses[step.layer.name], sum(map(len, written))
            launch.passes.append(self._pass(turn, length, access.target))
            if access.unpooled:
                launch.passes.append(self._pass(turn, 0, access.unpooled, job.pool))
            self.tables += written
            self.step_count += length
        self.tables[-1]["is_last"][-1] = True
        return launch

    def _pass(self, turn: _Turn, length: int, name: str, scale: int = 1) -> Pass:
        """The tensor has `scale` rows for each that the job stores."""
        first, height = scale * turn.target_row, scale * turn.job.stored.height
        if turn.job.staging.bands == 1:
            height = self.golden.graph[name].output_shape.height
        rows = range(first, first + height)
        return Pass(turn.step, length, name, self._view(name, row=first), rows)

    def _turns(self, steps: Sequence[Step]) -> Iterator[_Turn]:
        for at, step in enumerate(steps):
            if chain := self.chains.get(step.layer.name):
                yield from self._bands(chain, steps[at : at + len(chain.jobs)])
            elif not (job := self._job(step)).staging.follows:
                yield _Turn(step, job)

    def _bands(self, chain: Chain, steps: Sequence[Step]) -> Iterator[_Turn]:
        for firsts in map(chain.first_rows, range(chain.bands)):
            for step, whole, source, target in zip(
                steps, chain.jobs, firsts, firsts[1:], strict=False
            ):
                top = source - first_input(whole, 0, target * whole.pool)
                if whole.spreads:
                    top = (
                        target * whole.pool
                        + whole.window.padding[0]
                        - source * whole.window.stride[0]
                    )
                yield _Turn(step, self._job(step), source, target, top)

    def _job(self, step: Step) -> Job:
        job = self.design.job(self.mapped[step.layer.name].task)
        assert job, "a step with operations has a job"
        return job

    def _steps(self, operation: Operation, job: Job, turn: _Turn, frame: int) -> Steps:
        cut = self.design.cut(job, self.mapped[turn.step.layer.name].mapping)
        assert cut.fits, "a mapping is chosen among those that the buffers hold"
        if turn.padding is not None:
            window = replace(cut.job.window, padding=(turn.padding, cut.job.window.padding[1]))
            cut = replace(cut, job=replace(cut.job, window=window))
        is_new = operation not in self._constants
        if is_new:
            self._constants[operation] = self._add_constants(operation, cut)
        operand = View()
        if operation.operand:
            operand = self._view(operation.operand, 0, turn.target_row * job.has_residual, frame)
        addresses = self._constants[operation]._replace(
            source=self._view(
                operation.source, operation.head.first_channel, turn.source_row, frame
            ),
            target=self._view(
                operation.target, operation.channels.start or 0, turn.target_row, frame
            ),
            operand=operand,
            residual=operand,
            first_row=turn.target_row,
        )
        access = self.accesses[turn.step.layer.name]
        if job.staging.source_planes:
            parts = tuple(self._view(name, 0, turn.source_row, frame) for name in access.sources)
            addresses = addresses._replace(parts=parts)
        if access.unpooled:
            addresses = addresses._replace(
                target=self._view(access.target, 0, turn.target_row, frame),
                unpooled=self._view(access.unpooled, 0, job.pool * turn.target_row, frame),
            )
        if operation.constant_add:
            shape, word_bytes = operation.constant_add.output_shape, self.design.word_bytes
            address = addresses.constant + turn.target_row * shape.width * word_bytes
            addresses = addresses._replace(residual=View(address, shape.pixels * word_bytes))
        if job.staging.bands == 1 and not job.blocks:
            # A dense layer reads a flattened map as it lies: each of its words is a plane.
            stride = job.source.pixels * self.design.word_bytes
            addresses = addresses._replace(source=addresses.source._replace(plane_stride=stride))
        units = Units(operation, self.golden.numbers[operation], cut, addresses)
        if is_new and self.design.keeps_weights:
            self.setups.append(write_setup(units, self.form))
        return write_steps(units, self.form)

    def _add_constants(self, operation: Operation, cut: Tiling) -> Addresses:
        numbers, first_entry = self.golden.numbers[operation], self._kept_entries
        weights = packed_weights(operation, numbers, cut) if cut.job.has_stored_weights else ()
        if self.design.keeps_weights:
            self._kept_entries += int(kept_entries(self.design, cut.job))
        return Addresses(
            *(View(),) * 4,
            weights=self.add(weights),
            channels=self.add([packed_channels(numbers, cut)]),
            tables=self.add([packed_tables(numbers, self.design)]),
            kept_entry=first_entry,
            constant=self.add(
                [] if numbers.constant is None else [to_planes(numbers.constant, self.design)]
            ),
        )

    def _view(self, name: str, channel: int = 0, row: int = 0, frame: int = 0) -> View:
        design, (_, height, width) = self.design, self.golden.graph[name].output_shape
        address, frame_stride = self.maps.addresses[name], self.maps.size_bytes
        address += self.first_frame * frame_stride
        if resident := self.residents.get(name):
            address = resident.address * design.word_bytes
            frame_stride = design.frame_map_words * design.word_bytes
            if resident.band_rows:
                height, row = resident.band_rows, 0
        plane_stride = height * width * design.word_bytes
        address += channel // design.lanes * plane_stride + row * width * design.word_bytes
        return View(address + frame * frame_stride, plane_stride, frame_stride, bool(resident))
