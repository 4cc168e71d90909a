"""What stays on chip, and what travels to the external memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dse.predict.results import Result
from dse.predict.trace import Activity
from dse.report.page import Bar, Bars, Cell, Panel, Table, cell_text, counted
from dse.report.style import in_unit_order, unit_colour


def on_chip(result: Result, activities: Sequence[Activity]) -> Panel:
    design, kept = result.design, list(_kept_outputs(activities))
    rows: list[tuple[Cell, ...]] = [
        (
            each.number,
            each.cost.layer.name,
            design.frames * each.step.task.output_shape.size * design.precision.bytes / 1024,
            f"1 of {bands} bands" if bands > 1 else "whole",
        )
        for each, bands in kept
    ]
    sentences = []
    hosted = {cost.layer.name for cost in result.layers if cost.runs_on == "host"}
    if fused := sum(
        x.runs_on == "fused" and x.layer.fused_into not in hosted for x in result.layers
    ):
        sentences.append(f"Fusion saves a trip to memory for {counted(fused, 'layer')}.")
    if kept:
        sentences.append(
            "Each layer in the table leaves its output on chip for those that read it."
        )
    elif sum(bool(each.cost.cycles) for each in activities) > 1:
        sentences.append("Every other map goes through the external memory.")
    traffic = _traffic_bytes(activities)
    has_weights = any(each.cost.cycles and each.cost.layer.weights for each in activities)
    if has_weights and ("weights", "read") not in traffic:
        sentences.append("The weights stay on chip.")
    frames = "a frame" if design.frames == 1 else f"for {design.frames} frames"
    sentences.append(
        f"The bars show what does travel: {cell_text(result.traffic_bytes / 1e6)} MB {frames}."
        if traffic
        else "Nothing travels to the external memory."
    )
    bars = [
        Bar(f"{unit}, {way}", count, f"{cell_text(count / 1e6)} MB", unit_colour(unit))
        for unit in in_unit_order({unit for unit, _ in traffic})
        for way in ("read", "write")
        if (count := traffic.get((unit, way)))
    ]
    return Panel(
        "What stays on chip",
        " ".join(sentences),
        bars=Bars(bars) if bars else None,
        table=Table(("#", "Layer", "Output, KiB", "Held"), rows) if rows else None,
        is_narrow=True,
    )


def _kept_outputs(activities: Sequence[Activity]) -> Iterator[tuple[Activity, int]]:
    """Yield each layer whose output stays on chip, with the bands in which it is made."""
    working = [x for x in activities if x.cost.cycles or x.cost.layer.staging.is_stored_before]
    for at, (this, following) in enumerate(pairwise(working)):
        staging = this.cost.layer.staging
        if staging.is_stored_before:  # A pool, whose output the layer before it has stored.
            is_kept = working[at - 1].cost.layer.staging.target_on_chip
        elif staging.stores_twice:
            is_kept = staging.unpooled_on_chip
        else:
            is_kept = all(transfer.direction == "read" for transfer in this.transfers)
        if is_kept and not this.step.task.outputs:
            yield this, staging.bands if following.cost.layer.staging.follows else 1


def _traffic_bytes(activities: Sequence[Activity]) -> dict[tuple[str, str], float]:
    traffic: dict[tuple[str, str], float] = defaultdict(float)
    for each in activities:
        for transfer, count in each.transfers.items():
            traffic[transfer.unit, transfer.direction] += count * float(transfer.bytes)
        traffic["host", "read"] += float(each.step.work.host_read_bytes)
        traffic["host", "write"] += float(each.step.work.host_write_bytes)
    return {key: count for key, count in traffic.items() if count}
