"""Search every engine that suits a target, and say why if nothing does."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.engines import ENGINES, Design
from dse.engines.design import is_rtl
from dse.engines.design_files import design_table, find_engine, pinned_keys
from dse.engines.tiled.hardware import TiledHardware
from dse.files.errors import InfeasibleError, InputError
from dse.graph import Graph, Precision, Shape
from dse.hardware import Platform
from dse.importers.cutting import Outputs
from dse.predict.inputs import Changes, ModelSource, PlatformSource, Progress, load_target
from dse.predict.results import Result
from dse.search.baseline import Baseline, dpu_baseline
from dse.search.front import pareto
from dse.search.goal import Goal
from dse.search.outcomes import Outcome, Strategy, gap, search
from dse.search.tables import clocks_mhz, unstaged

if TYPE_CHECKING:
    import pandas as pd

    from dse.compiler.fidelity import Fidelity
    from dse.compiler.golden import GoldenModel
    from dse.compiler.preparation import Preparation
    from dse.compiler.statistics import Frame

_UNMET = "No design meets the limits:"


class TooSlowError(InfeasibleError):
    """No design reaches the frame rate. `options` are those that may help."""

    def __init__(self, message: str, options: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.options = options


@dataclass(frozen=True)
class Exploration:
    """The winner, the designs that it was traded against, and how each engine's search went."""

    goal: Goal
    best: Result
    pareto: list[Result]
    outcomes: dict[str, Outcome]
    # If samples were given: those frames, and how the winner's answers compare with the floats'.
    samples: "Sequence[Frame]" = ()
    fidelity: "Fidelity | None" = None
    # The winner's numbers for those frames, which its project takes.
    golden: "GoldenModel | None" = field(default=None, repr=False, compare=False)
    # Why an engine that the user might expect was not searched.
    notes: Sequence[str] = ()

    @property
    def proved_gap(self) -> float:
        """The winner's score is at most this fraction above that of any design of any engine."""
        return gap(self.goal.order(self.best)[0], min(x.bound for x in self.outcomes.values()))

    @cached_property
    def baseline(self) -> Baseline | None:
        """AMD's DPU on the same model and board, as dse predicts it."""
        return dpu_baseline(self.best)

    @property
    def advice(self) -> list[str]:
        """What to try for a better design than this search could offer."""
        wants_speed = self.goal.objectives[0] in ("latency", "throughput")
        options = faster_options(self.best)
        if not (wants_speed and options and self.baseline and self.baseline.speedup < 1):
            return list(self.notes)
        return [*self.notes, f"The DPU is faster. Try {' and '.join(options)}."]

    def to_dict(self) -> dict[str, Any]:
        return {
            "best": self.best.to_dict(),
            "proved_gap": self.proved_gap,
            "baseline": self.baseline and self.baseline.to_dict(),
            "advice": self.advice,
            **({"fidelity": self.fidelity.to_dict()} if self.fidelity else {}),
            "pareto": [_point(result) for result in self.pareto],
            "engines": {
                name: {"best": outcome.best and _point(outcome.best), **outcome.to_dict()}
                for name, outcome in self.outcomes.items()
            },
        }

    def pareto_rows(self) -> list[dict[str, Any]]:
        """Return the Pareto front with one flat row for each design."""
        return [
            {**point.pop("resources"), **point.pop("design"), **point}
            for point in map(_point, self.pareto)
        ]

    def pareto_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.pareto_rows())


def explore(
    model: ModelSource,
    platform: PlatformSource,
    *,
    goal: Goal | None = None,
    engine: str | None = None,
    search: Strategy = "auto",
    seed: int = 0,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    outputs: Outputs = None,
    samples: Any = None,
    preparation: "Preparation | None" = None,
    progress: Progress = lambda fraction: None,
) -> Exploration:
    """Search one engine, or every engine that suits. `changes` pins design keys.

    With `samples`, which are frames as `run` takes them, the winner must keep the model's function.
    Raises `InfeasibleError`, naming the limit that binds, if no design meets the goal.
    """
    graph, board, pinned = load_target(model, platform, changes, input_shape, outputs)
    if not 0 <= seed < 2**32:
        raise InputError(f"seed cannot be {seed}. Give 0 to {2**32 - 1}.")
    question = Question(graph, board, goal or Goal(), pinned, engine, search, seed)
    if samples is None and not preparation:
        return question.answer(progress)
    from dse.compiler.samples import project_samples

    if frames := project_samples(samples, graph, preparation):
        return question.faithful_answer(frames, progress)
    return replace(question.answer(progress), samples=frames)


