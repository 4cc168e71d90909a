"""What `dse emit` writes, for whom, and what it leaves alone."""

import json
import re
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import dse
from dse.backends.hls import project_files
from dse.backends.text import c_string, identifier, plain
from dse.cli import app
from dse.engines.design_files import design_toml
from dse.graph import Op, Shape
from dse.graph.builder import GraphBuilder

ODD = '*/ "\\\n#error odd ??/\n$(shell touch hit) `touch hit` [exec touch hit] {{ 1 }} %n é\\'


def small(name="x"):
    build = GraphBuilder()
    layer = build.convolve(
        name, Op.CONV, build.add(name, Op.INPUT, [], Shape(3, 4, 4)), Shape(5, 4, 4)
    )
    build.add(name, Op.NORMALIZE, [layer], function="softmax")
    return build.finish(name)


def test_odd_names_stay_text_and_the_project_can_move(tmp_path, make, design):
    board = dse.load_platform("zedboard").model_copy(update={"name": ODD})
    project = dse.emit(small(ODD), board, design(title=ODD), tmp_path / "first")
    for path in project.paths:
        if path.name not in ("project.json", "design.toml"):
            assert not re.search(r"\$\(shell t|`touch|\[exec|#error", path.read_text()), path
    moved = (tmp_path / "first").rename(tmp_path / 'it\'s #2; a "b" `touch hit` & é')
    made = make(moved)
    assert made.passed, made.text
    assert plain(ODD) in made.text
    assert not [*tmp_path.rglob("hit")]


@given(st.text())
def test_escaped_text_holds_nothing_that_a_language_reads(text):
    assert not set(plain(text)) & set("\n\r\\\"'`$#[]{};*?%<>|&")
    assert re.fullmatch(r"[A-Za-z_]\w*", identifier(text), re.ASCII)
    assert eval("b" + c_string(text)) == text.encode()


def test_emitting_again_keeps_edits_unless_forced(tmp_path, design):
    dse.emit(small(), "zedboard", design(), tmp_path)
    dse.emit(small(), "zedboard", design(tn=4), tmp_path)
    config, edited = tmp_path / "kernel" / "config.h", tmp_path / "kernel" / "store.h"
    edited.write_text("mine")
    with pytest.raises(dse.InputError, match=r"store.h: edited.*--force"):
        dse.emit(small(), "zedboard", design(tn=12), tmp_path)
    assert edited.read_text() == "mine"
    assert "TN = 4;" in config.read_text()
    dse.emit(small(), "zedboard", design(tn=12), tmp_path, force=True)
    assert "TN = 12;" in config.read_text()
    assert edited.read_text() != "mine"


def test_weights_packed_for_another_design_are_refused(tmp_path, make, design):
    dse.emit(small(), "zedboard", design(), tmp_path)
    assert make(tmp_path, "test-data").status == 0
    (tmp_path / "build").rename(tmp_path / "kept")
    dse.emit(small(), "zedboard", design(tm=4), tmp_path)
    (tmp_path / "kept").rename(tmp_path / "build")
    assert make(tmp_path, "testbench").status == 0
    run = subprocess.run(["build/testbench"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2
    assert "made for another design" in run.stdout


@pytest.mark.parametrize(("tool", "word"), [("vitis", "BIND_STORAGE"), ("vivado", "RESOURCE")])
def test_the_command_writes_for_the_chosen_tool(tmp_path, design, tool, word):
    (tmp_path / "design.toml").write_text(design_toml(design()))
    out = tmp_path / "out"
    arguments = ["-p", "zedboard", "-d", tmp_path / "design.toml", "--out", out, "--tool", tool]
    arguments += ["--set", "clock_mhz=125", "--json"]
    answer = json.loads(
        CliRunner().invoke(app, ["emit", "yolov4-tiny", *map(str, arguments)]).stdout
    )
    assert answer["has_kernel"]
    assert word in (out / "kernel" / "accelerator.cpp").read_text()
    assert (
        "set_part {xc7z020clg484-1}\ncreate_clock -period 8.000" in (out / "build.tcl").read_text()
    )
    readme = (out / "README.md").read_text()
    assert f"{answer['cycles']:,}" in readme
    assert "| `m_axi_output` | HP2 |\n| `m_axi_weights0` | HP0 |" in readme
    assert "seeded random" in readme
    assert dse.simulate("yolov4-tiny", "zedboard", out / "design.toml").cycles == answer["cycles"]


def test_someone_elses_design_gets_pragmas_and_sizes_alone(tmp_path):
    arguments = [
        "emit",
        "yolov4-tiny-coal",
        "-p",
        "zedboard",
        "-d",
        "xu2022",
        "--out",
        str(tmp_path),
    ]
    assert "pragmas and sizes alone" in CliRunner().invoke(app, arguments).stdout
    assert "pragmas and sizes alone" in (tmp_path / "README.md").read_text()
    assert "#define DSE_TM 32\n" in (tmp_path / "pragmas.h").read_text()
    assert not (tmp_path / "kernel").exists()


def test_an_intel_board_gets_intel_pragmas_alone(design):
    result = dse.simulate(small(), "zedboard", design())
    chip = result.platform.chip.model_copy(update={"vendor": "intel"})
    files = project_files(
        replace(result, platform=result.platform.model_copy(update={"chip": chip}))
    )
    assert set(files) == {"pragmas.h", "README.md"}
    assert "DSE_PRAGMA(unroll 24)" in files["pragmas.h"]
    assert "HLS" not in files["pragmas.h"]


def test_the_header_defines_each_size_once(design):
    result = dse.simulate(small(), "zedboard", design(engine="winograd", kernel=2))
    sizes = re.findall(r"#define DSE_(\w+) (\d+)", project_files(result)["pragmas.h"])
    assert len(dict(sizes)) == len(sizes)
    assert {("TN", "8"), ("TM", "24"), ("KERNEL", "2"), ("MAX_KERNEL", "1")} <= set(sizes)


def test_exploring_a_chip_without_fabric_writes_no_hls(tmp_path):
    dse.save(dse.explore(small(), "k210"), tmp_path)
    assert (tmp_path / "design.toml").exists()
    assert not (tmp_path / "hls").exists()
