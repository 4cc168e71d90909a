"""What each graph pass saves and what each upgrade would gain, by costing the changed design."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import sub
from typing import NamedTuple

from dse.engines.design_files import load_design
from dse.files.errors import DseError, InfeasibleError
from dse.hardware import Platform, load_platform
from dse.predict.evaluate import evaluate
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
    graph, design = result.graph, result.design

    def costs(passes: tuple[str, ...]) -> tuple[float, int, int]:
        variant = design.replace(passes=passes)
        found = evaluate(graph, result.platform, variant, "formula")
        peak_bytes = variant.working_bytes(variant.prepare(graph))
        return found.latency_ms, found.traffic_bytes, peak_bytes

    prepared, with_all = design.prepare(graph), costs(design.passes)
    savings = {}
    for name in design.passes:
        others = tuple(other for other in design.passes if other != name)
        if design.replace(passes=others).prepare(graph) != prepared:
            # Built hardware, or a board with no processor, may need the pass to run at all.
            with suppress(InfeasibleError):
                savings[name] = Saving(*map(sub, costs(others), with_all))
    return savings


def upgrades(result: Result) -> dict[str, Result]:
    """Return the design with twice the bandwidth, the DSPs or the buffers, where that applies."""
    graph, platform, design = result.graph, result.platform, result.design
    pinned = {"precision": design.precision, "clock_mhz": design.clock_mhz}
    spaces = design.spaces(graph, platform, pinned)[:1]
    widths = [
        [key]
        for key, size in design
        if type(size) is int and design.replace(**{key: 2 * size}).multipliers > design.multipliers
    ]
    wider = [
        other
        for other in _doubled(result, widths)
        if other.design.multipliers > 1.5 * design.multipliers
    ]
    deeper = [
        other
        for other in _doubled(result, (space.buffers for space in spaces))
        if other.resources != result.resources
    ]
    links = "memory and PCIe" if platform.link else "memory"
    tried = {
        f"Twice the {links} bandwidth": [evaluate(graph, _faster(platform), design)],
        "Twice the multipliers (DSP)": wider,
        "Twice the buffers (BRAM)": deeper,
    }
    return {
        name: min(others, key=lambda other: other.latency_ms)
        for name, others in tried.items()
        if others
    }


def _doubled(result: Result, groups: Iterable[Iterable[str]]) -> Iterator[Result]:
    """Yield the result with each group of keys doubled, if the engine allows that."""
    for keys in groups:
        sizes = {key: getattr(result.design, key) for key in keys}
        changes = {key: 2 * size for key, size in sizes.items() if type(size) is int}
        try:
            yield evaluate(result.graph, result.platform, load_design(result.design, changes))
        except DseError:
            continue


def _faster(platform: Platform) -> Platform:
    rates = {
        f"{name}.{key}": min(2 * value, 1e9)
        for name, table in platform.model_dump().items()
        if isinstance(table, dict)
        for key, value in table.items()
        if key.endswith("_gb_s") and value
    }
    return load_platform(platform, rates)
