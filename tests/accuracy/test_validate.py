import csv
import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from typer.testing import CliRunner

import dse
from dse.accuracy.validation import constants, dpu
from dse.accuracy.validation import validate as refit
from dse.accuracy.validation.measurements import BuildRole, Comparison
from dse.accuracy.validation.ranges import Miss, nine_in_ten_factor, range_factors
from dse.accuracy.validation.rows import ValidatedBuild
from dse.accuracy.validation.scores import figure_score
from dse.cli import app
from dse.engines.published.tiled import engine
from dse.predict.error_range import error_ranges, stored_accuracy
from dse.report.accuracy import accuracy_manual
from dse.schedule import Repeat

# The mean and the worst error that may not be passed. Each is the goal where that is met, and
# otherwise just above what is reached; docs/accuracy.md says why.
LIMITS = {
    "dpu_latency": (0.06, 0.16),
    "dpu_layer_ms": (0.19, 0.80),
    "core_cycles_ideal": (0.01, 0.03),
    "core_cycles_board": (0.03, 0.08),
    "core_dsp": (0, 0),
    "core_ram_blocks": (0, 0),
    **dict.fromkeys(("core_lut", "core_lut_left_out"), (0.06, 0.15)),
    **dict.fromkeys(("core_ff", "core_ff_left_out"), (0.06, 0.15)),
    "rtl_cycles": (0.01, 0.03),
    "layer_ms": (0.14, 1.05),  # goal for the mean: 0.10
    "latency_ms": (0.09, 0.40),  # goals: 0.08 and 0.15, which the next test holds the rest to
    "power_w": (0.12, 0.21),  # goal for the mean: 0.10
    "dsp": (0.06, 0.18),  # 0.05
    "bram36": (0.06, 0.22),  # 0.05
    "lut": (0.15, 0.22),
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


def test_latency_meets_the_goal_but_for_one_bitstream_whose_miss_is_not_explained(validation):
    rows = [row for row in validation.rows if not row.build.id.startswith("srcnn-wino-hp0")]
    cases, mean, worst = figure_score(rows, "latency_ms")
    assert cases >= 20
    assert mean <= 0.08
    assert worst <= 0.15


def test_doubling_the_published_convolutions_moves_the_score(validation, monkeypatch):
    row, convolution = validation["yolov2-zu3eg-8x24-2port"], engine.convolution
    before = figure_score([row], "latency_ms").mean
    monkeypatch.setattr(engine, "convolution", lambda *given: Repeat(2, convolution(*given)))
    assert before < 0.05 < 0.75 < figure_score([replace(row)], "latency_ms").mean


def test_the_manual_and_the_ranges_are_current(validation):
    page = (Path(__file__).parents[2] / "docs/accuracy.md").read_text()
    assert page == accuracy_manual(validation), "run dse validate --refit"
    assert stored_accuracy().factors == range_factors(
        validation.rows, validation.dpu["dpu_latency"]
    )
    for row in validation.rows:
        assert not row.fitted or {row.family_fold, row.core_fold} <= set(row.folds)


def test_a_time_is_scored_with_the_prior_of_a_constant_that_only_its_family_bears_on(validation):
    row = validation["skynet-u96"]
    prior = row.sample.result({"memory.converter_beats": 48}).latency_ms
    assert row.left_out["latency_ms"] == pytest.approx(prior)
    assert prior < 0.95 * row.predicted["latency_ms"]


def test_a_core_with_options_inferred_from_its_times_has_no_time_scored(validation):
    rows = [row for row in validation.rows if row.build.related_group == "yolov4t-8x48"]
    assert len(rows) == 6
    assert not any("latency_ms" in row.trusted for row in rows)
    assert "datapath.drains_each_position" in validation.lone_keys["yolov4t-8x48"]
    assert not any("datapath.port_bits" in keys for keys in validation.lone_keys.values())


def test_the_power_that_a_larger_dpu_adds_is_within_a_fifth(validation):
    (added,) = validation.comparisons["Power on a K26 module"]
    assert added.predicted == pytest.approx(5.65 - 4.98, rel=0.2)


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


def test_a_left_out_fit_ignores_its_own_builds(validation, monkeypatch):
    monkeypatch.setattr(constants, "SCOPES", {"logic": constants.SCOPES["logic"]})
    names = ("yolov2-zed-4x32", "yolov2-zu3eg-8x24-1port")

    def folds(*luts):
        rows = [with_published(validation[n], lut=x) for n, x in zip(names, luts, strict=True)]
        return refit.fit_folds(rows, refit.fitter_for(rows))

    small, large = folds(30e3, 40e3), folds(60e3, 40e3)
    assert small["core yolov2-4port"] == large["core yolov2-4port"]
    assert small["core yolov2-8x24"] != large["core yolov2-8x24"]
    assert small["family yolov2-tiled"] == large["family yolov2-tiled"] == constants.priors()


def test_the_measurements_are_the_sources(validation, shared):
    sources = {}
    for name in ("builds", "more-builds"):
        with (shared / f"published/{name}.csv").open() as file:
            sources |= {row["id"]: row for row in csv.DictReader(file)}
    modelled = {row.build.id for row in validation.rows}
    assert {x for x, row in sources.items() if row["use"] in ("score", "blind")} <= modelled
    for source in (
        sources[x] for x in modelled & set(sources) if sources[x]["family"] != "stencil"
    ):
        row = validation[source["id"]]
        keys = ("latency_ms", "power_w", "dsp", "bram36", "lut", "ff")
        assert row.build.published == {key: float(source[key]) for key in keys if source[key]}
        assert row.sample.graph.macs == int(source["network_macs"])
        assert source["clock_mhz"] == "" or row.sample.design.clock_mhz == float(
            source["clock_mhz"]
        )
        assert (row.build.role is BuildRole.BLIND) == (source["use"] == "blind")


def test_the_command_prints_json_and_writes_the_plots(validation, monkeypatch, tmp_path):
    monkeypatch.setattr(dse, "validate", lambda refit: validation)
    printed = CliRunner().invoke(app, ["validate", "--json", "--out", str(tmp_path)])
    builds = {build["id"]: build for build in json.loads(printed.stdout)["builds"]}
    assert builds["skrskr-u96"]["published"] == {}
    assert builds["skrskr-u96"]["predicted"]["latency_ms"] > 21.103  # its MAC floor
    assert builds["yolov4t-8x48"]["layers"][0]["published_ms"] == 3.7533
    assert "Predicted against measured" in (tmp_path / "validation.html").read_text()
    text = CliRunner().invoke(app, ["validate"]).stdout
    assert "consistency check" in text
    assert "against Verilator" in text.splitlines()[2], "our own core is scored first"


def test_refit_needs_a_checkout(monkeypatch, tmp_path):
    monkeypatch.setattr(refit, "data_folder", lambda name: tmp_path / name)
    with pytest.raises(dse.InputError, match="use dse calibrate"):
        dse.validate(refit=True)


def test_the_printed_ranges_hold_nine_in_ten_left_out_measurements(validation):
    inside = defaultdict(list)
    for row in validation.rows:
        for name, left_out in row.left_out.items():
            design, platform = row.result.design, row.result.platform
            figures = {"latency_ms": 1, "power_w": 1, name: left_out}
            low, high = error_ranges(figures, platform, design, 0)[name]
            inside[name, design.is_own].append(low <= row.published[name] <= high)
    assert [key for key, found in inside.items() if fmean(found) < 0.9] == []


def test_the_dpus_printed_range_holds_nine_in_ten_of_amds_timings(validation):
    design, board = dse.load_design("dpu-b4096"), dse.load_platform("kv260")
    inside = []
    for each in validation.dpu["dpu_latency"]:
        figures = {"latency_ms": each.predicted, "power_w": 1}
        low, high = error_ranges(figures, board, design, 0)["latency_ms"]
        inside.append(low <= each.published <= high)
    assert fmean(inside) >= 0.9


def test_the_others_ranges_hold_nine_in_ten_cases(validation):
    def share(*kinds):
        found = [each for each in validation.coverage if each.like in kinds]
        return sum(x.covered_unseen for x in found) / sum(x.cases for x in found)

    assert min(share("timed", "untimed", "own"), share("timed", "untimed"), share("dpu")) >= 0.9
    assert share("own") >= 0.75  # goal: 0.9


def test_a_range_by_hand():
    # A table of Student's t gives 2.920 for two degrees of freedom, and 1.729 for 19.
    few = [Miss("a", 1.1), Miss("a", 1.01), Miss("b", 1.1)]
    assert nine_in_ten_factor(few) == pytest.approx(1.1**2.920, abs=0.001)
    heavy_tail = [Miss(str(at), 1 if at < 17 else 2) for at in range(19)]
    assert 2 ** (1.729 * (2 / 19) ** 0.5) < 2 == nine_in_ten_factor(heavy_tail)


@pytest.mark.parametrize("cores", [1, 2, 4, 8])
def test_a_few_cores_give_a_range_that_holds_nine_in_ten_new_ones(cores):
    """The worst of n alone would hold n / (n + 1)."""
    draws = np.exp(abs(np.random.default_rng(cores).normal(0, 0.2, (1000, cores + 1))))
    inside = [
        new <= nine_in_ten_factor([Miss(str(at), x) for at, x in enumerate(seen)])
        for new, *seen in draws
    ]
    assert 0.88 < fmean(inside) < 0.94


def test_a_case_that_sets_a_range_is_outside_the_others_range(validation):
    timings = [Comparison(x, ms, 1, group=x) for x, ms in (("a", 1.1), ("b", 1.1), ("c", 3))]
    found = replace(validation, dpu={"dpu_latency": timings}).coverage[-1]
    assert (found.like, found.cases, found.covered_unseen) == ("dpu", 3, 2)


def test_a_range_comes_from_like_cases_and_stays_above_idle_power(validation):
    known = validation["yolov2-zed-4x32"].result

    def width(design, board="zedboard"):
        ranges = replace(known, design=design, platform=dse.load_platform(board)).error_range
        assert ranges["power_w"].low >= dse.load_platform(board).power.board_idle_w
        return ranges["latency_ms"].high / ranges["latency_ms"].low

    core, kernel = (
        dse.load_design({"flow": flow, "tn": 4, "tm": 8, "clock_mhz": 100})
        for flow in ("rtl", "hls")
    )
    assert width(core) < width(kernel) < width(validation["yolov3t-zed"].result.design)
    assert width(known.design) < width(kernel)
    for design in (core, kernel, known.design):
        assert width(design) < width(design, "zcu104")


def test_a_result_says_when_it_is_outside_the_validation(validation):
    known = validation["yolov2-zed-4x32"].result
    low, high = known.to_dict()["error_range"]["latency_ms"].values()
    assert low < known.latency_ms < high
    emitted = dse.load_design(dse.engines.engine_class("tiled")(tn=4, tm=8, clock_mhz=100))
    for changed, words in (
        ({}, None),
        ({"design": emitted}, "unbuilt"),
        ({"design": known.design.replace(tm=4096)}, "multipliers"),
        ({"platform": dse.load_platform("zc702")}, "this board"),
        ({"platform": dse.load_platform("de5a-net")}, "family of chips"),
    ):
        notes = [note for note in replace(known, **changed).notes if "no timed build" in note]
        assert [words in note for note in notes] == ([True] if words else [])


@pytest.mark.parametrize(("board", "clock_mhz"), [("kv260", 300), ("zcu102", 281)])
def test_the_dpus_rows_are_what_simulate_gives(validation, board, clock_mhz):
    """But for the network's own share of the fit, and the board's say in the tiles."""
    rows = {each.name: each for each in validation.dpu["dpu_latency"]}
    changes = {"clock_mhz": clock_mhz}
    result = dse.simulate(dpu.network("resnet18"), board, "dpu-b4096", changes=changes)
    scored = rows[f"cf_resnet18_imagenet_224_224_3.65G on {board}"]
    assert scored.predicted == pytest.approx(result.latency_ms, rel=0.02)


def test_a_dpu_networks_own_times_do_not_move_its_prediction(monkeypatch):
    frames = [
        dpu.TimedFrame(
            {"network": x, "zoo_name": x, "platform": "", "latency_ms": ms}, 1, np.ones(1)
        )
        for x, ms in (("a", "3"), ("b", "3"), ("c", "9"), ("c", "8"))
    ]
    monkeypatch.setattr(dpu, "timed_frames", lambda: frames)
    monkeypatch.setattr(dpu, "_layers", list)
    assert dpu.dpu_comparisons()["dpu_latency"][-1].predicted == pytest.approx(3)


@pytest.mark.slow
def test_the_dpus_networks_have_the_operations_of_amds_tables():
    for row in dpu.table("frames"):
        assert 2e-9 * dpu.network(row["network"]).macs == pytest.approx(float(row["gop"]), 0.021)
    for row in dpu.table("layers"):
        graph = dpu.network(row["network"])
        macs = sum(x.macs for x in graph.layers if x.name.split(".")[0] == row["layer"])
        assert 2e-6 * macs == pytest.approx(float(row["mop"]), abs=0.001)


def test_the_dpus_timings_are_all_of_the_sources(shared):
    def read(name):
        return list(csv.DictReader((shared / "anchors" / name).open()))

    def timings(rows, board):
        return sorted((x["zoo_name"], x[board], x["clock_mhz"], x["latency_ms"]) for x in rows)

    rows = [x for x in read("dpu.csv") if x["release"] == "1.4" and "unet" not in x["network"]]
    assert timings(dpu.table("frames"), "platform") == timings(rows, "board")
    layers = [(x["layer"], x["time_ms"]) for x in read("layers.csv") if "dpu" in x["build_id"]]
    assert [(x["layer"], x["time_ms"]) for x in dpu.table("layers")] == layers


def test_the_page_sorts_numbers_and_names_the_worst_build(validation, visit, tmp_path):
    page = visit(dse.save_validation(validation, tmp_path)[0])
    timed = [row for row in validation.rows if "latency_ms" in row.trusted]
    worst = max(timed, key=lambda row: abs(row.error("latency_ms")))
    card = page.locator("dl div", has_text="Latency").inner_text()
    assert f"{worst.build.id}, at {worst.error('latency_ms'):+.1%}" in card

    traces = page.locator(".figure").first.evaluate("plot => plot.data.filter(x => x.tips)")
    builds = {x["name"]: {tip.partition(":")[0] for tip in x["tips"]} for x in traces}
    unseen = {row.build.id for row in timed if row.build.role is BuildRole.SCORED}
    assert builds["never fitted to"] == unseen
    assert builds["fitted to, but here left out"] == {row.build.id for row in timed} - unseen
    assert len({trace["marker"]["symbol"] for trace in traces}) == 3

    # Each column whose cells all start with a number must sort by the number that is shown.
    columns = page.evaluate("""() => [...document.querySelectorAll("th")].map((header) => {
      header.click();
      const rows = [...header.closest("table").tBodies[0].rows];
      return rows.map((row) => row.cells[header.cellIndex].textContent).filter(Boolean);
    })""")
    starts = [[re.match(r"\(?([-+]?[\d,.]+)(%|$| /| to )", x) for x in cells] for cells in columns]
    numeric = [[float(x[1].replace(",", "")) for x in found] for found in starts if all(found)]
    assert len(numeric) > 40
    assert all(numbers == sorted(numbers) for numbers in numeric)
