"""Real files of every format, against counts confirmed by each format's own tools."""

import csv
from pathlib import Path

import pytest

from dse.files.errors import InputError
from dse.graph import Op
from dse.importers import parse_shape
from dse.predict.description import describe_model

SHARED = Path(__file__).parents[3] / "shared"
REFUSALS = {
    "finn_residual_hw_ops.onnx": "fpgadataflow",
    "person_detect_vela.tflite": "ethos-u",
    "LSTM_template.csv": "line 2: IFMAP Width cannot be 'B'",
    "route_size_mismatch.cfg": "maps of different sizes",
}


def expected_rows():
    for table in sorted(SHARED.glob("*/EXPECTED.csv")):
        for row in csv.DictReader(table.read_text().splitlines()):
            if "macs" in row and "expect" in row:
                yield pytest.param(table.parent / row["file"], row, id=row["file"])


def count(graph, *ops):
    return sum(layer.op in ops for layer in graph.layers)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the third-party files in ../shared")
@pytest.mark.parametrize(("path", "row"), list(expected_rows()))
def test_file_gives_its_expected_counts(path, row):
    if row["expect"] == "refuse":
        with pytest.raises(InputError, match=REFUSALS[path.name]):
            describe_model(path)
        return
    size = row["input_shape"] if "must be supplied" in row.get("notes", "") else None
    description = describe_model(path, size)
    graph = description.graph
    assert (graph.macs, graph.weights) == (int(row["macs"]), int(row["weights"]))
    if "output_shape" in row:
        assert str(graph.output_shapes[-1]) == row["output_shape"]
    else:
        assert description.input_shape == parse_shape(row["input_shape"])
        assert count(graph, Op.CONV, Op.CONV_TRANSPOSE) == int(row["conv_layers"])
        assert count(graph, Op.DENSE, Op.MATMUL) == int(row["dense_layers"])