@dataclass(frozen=True)
class Question:
    """One target, and how to search it."""

    graph: Graph
    platform: Platform
    goal: Goal
    pinned: dict[str, Any]
    engine: str | None = None
    strategy: Strategy = "auto"
    seed: int = 0

    def answer(self, progress: Progress = lambda fraction: None) -> Exploration:
        outcomes = self._search(progress)
        results = [result for outcome in outcomes.values() for result in outcome.simulated]
        if not results:
            raise self._obstacle(outcomes)
        best = next(each.best for each in outcomes.values() if each.best and each.is_winner)
        front = pareto(results, best, self.goal)
        return Exploration(self.goal, best, front, outcomes, notes=self._fallback_notes(best))

    def faithful_answer(self, samples: "Sequence[Frame]", progress: Progress) -> Exploration:
        """Widen the precision, unless it is pinned, until the winner keeps the model's function."""
        from dse.compiler.fidelity import golden_model, judge

        precisions = [*Precision][[*Precision].index(self.held_keys()["precision"]) :]
        for precision in precisions[: 1 if "precision" in self.pinned else None]:
            found = replace(self, pinned=self.pinned | {"precision": precision}).answer(progress)
            golden = golden_model(found.best.graph, found.best.design, samples)
            fidelity = judge(golden) if golden else None
            if not (fidelity and fidelity.loss):
                break
        if fidelity:
            fidelity.check()
        return replace(found, samples=samples, fidelity=fidelity, golden=golden)

    def held_keys(self) -> dict[str, Any]:
        """Return the design keys that the search holds fixed, once they are checked."""
        chip, engines = self.platform.chip, self._asked_engines().values()
        highest_mhz = min(each.highest_clock_mhz(chip) for each in engines)
        defaults = {
            "precision": self.graph.precision or Precision.INT16,
            "background_mb_s": self.goal.reserve.mb_s,
        }
        # The flow has chosen the engines, and not all of them have it as a key.
        pinned = {key: value for key, value in self.pinned.items() if key != "flow"}
        held = pinned_keys(defaults | pinned, *engines)
        has_cores = any(engine.core_counts for engine in engines)
        if has_cores and held.get("cores", 1) > 1 and not self.goal.uses_cores:
            raise InputError(
                "one frame at a time uses one core. With more cores, give --objective throughput."
            )
        if held.get("clock_mhz", 0) > highest_mhz:
            raise InfeasibleError(
                f"The core's logic supports {highest_mhz:g} MHz on {self.platform.name}. "
                "Lower clock_mhz."
            )
        return held

    def _asked_engines(self) -> dict[str, type[Design]]:
        asked = self.engine or self.pinned.get("engine")
        names = [str(asked)] if asked else ENGINES
        found = dict(find_engine(name, Path(), "--engine") for name in names)
        if asked and any(engine.is_vendor_core for engine in found.values()):
            raise InputError(
                f"dse predicts the engine {asked}, but does not search it. "
                "Give dse simulate one of its designs, which dse list designs shows."
            )
        # Only AMD's tools take the HLS kernel, so on other boards a network gets the RTL core.
        vendor = self.platform.chip.vendor
        is_whole = str(self.pinned.get("precision")).lower() != Precision.FP32
        usual = "rtl" if vendor == "lattice" or (vendor == "intel" and is_whole) else "hls"
        flow = str(self.pinned.get("flow", usual)).lower()
        if flow not in ("hls", "rtl"):
            raise InputError(f"--set: flow cannot be '{flow}'. Use hls or rtl.")
        engines = {name: engine.class_for({"flow": flow}) for name, engine in found.items()}
        cores = {name: engine for name, engine in engines.items() if engine is not found[name]}
        if flow == "hls" or ("flow" not in self.pinned and (vendor == "intel" or not cores)):
            return engines
        if not cores:
            raise InputError(f"the engine {asked} has no RTL flow. Use tiled or winograd.")
        return cores

    def _search(self, progress: Progress, with_front: bool = True) -> dict[str, Outcome]:
        pinned = self.held_keys()
        target = self._engines(pinned), self.graph, self.platform, self.goal, pinned
        return search(*target, self.strategy, self.seed, progress, with_front)

    def _engines(self, pinned: dict[str, Any]) -> dict[str, type[Design]]:
        """The engine asked for, or each that has the pinned keys and can run the graph."""
        asked = self.engine or pinned.get("engine")
        able = {
            name: engine
            for name, engine in self._asked_engines().items()
            if engine.suits(self.platform.chip)
            for clock in [{"clock_mhz": clocks_mhz(engine, self.platform)[0]}]
            if engine.spaces(self.graph, self.platform, clock | pinned | unstaged(engine))
            if asked or engine.keeps_function(self.graph, pinned["precision"])
        }
        if not able:
            engines, chip = self._asked_engines().values(), self.platform.chip
            reason, *others = {each.refusal(self.graph, pinned["precision"]) for each in engines}
            if not (chip.lut or any(each.suits(chip) for each in engines)):
                reason = "its chip has no FPGA fabric"
            why = f": {reason}" if reason and not others else ""
            raise InfeasibleError(
                f"No {asked or 'built-in'} design runs {self.graph.name} on {self.platform.name}"
                f"{why}. Try another --engine, board or precision."
            )
        # If no engine has every pinned key, keep the first, whose check then names the unknown key.
        knowing = {name: e for name, e in able.items() if set(pinned) <= set(e.model_fields)}
        return knowing or dict([next(iter(able.items()))])

    def _fallback_notes(self, best: Result) -> list[str]:
        if self.engine or "engine" in self.pinned or not isinstance(best.design, TiledHardware):
            return []
        from dse.engines.stream.engine import fallback_notes

        return fallback_notes(self.graph, best.design.precision, is_rtl(self.pinned))

    def _obstacle(self, outcomes: dict[str, Outcome]) -> InfeasibleError:
        """Name the limit that binds, by searching again without it."""
        if not any(outcome.designs for outcome in outcomes.values()):
            raise InputError("--set: no design has all of these values together. Pin fewer keys.")
        if not any(outcome.strategy for outcome in outcomes.values()):
            shortfalls = min((o.shortfalls for o in outcomes.values() if o.shortfalls), key=len)
            return InfeasibleError(
                f"{_UNMET} the smallest {' and '.join(shortfalls)}. "
                "Raise the limit or take a larger board."
            )
        fps, watts = self.goal.min_fps, self.goal.max_watts
        # With this among the objectives, the limits keep their meaning.
        speed = "throughput" if self.goal.overlaps_frames else "latency"
        if fps and (fastest := self._best_without(min_fps=None, objectives=(speed,))):
            return self._too_slow(fastest, fps)
        leanest = self._best_without(min_fps=None, max_watts=None, objectives=("power", speed))
        assert leanest, "something fits"
        assert watts, "so one of the two constraints binds"
        drawn_w = self.goal.figures(leanest).power_w
        return InfeasibleError(
            f"{_UNMET} the leanest draws {drawn_w:.2f} W, {drawn_w - watts:.2f} over "
            f"{watts:g}; the board idles at {self.platform.power.board_idle_w:g} W. "
            "Raise --max-watts or take a smaller board."
        )

    def _too_slow(self, fastest: Result, fps: float) -> TooSlowError:
        reached, watts = 1000 / self.goal.figures(fastest).frame_ms, self.goal.max_watts
        within = f" within {watts:g} W" if watts else ""
        host_share = fastest.host_ms / fastest.latency_ms
        host = f", with {host_share:.0%} of its time on the host" * (host_share > 0.5)
        options = faster_options(fastest)
        if not self.goal.overlaps_frames and fastest.throughput_fps >= fps:
            options.append("--objective throughput")
        advice = f"Try {' and '.join(options)}, or lower" if options else "Lower"
        return TooSlowError(
            f"{_UNMET} the fastest{within} reaches {reached:,.2f} fps, {fps - reached:,.2f} short "
            f"of {fps:,.10g}{host}. {advice} --min-fps.",
            options,
        )

    def _best_without(self, **relaxed: Any) -> Result | None:
        goal = self.goal.model_copy(update=relaxed)
        question = replace(self, goal=goal, strategy="exhaustive")
        outcomes = question._search(lambda fraction: None, with_front=False).values()
        return min((x for each in outcomes for x in each.simulated), key=goal.order, default=None)


def faster_options(result: Result) -> list[str]:
    """Return the options, not yet taken, that usually make a network's design faster."""
    design = result.design
    if not isinstance(design, TiledHardware):
        return []
    narrower = {Precision.FP32: "int16", Precision.INT16: "int8"}.get(design.precision)
    return ["--flow rtl"] * (not design.is_rtl) + [f"--precision {narrower}"] * bool(narrower)


def _point(result: Result) -> dict[str, Any]:
    figures: tuple[str, ...] = ("latency_ms", "fps", "power_w", "energy_mj", "gops_per_w")
    figures += ("throughput_fps", "throughput_power_w")
    return {
        "design": design_table(result.design),
        **{name: getattr(result, name) for name in figures},
        "resources": result.resource_counts,
    }
