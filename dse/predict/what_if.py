"""What each graph pass saves and what each upgrade would gain, by costing the changed design."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from math import inf
from operator import sub
from typing import NamedTuple

import numpy as np

from dse.engines import Design
from dse.engines.design_files import load_design
from dse.files.errors import DseError, InfeasibleError
from dse.graph.graph import remembered
from dse.hardware import Platform, load_platform
from dse.predict.evaluate import evaluate
from dse.predict.mapping import floor_costs
from dse.predict.results import Result


class Saving(NamedTuple):
    time_ms: float
    traffic_bytes: int
    peak_activation_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.time_ms:,.3f} ms, {self.traffic_bytes / 1e6:,.2f} MB of traffic, "
            f"{self.peak_activation_bytes / 1e6:,.2f} MB of peak memory"
        )


def pass_savings(result: Result) -> dict[str, Saving]:
    """Return the saving of each pass that changes this result's graph, by the formula."""
    return dict(_pass_savings(result))


@remembered
def _pass_savings(result: Result) -> dict[str, Saving]:
    graph, design = result.graph, result.design

    @cache
    def costs(passes: tuple[str, ...]) -> tuple[float, int, int]:
        variant = design.replace(passes=passes)
        found = evaluate(graph, result.platform, variant, "formula", result.mappings)
        peak_bytes = variant.working_bytes(variant.prepare(graph))
        return found.latency_ms, found.traffic_bytes, peak_bytes

    prepared, savings = design.prepare(graph), {}
    for name in design.passes:
        others = tuple(other for other in design.passes if other != name)
        if design.replace(passes=others).prepare(graph) != prepared:
            # Built hardware, or a board with no processor, may need the pass to run at all.
            with suppress(InfeasibleError):
                savings[name] = Saving(*map(sub, costs(others), costs(design.passes)))
    return savings


def upgrades(result: Result) -> dict[str, Result]:
    """Return the result with one thing doubled, under a phrase that says what, the best first."""
    found = _more_multipliers(result) | _larger_buffers(result)
    found |= _faster_memory(result) | _faster_host(result)
    return dict(sorted(found.items(), key=lambda item: item[1].latency_ms))


def _more_multipliers(result: Result) -> dict[str, Result]:
    """Of the keys that would double the multipliers, take the one that gains most."""
    design, least_multipliers = result.design, 1.5 * result.design.multipliers
    wider = {
        f"Twice the multipliers ({key} = {2 * size})": doubled
        for key, size in design
        if type(size) is int
        if design.replace(**{key: 2 * size}).multipliers > least_multipliers
        if (doubled := _doubled(result, [key])) and doubled.multipliers > least_multipliers
    }
    floors_ms = {name: _floor_ms(result, each) for name, each in wider.items()}
    best, best_ms = {}, inf
    for name in sorted(wider, key=floors_ms.__getitem__):
        if floors_ms[name] < best_ms:
            with suppress(DseError):
                other = evaluate(result.graph, result.platform, wider[name], result.method)
                if other.latency_ms < best_ms:
                    best, best_ms = {name: other}, other.latency_ms
    return best


def _floor_ms(result: Result, design: Design) -> float:
    """Return a time that the design cannot beat, which costs far less than its simulation."""
    graph = design.prepare(result.graph)
    floors = floor_costs(design, [x for x in graph.tasks if not x.layer.in_place], result.platform)
    return float(np.sum(floors.time_ms) - min(np.sum(floors.closing_ms), np.sum(floors.gain_ms)))


def _larger_buffers(result: Result) -> dict[str, Result]:
    graph, platform, design = result.graph, result.platform, result.design
    pinned = {"precision": design.precision, "clock_mhz": design.clock_mhz}
    spaces = design.spaces(graph, platform, pinned)
    if spaces and (deeper := _doubled(result, spaces[0].buffers)):
        with suppress(DseError):
            other = evaluate(graph, platform, deeper, result.method)
            if other.resources != result.resources:
                return {"Twice the buffers": other}
    return {}


def _doubled(result: Result, keys: Iterable[str]) -> Design | None:
    """Return None if the keys hold no size, or the engine does not allow twice as much."""
    design = result.design
    sizes = {key: getattr(design, key) for key in keys}
    changes = {key: 2 * size for key, size in sizes.items() if type(size) is int and size}
    if changes:
        with suppress(DseError):
            doubled = load_design(design, changes)
            return doubled.sized_for(doubled.prepare(result.graph), result.platform)
    return None


def _faster_memory(result: Result) -> dict[str, Result]:
    name = "DRAM and PCIe" if result.platform.link else "DRAM"
    faster = _scaled(result.platform, r"\w+\.\w+_gb_s", 2)
    other = evaluate(result.graph, faster, result.design, result.method)
    return {f"Twice the {name} bandwidth": other}


def _faster_host(result: Result) -> dict[str, Result]:
    """Halve the times of the host's operations, calls and cache maintenance."""
    if "host" not in result.waits_ms:
        return {}
    faster = _scaled(result.platform, r"host\.\w+_(us|ns|ns_per_byte)", 0.5)
    design = result.design
    if design.is_vendor_core:  # Its runtime's times are keys of the design.
        design = design.replace(**{k: v / 2 for k, v in design if k.endswith(("_us", "_ns"))})
    unchanged = {cost.layer.name: cost for cost in result.layers if not cost.host_ms}
    other = evaluate(result.graph, faster, design, result.method, result.mappings, unchanged)
    return {"A host that is twice as fast": other}


def _scaled(platform: Platform, pattern: str, factor: float) -> Platform:
    """Return the board with the keys that match multiplied, up to the most that a key takes."""
    changes = {
        f"{name}.{key}": min(factor * value, 1e9)
        for name, table in platform.model_dump().items()
        if isinstance(table, dict)
        for key, value in table.items()
        if re.fullmatch(pattern, f"{name}.{key}")
    }
    return load_platform(platform, changes)
