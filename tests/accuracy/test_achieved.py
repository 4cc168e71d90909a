"""One report teaches a platform the II, period and size. The reports describe no real build."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

import dse
from dse.accuracy.hls_modules import read_modules, slow_modules
from dse.cli import app
from dse.hardware import Achieved, Hls

REPORTS = Path(__file__).with_name("reports")
MISSED = (REPORTS / "accelerator_csynth.rpt").read_text()
MET = MISSED.replace("8.912", "3.890").replace("|          2|", "|          1|")
DESIGN = {"tn": 16, "tm": 32, "clock_mhz": 187.5}
EXPORT = """\
#=== Post-Implementation Resource usage ===
LUT: 60000
FF: 70000
DSP: 540
BRAM: 100
CP required: 5.333
CP achieved post-implementation: {}
"""


@pytest.fixture(scope="module")
def model(darknet):
    return darknet((64, 26, 26), "[convolutional] filters=64 size=3 pad=1 activation=relu")


@pytest.fixture
def calibrate(tmp_path, model):
    def run(*texts, board="kv260", design=DESIGN):
        paths = [tmp_path / f"{number}.rpt" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return dse.calibrate(paths, board, model=model, design=design, out=tmp_path / "mine.toml")

    return run


def test_the_command_says_what_went_wrong(model, tmp_path):
    (tmp_path / "d.toml").write_text("tn = 16\ntm = 32\nclock_mhz = 187.5")
    line = [REPORTS / "accelerator_csynth.rpt", "-pkv260", "-m", model, "-d", tmp_path / "d.toml"]
    shown = " ".join(CliRunner().invoke(app, ["calibrate", *map(str, line)]).stdout.split())
    assert "Loop 'compute' in accelerator has II=2, not 1." in shown
    assert "(loop 'compute') takes 8.912 ns, where the clock leaves 3.89 ns" in shown
    assert "171,200 LUTs (HLS estimate), 146% of the chip's 117,120" in shown


@pytest.mark.parametrize("method", ["event", "formula"])
def test_the_written_platform_gives_the_achieved_ii_period_and_size(
    calibrate, model, tmp_path, method
):
    calibrate(MISSED)
    result = dse.simulate(model, tmp_path / "mine.toml", DESIGN, method=method)
    trips = 26 * 26 * 9 * (64 // 16) * (64 // 32)
    assert 2 * trips < result.cycles < 2.4 * trips
    assert result.design.clock_mhz == 112.2
    assert result.resources.dsp == pytest.approx(1100, abs=1)
    assert result.resources.lut == pytest.approx(0.71 * 171200, rel=0.001)
    assert not result.fits
    assert any("compute loops at II=2, a clock of at most 112.2" in x for x in result.notes)


def test_the_next_search_uses_them(calibrate, model):
    best = dse.explore(model, calibrate(MISSED).platform, engine="tiled").best
    assert best.design.clock_mhz == 112.2
    assert best.mac_utilization < 0.5
    assert best.fits
    assert best.resources.dsp > 1.5 * dse.simulate(model, "kv260", best.design).resources.dsp


def test_the_rtl_core_does_not_feel_them(calibrate, model):
    core = DESIGN | {"flow": "rtl"}
    before, after = (dse.simulate(model, b, core) for b in ("kv260", calibrate(MISSED).platform))
    assert (after.latency_ms, after.resources) == (before.latency_ms, before.resources)
    board = calibrate(MISSED, design=core).platform
    assert (board.hls, board.rtl) == (Hls(), Achieved())


def test_the_rtl_core_learns_its_own_clock_and_size(calibrate, model, tmp_path):
    core, mine = DESIGN | {"flow": "rtl", "clock_mhz": 250}, tmp_path / "mine.toml"
    before = dse.simulate(model, "kv260", core).resources
    timing = (
        "| Design Timing Summary\n    WNS(ns)  TNS(ns)\n    -------  -------\n  -1.000  -80.1\n"
    )
    (tmp_path / "timing.rpt").write_text(timing)
    table = tmp_path / "builds.csv"
    table.write_text(f"lut,ff,reports\n{round(1.3 * before.lut)},{before.ff},timing.rpt")
    (again := tmp_path / "again.csv").write_text(f"lut\n{round(1.3 * before.lut)}")
    for board, builds in (("kv260", table), (mine, again)):  # The same count changes nothing more.
        found = dse.calibrate(builds, board, model=model, design=core, out=mine)
        after = dse.simulate(model, mine, core)
        assert after.design.clock_mhz == 200
        assert after.resources.lut == pytest.approx(1.3 * before.lut, rel=0.001)
        assert (after.resources.ff, found.platform.hls) == (before.ff, Hls())
    best = dse.explore(model, mine, engine="tiled", changes={"flow": "rtl"}).best
    assert (best.design.clock_mhz, best.fits) == (200, True)
    assert any("a clock of at most 200 MHz" in note for note in best.notes)


@pytest.mark.parametrize(
    ("loop", "key"),
    [("load_image", "load_ii"), ("store_magnitude", "store_ii"), ("VITIS_LOOP_7_1", "compute_ii")],
)
def test_each_kind_of_loop_sets_its_own_ii_and_paces_a_filter(calibrate, loop, key):
    hls = calibrate(MISSED.replace("- compute", f"- {loop}").replace(" 2| ", " 3| ")).platform.hls
    assert {name: ii for name, ii in hls if name.endswith("_ii") and ii > 1} == {key: 3}
    design = {"engine": "stream", "precision": "int8", "clock_mhz": 100}
    changes = {f"platform.hls.{key}": 3}
    result = dse.simulate("sobel", "kv260", design, changes=changes, input_shape="1x400x500")
    assert result.cycles == pytest.approx(3 * 400 * 500, rel=0.02)


def test_a_modest_report_that_met_its_targets_changes_nothing(calibrate):
    total = "|      192|  1100|  140000|  171200|    8|"
    found = calibrate(MET.replace(total, "|       20|   500|   40000|   70000|    0|"))
    assert (found.shortcomings, found.platform.hls) == ([], Hls())


def test_a_better_report_undoes_a_worse_one(calibrate):
    hls = calibrate(MET, board=calibrate(MISSED).platform).platform.hls
    assert (hls.compute_ii, hls.period_ns) == (1, 5.33)


@pytest.mark.parametrize(("routed_ns", "period_ns"), [(7.1, 7.1), (5.2, 0)])
def test_the_routed_period_outranks_the_estimate(calibrate, routed_ns, period_ns):
    found = calibrate(MISSED, EXPORT.format(routed_ns))
    assert found.platform.hls.period_ns == period_ns
    assert ("needs 7.1 ns, and misses 187.5 MHz" in str(found.shortcomings)) == bool(period_ns)


def test_vivados_timing_summary_alone_gives_the_period(calibrate):
    timing = "| Design Timing Summary\n"
    timing += "    WNS(ns)  TNS(ns)\n    -------  -------\n     -1.250  -80.1\n"
    found = calibrate(timing, design=DESIGN | {"clock_mhz": 200})
    assert found.platform.hls == Hls(period_ns=6.25)


TIMING = """\
| Design Timing Summary
    WNS(ns)      TNS(ns)  TNS Failing Endpoints
    -------      -------  ---------------------
     {slack:.3f}        0.000                      0

