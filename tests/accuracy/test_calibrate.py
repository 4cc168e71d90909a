"""Builds are made by simulating a board with known constants, and adding noise."""

import csv
import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import dse
from dse.accuracy.calibration.predictor import Predictor
from dse.accuracy.calibration.trial_boards import TrialBoards
from dse.cli import app

NET = """\
format 1
image = input(8, {side}, {side})
a = conv(32, 3)
b = conv(48, 1)
"""
UTILISATION = """\
| Device       : {device}
| Design State : Fully Placed
Utilization Design Information
| Slice LUTs      | 41000 | 0 |  53200 | 77 |
| Slice Registers | 30000 | 0 | 106400 | 28 |
| Block RAM Tile  |  87.5 | 0 |    140 | 62 |
| DSPs            |   150 | 0 |    220 | 68 |
"""
CSYNTH = """<profile><AreaEstimates><Resources>
<BRAM_18K>180</BRAM_18K><DSP>199</DSP><FF>52000</FF><LUT>90000</LUT>
</Resources></AreaEstimates></profile>"""
POWER = """\
| Design State : routed
| Total On-Chip Power (W)  | 2.300 |
| Dynamic (W)              | 2.157 |
| Device Static (W)        | 0.143 |
| PS7                      | 1.500 | 1 |
"""
ZEDBOARD = dse.load_platform("zedboard")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side in (8, 20, 48):
        (tmp_path / f"{side}.net").write_text(NET.format(side=side))
    (tmp_path / "d.toml").write_text("tn = 4\ntm = 32\nclock_mhz = 100\n")
    (tmp_path / "util.rpt").write_text(UTILISATION.format(device="7z020clg400-1"))
    (tmp_path / "csynth.xml").write_text(CSYNTH)
    (tmp_path / "power.rpt").write_text(POWER)


def write(name, text):
    Path(name).write_text(text)
    return name


def synthetic(count, truth, noise=0.01, seed=0):
    random = np.random.default_rng(seed)
    board = dse.load_platform("zedboard", truth)
    rows = ["model,design,tn,tm,tr,ports,clock_mhz,ping_pong,latency_ms,power_w,dsp,lut,ff"]
    for index in range(count):
        model = f"{(8, 20, 48)[index % 3]}.net"
        choices = [4, 8], [8, 16, 32], [1, 4], [1, 2, 4], [50, 100, 150], ["all", "none"]
        values = [random.choice(choice).item() for choice in choices]
        changes = dict(zip(rows[0].split(",")[2:8], values, strict=True))
        result = dse.simulate(model, board, "d.toml", changes=changes)
        used = result.resources
        exact = np.array([result.latency_ms, result.power_w, used.lut, used.ff])
        ms, watts, lut, ff = exact * random.normal(1, noise, 4)
        cells = [model, "d.toml", *values, ms, watts, used.dsp, round(lut), round(ff)]
        rows.append(",".join(map(str, cells)))
    return write("builds.csv", "\n".join(rows))


def fitted(found):
    return {each.key: each.after for each in found.constants if each.fitted}


def test_known_constants_are_recovered_from_noisy_builds_and_no_others_move():
    truth = {
        "memory.read_latency_ns": 700,
        "host.call_us": 150,
        "hls.dsp_ratio": 1.25,
        "hls.lut_ratio": 1.3,
        "hls.ff_ratio": 1.5,
        "power.board_idle_w": 3.1,
    }
    found = dse.calibrate(synthetic(15, truth), "zedboard", out="mine.toml")
    assert fitted(found) == pytest.approx(truth, rel=0.1)
    for error in found.errors:
        assert error.after < 0.02 < error.before
        assert error.left_out < 0.03
    assert dse.load_platform("mine.toml") == found.platform.model_copy(update={"name": "mine"})


def test_a_slow_memory_is_recovered():
    found = dse.calibrate(synthetic(9, {"memory.sustained_gb_s": 0.6}), "zedboard")
    assert fitted(found) == pytest.approx({"memory.sustained_gb_s": 0.6}, rel=0.1)


def test_a_design_with_background_traffic_is_never_tried_on_a_memory_slower_than_that():
    write("d.toml", "tn = 4\ntm = 32\nclock_mhz = 100\nbackground_mb_s = 500\n")
    found = dse.calibrate(synthetic(6, {"host.call_us": 150}), "zedboard")
    assert fitted(found) == pytest.approx({"host.call_us": 150}, rel=0.1)


