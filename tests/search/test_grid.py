"""A grid's keys that change the shape of the schedule."""

import numpy as np
import pytest

import dse

CORE = {"flow": "rtl", "tn": 16, "tm": 16, "clock_mhz": 150, "ports": 4}


@pytest.fixture
def graph(tmp_path):
    path = tmp_path / "model.net"
    path.write_text("input(16, 64, 64)\nconv(32, 1)\nconv(32, 3)\nconv(16, 1)\n")
    return dse.load_model(path)


@pytest.mark.parametrize(
    ("keys", "key", "values"),
    [
        ({}, "map_depth", [0, 65536]),
        ({"map_depth": 8192}, "max_recompute", [0, 0.25]),
        ({}, "cores", [1, 4]),
    ],
)
def test_each_value_of_a_structure_key_gives_its_own_design_s_latency(graph, keys, key, values):
    grid = dse.latency_grid(graph, "zedboard", CORE | keys, **{key: values})
    alone = [
        dse.simulate(graph, "zedboard", CORE | keys | {key: value}, method="formula").latency_ms
        for value in values
    ]
    assert grid == pytest.approx(alone, rel=0.03)


def test_a_structure_that_a_design_file_could_not_have_is_nan(graph):
    tp, ports = np.ix_([0, 1, 1.5, 2], [1, 2])
    grid = dse.latency_grid(graph, "zedboard", CORE | {"tp": 4}, tp=tp, ports=ports)
    # Each array needs a port.
    assert np.argwhere(np.isfinite(grid)).tolist() == [[1, 0], [1, 1], [3, 1]]
