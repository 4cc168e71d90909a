"""The main job, from a wheel in a clean environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.needs("downloads")
def test_the_wheel_does_the_main_job(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "build", "--wheel", source], check=True)
    venv.create(environment, with_pip=True)
    (wheel,) = source.glob("dist/*.whl")
    subprocess.run([environment / "bin/pip", "install", "--no-compile", wheel], check=True)
    shutil.rmtree(source)

    def dse(*arguments):
        command = [environment / "bin/dse", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    assert dse("explore", "yolov4-tiny", "-p", "zedboard", "--out", "found")["best"]["fits"]
    assert {"report.html", "pragmas.h", "Makefile"} <= {p.name for p in tmp_path.glob("found/**/*")}
    assert dse("sweep", "sobel", "-p", "de5-net")["rows"][0]["best"]["fits"]
    assert dse("pipeline", "k210-dma")["frame_ms"] == 75
    assert "yolov3t-zed" in {build["id"] for build in dse("validate")["builds"]}
