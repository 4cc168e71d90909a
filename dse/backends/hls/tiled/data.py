"""`make weights`: quantise and pack a project's weights, and work out what it must compute."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dse.backends.hls.tiled.accelerator import Accelerator
from dse.backends.hls.tiled.counts import scheduled_counts
from dse.backends.hls.tiled.host import host_constants
from dse.backends.hls.tiled.packing import pack
from dse.backends.hls.tiled.quantizer import Numbers, Quantizer
from dse.backends.hls.tiled.reference import Reference
from dse.backends.snapshot import read_snapshot
from dse.compiler.floats import run_floats
from dse.compiler.program import Call
from dse.compiler.samples import SAMPLES_NAME, read_samples
from dse.files.errors import DseError
from dse.files.output import write_atomically
from dse.graph.executor.functions import Array

_FORMAT = 1


class DataWriter:
    """Both binary files are a row of arrays, each behind its length in bytes."""

    # An engine that extends the kernel replaces these.
    accelerator_class, quantizer_class, reference_class = Accelerator, Quantizer, Reference

    def __init__(self, folder: Path) -> None:
        graph, platform, design, trained = read_snapshot(folder)
        self.folder, self.accelerator = folder, self.accelerator_class(graph, platform, design)
        path = folder / SAMPLES_NAME
        self.model = run_floats(graph, trained, read_samples(path, graph) if path.exists() else [])
        self.quantizer = self.quantizer_class(self.accelerator, self.model)
        self.reference = self.reference_class(self.quantizer, self.model.samples[0])

    @classmethod
    def main(cls) -> None:
        """Write the data of the project in the working directory."""
        try:
            # Tables and samples may leave a function's domain; such values saturate.
            with np.errstate(all="ignore"):
                print(_in_words(cls(Path()).write()))
        except DseError as error:
            print(f"dse: {error}", file=sys.stderr)
            sys.exit(error.exit_status)

    def write(self) -> dict[str, Any]:
        """Write weights.bin, expected.bin and quantization.json, and return the last."""
        accelerator, design = self.accelerator, self.accelerator.design
        header = np.array([_FORMAT, accelerator.fingerprint], "<i8")
        is_limited = self.model.is_guess and not design.is_float
        input_limit = np.array(self.quantizer.headroom if is_limited else np.inf, "<f8")
        weights = [header, input_limit, np.array([*self.quantizer.fraction_bits.values()], "<i4")]
        expected = [header, *(frame.astype("<f4") for frame in self.model.samples[0].values())]
        for step in accelerator.steps:
            numbers = [*map(self.quantizer.numbers, step.calls)]
            expected += self.reference.run(step, numbers)
            for call, values in zip(step.calls, numbers, strict=True):
                weights += [self._scaling(values), self.packed(call, values)]
            if step.schedule:
                ports = int(max(design.input_ports, design.output_ports))
                expected.append(scheduled_counts(step.schedule, ports))
            else:
                parameters = self.model.parameters.get(step.layer.name, {})
                weights += _shaped(host_constants(step.layer, parameters))
        report, build = self._report(), self.folder / "build"
        build.mkdir(exist_ok=True)
        write_atomically(build / "weights.bin", _records(weights))
        write_atomically(build / "expected.bin", _records(expected))
        write_atomically(build / "quantization.json", json.dumps(report, indent=2).encode())
        return report

    def packed(self, call: Call, numbers: Numbers) -> Array:
        return pack(self.accelerator.design, call, numbers)

    def _scaling(self, numbers: Numbers) -> Array:
        """Return the fields of the C struct `Scaling`."""
        limits = [(each.slope, each.low, each.high) for each in numbers.activations]
        fields = np.array(limits).astype(self.quantizer.arithmetic.wide_type).view("<i4")
        return np.array(
            [numbers.shift, numbers.residual_shift, numbers.gate_shift, *fields.flat], "<i4"
        )

    def _report(self) -> dict[str, Any]:
        outputs = {}
        for name, exact in self.model.outputs.items():
            exact = np.nan_to_num(exact).astype(float)
            error = self.reference[name] - exact
            outputs[name] = {
                "max_error": float(np.abs(error).max()),
                "relative_rms_error": float(np.linalg.norm(error) / (np.linalg.norm(exact) or 1)),
            }
        return {
            "format": _FORMAT,
            "precision": self.accelerator.design.precision,
            "random_layers": self.model.invented,
            "samples": len(self.model.samples) * self.model.saw_real_frames,
            "outputs": outputs,
            "fraction_bits": self.quantizer.fraction_bits,
        }


def _shaped(constants: list[Array]) -> list[Array]:
    shapes = [(1, 1, 1, *array.shape)[-3:] for array in constants]
    return [np.array(shapes, "<i4"), *(array.astype("<f8") for array in constants)]


def _records(arrays: Iterable[Array]) -> bytes:
    flat = (array.ravel() for array in arrays)
    return b"".join(part for a in flat for part in (a.nbytes.to_bytes(8, "little"), a.data))


def _in_words(report: dict[str, Any]) -> str:
    invented, samples = len(report["random_layers"]), report["samples"]
    lines = [
        f"Weights: RANDOM (seeded) in {invented} layers, for which the model has none."
        if invented
        else "Weights: the model's own.",
        f"Ranges: from {samples} frames in {SAMPLES_NAME}."
        if samples
        else f"Ranges: from RANDOM input in 0 to 1. Real frames may saturate: add {SAMPLES_NAME}.",
    ]
    lines += [
        f"Output {name!a} in {report['precision']} differs from the float model by "
        f"{100 * errors['relative_rms_error']:.2g}% RMS, and by {errors['max_error']:.2g} at most."
        for name, errors in report["outputs"].items()
    ]
    return "\n".join(lines)
