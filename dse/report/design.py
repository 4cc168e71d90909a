"""The report on one design: the verdict first, then why."""

from collections.abc import Sequence

from dse.hardware.resources import LABELS, Resources, board_w, dram_mj
from dse.predict.results import Result
from dse.predict.trace import steps
from dse.predict.what_if import pass_savings, upgrades
from dse.report.layers import every_layer, layer_times, timeline
from dse.report.page import Card, Figure, Panel, Table, cell_text, html_page, range_text
from dse.report.roofline import roofline
from dse.report.style import BAR_LABELS, BLUE, GREY, RED, horizontal_bars


def design_report(
    result: Result, front: Sequence[Panel] = (), search: Sequence[Panel] = ()
) -> bytes:
    design, planned = result.design, steps(result)
    sections = [
        *roofline(result, planned),
        *front,
        layer_times(result),
        *timeline(result, planned),
        *([_resource_bars(result)] if result.platform.chip.lut else []),
        _power_bars(result),
        _upgrades(result),
        *_savings(result),
        *search,
        every_layer(result),
    ]
    verdict = (
        f"{design.summary[:1].upper()}{design.summary[1:]}, {design.precision} at "
        f"{design.clock_mhz:g} MHz. It {'fits' if result.fits else 'does not fit'}. "
        "All figures are predicted; nothing was synthesised. "
        "Ranges hold nine in ten like cases."
    )
    title = f"{result.graph.name} on {result.platform.title or result.platform.name}"
    return html_page(title, sections, verdict, _cards(result), result.notes)


def _cards(result: Result) -> list[Card]:
    waits_ms, ranges = result.waits_ms, result.error_range
    share = waits_ms[result.bottleneck] / sum(waits_ms.values()) if waits_ms else 0
    return [
        Card(
            "Latency",
            f"{cell_text(result.latency_ms)} ms",
            f"{range_text(*ranges['latency_ms'])} ms",
        ),
        Card("Frame rate", f"{cell_text(result.fps)} fps", f"{result.gops:,.1f} GOPS"),
        Card(
            "Throughput",
            f"{cell_text(result.throughput_fps)} fps",
            f"bound by the {result.throughput.bound_by}, at {result.throughput_power_w:.2f} W",
        ),
        Card("Board power", f"{result.power_w:.2f} W", f"{range_text(*ranges['power_w'])} W"),
        Card("GOPS/W", f"{result.gops_per_w:.1f}", f"{cell_text(result.energy_mj)} mJ a frame"),
        Card("Multipliers busy", f"{result.mac_utilization:.0%}", "of the fabric's time"),
        Card("Bottleneck", result.bottleneck, f"{share:.0%} of the time"),
    ]


def _upgrades(result: Result) -> Panel:
    rows = [
        (name, other.latency_ms, round(result.latency_ms / other.latency_ms, 2))
        for name, other in upgrades(result).items()
    ]
    text = "This design, simulated again with one thing doubled, whether or not it then fits."
    table = Table(("Change", "ms", "Speed-up"), rows)
    return Panel("What would help most", text, table=table, is_narrow=True)


def _savings(result: Result) -> list[Panel]:
    savings = pass_savings(result)
    rows = [(name, ms, moved / 1e6, held / 1e6) for name, (ms, moved, held) in savings.items()]
    text = "How much more this design needs without each pass."
    table = Table(("Pass", "ms", "MB moved", "Peak MB"), rows)
    return [Panel("What the graph passes save", text, table=table, is_narrow=True)] if rows else []


def _resource_bars(result: Result) -> Panel:
    chip = Resources.of(result.platform.chip).plain_counts()
    used = {
        key: count for key, count in result.resources.plain_counts().items() if count and chip[key]
    }
    percents = [100 * count / chip[key] for key, count in used.items()]
    figure = _bars(
        [LABELS[key] for key in used],
        percents,
        [f"{count:,.10g} of {chip[key]:,}" for key, count in used.items()],
        [BLUE if percent <= 100 else RED for percent in percents],
    )
    figure["layout"]["xaxis"] = {"range": [0, max([100, *percents])], "ticksuffix": "%"}
    return Panel("Resources", "Predicted counts after implementation.", figure, is_narrow=True)


def _power_bars(result: Result) -> Panel:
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
    watts = {"Board": result.power_w - sum(watts.values())} | {k: w for k, w in watts.items() if w}
    labels = [f"{value:.2f} W" for value in watts.values()]
    figure = _bars(list(watts), list(watts.values()), labels, [GREY] + [BLUE] * len(watts))
    figure["layout"]["xaxis"] = {"ticksuffix": " W"}
    text = "What the board draws anyway, and what the design adds."
    return Panel("Power", text, figure, is_narrow=True)


def _bars(names: list[str], values: list[float], labels: list[str], colours: list[str]) -> Figure:
    bars = horizontal_bars(names, values, text=labels, marker={"color": colours}, hoverinfo="skip")
    return {
        "data": [bars | BAR_LABELS],
        "layout": {"height": 220, "yaxis": {"autorange": "reversed"}},
    }
