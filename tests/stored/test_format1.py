"""What dse 0.1.0 stored opens whole. That release wrote `format1/`: never write it again.

The study and the model were typed for it, and the own engine's path was made relative.
"""

import hashlib
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pytest

import dse
from dse.backends.snapshot import read_snapshot
from dse.files.output import write_files
from dse.search.frames.pipeline import load_pipeline

STORED = Path(__file__).parent / "format1"
MODEL = STORED / "model.net"


NEW_NAMES = {
    "handover_ns_per_byte": "overhead_ns_per_byte",
    "fills_sums": "presets_accumulators",
    "sum_bits": "accumulator_bits",
}


def leaves(value, place=()):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {place: value}
    inner = (leaves(item, (*place, NEW_NAMES.get(key, key))) for key, item in value.items())
    return {key: item for each in inner for key, item in each.items()}


def assert_whole(path, read, *resolved):
    """Every value of the file but the `resolved` paths is among those that were read."""
    stored = tomllib.loads(path.read_text())
    stored = leaves({key: stored[key] for key in stored.keys() - {"format", *resolved}})
    assert {key: leaves(read).get(key) for key in stored} == stored


@pytest.mark.parametrize(
    ("name", "model", "board"),
    [
        ("tiled", MODEL, "zedboard"),
        ("published", MODEL, "zedboard"),
        ("winograd", MODEL, "zedboard"),
        ("cai", MODEL, "zcu104"),
        ("stream", "sobel", "zedboard"),
        ("kpu", MODEL, "k210"),
        ("own", MODEL, "zedboard"),
    ],
)
def test_a_design_of_each_engine(name, model, board):
    path = STORED / f"designs/{name}.toml"
    result = dse.simulate(model, board, path)
    unwritten = {key: value for key, value in result.design if key == "ping_pong"}
    read = result.design.model_dump(mode="json") | unwritten
    assert_whole(path, read, *["engine"] * (name == "own"))
    assert result.latency_ms > 0


def test_a_calibrated_platform():
    path = STORED / "calibrated.toml"
    assert_whole(path, dse.load_platform(path).model_dump(mode="json"))


def test_a_study():
    study = dse.Study.read(STORED / "study.toml")
    assert_whole(STORED / "study.toml", study.model_dump(mode="json"), "models", "platforms")
    assert (*study.models, *study.platforms) == (
        str(MODEL),
        "zybo",
        str(STORED / "calibrated.toml"),
    )


def test_a_pipeline():
    loop = dse.pipeline(STORED / "pipeline.toml")
    assert_whole(
        STORED / "pipeline.toml",
        load_pipeline(STORED / "pipeline.toml", {}).model_dump(mode="json"),
    )
    assert (loop.frame_ms, loop.buffer_bytes) == (75, 4 * 150_528)


def test_a_model():
    graph = dse.load_model(MODEL)
    assert (graph.macs, graph.weights, graph.output_shapes[0]) == (46_006_272, 37_728, (1, 64, 64))


def test_a_sweep_over_an_old_database_adds_to_it(tmp_path):
    def rows():
        with closing(sqlite3.connect(tmp_path / "studies.db")) as database:
            return {line for line in database.iterdump() if line.startswith("INSERT")}

    shutil.copy(STORED / "studies.db", tmp_path)
    url, before = f"sqlite:///{tmp_path}/studies.db", rows()
    names = optuna.get_all_study_names(url)
    first, second = (dse.sweep(STORED / "study.toml", out=tmp_path, jobs=1) for _ in range(2))
    assert (len(names), first.resumed, second.resumed) == (4, 0, 4)
    assert rows() > before
    for name in names:
        study = optuna.load_study(study_name=name, storage=url)
        assert len(study.trials) == len(study.user_attrs["row"]["pareto"]) > 0


@pytest.mark.needs("make")
@pytest.mark.parametrize("engine", ["tiled", "winograd"])
def test_a_project_asks_to_be_emitted_again(engine, tmp_path, run_dse):
    project = shutil.copytree(STORED / "project" / engine, tmp_path / "my project")
    np.savez(project / "samples.npz", np.ones((1, 3, 64, 64)))
    samples = (project / "samples.npz").read_bytes()
    for target in ("csim", "weights"):
        command = ["make", "-C", project, target]
        environment = os.environ | {"PYTHON": sys.executable}
        made = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert made.returncode
        assert made.stderr.startswith("dse: this project was written by an older dse. Emit it")

    advice = shlex.split(made.stderr.splitlines()[0].rpartition(": dse ")[2])
    done = run_dse(*({"MODEL": MODEL, "PLATFORM": "zedboard"}.get(word, word) for word in advice))
    assert done.returncode == 0, done.stderr
    assert (project / "samples.npz").read_bytes() == samples
    assert subprocess.run(command, env=environment).returncode == 0


def test_a_snapshot_of_another_format_gives_the_same_advice(tmp_path):
    document = json.loads((STORED / "project/tiled/project.json").read_text())
    (tmp_path / "project.json").write_text(json.dumps(document | {"format": 0}))
    with pytest.raises(dse.InputError, match=r"Emit it again.*dse emit MODEL"):
        read_snapshot(tmp_path)


def test_an_output_folder_is_still_known_as_ours(tmp_path):
    """Each folder had a ledger of its own files, which named no subfolder."""
    project = (STORED / "project/tiled/.dse-written").read_text().split()[1::2]
    result = ["design.toml", "pareto.csv", "report.html", "designs/2.toml", "hls/kernel/load.h"]
    others = {"fitted.toml", "trace.json", "hls/samples.npz", "project/Makefile"}
    for name in (*result, *(f"hls/{name}" for name in project), *others):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
        with path.with_name(".dse-written").open("a") as ledger:
            print(hashlib.sha256(name.encode()).hexdigest(), "", path.name, file=ledger)

    new = dict.fromkeys(result[:3], "new")
    write_files(tmp_path, new)
    files = (path for path in tmp_path.rglob("*") if path.is_file() and ".dse-" not in path.name)
    assert {str(path.relative_to(tmp_path)) for path in files} == {*new, *others}
