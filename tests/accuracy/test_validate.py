import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dse
from dse.accuracy.validation import validate as refit
from dse.accuracy.validation.measurements import BuildRole
from dse.accuracy.validation.scores import ValidatedBuild
from dse.accuracy.validation.validate import SCOPES
from dse.cli import app
from dse.predict.error_range import stored_accuracy
from dse.report.accuracy import accuracy_manual

# The mean and the worst error that may not be passed. Each is the goal where that is met, and
# otherwise just above what is reached; docs/accuracy.md says why.
LIMITS = {
    "core_cycles_ideal": (0.01, 0.03),
    "core_cycles_board": (0.03, 0.08),
    "core_dsp": (0, 0),
    "core_ram_blocks": (0, 0),
    **dict.fromkeys(("core_lut", "core_lut_left_out"), (0.06, 0.15)),
    **dict.fromkeys(("core_ff", "core_ff_left_out"), (0.06, 0.15)),
    "rtl_cycles": (0.01, 0.03),
    "layer_ms": (0.10, 0.90),
    "latency_ms": (0.05, 0.14),  # goal for the worst: 0.10
    "power_w": (0.12, 0.18),  # goal for the mean: 0.10
    "dsp": (0.06, 0.17),  # 0.05
    "bram36": (0.05, 0.17),
    "lut": (0.15, 0.20),
    "ff": (0.20, 0.50),  # 0.15
}


@pytest.fixture(scope="module")
def validation():
    return dse.validate()


def with_published(row, **figures):
    return ValidatedBuild(row.build.model_copy(update={"published": figures}), row.sample)


@pytest.mark.parametrize("name", LIMITS)
def test_accuracy_does_not_regress(validation, name):
    found, (mean, worst) = validation.scores[name], LIMITS[name]
    assert found.mean <= mean
    assert found.worst <= worst


def test_todays_model_matches_the_timed_builds(validation):
    """The left-out errors are stored, so this is what notices a change to the model."""
    for row in validation.rows:
        if "latency_ms" in row.trusted:
            assert row.predicted["latency_ms"] == pytest.approx(row.trusted["latency_ms"], rel=0.1)


def test_the_manual_and_the_ranges_are_current(validation):
    page = (Path(__file__).parents[2] / "docs/accuracy.md").read_text()
    assert page == accuracy_manual(validation), "run dse validate --refit"
    for name, worst in stored_accuracy().worst.items():
        assert worst == pytest.approx(validation.scores[name].worst, abs=1e-3)
    for row in validation.rows:
        assert set(row.fitted) <= set(row.left_out), "run dse validate --refit"


def test_the_platforms_hold_the_fitted_constants():
    for constant in stored_accuracy().constants:
        board = {"zynq-7000": "navigator", "zynq-ultrascale": "edgeboard"}
        owner = dse.load_platform(board.get(constant.owners[0], constant.owners[0])).model_dump()
        table, key = constant.key.split(".")
        assert constant.bounds[0] <= owner[table][key] == constant.value <= constant.bounds[1]


def test_xu2022_is_reproduced_without_being_fitted(validation):
    row = validation["xu2022"]
    assert not row.fitted
    assert row.published["gops_per_w"] == 2 * 3.23
    for name in ("latency_ms", "gops_per_w", "dsp", "bram36"):
        assert abs(row.error(name)) < 0.10
    assert abs(row.error("lut")) < 0.16  # goal: 0.10


def test_doubtful_weak_and_hls_figures_are_not_used(validation):
    assert "power_w" not in validation["yolov2-zed-4x32"].trusted
    assert "latency_ms" not in validation["yolov4t-4x32-640"].trusted
    assert not validation["yolov4t-8x48-hls"].trusted


def test_a_time_below_the_floor_is_flagged_and_not_fitted(validation):
    row = with_published(validation["yolov2-zed-4x32"], latency_ms=700)
    assert row.floor_ms == pytest.approx(14_732_084_224 / 128 / 150e3)
    assert not row.fitted
    assert "below the 767.3 ms" in " ".join(row.notes)


def test_a_left_out_prediction_ignores_its_own_group(validation, monkeypatch):
    monkeypatch.setattr(refit, "SCOPES", SCOPES[:1])
    names = ("yolov2-zed-4x32", "yolov2-zu3eg-8x24-1port")
    own, other = (
        refit.left_out_figures([with_published(validation[n], lut=lut) for n, lut in pairs])
        for pairs in (zip(names, luts, strict=True) for luts in ((30e3, 40e3), (60e3, 40e3)))
    )
    assert own[names[0]] == other[names[0]]
    assert own[names[1]]["lut"] < other[names[1]]["lut"]


def test_the_measurements_are_the_sources(validation, shared):
    with (shared / "published/builds.csv").open() as file:
        sources = [row for row in csv.DictReader(file) if row["family"].startswith("yolov")]
    for source in sources:
        row = validation[source["id"]]
        keys = ("latency_ms", "power_w", "dsp", "bram36", "lut", "ff")
        assert row.build.published == {key: float(source[key]) for key in keys if source[key]}
        assert row.sample.graph.macs == int(source["network_macs"])
        assert row.sample.design.clock_mhz == float(source["clock_mhz"])
        assert (row.build.role is BuildRole.BLIND) == (source["use"] == "blind")


def test_the_command_prints_json_and_writes_the_plots(validation, monkeypatch, tmp_path):
    monkeypatch.setattr(dse, "validate", lambda refit: validation)
    printed = CliRunner().invoke(app, ["validate", "--json", "--out", str(tmp_path)])
    builds = {build["id"]: build for build in json.loads(printed.stdout)["builds"]}
    assert builds["yolov2-zcu102-4x32"]["published"] == {}
    assert builds["yolov2-zcu102-4x32"]["predicted"]["latency_ms"] > 641.749  # its MAC floor
    assert builds["yolov4t-8x48"]["layers"][0]["published_ms"] == 3.7533
    assert "Predicted against measured" in (tmp_path / "validation.html").read_text()
    text = CliRunner().invoke(app, ["validate"]).stdout
    assert "consistency check" in text
    assert "against Verilator" in text.splitlines()[2], "our own core is scored first"


def test_refit_needs_a_checkout(monkeypatch, tmp_path):
    monkeypatch.setattr(refit, "data_folder", lambda name: tmp_path / name)
    with pytest.raises(dse.InputError, match="use dse calibrate"):
        dse.validate(refit=True)


def test_each_range_holds_the_left_out_measurements(validation):
    for row in validation.rows:
        for name, span in stored_accuracy().ranges(row.left_out).items():
            assert 0.998 * span.low <= row.published[name] <= 1.002 * span.high


def test_a_result_says_when_it_is_outside_the_validation(validation):
    known = validation["yolov2-zed-4x32"].result
    low, high = known.to_dict()["error_range"]["latency_ms"].values()
    assert low < known.latency_ms < high
    emitted = dse.load_design(dse.engines.engine_class("tiled")(tn=4, tm=8, clock_mhz=100))
    for changed, words in (
        ({}, None),
        ({"design": emitted}, "unbuilt"),
        ({"design": known.design.replace(tm=1024)}, "multipliers"),
        ({"platform": dse.load_platform("zc702")}, "this board"),
        ({"platform": dse.load_platform("de1-soc")}, "family of chips"),
    ):
        notes = [note for note in replace(known, **changed).notes if "no timed build" in note]
        assert [words in note for note in notes] == ([True] if words else [])
