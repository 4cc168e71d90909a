"""Sweeps: their rows, their store, and their survival of killed processes."""

import json
import multiprocessing
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import onnx
import optuna
import pytest

import dse
from dse import Goal, Study

BOARDS = ["zybo", "zedboard", "ultra96"]


@pytest.fixture(scope="module")
def study(small_model):
    return Study(
        models=[small_model], platforms=BOARDS, set={"clock_mhz": "100:140:20"}, engine="tiled"
    )


@pytest.fixture(scope="module")
def local_rows(study):
    return dse.sweep(study, jobs=1).rows


def test_a_row_is_what_explore_finds(small_model, local_rows):
    targets = [(row["platform"], row["set"]["clock_mhz"]) for row in local_rows]
    assert targets == [(board, clock) for board in BOARDS for clock in (100, 120, 140)]
    alone = dse.explore(small_model, "zedboard", engine="tiled", changes={"clock_mhz": 120})
    assert local_rows[4]["best"] == json.loads(json.dumps(alone.best.to_dict()))


@pytest.mark.parametrize("name", ["fastestdet", "ultraface_rfb_320"])
def test_a_trained_detectors_row_is_what_explore_finds(shared, name):
    """One shuffles its channels, and the other decodes its boxes, both by the file's constants."""
    model, pinned = str(shared / f"corpus/onnx/{name}.onnx"), {"tn": 8, "tm": 8, "tp": 1}
    study = Study(models=model, platforms="zedboard", engine="tiled", set=pinned)
    (target,), (row,) = study.targets(), dse.sweep(study).rows
    alone = dse.explore(model, "zedboard", engine="tiled", changes=pinned)
    assert row["best"] == json.loads(json.dumps(alone.best.to_dict()))
    assert not any(x.parameters for x in target.question.graph.layers if x.weights)


