"""Single layers against cycle counts from RTL simulation of a published accelerator."""

from dse.accuracy.validation.measurements import Comparison
from dse.engines.design_files import load_design
from dse.files.bundled import data_folder
from dse.files.tables import read_rows
from dse.graph import Graph, Op, Shape, Window
from dse.graph.builder import GraphBuilder
from dse.hardware import load_platform
from dse.predict.evaluate import evaluate

DESIGN, PLATFORM = "yolov2-zed-4x32", "rtl-bench"


def rtl_comparisons() -> list[Comparison]:
    design, bench = load_design(DESIGN), load_platform(PLATFORM)
    header, *rows = read_rows(data_folder("experiments") / "measurements/rtl-cycles.csv")
    found = []
    for op, *numbers in (row.cells for row in rows):
        row = dict(zip(header.cells[1:], map(int, numbers), strict=True))
        latencies = {f"memory.{key}_cycles": row[key] for key in ("read_latency", "write_latency")}
        graph = _one_layer(Op(op), row)
        result = evaluate(graph, load_platform(bench, latencies), design)
        name = f"{graph.name}, latencies {row['read_latency']} and {row['write_latency']}"
        found.append(Comparison(name, result.cycles, row["cycles"]))
    return found


def _one_layer(op: Op, row: dict[str, int]) -> Graph:
    kernel, stride, pad = row["k"], row["stride"], row["pad"]
    source = Shape(row["cin"], row["h_in"], row["w_in"])
    target = Shape(row["cout"], *((size + 2 * pad - kernel) // stride + 1 for size in source[1:]))
    window = Window((kernel, kernel), (stride, stride), padding=(pad, pad))
    builder = GraphBuilder()
    builder.add(op, op, [builder.add("input", Op.INPUT, [], source)], target, window=window)
    return builder.finish(f"{kernel}x{kernel} {op}, {source} to {target}")
