"""What a simulation finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeAlias

from dse.engines import Design, LayerMapping
from dse.engines.design_files import design_table
from dse.graph import Graph, Layer
from dse.hardware import Achieved, Platform
from dse.hardware.resources import LABELS, Resources, board_w, chip_w
from dse.predict.error_range import ErrorRange, core_caveat, error_ranges, stored_accuracy
from dse.predict.throughput import Stage, Throughput, period_ms
from dse.schedule import Place

Method: TypeAlias = Literal["event", "formula"]


@dataclass(frozen=True)
class LayerResult:
    """One layer's cost. A fused layer's is counted in the layer that it is fused into."""

    layer: Layer
    runs_on: Place
    bound_by: str = "none"
    mapping: str = ""
    cycles: int = 0
    host_ms: float = 0.0
    time_ms: float = 0.0
    # The layer's time, split among the units that it waits for.
    waits_ms: tuple[tuple[str, float], ...] = ()
    multiplies: float = 0
    read_bytes: int = 0
    write_bytes: int = 0
    # The part of `host_ms` for which the fabric waits even with other frames in flight.
    start_ms: float = 0.0
    # What the design's other cores add to the time, while they all work.
    contention_ms: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.layer.name,
            "op": str(self.layer.op),
            "runs_on": self.runs_on,
            "fused_into": self.layer.fused_into or None,
            "macs": self.layer.macs,
            "cycles": self.cycles,
            "host_ms": self.host_ms,
            "time_ms": self.time_ms,
            "bound_by": self.bound_by,
            "mapping": self.mapping,
            "read_bytes": self.read_bytes,
            "write_bytes": self.write_bytes,
        }


class Usage(NamedTuple):
    """One of the chip's resources, and how much of it a design takes."""

    label: str
    used: float
    available: int
    error_range: ErrorRange

    @property
    def share(self) -> float:
        return self.used / self.available

    @property
    def has_range(self) -> bool:
        return round(self.error_range.low) < round(self.error_range.high)

    @property
    def is_in_doubt(self) -> bool:
        """Whether its range reaches past what the chip has."""
        return round(self.error_range.high) > self.available


