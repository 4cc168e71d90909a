"""`dse.verify`: build a design's core, run a frame on it, and set that beside the prediction."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.backends.rtl.project import project_files
from dse.backends.rtl.simulation import LayerRun, Simulation, build_bench, run_bench
from dse.backends.rtl.synthesis import Synthesis, synthesize
from dse.backends.rtl.tools import require, require_nextpnr
from dse.compiler.samples import FrameSource, project_samples, read_frames
from dse.engines.core.engine import TiledCore
from dse.engines.core.size import fabric_of, fabric_resources
from dse.engines.core.twin import twin
from dse.engines.design_files import design_table, load_design
from dse.files.errors import InputError
from dse.files.output import write_files
from dse.graph import Shape
from dse.hardware.resources import Resources
from dse.importers.cutting import Outputs
from dse.predict.evaluate import evaluate
from dse.predict.inputs import (
    Changes,
    DesignSource,
    ModelSource,
    PlatformSource,
    Progress,
    load_target,
)
from dse.predict.results import LayerResult, Result

if TYPE_CHECKING:
    from dse.compiler.preparation import Preparation

# How far the progress bar is when the project is written, and when the bench is built.
_WRITTEN, _BUILT = 0.1, 0.35


@dataclass(frozen=True)
class Verification:
    """A prediction, and what the tools made of the same core."""

    result: Result
    simulation: Simulation
    # Or batches, if the design has them.
    frames: int
    synthesis: Synthesis | None = None
    paths: Sequence[Path] = ()

    @property
    def matches(self) -> bool:
        return self.simulation.matches

    @property
    def layers(self) -> list[tuple[LayerResult, LayerRun]]:
        """The core's layers in the first frame or batch, as far as the simulation went."""
        costs = {cost.layer.name: cost for cost in self.result.layers}
        tasks = (
            costs[task.layer.name] for task in self.result.design.prepare(self.result.graph).tasks
        )
        predicted = (cost for cost in tasks if cost.runs_on == "fabric")
        return list(zip(predicted, self.simulation.layers, strict=False))

    @property
    def cycles(self) -> int:
        """Of one frame or batch, by the core's own counter."""
        return round(self.simulation.counters["cycles"] / self.frames)

    @property
    def latency_ms(self) -> float:
        """The simulated cycles, with the host's predicted time."""
        return self.cycles / (1000 * self.result.design.clock_mhz) + self.result.host_ms

    @property
    def predicted_size(self) -> Resources:
        """Of one core alone, in the cells on which Yosys counts it."""
        assert isinstance(self.result.design, TiledCore)
        return fabric_resources(self.result.design, fabric_of(self.result.platform.chip))

    def to_dict(self) -> dict[str, Any]:
        result = self.result
        core: dict[str, Any] = {"predicted": self._counts(self.predicted_size)}
        if found := self.synthesis:
            core["synthesised"] = self._counts(found.resources)
            core |= {"logic_ns": found.logic_ns, "max_clock_mhz": found.max_clock_mhz}
        return {
            "model": result.graph.name,
            "platform": result.platform.name,
            "design": design_table(result.design),
            "matches": self.matches,
            "verdict": self.simulation.verdict,
            "cycles": {"predicted": result.cycles, "measured": self.cycles},
            "latency_ms": {"predicted": result.latency_ms, "measured": self.latency_ms},
            "core": core,
            "counters": dict(self.simulation.counters),
            "layers": [
                {
                    "name": predicted.layer.name,
                    "cycles": {"predicted": predicted.cycles, "measured": run.cycles},
                    "wrong_values": run.wrong,
                }
                for predicted, run in self.layers
            ],
            "files": [str(path) for path in self.paths],
        }

    def _counts(self, size: Resources) -> dict[str, float]:
        ram = "ram_blocks" if fabric_of(self.result.platform.chip) == "ecp5" else "bram36"
        logic = {name: round(float(getattr(size, name))) for name in ("dsp", "uram", "lut", "ff")}
        return logic | {ram: float(size.ram_blocks)}


def verify(
    model: ModelSource,
    platform: PlatformSource,
    design: DesignSource,
    *,
    synth: bool = False,
    frames: int = 1,
    out: str | Path | None = None,
    samples: FrameSource | None = None,
    preparation: "Preparation | None" = None,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
    force: bool = False,
    progress: Progress = lambda fraction: None,
) -> Verification:
    """Simulate the core in Verilator, and with `synth` count it in Yosys.

    An HLS design stands for its RTL twin. `out` keeps the project, with the tools' logs.
    """
    graph, board, design_changes = load_target(model, platform, changes, input_shape, outputs)
    result = evaluate(graph, board, twin(load_design(design, design_changes)))
    if not result.cycles:
        raise InputError(
            f"no layer of {graph.name} runs on the core, so there is nothing to verify."
        )
    if frames < 1:
        raise InputError(f"frames cannot be {frames}. Give 1 or more.")
    require("verilator", "make", *["yosys"] * synth)
    if synth and fabric_of(board.chip) == "ecp5":
        require_nextpnr()
    given = project_samples(samples, graph, preparation, read_frames)
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory(prefix="dse-")))
        paths = write_files(folder, project_files(result, given, frames), force, inputs=[design])
        progress(_WRITTEN)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        counting = pool.submit(synthesize, folder, result) if synth else None
        build_bench(folder, cycles := frames * result.cycles)
        simulation = run_bench(
            folder, lambda done: progress(_BUILT + (0.95 - _BUILT) * min(1, done / cycles))
        )
        synthesis = counting.result() if counting else None
    return Verification(result, simulation, frames, synthesis, paths if out else ())