def test_the_figures_before_and_after_are_the_simulations():
    found = dse.calibrate(synthetic(4, {"memory.sustained_gb_s": 0.6}), "zedboard")
    with Path("builds.csv").open() as file:
        row = next(csv.DictReader(file))
    keys = {key: row[key] for key in ("tn", "tm", "tr", "ports", "clock_mhz", "ping_pong")}
    for board, when in ((ZEDBOARD, "before"), (found.platform, "after")):
        result = dse.simulate(row["model"], board, "d.toml", changes=keys)
        figures = {x.figure: getattr(x, when) for x in found.comparisons if x.build == "line 2"}
        assert figures == {
            "latency_ms": result.latency_ms,
            "power_w": result.power_w,
            **{name: getattr(result.resources, name) for name in ("dsp", "lut", "ff")},
        }


@pytest.mark.parametrize("figure", ["latency_ms", "cycles"])
@pytest.mark.parametrize(
    ("model", "board", "design", "changes"),
    [
        ("20.net", "zedboard", "d.toml", {}),
        ("20.net", "zcu102", "d.toml", {"flow": "rtl", "cores": 2}),
        ("20.net", "zedboard", "xu2022", {}),
        ("20.net", "zedboard", "cai2021", {}),
        ("20.net", "zcu102", "dpu-b512", {}),
        ("20.net", "k210", "kpu", {}),
        ("sobel", "de5-net", "almomany2020", {}),
    ],
)
def test_one_fold_for_all_trial_boards_agrees_with_simulating_each(
    model, board, design, changes, figure
):
    board = dse.load_platform(board)
    trials = [
        {},
        {"memory.read_latency_ns": 900},
        {"memory.write_latency_cycles": 200},
        {"memory.sustained_gb_s": board.memory.sustained_gb_s / 2},
        {"host.call_us": 900, "host.overhead_ns_per_byte": 5},
        {"link.to_card_gb_s": 1} if board.link else {},
    ]
    boards = [dse.load_platform(board, trial) for trial in trials]
    graph, design = dse.load_model(model), dse.load_design(design, changes)
    found = Predictor(graph, design, {}).times(figure, TrialBoards(boards))
    simulated = [getattr(dse.simulate(graph, each, design), figure) for each in boards]
    assert found.tolist() == pytest.approx(simulated, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_changes_nothing(seed):
    assert not fitted(dse.calibrate(synthetic(6, {}, seed=seed), "zedboard"))


@pytest.mark.parametrize("flow", ["hls", "rtl"])
@pytest.mark.parametrize("factor", [0.98, 1.03, 1.4, 2.5, 7])
def test_one_measured_time_corrects_that_design_and_says_how_little_it_shows(factor, flow):
    write("d.toml", "tn = 4\ntm = 32\nclock_mhz = 100\n" + 'flow = "rtl"' * (flow == "rtl"))
    time_ms = factor * dse.simulate("48.net", "zedboard", "d.toml").latency_ms
    table = write("b.csv", f"latency_ms\n{time_ms}")
    found = dse.calibrate(table, "zedboard", model="48.net", design="d.toml", out="mine.toml")
    again = dse.simulate("48.net", "mine.toml", "d.toml")
    assert again.latency_ms == pytest.approx(time_ms, rel=0.01)
    assert f"{', '.join(fitted(found))} took up the error" in found.notes[-1]
    assert "do not determine the cause" in found.notes[-1]


def test_one_builds_cycles_and_time_are_both_met():
    result = dse.simulate("48.net", "zedboard", "d.toml")
    cycles, time_ms = round(1.1 * result.cycles), 1.5 * result.latency_ms
    table = write("b.csv", f"cycles,latency_ms\n{cycles},{time_ms}")
    board = dse.calibrate(table, "zedboard", model="48.net", design="d.toml").platform
    again = dse.simulate("48.net", board, "d.toml")
    assert (again.cycles, again.latency_ms) == pytest.approx((cycles, time_ms), rel=0.01)


def test_a_rows_platform_keys_hold_for_that_row_alone():
    slow = {"platform.memory.read_latency_ns": 900}
    times_ms = [
        dse.simulate("20.net", "zedboard", "d.toml", changes=x).latency_ms for x in (slow, {})
    ]
    rows = zip(("platform.memory.read_latency_ns=900", ""), times_ms, strict=True)
    table = write("b.csv", "set,latency_ms,dsp\n" + "".join(f"{x},{ms},\n" for x, ms in rows))
    found = dse.calibrate(table, "zedboard", model="20.net", design="d.toml")
    assert [row.before for row in found.comparisons] == times_ms
    assert not fitted(found)


def test_one_build_measured_often_is_still_one_build():
    slow_ms = 1.4 * dse.simulate("48.net", "zedboard", "d.toml").latency_ms
    table = write("b.csv", "name,latency_ms\n" + "".join(f"{n},{slow_ms}\n" for n in range(4)))
    found = dse.calibrate(table, "zedboard", model="48.net", design="d.toml")
    notes = {each.key: each.note for each in found.constants}
    assert len(fitted(found)) == 1
    assert "would do as well" in found.notes[-1]
    assert notes["host.operation_ns"] == "these builds do not depend on it"


def test_builds_at_one_clock_cannot_tell_nanoseconds_from_cycles():
    slow = dse.load_platform("zedboard", {"memory.read_latency_ns": 900})
    rows = [
        f"{model},{tr},{dse.simulate(model, slow, 'd.toml', changes={'tr': tr}).latency_ms}"
        for model in ("8.net", "20.net", "48.net")
        for tr in (1, 8)
    ]
    found = dse.calibrate(
        write("b.csv", "\n".join(["model,tr,latency_ms", *rows])), ZEDBOARD, design="d.toml"
    )
    [verdict] = [each for each in found.constants if each.fitted]
    assert verdict.key == "memory.read_latency_ns"
    assert "cannot tell it from memory.read_latency_cycles" in verdict.note


def test_reports_of_one_build_set_its_size_and_chip_power_and_counts_outrank_estimates():
    build = {"model": "48.net", "design": "d.toml"}
    estimated = dse.calibrate("csynth.xml", "zedboard", **build).platform
    assert dse.simulate("48.net", estimated, "d.toml").resources.dsp == pytest.approx(199, abs=1)
    found = dse.calibrate(["csynth.xml", "util.rpt", "power.rpt"], estimated, **build)
    assert found.platform.hls.lut_per_estimated_lut == pytest.approx(41000 / 90000, rel=0.001)
    result = dse.simulate("48.net", found.platform, "d.toml")
    assert result.resources.dsp == pytest.approx(150, abs=1)
    assert (result.resources.lut, result.resources.ff) == pytest.approx((41000, 30000), rel=0.01)
    assert result.resources.ram_blocks == pytest.approx(87.5, abs=0.5)
    assert result.chip_power_w == pytest.approx(2.3, rel=0.01)
    assert found.platform.power.static_w == pytest.approx(0.143, rel=0.01)
    luts = {row.stage: row.value for row in found.comparisons if row.figure == "lut"}
    assert luts == {"implemented": 41000, "HLS estimate": 90000}


@pytest.mark.parametrize(
    ("latency_ms", "why"), [(9000, "check its unit"), (0.3, "faster than its multipliers allow")]
)
def test_an_impossible_time_is_shown_and_not_fitted(latency_ms, why):
    table = write("b.csv", f"model,design,latency_ms\n48.net,d.toml,{latency_ms}")
    assert why in dse.calibrate(table, "zedboard").comparisons[0].unused


def test_the_file_is_complete_marks_what_was_fitted_and_never_replaces_an_edit(tmp_path):
    def run(**options):
        return dse.calibrate("util.rpt", "zedboard", model="48.net", design="d.toml", **options)

    text = run(out="mine.toml").toml
    assert set(tomllib.loads(text)["memory"]) == set(type(ZEDBOARD.memory).model_fields)
    lines = {line.split(" = ")[0]: line for line in text.partition("[rtl]")[0].splitlines()}
    assert "# fitted to 1 build; was" in lines["dsp_ratio"]
    assert lines["max_burst_beats"].endswith("# AXI3")
    write("mine.toml", text + "# mine\n")
    with pytest.raises(dse.InputError, match="edited"):
        run(out="mine.toml")
    assert (tmp_path / "mine.toml").read_text().endswith("# mine\n")


def test_a_report_of_another_chip_is_refused():
    write("util.rpt", UTILISATION.format(device="xczu9eg-ffvb1156-2-e"))
    with pytest.raises(dse.InputError, match=r"is for xczu9eg.*zedboard has xc7z020"):
        dse.calibrate("util.rpt", "zedboard", model="48.net", design="d.toml")


def test_the_command_prints_a_lone_report_and_a_fit():
    def run(line):
        result = CliRunner().invoke(app, ["calibrate", *line.split()], catch_exceptions=False)
        return result.stdout

    assert "util.rpt: Vivado utilisation (implemented)" in run("util.rpt")
    assert json.loads(run("util.rpt --json"))["reports"][0]["bram_18k"] == 175
    fit = "util.rpt -p zedboard -m 48.net -d d.toml"
    assert "Wrote mine.toml" in run(f"{fit} --out mine.toml")
    errors = {error["figure"]: error for error in json.loads(run(f"{fit} --json"))["errors"]}
    assert errors["lut"]["after"] < errors["lut"]["before"]


HEAD = "model,design,set,latency_ms,power_w,lut,bram36\n"
CLEAN = HEAD + "48.net,d.toml,tn=8 clock_mhz=142.5,1.25,2.86,41953,87.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "My builds\n\nModel;Design;Set;Latency (ms);Power [W];LUTs;BRAM\r\n"
        "48.net;d.toml;tn = 8, clock_mhz = 142,5;1,250;2,86;41.953;87,5\r\n;;;\r\nTotal;;;9",
        HEAD + '48.net,d.toml,--set tn=8 --set clock_mhz=142.5,1.25 ms,2.86 W,"41,953",87.5',
        "date\tmodel\tdesign\tTn\tclock_mhz\tlatency_ms\tpower_w\tlut\tbram36\tff\n"
        "3 May\t48.net\td.toml\t8\t142,5\t1,25\t2,86\t41 953\t87,5\tn/a",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_tables_result(text):
    def figures(text):
        found = dse.calibrate(write("b.csv", text), "zedboard")
        return [(row.figure, row.value, row.before) for row in found.comparisons]

    assert [value for _, value, _ in figures(CLEAN)] == [1.25, 2.86, 87.5, 41953]
    assert figures(text) == figures(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.25", "fast"), "line 2: latency_ms 'fast' is not a number"),
        (HEAD + ",,,ms,W\n48.net,d.toml,,1", "line 2: latency_ms 'ms' is not a number"),
        (CLEAN.replace("1.25", "-1"), "line 2: latency_ms cannot be -1"),
        (CLEAN.replace("1.25", "1,25"), "line 2: 8 cells under 7 columns"),
        (HEAD + '48.net,d.toml,,"1,250"', "'1,250' may mean 1250 or 1.250"),
        (CLEAN.replace("latency_ms", "latency_s"), "'latency_s'. Did you mean 'latency_ms'"),
        (CLEAN.replace("power_w", "LUTs"), "line 1: two columns give lut"),
        (CLEAN.replace("tn=8", "tnn=8"), "line 2: .*unknown key 'tnn'"),
        (CLEAN.replace("d.toml", ""), "line 2: the build's design is not given. Pass -d"),
        (HEAD + "48.net,kpu,,1", "line 2: a kpu design cannot run on zedboard"),
        (HEAD + "48.net,d.toml", "no row gives a figure or a report"),
        ("a,b\n1,2", "neither a vendor's report nor a table of builds"),
        ("board,lut,ff\nkv260,1,1", "line 2: this build is on kv260, but -p gives zedboard"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(text, message):
    with pytest.raises(dse.InputError, match=f"^b.csv: .*{message}"):
        dse.calibrate(write("b.csv", text), "zedboard")


def test_a_table_finds_its_files_beside_itself(tmp_path, monkeypatch):
    table = tmp_path / write("b.csv", "model,design,reports\n48.net,d.toml,csynth.xml util.rpt")
    monkeypatch.chdir("/")
    assert [report.kind for report in dse.calibrate(table, "zedboard").reports] == [
        "HLS synthesis",
        "Vivado utilisation",
    ]


def powers(truth, builds, errors):
    """Return a table of (side, tm, MHz) builds, whose meter is off by these shares."""
    board, rows = dse.load_platform("zedboard", truth), ["model,design,tm,clock_mhz,power_w"]
    for (side, tm, mhz), error in zip(builds, errors, strict=True):
        result = dse.simulate(f"{side}.net", board, "d.toml", changes={"tm": tm, "clock_mhz": mhz})
        rows.append(f"{side}.net,d.toml,{tm},{mhz},{result.power_w * (1 + error)}")
    return write("b.csv", "\n".join(rows))


def test_an_assumed_idle_power_takes_an_error_that_the_builds_cannot_place():
    builds = (48, 32, 150), (20, 16, 100), (48, 32, 100)
    table = powers({"power.board_idle_w": 2.25}, builds, (-0.02, 0.025, -0.01))
    (verdict,) = (each for each in dse.calibrate(table, "zedboard").constants if each.fitted)
    assert (verdict.key, verdict.after) == ("power.board_idle_w", pytest.approx(2.25, abs=0.05))
    assert re.search("cannot tell it from .*dram_pj_per_byte", verdict.note)


def test_builds_that_show_the_drams_energy_leave_an_assumed_idle_power_alone():
    truth = {"power.dram_pj_per_byte": 1800}
    builds = (48, 32, 150), (48, 32, 25), (48, 8, 150), (20, 64, 100), (8, 64, 150), (20, 8, 50)
    found = dse.calibrate(powers(truth, builds, [0] * 6), "zedboard")
    assert fitted(found) == pytest.approx(truth, rel=0.02)
