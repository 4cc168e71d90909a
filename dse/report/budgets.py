"""What a design takes of the chip and of the power supply."""

from dse.hardware.power import dram_mj, fabric_w
from dse.hardware.resources import LABELS, Resources
from dse.predict.results import Result
from dse.report.page import Figure, Section
from dse.report.style import BAR_LABELS, BLUE, GREY, RED


def resource_bars(result: Result) -> Section:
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
    return Section("Resources", "Predicted counts after implementation.", figure, is_narrow=True)


def power_bars(result: Result) -> Section:
    power, clock_mhz = result.platform.power, result.design.clock_mhz
    added = (result.resources - Resources.of(result.platform.shell)).counts()
    watts = {
        LABELS[key]: float(fabric_w(power, Resources(**{key: count}), clock_mhz))
        for key, count in added.items()
    }
    watts["DRAM traffic"] = float(dram_mj(power, result.traffic_bytes)) / result.latency_ms
    watts = {"Board": result.power_w - sum(watts.values())} | {k: w for k, w in watts.items() if w}
    labels = [f"{value:.2f} W" for value in watts.values()]
    figure = _bars(list(watts), list(watts.values()), labels, [GREY] + [BLUE] * len(watts))
    figure["layout"]["xaxis"] = {"ticksuffix": " W"}
    text = "What the board draws anyway, and what the design adds."
    return Section("Power", text, figure, is_narrow=True)


def _bars(names: list[str], values: list[float], labels: list[str], colours: list[str]) -> Figure:
    bars = {"type": "bar", "orientation": "h", "y": names, "x": values, "text": labels}
    return {
        "data": [bars | {"marker": {"color": colours}, "hoverinfo": "skip"} | BAR_LABELS],
        "layout": {"height": 220, "yaxis": {"autorange": "reversed"}},
    }
