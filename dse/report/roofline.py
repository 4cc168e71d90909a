"""Each layer against the ceilings that this design really has."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from dse.predict.results import LayerResult, Result
from dse.predict.trace import Activity
from dse.report.layers import short_name, task_name
from dse.report.page import Figure, Panel, cell_text, counted, numbered
from dse.report.style import GREY, INK, dots, in_unit_order, line, log_axis, unit_colour

_DASHES = ("dash", "dot", "dashdot")
_LABELLED = 3


class _Dot(NamedTuple):
    number: int
    cost: LayerResult
    macs: int

    @property
    def operations_per_byte(self) -> float:
        return 2 * self.macs / (self.cost.read_bytes + self.cost.write_bytes)

    @property
    def gops(self) -> float:
        return 2e-6 * self.macs / self.cost.time_ms

    @property
    def label(self) -> str:
        name = numbered(self.number, short_name(self.cost.layer.name))
        return f"{name}: {cell_text(self.cost.time_ms)} ms"

    @property
    def tip(self) -> str:
        return (
            f"{numbered(self.number, self.cost.layer.name)}: {cell_text(self.cost.time_ms)} ms\n"
            f"It waits most for {self.cost.bound_by}.\n{cell_text(self.gops)} GOPS at "
            f"{cell_text(self.operations_per_byte)} operations a byte"
        )


def roofline(result: Result, activities: Sequence[Activity]) -> list[Panel]:
    drawn, left_out = [], []
    for number, cost, step, *_ in activities:
        macs = result.design.frames * sum(layer.macs for layer in step.task.layers)
        if cost.cycles and macs and cost.read_bytes + cost.write_bytes:
            drawn.append(_Dot(number, cost, macs))
        elif cost.time_ms:
            left_out.append(cost)
    if not drawn:
        return []
    drawn.sort(key=lambda dot: -dot.cost.time_ms)
    peak_gops = float(2e-3 * result.design.multipliers * result.design.clock_mhz)
    # Where an algorithm saves multiplications, each one counts for more operations.
    gain = max(dot.macs / (dot.cost.multiplies or inf) for dot in drawn)
    roof_gops = max(peak_gops * max(gain, 1), *(dot.gops for dot in drawn))
    rates = _rates_gb_s(result, activities)
    ridges = [roof_gops / rate for rate in rates.values()]
    across = [*ridges, *(dot.operations_per_byte for dot in drawn)]
    ends = [min(across) / 2, max(across) * 2]
    lines = [line(f"Array, {cell_text(peak_gops)} GOPS", ends, [peak_gops] * 2, INK)]
    if gain > 1.01:
        name = f"With the multiplications saved, {cell_text(roof_gops)} GOPS"
        lines.append(line(name, ends, [roof_gops] * 2, INK, "dot"))
    for (name, rate), ridge, dash in zip(rates.items(), ridges, _DASHES, strict=False):
        slope = [ends[0], ridge], [rate * ends[0], roof_gops]
        lines.append(line(f"{name}, {rate:.3g} GB/s", *slope, GREY, dash))
    figure = {
        "data": [*lines, *_dot_traces(drawn)],
        "labels": [
            {"x": dot.operations_per_byte, "y": dot.gops, "text": dot.label}
            for dot in drawn[:_LABELLED]
        ],
        "layout": {
            "height": 400,
            "xaxis": log_axis("Operations per byte moved", ends),
            "yaxis": log_axis("GOPS", [roof_gops / 5, roof_gops, *(dot.gops for dot in drawn)]),
        },
    }
    text = "Each dot is a layer, sized by its time and coloured by what it waits for most."
    if any(dot.cost.bound_by == "host" for dot in drawn):
        text += " One that waits for the host lies low, since its time includes handing data over."
    text += " The ceilings are those of one core." * (result.design.copies > 1)
    return [
        Panel("Roofline", text + _left_out_text(left_out, drawn[0].cost), figure, is_narrow=True)
    ]


def _left_out_text(costs: Sequence[LayerResult], slowest_drawn: LayerResult) -> str:
    if not costs:
        return ""
    kinds = {
        "on the host": [cost for cost in costs if cost.runs_on == "host"],
        "with no multiplications or no traffic": [cost for cost in costs if cost.runs_on != "host"],
    }
    parts = (
        f"{counted(len(each), 'layer')} {kind} ({cell_text(sum(x.time_ms for x in each))} ms)"
        for kind, each in kinds.items()
        if each
    )
    text = f" Not drawn: {', and '.join(parts)}."
    slowest = max(costs, key=lambda cost: cost.time_ms)
    if slowest.time_ms > slowest_drawn.time_ms:
        text += (
            f" The slowest layer of all is among them: '{task_name(slowest)}' takes "
            f"{cell_text(slowest.time_ms)} ms on the {slowest.runs_on}."
        )
    return text


def _rates_gb_s(result: Result, activities: Sequence[Activity]) -> dict[str, float]:
    """The ports' rate is that of each port and direction in use, at its own word width."""
    memory = result.platform.memory
    word_bytes: dict[tuple[int, str], float] = {}
    for transfer in {transfer for each in activities for transfer in each.transfers}:
        for port in range(transfer.port, transfer.port + int(transfer.ports)):
            channel = (port % len(memory.ports), transfer.direction)
            width = min(memory.port_bits / 8, transfer.word_bytes)
            word_bytes[channel] = max(width, word_bytes.get(channel, 0))
    ports_gb_s = sum(word_bytes.values()) * result.design.clock_mhz / 1000
    rates = {"DRAM": memory.sustained_gb_s * memory.read_speedup, "Ports": ports_gb_s}
    # An ideal memory's rate would stretch the axis for nothing.
    rates = {name: rate for name, rate in rates.items() if 0 < rate < 100 * ports_gb_s}
    if link := result.platform.link:
        rates["PCIe"] = link.duplex_gb_s or max(link.to_card_gb_s, link.to_host_gb_s)
        if not any("link" in each.busy_ms for each in activities):
            del rates["PCIe"]
    return rates


def _dot_traces(drawn: Sequence[_Dot]) -> list[Figure]:
    longest_ms = max(dot.cost.time_ms for dot in drawn)
    return [
        dots(
            unit,
            [(dot.operations_per_byte, dot.gops, dot.tip) for dot in own],
            color=unit_colour(unit),
            size=[7 + 13 * (dot.cost.time_ms / longest_ms) ** 0.5 for dot in own],
            opacity=0.75,
        )
        for unit in in_unit_order({dot.cost.bound_by for dot in drawn})
        for own in [[dot for dot in drawn if dot.cost.bound_by == unit]]
    ]
