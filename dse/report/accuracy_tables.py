"""The tables of a validation, as the terminal, the HTML page and the manual all show them."""

from collections.abc import Iterable, Sequence

from dse.accuracy.fitting import Metric
from dse.accuracy.validation.measurements import Comparison
from dse.accuracy.validation.rows import SIZES, ValidatedBuild
from dse.accuracy.validation.scores import Validation
from dse.predict.error_range import stored_accuracy
from dse.report.page import Formatted, Table, cell_text, percent

LABELS = {
    "core_cycles_ideal": "dse's core: a network's cycles with ideal memory, against Verilator",
    "core_cycles_board": "dse's core: a network's cycles with a board's memory, against Verilator",
    "core_dsp": "dse's core: DSP, against Yosys",
    "core_ram_blocks": "dse's core: BRAM, against Yosys",
    "core_lut": "dse's core: LUT, against Yosys",
    "core_ff": "dse's core: FF, against Yosys",
    "core_lut_left_out": "dse's core: LUT, with the design left out of the fit",
    "core_ff_left_out": "dse's core: FF, with the design left out of the fit",
    "dpu_latency": "AMD's DPU: latency, with the network left out of the fit",
    "dpu_layer_ms": "AMD's DPU: time of one layer",
    "rtl_cycles": "Cycles of one layer, against RTL",
    "layer_ms": "Time of one layer, on a board",
    "latency_ms": "Latency",
    "power_w": "Power",
    "dsp": "DSP",
    "bram36": "BRAM",
    "lut": "LUT",
    "ff": "FF",
    "lut_family_left_out": "LUT, with the whole family left out",
    "ff_family_left_out": "FF, with the whole family left out",
}
LEGEND = (
    "A pair is predicted / published. A star marks a figure that counts in the scores: its error "
    "is not the pair's, but that of constants fitted without its family (for a time) or its core "
    "(for the rest). An error in brackets is not scored."
)
_LIKE = {
    "timed": "Published designs, on a board with several timed cores",
    "untimed": "Published designs, on any board",
    "own": "A user's engine",
    "dpu": "AMD's DPU",
}


def score_table(validation: Validation) -> Table:
    rows = [
        (LABELS[name], found.cases, percent(found.mean), percent(found.worst))
        for name, found in validation.scores.items()
    ]
    return Table(("Figure", "Cases", "Mean error", "Worst error"), rows)


def family_table(validation: Validation) -> Table:
    rows = [
        (family, found.cases, percent(found.mean), percent(found.worst))
        for family, found in validation.family_scores.items()
    ]
    return Table(("Family", "Timed builds", "Mean error", "Worst error"), rows)


def range_table(validation: Validation) -> Table:
    rows = [
        (_LIKE[like], LABELS[name], Formatted(f"{factor:.2f}", factor), cases, covered, unseen)
        for like, name, factor, cases, covered, unseen in validation.coverage
    ]
    counts = ("Cases", "Inside it", "Inside the others' range")
    return Table(("Like cases", "Figure", "Within a factor of", *counts), rows)


def lone_key_table(validation: Validation) -> Table:
    rows = [(core, ", ".join(sorted(keys))) for core, keys in validation.lone_keys.items()]
    return Table(("Core", "Keys that no other core sets"), rows)


def speed_table(validation: Validation) -> Table:
    rows = [
        (
            row.build.id,
            str(row.build.role),
            _pair(row, "latency_ms"),
            _error(row, "latency_ms"),
            _pair(row, "gops_per_w", ".1f"),
            _joined([x for x in map(row.utilization, (row.predicted, row.published)) if x], ".0%"),
        )
        for row in validation.rows
        if row.build.resource_stage != "hls" or "latency_ms" in row.published
    ]
    return Table(("Build", "Role", "ms", "Error", "GOPS/W", "MACs busy"), rows)


def size_table(validation: Validation) -> Table:
    figures: tuple[Metric, ...] = ("power_w", *SIZES)
    rows = [
        (row.build.id, *(_pair_with_error(row, name) for name in figures))
        for row in validation.rows
    ]
    return Table(("Build", "Power, W", *(LABELS[name] for name in SIZES)), rows)


def comparison_table(comparisons: Iterable[Comparison], unit: str = "") -> Table:
    rows = [
        (each.name, each.predicted, each.published, percent(each.error, "+.1%"), each.note)
        for each in comparisons
    ]
    columns = 5 if any(row[-1] for row in rows) else 4
    headers = ("", f"Predicted {unit}".strip(), f"Published {unit}".strip(), "Error", "Note")
    return Table(headers[:columns], [row[:columns] for row in rows])


def comparison_tables(validation: Validation) -> dict[str, Table]:
    """Return a table for each build that has times by layer, and each family's other figures."""
    layers = {
        f"Layers of {row.build.id}": comparison_table(row.layers, "ms")
        for row in validation.rows
        if row.layers
    }
    layers |= {LABELS[name]: comparison_table(x, "ms") for name, x in validation.dpu.items()}
    return layers | {
        title: comparison_table(each) for title, each in validation.comparisons.items()
    }


def constant_table() -> Table:
    rows = [
        (
            constant.key,
            ", ".join(constant.owners),
            constant.value,
            Formatted(" to ".join(map(cell_text, constant.bounds)), constant.bounds[0]),
            "yes" if constant.is_determined else "loosely",
        )
        for constant in stored_accuracy().constants
    ]
    return Table(("Constant", "Of", "Value", "Bounds", "Determined"), rows)


def source_table(validation: Validation) -> Table:
    rows = [
        (row.build.id, row.build.platform, row.build.covers, row.build.source, " ".join(row.notes))
        for row in validation.rows
    ]
    return Table(("Build", "Platform", "The time covers", "Source", "Notes"), rows)


def _joined(values: Sequence[float], style: str = "") -> Formatted | None:
    """The cell sorts by its first number."""
    text = " / ".join(format(value, style) if style else cell_text(value) for value in values)
    return Formatted(text, values[0]) if values else None


def _pair(row: ValidatedBuild, name: Metric, style: str = "") -> Formatted | None:
    return _joined([x[name] for x in (row.predicted, row.published) if name in x], style)


def _error(row: ValidatedBuild, name: Metric) -> Formatted | None:
    if (error := row.error(name)) is None:
        return None
    return Formatted(f"{error:+.1%}*" if name in row.trusted else f"({error:+.1%})", error)


def _pair_with_error(row: ValidatedBuild, name: Metric) -> Formatted | None:
    pair, error = _pair(row, name), _error(row, name)
    return pair._replace(text=f"{pair.text} {error.text}") if pair and error else pair
