"""`dse verify`, `--flow rtl` and the emitted project, as a user meets them."""

import json
import re
import subprocess

import numpy as np
import pytest

import dse
from dse.backends.rtl.project import project_files

KEYS = {"flow": "rtl", "tn": 2, "tm": 2, "tr": 16, "input_depth": 512, "clock_mhz": 100}


def make_sim(folder):
    return subprocess.run(["make", "-C", folder, "sim", "OPT=-O0"], capture_output=True, text=True)


@pytest.mark.needs("verilator", "make", "yosys")
def test_an_hls_design_is_verified_as_its_twin_and_a_corrupted_line_fails(
    run_dse, tmp_path, small_model
):
    (tmp_path / "hls.toml").write_text(
        "format = 1\ntn = 2\ntm = 4\nclock_mhz = 100\nweight_depth = 256\nping_pong = 'none'\n"
    )
    folder = tmp_path / "a project"
    arguments = small_model, "-p", "zedboard", "-d", "hls.toml", "--out", folder
    done = run_dse("verify", *arguments, "--synth", "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["matches"]
    assert found["cycles"]["measured"] == pytest.approx(found["cycles"]["predicted"], rel=0.02)
    predicted, counted = found["core"]["predicted"], found["core"]["synthesised"]
    assert (predicted["dsp"], predicted["bram36"]) == (counted["dsp"], counted["bram36"])
    assert predicted == pytest.approx(counted, rel=0.15)
    assert found["core"]["max_clock_mhz"] >= 150
    page = (folder / "report.html").read_text("utf-8")
    assert f"<b>{found['cycles']['measured']:,}</b>" in page
    assert f">{counted['lut']:,}</td>" in page
    assert make_sim(folder).returncode == 0

    column = folder / "verilog" / "dse_column.v"
    text, count = re.subn(r"(chain0\)) \+ ", r"\1 - ", column.read_text(), count=1)
    assert count
    column.write_text(text)
    made = make_sim(folder)
    assert made.returncode
    assert "layers differ" in made.stdout


def test_a_missing_tool_is_named_with_its_install_command(monkeypatch, small_model):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(dse.InputError, match=r"verilator is not on the PATH.*apt install"):
        dse.verify(small_model, "zedboard", KEYS)


def test_an_engine_with_no_core_is_refused():
    with pytest.raises(dse.InputError, match="a stream design has no RTL core"):
        dse.verify("sobel", "de5-net", "almomany2020")


@pytest.mark.parametrize(
    ("platform", "options", "folder"),
    [("zedboard", ["--flow", "rtl"], "rtl"), ("de10-nano", [], "rtl"), ("zedboard", [], "hls")],
)
def test_explore_writes_the_flows_project(
    run_dse, tmp_path, small_model, platform, options, folder
):
    done = run_dse("explore", small_model, "-p", platform, "--max-dsp", 40, *options, "--out", "x")
    assert done.returncode == 0, done.stderr
    assert ("--flow rtl" in done.stdout) == (folder == "hls")
    assert [name for name in ("hls", "rtl") if (tmp_path / "x" / name).exists()] == [folder]
    assert dse.load_design(tmp_path / "x/design.toml").flow == folder
    assert (tmp_path / "x/rtl/verilog/dse_core.v").exists() == (folder == "rtl")


def test_only_real_ranges_give_an_image_for_a_board(tmp_path):
    model = tmp_path / "m.cfg"
    model.write_text(
        "[net]\nchannels=2\nheight=4\nwidth=4\n[convolutional]\nfilters=2\nsize=1\nactivation=linear\n"
    )
    header, values = np.array([0, 2, 0, 0, 0], "<i4"), np.array([0, 1, 1, 2, 3, 4], "<f4")
    model.with_suffix(".weights").write_bytes(header.tobytes() + values.tobytes())
    dse.emit(model, "zedboard", KEYS, tmp_path / "noise")
    assert not (tmp_path / "noise/image.bin").exists()
    assert "--samples" in (tmp_path / "noise/README.md").read_text()
    samples = np.random.default_rng(0).uniform(0, 9, (3, 2, 4, 4))
    dse.emit(model, "zedboard", KEYS, tmp_path / "real", samples=samples)
    assert (tmp_path / "real/image.bin").exists()
    same = ((tmp_path / x / "verilog/dse_core.v").read_text() for x in ("noise", "real"))
    assert len(set(same)) == 1


@pytest.mark.needs("make")
def test_make_writes_the_test_data_that_verify_would_and_a_later_emit_replaces_it(
    tmp_path, small_model
):
    folder = tmp_path / "it's $here"
    result = dse.emit(small_model, "zedboard", KEYS, folder).result
    assert not list(folder.rglob("*.bin"))
    (folder / "build").mkdir()
    for name in ("bench", "dse.bit"):
        (folder / "build" / name).touch()
    subprocess.run(["make", "-C", folder, "test-data"], check=True)
    assert (folder / "build/bench").exists()
    for path in [*folder.rglob("*.bin")]:  # As version control may leave them out.
        path.unlink()
    subprocess.run(["make", "-C", folder, "test-data"], check=True)
    assert subprocess.run(["make", "-qC", folder, "test-data"], check=False).returncode == 0
    for name, data in project_files(result, frames=1).items():
        if name.endswith((".bin", ".txt", ".json")):
            assert (folder / name).read_bytes() == (data.encode() if type(data) is str else data)
    samples = np.ones((1, *result.graph.input_shape))
    dse.emit(small_model, "zedboard", KEYS, folder, samples=samples)
    assert not (folder / "project.json").exists()
    assert (folder / "build/dse.bit").exists()


@pytest.mark.parametrize("flow", ["rtl", "hls"])
def test_a_driver_follows_the_picture_options_with_no_pictures_given(tmp_path, small_model, flow):
    """A quantised file needs no samples, and a project's own copy of them is arrays."""
    keys, asked = KEYS | {"flow": flow}, dse.Preparation(resize="letterbox", colors="bgr")
    for name, samples in {"none": None, "arrays": np.ones((1, 3, 32, 32))}.items():
        dse.emit(small_model, "zedboard", keys, tmp_path / name, samples=samples, preparation=asked)
    found = dse.explore(small_model, "zedboard", engine="tiled", changes=keys, preparation=asked)
    dse.save(found, tmp_path / "found")
    for folder in ("none", "arrays", f"found/{flow}"):
        assert "LETTERBOX, Preparer::BGR" in (tmp_path / folder / "board/preparer.h").read_text()
    assert not (tmp_path / "none/samples.npz").exists()
    assert "--colors=bgr" in (tmp_path / "found/report.html").read_text()


@pytest.mark.needs("make")
def test_make_finds_a_core_that_is_the_users_own_engine(tmp_path, small_model):
    engine = tmp_path / "mine.py"
    engine.write_text("from dse.engines.core.engine import TiledCore\nclass Mine(TiledCore): ...")
    dse.emit(small_model, "zedboard", KEYS | {"engine": str(engine)}, tmp_path / "project")
    subprocess.run(["make", "-C", tmp_path / "project", "test-data"], check=True)
    assert (tmp_path / "project/board/model.bin").exists()


def test_picture_options_that_no_driver_would_follow_are_refused(tmp_path):
    asked, shape = dse.Preparation(mean=[5]), "1x32x32"
    found = dse.explore("sobel", "zedboard", input_shape=shape, preparation=asked)
    with pytest.raises(dse.InputError, match="no driver for pictures"):
        dse.save(found, tmp_path / "out")
    (wide := tmp_path / "wide.net").write_text("input(16, 8, 8)\nconv(8)")
    with pytest.raises(dse.InputError, match="wide reads no picture"):
        dse.emit(wide, "zedboard", KEYS, tmp_path / "out", preparation=asked)
    assert not (tmp_path / "out").exists()