| Clock Summary
Clock       Waveform(ns)       Period(ns)      Frequency(MHz)
-----       ------------       ----------      --------------
clk_pl_0    {{0.000 5.000}}      10.000          100.000
  clk_out1  {{0.000 1.000}}      {period:.3f}           {mhz:.3f}

| Intra Clock Table
Clock             WNS(ns)      TNS(ns)  TNS Failing Endpoints
-----             -------      -------  ---------------------
clk_pl_0            7.000        0.000                      0
  clk_out1         {slack:.3f}        0.000                      0
"""


@pytest.mark.parametrize("flow", ["hls", "rtl"])
@pytest.mark.parametrize(
    ("design_mhz", "period", "slack", "wanted_ns"),
    [
        (250, 4, -1, 5),  # The report that set the limit, again.
        (100, 10, 1.5, 5),  # An easy build says nothing of the limit.
        (200, 5, 0.2, 4.8),
        (250, 5, 0.2, 4.8),  # Built at the limit, and not at the design's own clock.
        (250, 5, -0.5, 5.5),
        (250, 13.5, -0.5, 4.5),  # That period cannot be the core's.
    ],
)
def test_a_later_timing_report_moves_a_limit_of_5_ns(
    calibrate, flow, design_mhz, period, slack, wanted_ns
):
    found = calibrate(
        TIMING.format(slack=slack, period=period, mhz=1000 / period),
        board=dse.load_platform("kv260", {f"{flow}.period_ns": 5}),
        design=DESIGN | {"flow": flow, "clock_mhz": design_mhz},
    )
    assert getattr(found.platform, flow).period_ns == wanted_ns


def test_a_dpus_build_teaches_nothing_of_the_users_own_flows(model, tmp_path):
    (tmp_path / "timing.rpt").write_text(TIMING.format(slack=-1, period=4, mhz=250))
    (table := tmp_path / "builds.csv").write_text("lut,ff,dsp,reports\n70000,130000,750,timing.rpt")
    found = dse.calibrate(table, "kv260", model=model, design="dpu-b4096")
    board = dse.load_platform("kv260")
    assert (found.platform.hls, found.platform.logic) == (board.hls, board.logic)
    assert {error.unused for error in found.errors} == {"the vendor's tables give its size"}


def test_an_inner_modules_report_gives_its_loop_but_not_the_size(calibrate):
    inner = MISSED.replace("'accelerator'", "'inner'").replace("171200", "900")
    found = calibrate(inner, MET)
    assert "Loop 'compute' in inner has II=2, not 1." in found.shortcomings
    assert [row.value for row in found.comparisons if row.figure == "lut"] == [171200]


def test_a_family_of_logic_elements_is_read_and_not_fitted_to(model):
    path = REPORTS / "cyclone4.fit.summary"
    values = dse.read_report(path).values
    assert [values[key] for key in ("logic_elements", "multipliers_9_bit")] == [20000, 128]
    with pytest.raises(dse.InputError, match="is for the Cyclone IV E family"):
        dse.calibrate(path, "de1-soc", model=model, design=DESIGN)


@pytest.mark.parametrize(
    ("name", "loops", "memories"),
    [
        ("vivado_hls_2018.3_csynth.rpt", [("L2", 2, 1)], [8988] * 5),
        ("vivado_hls_2019.1_csynth.xml", [("B_x_B_y", 2, 1), ("E_x_reuse_E_y_reuse", 1, 1)], []),
        ("vivado_hls_2019.2_csynth.rpt", [("num_updates_init", 1, 1)], [8192] * 2),
        ("vitis_hls_2022.2_csynth.xml", [("cc", 1, 1)], []),
        ("vitis_hls_2023.2_summary_csynth.rpt", [("VITIS_LOOP_16_1", 1, 1)], []),
        ("vitis_hls_2023.2_csynth.rpt", [], []),
    ],
)
def test_real_reports_give_their_first_loops_and_their_memories(shared, name, loops, memories):
    modules = read_modules(dse.read_report(shared / "hls" / "reports" / name), 200)
    found = [(x.name, x.ii, x.target_ii) for module in modules for x in module.loops]
    assert found[: len(loops) or None] == loops
    assert [memory.bits for memory in modules[0].memories] == memories


def test_a_summarys_negative_slack_is_traced_to_the_innermost_module(shared, tmp_path):
    text = (shared / "hls" / "reports" / "vitis_hls_2023.2_summary_csynth.rpt").read_text()
    assert not slow_modules(read_modules(_report(tmp_path, text), 200))
    text = text.replace("|  0.00|      165", "| -1.25|      165").replace("|  0.12|", "| -1.25|")
    [slow] = slow_modules(read_modules(_report(tmp_path, text), 200))
    assert str(slow) == "process_kernel (loop 'VITIS_LOOP_28_1')"
    assert slow.path_ns == pytest.approx(3.65 + 1.25)


def _report(folder, text):
    (folder / "csynth.rpt").write_text(text)
    return dse.read_report(folder / "csynth.rpt")
