"""The phrases about a result that the pages and the terminal share."""

from collections.abc import Mapping

from dse.engines import Design
from dse.hardware.resources import LABELS
from dse.predict.results import Result, Usage
from dse.report.page import range_text

RANGES = "The true figure should lie in its range nine times in ten."
# The layers of a detector's decoder are one task, whose time is under the first one's name.
DECODING = "box decoding"


def design_text(design: Design) -> str:
    return f"{design.summary}, {design.precision} at {design.clock_mhz:g} MHz"


def sentence(phrase: str) -> str:
    return f"{phrase[:1].upper()}{phrase[1:]}."


def batch_text(design: Design) -> str:
    """Return what follows a time that is for a batch."""
    return f" for {design.frames} frames" * (design.frames > 1)


def fit_text(result: Result) -> str:
    """Say whether the design fits, and how near the error in its size could bring it."""
    if not result.fits:
        return "It does not fit."
    if not (fullest := result.fullest):
        return "It fits."
    # A count with no error says nothing of the others' ranges, so the fullest of those follows.
    ranged = [each for each in result.usage if each.has_range and not fullest.has_range]
    others = sorted(ranged, key=lambda each: each.error_range.high / each.available)[-1:]
    shares = (
        f"{each.share:.0%} of {whose} {each.label}s"
        + f", with a range of {share_range_text(each)}" * each.has_range
        for each, whose in zip((fullest, *others), ("the chip's", "its"), strict=False)
    )
    return f"It {'may not fit' if result.may_not_fit else 'fits'}: it takes {' and '.join(shares)}."


def fabric_share(result: Result) -> float:
    """Return the share of the latency for which the fabric runs, and not only a host or a link."""
    return result.cycles / (1000 * result.design.clock_mhz) / result.latency_ms


def share_range_text(usage: Usage) -> str:
    low, high = (100 * end / usage.available for end in usage.error_range)
    return f"{low:.0f} to {high:.0f}%"


def count_range_text(usage: Usage) -> str:
    return range_text(*map(round, usage.error_range))


def counts_text(counts: Mapping[str, float]) -> str:
    """Return a design's resources, which are under the names of `Resources` or of the JSON."""
    labels = LABELS | {"bram36": LABELS["ram_blocks"]}
    return ", ".join(f"{count:,.10g} {labels[key]}" for key, count in counts.items() if count)


def size_text(counts: Mapping[str, float]) -> str:
    return f"It takes {counts_text(counts)}." if any(counts.values()) else ""


def unchecked_text(result: Result) -> str:
    """Ask for samples, if a trained model's number formats depend on them."""
    from dse.engines.tiled.hardware import TiledHardware
    from dse.graph.levels import known_levels

    graph = result.graph
    is_trained = any(layer.weights and layer.parameters for layer in graph.layers)
    has_ranges = graph.precision and known_levels(graph).keys() >= {*graph.outputs}
    if is_trained and isinstance(result.design, TiledHardware) and not has_ranges:
        return "Not checked. Give real frames with --samples: a board's weights need them."
    return ""
