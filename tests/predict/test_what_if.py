"""Each upgrade is what a user gets who makes that change with --set."""

import pytest

import dse
from dse.predict.what_if import upgrades

CORE = {"tn": 4, "tm": 4, "tr": 8, "tc": 8, "clock_mhz": 100}
HOST = "A host that is twice as fast"


@pytest.fixture(scope="module")
def classifier(darknet):
    conv = "[convolutional] filters=24 size=3 pad=1 activation=relu"
    return darknet((8, 16, 16), conv, conv, "[connected] output=100 activation=linear [softmax]")


def test_the_best_way_to_double_the_multipliers_is_named(classifier):
    result = dse.simulate(classifier, "zedboard", CORE)
    times_ms = {
        f"Twice the multipliers ({key} = {size})": dse.simulate(
            classifier, "zedboard", result.design, changes={key: size}
        ).latency_ms
        for key, size in {"tn": 8, "tm": 8, "tp": 2}.items()
    }
    best = min(times_ms, key=times_ms.get)
    assert upgrades(result)[best].latency_ms == times_ms[best]


@pytest.mark.parametrize("design", [CORE, "xu2022", "dpu-b1024"])
def test_a_faster_host_halves_the_hosts_time_and_nothing_else(classifier, design):
    result = dse.simulate(classifier, "kv260", design)
    faster = upgrades(result)[HOST]
    assert faster.host_ms == pytest.approx(result.host_ms / 2, rel=0.01)
    assert faster.latency_ms == pytest.approx(result.latency_ms - result.host_ms / 2, rel=0.01)


def test_a_key_that_the_model_sets_is_no_upgrade():
    result = dse.simulate("sobel", "de5-net", "almomany2020", changes={"pixels_per_clock": 32})
    assert not any("macs_per_pixel" in name for name in upgrades(result))


def test_a_design_whose_range_passes_the_chip_carries_a_warning(classifier):
    luts = dse.simulate(classifier, "zedboard", CORE).resources.lut
    roomy, tight, small = (
        dse.simulate(classifier, "zedboard", CORE, changes={"platform.chip.lut": count})
        for count in (2 * luts, luts + 1, luts - 1)
    )
    assert roomy.warnings == []
    assert tight.fits
    assert [x.partition(":")[0] for x in tight.warnings] == ["May not fit"]
    assert [x.partition(":")[0] for x in small.warnings] == ["Does not fit"]
