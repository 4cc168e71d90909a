"""The core's ports against a third party's AXI models."""

from pathlib import Path

import pytest

import dse
from dse.backends.rtl.project import project_files
from dse.files.output import write_files

MODEL = """format 1
x = input(4, 6, 10)
conv(4, 3) | relu | add(x)
conv(6, 1) | leaky_relu(0.1) | max_pool(2)
"""


@pytest.mark.needs("verilator", "make")
def test_two_frames_under_random_pauses_on_every_channel(tmp_path, monkeypatch):
    runners = pytest.importorskip("cocotb_tools.runner")
    (tmp_path / "model.net").write_text(MODEL)
    keys = {"flow": "rtl", "tn": 2, "tm": 2, "tr": 2, "tc": 8, "clock_mhz": 100}
    result = dse.simulate(tmp_path / "model.net", "zedboard", keys)
    folder = tmp_path / "rtl"
    write_files(folder, project_files(result, frames=2))

    monkeypatch.setenv("MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner = runners.get_runner("verilator")
    runner.build(
        sources=sorted(folder.glob("verilog/*.v")),
        hdl_toplevel="dse_core",
        build_dir=tmp_path / "build",
        build_args=["-Wno-fatal", "-Wno-lint", "--output-split", "0"],
    )
    results = runner.test(
        "axi_models", "dse_core", test_dir=tmp_path, extra_env={"DSE_PROJECT": str(folder)}
    )
    assert runners.get_results(results) == (1, 0)