@dataclass(frozen=True)
class Result:
    """The predicted figures of one design running one model on one board."""

    # As the file describes it; `design.prepare(graph)` has the passes' marks.
    graph: Graph
    platform: Platform
    design: Design
    method: Method
    layers: tuple[LayerResult, ...]
    latency_ms: float
    # With the platform's shell.
    resources: Resources
    # By the tasks' signatures, so that the schedule can be built again without a search.
    mappings: Mapping[str, LayerMapping] = field(default_factory=dict, compare=False, repr=False)

    @property
    def cycles(self) -> int:
        return sum(layer.cycles for layer in self.layers)

    @property
    def host_ms(self) -> float:
        return sum(layer.host_ms for layer in self.layers)

    @property
    def traffic_bytes(self) -> int:
        return sum(layer.read_bytes + layer.write_bytes for layer in self.layers)

    @property
    def fps(self) -> float:
        """With one frame or batch at a time. Each frame of a batch takes `latency_ms`."""
        return 1000 * self.design.frames / self.latency_ms

    @property
    def throughput_fps(self) -> float:
        """With as many frames in flight as the driver takes."""
        return self.throughput.fps

    @property
    def throughput_bound_by(self) -> str:
        """A card's fabric is held while its link copies, and so only looks like the limit."""
        return "link" if self.bottleneck == "link" else self.throughput.bound_by

    @cached_property
    def throughput(self) -> Throughput:
        design, timing = self.design, self.design.timing(self.platform)
        fabric_ms = sum(x.time_ms - x.host_ms + x.start_ms for x in self.layers) / design.copies
        dram_cycles = timing.dram_cycles_per_byte * sum(
            x.read_bytes * timing.memory.dram_time("read")
            + x.write_bytes * timing.memory.dram_time("write")
            for x in self.layers
        )
        dram_ms = float(timing.milliseconds(dram_cycles))
        busy_ms = {"fabric": fabric_ms, "host": self.host_ms, "DRAM": dram_ms}
        batch_ms = max(period_ms(self._stages(), design.copies, design.batches_in_flight), dram_ms)
        # A driver can always take one at a time.
        batch_ms = min(batch_ms, self.latency_ms) or self.latency_ms
        loads = {name: min(1, time_ms / batch_ms) for name, time_ms in busy_ms.items()}
        return Throughput(1000 * design.frames / batch_ms, loads)

    def _stages(self) -> list[Stage]:
        """The fabric's layers between two of the host's are one run."""
        stages: list[Stage] = []
        by_name = {layer.layer.name: layer for layer in self.layers}
        in_order = (by_name[task.layer.name] for task in self.design.prepare(self.graph).tasks)
        working = (layer for layer in in_order if layer.runs_on in ("fabric", "host"))
        for place, group in groupby(working, lambda layer: layer.runs_on):
            layers = list(group)
            if place == "host":
                stages += (Stage(layer.time_ms) for layer in layers)
                continue
            before, *after = (layer.host_ms - layer.start_ms for layer in layers)
            run_ms = sum(layer.time_ms - layer.host_ms + layer.contention_ms for layer in layers)
            run = Stage(sum(layer.start_ms for layer in layers), run_ms)
            stages += filter(any, [Stage(before), run, Stage(sum(after))])
        return stages

    @property
    def gops(self) -> float:
        """Two operations for each MAC of the direct algorithm, whatever the engine does."""
        return 2 * self.graph.macs * self.fps * 1e-9

    @cached_property
    def power_w(self) -> float:
        return self._power_w(self.latency_ms)

    @property
    def throughput_power_w(self) -> float:
        return self._power_w(1000 * self.design.frames / self.throughput_fps)

    def _power_w(self, batch_ms: float) -> float:
        power, clock_mhz = self.platform.power, self.design.clock_mhz
        active = self.design.active_cycles(self.graph, self.platform)
        return float(board_w(power, self._added, clock_mhz, self.traffic_bytes, batch_ms, active))

    @property
    def chip_power_w(self) -> float:
        return float(chip_w(self.platform.power, self._added, self.design.clock_mhz))

    @property
    def energy_mj(self) -> float:
        return self.power_w * self.latency_ms / self.design.frames

    @property
    def gops_per_w(self) -> float:
        return self.gops / self.power_w

    @property
    def mac_utilization(self) -> float:
        slots = self.cycles * self.design.multipliers
        return float(sum(layer.multiplies for layer in self.layers) / slots) if slots else 0.0

    @cached_property
    def shortfalls(self) -> list[str]:
        """Why the design does not fit the chip; empty if it does."""
        in_memories = self.design.shortfalls(self.design.prepare(self.graph))
        shortfalls = self.resources.shortfalls(Resources.of(self.platform.chip)) + in_memories
        if self.design.clock_mhz > (highest := self.design.highest_clock_mhz(self.platform.chip)):
            shortfalls.append(f"its logic supports {highest:g} MHz, not {self.design.clock_mhz:g}")
        return shortfalls

    @property
    def fits(self) -> bool:
        return not self.shortfalls

    @cached_property
    def usage(self) -> list[Usage]:
        """The resources that the design takes. One with no known error has no width of range."""
        chip, ranges = Resources.of(self.platform.chip).plain_counts(), self.error_range
        counts = zip(self.resource_counts.items(), chip.items(), strict=True)
        return [
            Usage(LABELS[key], used, int(available), ranges.get(name, ErrorRange(used, used)))
            for (name, used), (key, available) in counts
            if used and available
        ]

    @property
    def fullest(self) -> Usage | None:
        """The resource that is likeliest to run out."""
        return max(self.usage, key=lambda x: x.error_range.high / x.available, default=None)

    @property
    def may_not_fit(self) -> bool:
        """Whether it fits as predicted, but not at the top of its size's range."""
        return self.fits and any(each.is_in_doubt for each in self.usage)

    @property
    def waits_ms(self) -> dict[str, float]:
        """The time spent waiting for each unit, the bottleneck first."""
        waits: dict[str, float] = {}
        for layer in self.layers:
            for unit, time_ms in layer.waits_ms:
                waits[unit] = waits.get(unit, 0) + time_ms
        return dict(sorted(waits.items(), key=lambda item: -item[1]))

    @property
    def bottleneck(self) -> str:
        return next(iter(self.waits_ms), "none")

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        return self.warnings + self.remarks

    @property
    def warnings(self) -> list[str]:
        """The reasons why the design may not work as predicted."""
        proven_mhz, clock_mhz = self.platform.chip.proven_clock_mhz, self.design.clock_mhz
        warnings = [f"Does not fit: {shortfall}." for shortfall in self.shortfalls]
        warnings += [
            f"May not fit: it could take {each.error_range.high:,.0f} {each.label}s, and the chip "
            f"has {each.available:,}."
            for each in self.usage
            if self.fits and each.is_in_doubt
        ]
        if clock_mhz > proven_mhz and not (self.is_rtl or self.design.is_vendor_core):
            warnings.append(
                f"{clock_mhz:g} MHz is above the {proven_mhz:g} MHz that published builds reach on "
                "this family; it may not close timing."
            )
        return warnings

    @property
    def remarks(self) -> list[str]:
        """What the figures assume, and how well they have been checked."""
        chip, power, notes = self.platform.chip, self.platform.power, []
        if achieved := _achieved_text(self.design.achieved(self.platform)):
            notes.append(f"As the tools achieved on this board: {achieved}.")
        if power.board_idle_is_assumed:
            notes.append(f"The board's idle power, {power.board_idle_w:g} W, is assumed.")
        notes += self.graph.notes + self.design.notes(self.graph, self.platform)
        if self.design.is_vendor_core:
            return notes
        if self.is_rtl:
            return [*notes, core_caveat(chip)]
        return notes + stored_accuracy().caveats(self.platform, self.design)

    @cached_property
    def error_range(self) -> dict[str, ErrorRange]:
        """Where the true latency_ms, power_w and resources would lie, going by `dse validate`."""
        figures = {"latency_ms": self.latency_ms, "power_w": self.power_w, **self.resource_counts}
        kernels_ms = sum(layer.host_ms for layer in self.layers if layer.runs_on == "host")
        compute_ms = self.waits_ms.get("compute", 0)
        return error_ranges(figures, self.platform, self.design, compute_ms, kernels_ms)

    @property
    def is_rtl(self) -> bool:
        return self.design.is_rtl

    @property
    def resource_counts(self) -> dict[str, float]:
        """The resources under the names that the chip's vendor gives them."""
        ram_key = "bram36" if self.platform.chip.ram_block_kbit == 36 else "ram_blocks"
        counts = self.resources.plain_counts()
        return {ram_key if key == "ram_blocks" else key: counts[key] for key in counts}

    @property
    def _added(self) -> Resources:
        return self.resources - Resources.of(self.platform.shell)

    def to_dict(self) -> dict[str, Any]:
        figures = (
            "method cycles latency_ms host_ms fps gops power_w chip_power_w energy_mj gops_per_w "
            "throughput_fps throughput_power_w mac_utilization traffic_bytes bottleneck fits notes "
            "warnings throughput_bound_by"
        )
        return {
            "model": self.graph.name,
            "platform": self.platform.name,
            "design": design_table(self.design),
            "summary": self.design.summary,
            **{name: getattr(self, name) for name in figures.split()},
            "throughput_loads": self.throughput.loads,
            "resources": self.resource_counts,
            "error_range": {name: span._asdict() for name, span in self.error_range.items()},
            "layers": [layer.to_dict() for layer in self.layers],
        }


def _achieved_text(achieved: Achieved) -> str:
    phrases = [
        f"{kind} loops at II={ii}"
        for kind in ("compute", "load", "store")
        if (ii := getattr(achieved, f"{kind}_ii", 1)) > 1
    ]
    if achieved.period_ns:
        phrases.append(f"a clock of at most {achieved.highest_clock_mhz:g} MHz")
    phrases += [
        f"{ratio:g} times the {label}s"
        for name, label in LABELS.items()
        if (ratio := getattr(achieved, f"{name}_ratio")) != 1
    ]
    return ", ".join(phrases)
