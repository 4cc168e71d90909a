"""Busy times and the trace, beside one plain walk of each whole layer."""

import json
from collections import defaultdict

import pytest

import dse
from dse.predict.trace import Recorder, activities
from dse.schedule import Loop, Overlap, Repeat
from dse.schedule.simulator import Simulator

CORE = {"tn": 4, "tm": 4, "tr": 8, "tc": 8, "clock_mhz": 140}
SLOW_DRAM = {"platform.memory.sustained_gb_s": 0.4}


@pytest.fixture(params=["hls", "rtl", "published", "stream"])
def result(request, small_model):
    if request.param == "stream":
        strips = {"strips": 5, "compute_units": 2}
        return dse.simulate("sobel", "de5-net", "almomany2020", changes=strips)
    design = "xu2022" if request.param == "published" else CORE | {"flow": request.param}
    return dse.simulate(small_model, "zedboard", design, changes=SLOW_DRAM)


def walked(result, activity):
    simulator = Simulator(result.design.timing(result.platform), max_spans=10**6)
    simulator.cycles(activity.step.work.whole)
    return simulator.spans


def covered(spans):
    """The time during which at least one span is open."""
    edges = sorted([*((x.start_cycle, 1) for x in spans), *((x.end_cycle, -1) for x in spans)])
    total = depth = before = 0
    for cycle, change in edges:
        total, depth, before = total + (cycle - before) * (depth > 0), depth + change, cycle
    return total


def test_a_unit_is_busy_for_as_long_as_its_spans_cover(result):
    for activity in activities(result):
        by_unit = defaultdict(list)
        for span in walked(result, activity):
            by_unit[span.unit].append(span)
        cycles_per_ms = 1000 * result.design.clock_mhz
        wanted = {unit: covered(spans) / cycles_per_ms for unit, spans in by_unit.items()}
        found = {unit: ms for unit, ms in activity.busy_ms.items() if unit != "host"}
        assert found == pytest.approx({k: ms for k, ms in wanted.items() if ms and k != "host"})


def test_the_trace_has_every_span_of_a_plain_walk(result, tmp_path):
    events = json.loads(dse.save_trace(result, tmp_path / "t.json").read_text())["traceEvents"]
    for activity in activities(result):
        own = [x for x in events if x["name"] == activity.cost.layer.name and x["cat"] != "host"]
        spans = [span for span in walked(result, activity) if span.unit != "host"]
        assert sorted(x["cat"] for x in own) == sorted(span.unit for span in spans)
        if spans:
            first_us, first = min(x["ts"] for x in own), min(x.start_cycle for x in spans)
            ends_us = sorted((x.end_cycle - first) / result.design.clock_mhz for x in spans)
            found_us = sorted(x["ts"] + x["dur"] - first_us for x in own)
            assert found_us == pytest.approx(ends_us, abs=1e-3)


def test_a_long_span_is_not_lost_behind_many_short_ones(small_model):
    recorder = Recorder(dse.simulate(small_model, "zedboard", CORE))
    step = Overlap(Loop("link", 10**7), Repeat(10**6, Loop("compute", 5)))
    spans, end_cycle = recorder.first_spans(step, 100)
    assert end_cycle == 500
    assert ("link", 0, 10**7) in spans
    assert recorder.busy_cycles(step) == {"link": 10**7, "compute": 5 * 10**6}


def test_a_trace_that_is_too_long_is_refused(tmp_path):
    tiny = {"tn": 1, "tm": 1, "tr": 1, "tc": 1, "tiles": "fixed", "clock_mhz": 100}
    with pytest.raises(dse.InputError, match=r"spans, which is over 1,000,000\. Trace a smaller"):
        dse.save_trace(dse.simulate("yolov4-tiny", "zedboard", tiny), tmp_path / "t.json")
