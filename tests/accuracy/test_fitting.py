from dataclasses import replace

import pytest

import dse
from dse.accuracy.fitting import FreeConstant, Sample, fit

LATENCY = FreeConstant("memory.read_latency_ns", 50, 400, prior=150)


@pytest.fixture(scope="module")
def samples():
    """Builds on a board whose reads take 260 ns."""
    graph, board = dse.load_model("yolov4-tiny", "3x64x64"), dse.load_platform("zedboard")
    found = []
    for design in ("xu2022", "yolov2-zu3eg-2x60"):
        sample = Sample(graph, board, dse.load_design(design), {})
        time_ms = sample.result({LATENCY.key: 260}, "formula").latency_ms
        found.append(replace(sample, measured={"latency_ms": time_ms}))
    return found


def test_it_finds_what_the_data_show_and_leaves_the_rest_at_its_prior(samples):
    found = fit(samples, [LATENCY, FreeConstant("host.python_call_us", 0, 9000, prior=1234)])
    assert found.values == pytest.approx({LATENCY.key: 260, "host.python_call_us": 1234}, rel=0.03)
    assert found.undetermined == ("host.python_call_us",)


def test_it_stays_within_the_bounds(samples):
    assert 195 < fit(samples, [replace(LATENCY, high=200)]).values[LATENCY.key] <= 200
