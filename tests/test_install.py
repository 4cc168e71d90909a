"""The main commands, from a wheel in a clean environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[1]
ONNX_MODEL = """<ir_version: 8, opset_import: ["" : 17]>
tiny (float[1,2,4,4] x) => (float[1,1,4,4] y) <float[1,2,1,1] w = {0.5, -2}> { y = Conv(x, w) }"""


@pytest.mark.needs("downloads")
@pytest.mark.parametrize(
    "versions", [pytest.param("highest", marks=pytest.mark.slow), "lowest-direct"]
)
def test_the_wheel_runs_the_main_commands(versions, tmp_path):
    """With the newest release of each dependency, and with the oldest that it declares."""
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    uv = [sys.executable, "-m", "uv"]
    subprocess.run([*uv, "build", "--wheel", "--python", sys.executable, source], check=True)
    venv.create(environment)
    install = ["pip", "install", "--python", environment, "--resolution", versions]
    declared = ["-r", source / "pyproject.toml"]
    subprocess.run([*uv, *install, *declared, *source.glob("dist/*.whl")], check=True)
    shutil.rmtree(source)

    def dse(command):
        words = [environment / "bin/dse", *command.split(), "--json"]
        return json.loads(subprocess.check_output(words, cwd=tmp_path))

    onnx.save(onnx.parser.parse_model(ONNX_MODEL), tmp_path / "tiny.onnx")
    (tmp_path / "builds.csv").write_text("lut\n30000\n")
    assert dse("inspect tiny.onnx")["macs"] == 32
    assert dse("explore tiny.onnx -p zybo --engine tiled --search optuna")["best"]["fits"]
    assert dse("explore yolov4-tiny -p zedboard --out found")["best"]["fits"]
    assert {"report.html", "pragmas.h", "Makefile"} <= {p.name for p in tmp_path.glob("found/**/*")}
    assert dse("emit tiny.onnx -p zedboard -d found/design.toml --out project")["has_kernel"]
    assert dse("simulate tiny.onnx -p zedboard -d xu2022")["fits"]
    assert dse("explore sobel -p zedboard")["best"]["fits"]
    assert dse("sweep sobel -p de5-net")["rows"][0]["best"]["fits"]
    assert dse("pipeline k210-dma")["frame_ms"] == 75
    dse("calibrate builds.csv -p zedboard -m tiny.onnx -d found/design.toml --out fitted.toml")
    assert (tmp_path / "fitted.toml").exists()
    assert "yolov3t-zed" in {build["id"] for build in dse("validate")["builds"]}
