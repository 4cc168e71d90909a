"""The baseline for a search's winner to beat: the largest of AMD's DPUs on the board."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dse.engines import Design
from dse.engines.design_files import design_table, load_design
from dse.engines.published.dpu.size import SIZES, design_name, dpu_resources
from dse.engines.tiled.hardware import TiledHardware
from dse.hardware.resources import Resources
from dse.predict.evaluate import evaluate
from dse.predict.results import Result

# By the families that have a DPU. AMD times UltraScale+ boards at 300 MHz; the other is assumed.
_CLOCK_MHZ = {"zynq-ultrascale": 300, "zynq-7000": 150}


@dataclass(frozen=True)
class Baseline:
    # The bundled design.
    name: str
    result: Result
    winner: Result

    @property
    def speedup(self) -> float:
        """Of the winner over the DPU, with one frame or batch at a time."""
        return self.winner.fps / self.result.fps

    @property
    def notes(self) -> list[str]:
        result = self.result
        notes = result.design.notes(result.graph, result.platform)
        untimed = "No DPU was timed on this family, and its clock is assumed."
        notes += [untimed] * (result.platform.family == "zynq-7000")
        hosted = [x for x in result.layers if x.runs_on == "host" and not x.layer.heads]
        if (share := sum(x.time_ms for x in hosted) / result.latency_ms) > 0.5:
            slowest = max(hosted, key=lambda cost: cost.time_ms).layer
            notes.append(
                f"{share:.0%} of the DPU's time is layers that it leaves to the host, such as "
                f"'{slowest.name}' ({slowest.op}). AMD's compiler may keep more on the DPU."
            )
        return notes

    def __str__(self) -> str:
        design, winner = self.result.design, self.winner
        batches = f" and batches of {winner.design.frames}" * (winner.design.frames > 1)
        throughput_gain = winner.throughput_fps / self.result.throughput_fps
        return (
            f"{design.summary} ({self.name}), {design.precision} at {design.clock_mhz:g} MHz: "
            f"{self.result.latency_ms:,.2f} ms, with {self.result.host_ms:,.2f} on the host. "
            f"The winner, in {winner.design.precision}{batches}, is {self.speedup:.2f} times as "
            f"fast, and has {throughput_gain:.2f} times the throughput. "
            + " ".join(x for x in self.notes if x not in winner.notes)
        )

    def to_dict(self) -> dict[str, Any]:
        result = self.result
        return {
            "name": self.name,
            "design": design_table(result.design),
            **{figure: getattr(result, figure) for figure in ("latency_ms", "host_ms", "fps")},
            "throughput_fps": result.throughput_fps,
            "resources": result.resource_counts,
            "speedup": self.speedup,
            "notes": self.notes,
        }


def dpu_baseline(
    winner: Result, adapted: Callable[[Design], Design] = lambda design: design
) -> Baseline | None:
    """Return None if the board holds no DPU, or if the winner is no accelerator of networks."""
    board, clock_mhz = winner.platform, _CLOCK_MHZ.get(winner.platform.family)
    if not (clock_mhz and board.host.cores and isinstance(winner.design, TiledHardware)):
        return None
    spare = Resources.of(board.chip) - Resources.of(board.shell)
    held = (size for size in SIZES if dpu_resources(*size, board).within(spare))
    if not (size := next(held, None)):
        return None
    changes = {"clock_mhz": clock_mhz, "background_mb_s": winner.design.background_mb_s}
    changes["max_candidates"] = winner.design.max_candidates
    name = design_name(*size)
    design = adapted(load_design(name, changes))
    return Baseline(name, evaluate(winner.graph, board, design), winner)