def test_a_rows_shuffle_runs_on_the_fabric(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 13]>
        net (float[1, 8, 16, 16] x) => (float[1, 4, 16, 16] y) <int64[4] odd = {7, 1, 5, 3}> {
            picked = Gather<axis = 1>(x, odd)
            y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(picked)
        }"""
    onnx.save(onnx.parser.parse_model(text), model := str(tmp_path / "net.onnx"))
    (row,) = dse.sweep(Study(models=model, platforms="zybo", engine="tiled")).rows
    assert "host" not in {layer["runs_on"] for layer in row["best"]["layers"]}


def test_the_smallest_board_that_is_fast_enough_is_named(study, local_rows):
    zybo_fps = max(row["best"]["fps"] for row in local_rows[:3])
    found = dse.sweep(study.model_copy(update={"goal": Goal(min_fps=1.05 * zybo_fps)}))
    assert found.to_dict()["smallest_board"] == {"net": "zedboard"}
    assert found.frame().query("platform == 'zybo'").reason.str.contains("short of").all()


@pytest.mark.parametrize("flow", ["hls", "rtl"])
def test_one_design_serves_several_models_as_it_would_each_alone(small_model, darknet, flow):
    """Each detector decodes its own best candidates, and each model hands over its own frame."""
    head = (
        "[convolutional] filters=18 size=1 activation=linear",
        "[yolo] classes=1 num=3 mask=0,1,2",
    )
    first = darknet((8, 20, 20), *head)
    first = first.rename(first.with_name("first.cfg"))
    models = [first, small_model, darknet((3, 32, 32), *head)]
    keys = {"flow": flow, "tn": 4, "tm": 4, "tp": 1}
    study = Study(models=models, platforms="zedboard", joint=True, engine="tiled", set=keys)
    (row,) = dse.sweep(study).rows

    def alone_ms(design):
        return [dse.simulate(model, "zedboard", design).latency_ms for model in models]

    assert list(row["members_ms"].values()) == alone_ms(row["best"]["design"])
    for found in (row["best"], row["baseline"]):
        assert found["latency_ms"] == pytest.approx(sum(alone_ms(found["design"])), rel=1e-9)


def test_filters_share_the_core_and_never_a_pipeline(tmp_path):
    (tmp_path / "blur.net").write_text("format 1\nprecision int8\ninput(1, 32, 32)\nconv(1, 3)\n")
    keys = {"models": ["sobel", tmp_path / "blur.net"], "platforms": "zybo", "joint": True}
    assert dse.sweep(Study(**keys)).rows[0]["best"]["design"]["engine"] != "stream"
    with pytest.raises(dse.InputError, match="pipeline of one filter"):
        dse.sweep(Study(**keys, engine="stream"))


def test_studies_open_in_optuna_and_changed_inputs_are_searched_again(darknet, tmp_path):
    model = darknet((4, 16, 16), "[convolutional] filters=8 size=3 activation=relu")
    study = Study(models=model, platforms="zybo")
    first, second = (dse.sweep(study, out=tmp_path) for _ in range(2))
    model.write_text(model.read_text().replace("filters=8", "filters=64"))
    changed = dse.sweep(study, out=tmp_path)

    assert (first.resumed, second.resumed, changed.resumed) == (0, 1, 0)
    assert second.rows == first.rows
    assert changed.rows[0]["best"]["latency_ms"] > first.rows[0]["best"]["latency_ms"]
    url = f"sqlite:///{tmp_path}/studies.db"
    stored = optuna.load_study(study_name=optuna.get_all_study_names(url)[0], storage=url)
    assert stored.metric_names == ["latency_ms", "power_w"]
    assert min(t.values[0] for t in stored.best_trials) == first.rows[0]["best"]["latency_ms"]


def test_the_trials_that_optuna_ran_are_stored(darknet, tmp_path):
    model = darknet((4, 16, 16), "[convolutional] filters=8 size=1 activation=relu")
    study = Study(
        models=model,
        platforms="zybo",
        search="optuna",
        set={"flow": "rtl", "tn": 4, "tp": 1, "ports": 2},
    )
    (row,) = dse.sweep(study, out=tmp_path).rows
    stored = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/studies.db")
    sampled = [trial for trial in stored.trials if trial.user_attrs["found_by"] == "optuna"]
    reported = row["engines"]["tiled"]["optuna"]
    assert len({str(trial.params) for trial in sampled}) == len(sampled) == reported["trials"]
    assert {trial.params["tm"] % 2 for trial in sampled} == {0}
    assert {trial.state.name for trial in sampled} == {"COMPLETE", "PRUNED"}
    fastest_ms = min(trial.values[0] for trial in sampled if trial.values)
    assert fastest_ms == pytest.approx(reported["best_latency_ms"], rel=0.02)


def test_a_studys_paths_count_from_its_folder(tmp_path):
    (tmp_path / "s.toml").write_text('models = "m.cfg"\nplatforms = "zybo"\nengine = "own.py"')
    read = Study.read(tmp_path / "s.toml")
    assert (*read.models, read.engine) == (str(tmp_path / "m.cfg"), str(tmp_path / "own.py"))


def test_a_database_that_cannot_be_written_is_an_error(small_model, tmp_path):
    optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/old.db")
    read_only = f"sqlite:///file:{tmp_path}/old.db?mode=ro&uri=true"
    with pytest.raises(dse.InputError, match="cannot write to the database"):
        dse.sweep(Study(models=small_model, platforms="zybo"), storage=read_only)


def test_an_interrupted_sweep_leaves_no_worker(study):
    def interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dse.sweep(study, jobs=2, progress=interrupt)
    assert multiprocessing.active_children() == []


def finished_studies(folder):
    with suppress(sqlite3.Error), closing(sqlite3.connect(folder / "studies.db")) as database:
        return database.execute("select count(*) from study_user_attributes").fetchone()[0]
    return 0


def test_a_killed_sweep_resumes_to_the_same_rows(study, local_rows, tmp_path):
    command = [Path(sys.executable).with_name("dse"), "sweep", *study.models, "--out", tmp_path]
    command += ["--set=clock_mhz=100:140:20", "--engine=tiled", *(f"-p{b}" for b in BOARDS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sweep:
        while not finished_studies(tmp_path) and sweep.poll() is None:
            time.sleep(0.01)
        sweep.kill()
        sweep.stdout.read()  # Ends only when the workers, which share the pipe, have gone too.
    done = finished_studies(tmp_path)

    resumed = json.loads(subprocess.check_output([*command, "--json"]))
    assert 0 < done < len(local_rows)
    assert resumed["resumed"] == done
    assert resumed["rows"] == local_rows


def test_a_cluster_gives_the_same_rows_though_a_worker_is_killed(study, local_rows):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_a_worker(fraction):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        found = dse.sweep(study, scheduler=cluster.scheduler_address, progress=kill_a_worker)
    assert not victims
    assert found.rows == local_rows


def test_an_unreachable_scheduler_is_an_error(study):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(dse.InputError, match="no Dask scheduler answers there"):
            dse.sweep(study, scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"clock_mhz": "200:100:10"}, "FIRST:LAST:STEP"),
        ({"tn": "1:9000", "tm": "1:9000"}, "the limit is 10,000"),
        ({"precision": "int8,int61"}, "cannot be 'int61'"),
        ({"clock_mhz": "100,nan"}, "cannot be nan"),
        ({"tnn": 4}, "Did you mean 'tn'"),
    ],
)
def test_a_mistaken_study_is_refused(small_model, values, message):
    with pytest.raises(dse.InputError, match=message):
        dse.sweep(Study(models=small_model, platforms="zybo", set=values))


def test_a_list_of_passes_is_one_value():
    def passes(given):
        study = Study(models="yolov4-tiny", platforms="zybo", set={"passes": given})
        return [target.question.held_keys()["passes"] for target in study.targets()]

    assert passes("batch_norm,activation") == [("batch_norm", "activation")]
    assert passes([["concat"], []]) == [("concat",), ()]


def test_sweeps_at_once_share_a_new_database(tmp_path):
    study, context = Study(models="sobel", platforms="zybo"), multiprocessing.get_context("fork")
    (row,), start = dse.sweep(study).rows, context.Barrier(4)

    def sweep():
        start.wait()
        dse.sweep(study, out=tmp_path)

    runs = [context.Process(target=sweep) for _ in range(start.parties)]
    for run in runs:
        run.start()
    assert [run.join() or run.exitcode for run in runs] == [0] * 4
    stored = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/studies.db")
    assert len(stored.trials) == len(row["pareto"])


@pytest.mark.parametrize("name", ["a{b}", "{", "why?", "a?b=c", "100%", "a%20b", "a#b", "a b"])
def test_any_name_may_hold_the_database(name, tmp_path):
    study, folder = Study(models="sobel", platforms="zybo"), tmp_path / name
    dse.sweep(study, out=folder)
    assert dse.sweep(study, storage=f"sqlite:///{folder}/studies.db").resumed == 1
    assert (list(tmp_path.iterdir()), finished_studies(folder)) == ([folder], 1)


@pytest.mark.parametrize(
    ("scheme", "module", "package"),
    [("postgresql+psycopg2", "psycopg2", "psycopg2-binary"), ("mysql", "MySQLdb", "mysqlclient")],
)
def test_a_missing_driver_is_named(scheme, module, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with socket.socket() as unused, pytest.raises(dse.InputError) as raised:  # noqa: PT012
        unused.bind(("127.0.0.1", 0))
        url = f"{scheme}://me:{{secret}}@127.0.0.1:{unused.getsockname()[1]}/studies"
        dse.sweep(Study(models="sobel", platforms="zybo"), storage=url)
    assert str(raised.value).endswith(f"{module}, is missing. Run: pip install {package}")
    assert "secret" not in str(raised.value)


def test_a_sweep_that_no_target_satisfies_exits_1(run_dse, tmp_path):
    done = run_dse("sweep", "sobel", "-p", "zybo", "--min-fps", "1e9", "--out", "none", "--json")
    assert (done.returncode, json.loads(done.stdout)["rows"][0]["best"]) == (1, None)
    assert (tmp_path / "none/sweep.csv").exists()


def test_a_killed_scheduler_ends_the_sweep_in_one_line(small_model, tmp_path):
    pytest.importorskip("distributed")
    programs, file = Path(sys.executable).parent, tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, **options))
            stack.callback(process.kill)
            return process

        local = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
        dask, shared = (sys.executable, "-m", "dask"), (*local, f"--scheduler-file={file}")
        scheduler = start(*dask, "scheduler", "--port=0", *shared)
        start(*dask, "worker", "--no-nanny", "--nthreads=1", *shared)
        while scheduler.poll() is None and not (file.exists() and file.stat().st_size):
            time.sleep(0.05)
        sweep = start(
            *(programs / "dse", "sweep", small_model, "-pzybo", "--set=clock_mhz=50:140"),
            *("--out=.", "--scheduler", json.loads(file.read_text())["address"]),
            stderr=subprocess.PIPE,
            text=True,
        )
        while not finished_studies(tmp_path) and sweep.poll() is None:
            time.sleep(0.05)
        scheduler.kill()
        lines = sweep.communicate(timeout=120)[1].splitlines()
    assert (sweep.returncode, len(lines)) == (1, 1), "\n".join(lines)
    assert "the cluster failed" in lines[0]
