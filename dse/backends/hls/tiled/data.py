"""`make weights` and the data of `make csim`: quantise, judge and pack a project's model.

Each binary file is a row of arrays, each behind its length in bytes.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from dse.backends.board.host import host_constants
from dse.backends.hls.tiled.accelerator import accelerator_for
from dse.backends.hls.tiled.packing import pack
from dse.backends.snapshot import read_snapshot
from dse.compiler.arithmetic import OperationNumbers
from dse.compiler.fidelity import Fidelity, judge
from dse.compiler.golden import GoldenModel
from dse.compiler.samples import SAMPLES_NAME, read_samples
from dse.files.errors import DseError, InfeasibleError
from dse.files.output import write_atomically
from dse.graph.executor.functions import Array
from dse.graph.passes.floats import ROUNDINGS
from dse.schedule import Loop, Node, Transfer, leaves

_FORMAT = 2
# In the order of `probe::Mover`.
_MOVERS = [("input", "read"), ("weights", "read"), ("store", "read"), ("store", "write")]


class DataWriter:
    """Writes into the project's `build` folder."""

    def __init__(self, folder: Path) -> None:
        graph, platform, design = read_snapshot(folder)
        self.build, self.accelerator = folder / "build", accelerator_for(graph, platform, design)
        path = folder / SAMPLES_NAME
        samples = read_samples(path, graph) if path.exists() else []
        self.golden = GoldenModel(graph, self.accelerator.design, samples)

    def write(self, for_test: bool) -> Fidelity:
        """Write weights.bin, unless a board must not have it. A test has a copy of its own."""
        fidelity = judge(self.golden)
        self.build.mkdir(exist_ok=True)
        (self.build / "weights.bin").unlink(missing_ok=True)
        formats = {
            name: {"zero": each.zero, "scale": each.scale.tolist()}
            for name, each in self.golden.formats.items()
        }
        report = json.dumps({"format": _FORMAT, **fidelity.to_dict(), "formats": formats})
        write_atomically(self.build / "quantization.json", report.encode())
        fidelity.check()
        if fidelity.needs_samples and not for_test:
            raise InfeasibleError(
                f"No weights were written: the ranges of {fidelity.precision} need real frames. "
                f"Emit again with --samples, or save them as {SAMPLES_NAME} in the project."
            )
        weights = self._records(self._weights())
        if not fidelity.needs_samples:
            write_atomically(self.build / "weights.bin", weights)
        if for_test:
            write_atomically(self.build / "test-weights.bin", weights)
            write_atomically(self.build / "expected.bin", self._records(self._expected()))
        return fidelity

    def _weights(self) -> Iterator[Array]:
        golden = self.golden
        yield np.array(golden.needs_samples, "<i4")
        for name in self.accelerator.tensors:
            stored = golden.formats.get(name)
            yield np.array((stored.zero, stored.low, stored.high) if stored else (0, 0, 0), "<i4")
            yield np.array(stored.scale if stored else (), "<f4")
        calls = iter(self.accelerator.calls)
        for step in golden.lowered.steps:
            for numbers in map(golden.numbers.__getitem__, step.operations):
                yield _scaling(numbers, "<f4" if self.accelerator.design.is_float else "<i4")
                yield np.concatenate(pack(self.accelerator, next(calls), numbers), axis=None)
            if not step.operations:
                constants = host_constants(step.layer, golden.floats.parameters[step.layer.name])
                yield np.array([(1, 1, 1, *array.shape)[-3:] for array in constants], "<i4")
                yield from (array.astype("<f8") for array in constants)

    def _expected(self) -> Iterator[Array]:
        golden, design, frame = self.golden, self.accelerator.design, self.golden.floats.samples[0]
        stored, ports = golden.run(frame), max(design.input_ports, design.output_ports)
        for terminal in golden.graph.input_terminals:
            yield terminal.from_layer(frame[terminal.layer]).astype("<f4")
        for step in self.accelerator.lowered.steps:
            yield from (golden.real(name, stored).astype("<f4") for name in step.targets)
            if step.operations:
                yield _scheduled_counts(self.accelerator.schedules[step], int(ports))
        for terminal in golden.graph.output_terminals:
            values = golden.real(terminal.layer, stored) if terminal.layer else None
            yield terminal.from_layer(values).astype("<f4")

    def _records(self, arrays: Iterable[Array]) -> bytes:
        data = bytearray()
        for array in chain([np.array([_FORMAT, self.accelerator.fingerprint], "<i8")], arrays):
            data += array.nbytes.to_bytes(8, "little")
            data += np.ravel(array).data
        return data  # type: ignore[return-value]


def _scaling(numbers: OperationNumbers, wide_type: str) -> Array:
    """Return the fields of the C struct `Scaling`."""
    main, other, offset, shift = numbers.residual
    zeros = (numbers.source_zero, numbers.operand_zero)
    fields = [
        np.array([*zeros, *numbers.gating, main, other, shift], "<i4"),
        np.array([offset], "<i8"),
    ]
    for each in numbers.activations:
        wide = (each.slope or 0, each.zero, each.low, each.high, each.table_gain)
        fields += [np.array([ROUNDINGS.index(each.rounding)], "<i4"), np.array(wide, wide_type)]
    return np.concatenate([field.view("<i4") for field in fields])


def _scheduled_counts(schedule: Node, ports: int) -> Array:
    """Return the fields of `probe::Counts`."""
    compute_trips = requantize_trips = 0
    bursts, words = np.zeros((2, len(_MOVERS), ports))
    for leaf, count in leaves(schedule).items():
        if isinstance(leaf, Loop):
            compute_trips += int(count * leaf.trips)
        elif isinstance(leaf, Transfer):
            mover, made = _MOVERS.index((leaf.unit, leaf.direction)), count * leaf.bursts
            bursts[mover, : leaf.ports] += made
            words[mover, : leaf.ports] += made * leaf.words
            if leaf.direction == "write":
                requantize_trips += round(
                    float(leaf.ports * made * leaf.words * leaf.cycles_per_word)
                )
    return np.rint([compute_trips, requantize_trips, 0, *bursts.flat, *words.flat]).astype("<i8")


def main(target: str) -> None:
    """Write the data of the project in the working directory."""
    try:
        print("\n".join(DataWriter(Path()).write(for_test=target != "weights").lines()))
    except DseError as error:
        print(f"dse: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main(sys.argv[1])
