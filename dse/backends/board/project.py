"""The sources of a project's `board` folder: the block design, both drivers and the demos."""

import csv
import io
import itertools
import json
import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.backends.board.hardware import (
    CONTROL_BYTES,
    REFERENCE_MHZ,
    Core,
    masters_by_port,
    timeout_s,
    zynq_of,
)
from dse.backends.board.host import braces, head_initializer, host_layer_files, host_statement
from dse.backends.board.model import HostTables
from dse.backends.text import render
from dse.compiler import predictions, preparation
from dse.compiler.operations import lower
from dse.compiler.program.registers import fingerprint
from dse.compiler.samples import Frames
from dse.compiler.statistics import Frame
from dse.engines.core.hardware import CoreHardware
from dse.graph import Graph
from dse.graph.detectors import outputs
from dse.predict.results import Result

_PACKAGE = "dse.backends.board"
_PORTABLE = (
    *("Makefile", "board.h", "design.h", "driver.h", "driver.cpp", "network.h", "tables.h"),
    *("cores.h", "queue.h"),
    *("vision.h", "preparer.h", "demo.c", "simulated.cpp", "dse_driver.py", "demo.py"),
)
_FOR_ZYNQ = ("bitstream.tcl", "linux.c", "linux.dtso", "bare_metal.c", "bare_metal_test.c")


def board_files(result: Result, core: Core) -> dict[str, str]:
    """Return all but the model's file. A picture is prepared as the model's kind suggests."""
    design, platform, graph = result.design, result.platform, result.graph
    assert isinstance(design, CoreHardware)
    tables, zynq = HostTables(lower(design.prepare(graph), design.lanes), design), zynq_of(platform)
    cells = [f"core{n or ''}" for n in range(design.cores)]
    masters = {
        f"{cell}/m_axi_{name}": n * design.built_ports + port
        for n, cell in enumerate(cells)
        for name, port in design.master_ports.items()
    }
    ports = masters_by_port(masters, platform) if zynq else {}
    preparer = preparation.preparer(graph) if preparation.reads_picture(graph) else None
    values: dict[str, Any] = {
        "result": result,
        "design": design,
        "core": core,
        "model_path": posixpath.relpath(core.model, "board"),
        "fingerprint": fingerprint(design),
        "timeout_s": timeout_s(design.cores * result.latency_ms),
        "build_cells": _build_cells(graph),
        "zynq": zynq,
        "ports": ports,
        "reference_hz": REFERENCE_MHZ * 10**6,
        "cells": cells,
        "core_bytes": CONTROL_BYTES,
        "control_bytes": design.cores * CONTROL_BYTES,
        "tables": tables,
        "preparer": preparer,
        "prediction": [] if tables.heads else prediction_statements(graph, tables.tensors),
        "outputs": outputs,
        "head_initializer": head_initializer,
        "braces": braces,
        "host_statement": host_statement,
    }
    names = [f"board/{name}" for name in (*_PORTABLE, *(_FOR_ZYNQ if zynq else ()))]
    files = {name: render(name, _PACKAGE, **values) for name in names}
    for_python = {
        "model": values["model_path"],
        "control": zynq and (zynq.control_address, values["control_bytes"]),
        "widths_to_set": zynq.widths(ports) if zynq and zynq.architecture == "zynq" else [],
        "min_score": design.min_score,
        "max_overlap": outputs.MAX_OVERLAP,
        "max_predictions": outputs.MAX_DETECTIONS,
    }
    files["board/design.json"] = json.dumps(for_python) + "\n"
    return files | {f"board/{name}": text for name, text in host_layer_files().items()}


def preparer_file(samples: Sequence[Frame]) -> dict[str, str]:
    """Return what makes the drivers prepare a picture as these samples were, or as was asked."""
    if not (isinstance(samples, Frames) and samples.preparer):
        return {}
    name = "board/preparer.h"
    return {name: render(name, _PACKAGE, preparer=samples.preparer, braces=braces)}


def _build_cells(graph: Graph) -> str:
    """Return the cells that name this build in `dse calibrate`'s table, from the board's folder."""
    source = graph.source or ("", "")
    cells = [*source[:2], ",".join(source[2]) if len(source) > 2 else "", "../design.toml"]
    csv.writer(text := io.StringIO(), lineterminator="").writerow(cells)
    return text.getvalue()


def prediction_statements(graph: Graph, tensors: dict[str, int]) -> list[str]:
    """Return the C++ statements that give `found` what `predictions.predict` starts from."""
    if predictions.model_kind(graph) is None:
        return []

    slots = itertools.count()

    def read(name: str) -> str:
        return f"network.read({tensors[name]}, {next(slots)})"

    def output(terminal: object) -> str:
        return f"network.output({graph.output_terminals.index(terminal)})"

    decoder, size = outputs.box_decoder(graph), braces(graph.input_shape[:0:-1])
    if decoder is None:
        is_logit = int(predictions.gives_logits(graph))
        return [f"found.classes({read(graph.outputs[0])}, {is_logit})"]
    match decoder.func, decoder.args:
        case outputs.decode_darknet, (heads, _):
            return [
                f"found.darknet({read(head.name)}, Darknet::{head.function.upper()}, "
                f"{braces(np.ravel(head.parameters()['anchor_sizes']))}, {size})"
                for head in heads
            ]
        case outputs.decode_suppressed, (names, _):
            return [f"found.suppressed({', '.join(map(read, names))}, {size})"]
        case outputs.decode_fastestdet, (name, _):
            return [f"found.fastestdet({read(name)}, {size})"]
        case outputs.decode_yolo, (table, has_objectness, extras, _):
            shape = f"{table.shape[1]}, {table.shape[2]}, {int(has_objectness)}, {extras}"
            return [f"found.yolo({output(table)}, {shape}, {size})"]
        case outputs.decode_corners, (boxes, shares, _, True):
            return [f"found.ssd({output(boxes)}, {output(shares)}, {size})"]
        case outputs.decode_corners, (boxes, scores, _, False):
            return [f"found.yolov10({read(boxes.layer)}, {read(scores.layer)})"]
    raise NotImplementedError(decoder.func.__name__)
