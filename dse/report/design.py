"""The report on one design: the verdict first, then what would help, then why."""

from collections.abc import Sequence

from dse.hardware.resources import LABELS, Resources, board_w, dram_mj
from dse.predict.results import Result
from dse.predict.trace import activities
from dse.predict.what_if import pass_savings, upgrades
from dse.report import verdict
from dse.report.layers import every_layer, layer_times
from dse.report.on_chip import on_chip
from dse.report.page import (
    Bar,
    Bars,
    Card,
    Formatted,
    Panel,
    Table,
    cell_text,
    html_page,
    range_text,
)
from dse.report.roofline import roofline
from dse.report.style import BLUE, GREY, ORANGE, RED
from dse.report.timeline import timeline


def design_report(result: Result) -> bytes:
    return design_page(result, design_panels(result))


def design_page(
    result: Result, panels: Sequence[Panel], notes: Sequence[str] = (), choice: str = ""
) -> bytes:
    """`choice` says why a search took this design."""
    text = (
        f"{verdict.sentence(verdict.design_text(result.design))} {choice}"
        f"{verdict.fit_text(result)} "
        f"Every figure is predicted; nothing was synthesised or run on a board. {verdict.RANGES}"
    )
    notes = [*result.remarks, *notes]
    return html_page(page_title(result), panels, text, _cards(result), notes, result.warnings)


def page_title(result: Result) -> str:
    return f"{result.graph.name} on {result.platform.title or result.platform.name}"


def design_panels(
    result: Result,
    first: Sequence[Panel] = (),
    last: Sequence[Panel] = (),
    overlaps_frames: bool = False,
) -> list[Panel]:
    """A command's own panels go beside the roofline, and before the table of layers."""
    found = activities(result)
    return [
        _upgrades(result, overlaps_frames),
        *_size(result),
        *roofline(result, found),
        *first,
        *layer_times(result, found),
        *timeline(result, found),
        on_chip(result, found),
        _power(result),
        *_savings(result),
        *last,
        every_layer(result, found),
    ]


def _cards(result: Result) -> list[Card]:
    waits_ms, ranges, design = result.waits_ms, result.error_range, result.design
    share = waits_ms[result.bottleneck] / sum(waits_ms.values()) if waits_ms else 0
    fps_range = (result.fps * result.latency_ms / ms for ms in ranges["latency_ms"][::-1])
    cards = [
        Card(
            f"Latency{verdict.batch_text(design)}",
            f"{cell_text(result.latency_ms)} ms",
            f"{range_text(*ranges['latency_ms'])} ms",
        ),
        Card(
            f"Frame rate, one {'batch' if design.frames > 1 else 'frame'} at a time",
            f"{cell_text(result.fps)} fps",
            f"{range_text(*fps_range)} fps",
        ),
        Card(
            "Throughput, with frames overlapping",
            f"{cell_text(result.throughput_fps)} fps",
            f"bound by the {result.throughput_bound_by}, at {result.throughput_power_w:.2f} W",
        ),
        Card("Bottleneck", result.bottleneck, f"sets the pace for {share:.0%} of the time"),
        Card("Board power", f"{result.power_w:.2f} W", f"{range_text(*ranges['power_w'])} W"),
        Card(
            "Energy of a frame",
            f"{cell_text(result.energy_mj)} mJ",
            f"{cell_text(result.gops)} GOPS, {result.gops_per_w:.3g} GOPS/W",
        ),
        Card(
            "Multipliers at useful work",
            f"{result.mac_utilization:.0%}",
            f"while the fabric runs, which is {verdict.fabric_share(result):.0%} of the time",
        ),
    ]
    if fullest := result.fullest:
        size = f"{fullest.label} {fullest.share:.0%}"
        spread = verdict.share_range_text(fullest) * fullest.has_range
        cards.append(Card("Likeliest to run out", size, spread))
    return cards


def _upgrades(result: Result, overlaps_frames: bool) -> Panel:
    figure, unit = ("throughput", "fps") if overlaps_frames else ("latency", "ms")
    rows = []
    for name, other in upgrades(result).items():
        value, speedup = other.latency_ms, result.latency_ms / other.latency_ms
        if overlaps_frames:
            value, speedup = other.throughput_fps, other.throughput_fps / result.throughput_fps
        rows.append((name, value, Formatted(f"{speedup:.2f}", speedup), _fit_cell(other)))
    rows.sort(key=lambda row: -row[2].value)
    text = (
        f"This design's {figure} with one thing doubled, and all else as it is. "
        "A faster DRAM gains nothing where the ports to it are the limit."
    )
    table = Table(("Change", unit, "Speed-up", "Fits the chip"), rows)
    return Panel("What would help most", text, table=table, is_narrow=True)


def _fit_cell(result: Result) -> str:
    if result.fits:
        return "may not" if result.may_not_fit else "yes"
    over = ", ".join(each.label for each in result.usage if each.share > 1)
    return f"no: {over}" if over else "no"


def _savings(result: Result) -> list[Panel]:
    savings = pass_savings(result)
    rows = [(name, ms, moved / 1e6, held / 1e6) for name, (ms, moved, held) in savings.items()]
    text = "This design would need this much more without each pass."
    table = Table(("Pass", "ms", "MB moved", "Peak MB"), rows)
    return [Panel("What the graph passes save", text, table=table, is_narrow=True)] if rows else []


def _size(result: Result) -> list[Panel]:
    bars = [
        Bar(
            each.label,
            each.share,
            f"{each.used:,.10g} of {each.available:,}"
            + f" ({verdict.count_range_text(each)})" * each.has_range,
            RED if each.share > 1 else ORANGE if each.is_in_doubt else BLUE,
            (each.error_range.low / each.available, each.error_range.high / each.available),
        )
        for each in result.usage
    ]
    text = "Predicted counts after implementation, with their ranges. The outline is the chip."
    if shell := verdict.counts_text(Resources.of(result.platform.shell).plain_counts()):
        text += f" They include the board's shell: {shell}."
    return [Panel("Resources", text, bars=Bars(bars, limit=1), is_narrow=True)] if bars else []


def _power(result: Result) -> Panel:
    power, clock_mhz = result.platform.power, result.design.clock_mhz
    added = (result.resources - Resources.of(result.platform.shell)).counts()
    active = result.design.active_cycles(result.graph, result.platform)
    watts = {
        LABELS[key]: float(
            board_w(power, Resources(**{key: count}), clock_mhz, 0, result.latency_ms, active)
        )
        - power.board_idle_w
        for key, count in added.items()
    }
    watts["DRAM traffic"] = float(dram_mj(power, result.traffic_bytes)) / result.latency_ms
    idle_w = result.power_w - sum(watts.values())
    bars = [Bar("The idle board", idle_w, f"{idle_w:.2f} W", GREY)]
    bars += [Bar(name, value, f"{value:.2f} W") for name, value in watts.items() if value]
    text = "What the board draws anyway, and what the design adds."
    return Panel("Power", text, bars=Bars(bars), is_narrow=True)
