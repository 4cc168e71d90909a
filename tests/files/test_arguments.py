"""The public functions take what a Python user would pass, or raise InputError."""

import inspect
import pickle
from pathlib import PurePath

import numpy as np
import onnx
import pytest

import dse

DESIGN = {"engine": "tiled", "clock_mhz": 100, "tn": 4, "tm": 8}
WRONG = [None, -1, 2.5, b"x", "x" * 5000, "a\0b", object(), {1: 2}, {"no": 1}, [[]], np.ones(2)]


def test_a_model_in_memory_brings_its_weights(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        tiny (float[1,2,4,4] x) => (float[1,1,4,4] y) <float[1,2,1,1] w = {0.5, -2}>
        { y = Conv(x, w) }"""
    )
    result = dse.emit(model, "zedboard", DESIGN, tmp_path).result
    assert (result.graph.name, result.graph.macs) == ("tiny", 32)
    with np.load(tmp_path / "trained.npz") as trained:
        assert [0.5, -2] in [values.ravel().tolist() for values in trained.values()]


def test_plausible_types_give_the_plain_result(small_model):
    passes = ["batch_norm", "activation"]
    plain = dse.simulate(
        str(small_model),
        "zedboard",
        dse.load_design(DESIGN | {"ports": 2, "passes": passes}),
        input_shape="3x16x16",
    )
    for shape in ((3, 16, 16), [3, 16, 16], np.array([3, 16, 16]), (np.int64(3), 16, 16)):
        changes = {"ports": np.int64(2), "clock_mhz": np.float32(100), "passes": np.array(passes)}
        found = dse.simulate(
            PurePath(small_model), "zedboard", DESIGN, changes=changes, input_shape=shape
        )
        assert found.to_dict() == plain.to_dict()
    found = dse.explore("sobel", "zybo", goal={"max_lut": np.int32(12_000)}, seed=np.int64(1))
    assert found.best.resources.lut <= 12_000
    (row,) = dse.sweep(
        {"models": "sobel", "platforms": "zybo", "set": {"ii": np.arange(1, 2)}}
    ).rows
    assert row["set"] == {"ii": 1}
    assert pickle.loads(pickle.dumps(dse.simulate)) is dse.simulate


def test_a_table_built_in_python_names_its_mistake():
    with pytest.raises(dse.InputError, match=r"Goal: 'reserve\.lut' cannot be -1"):
        dse.Goal(reserve={"lut": -1})


def test_no_argument_raises_another_error(tmp_path, monkeypatch, darknet):
    monkeypatch.chdir(tmp_path)
    model = darknet((2, 4, 4), "[convolutional] filters=2 size=1 activation=relu")
    target = {"model": model, "platform": "zybo", "design": DESIGN}
    result, loop = dse.simulate(**target), dse.pipeline("k210-dma")
    calls = {
        "load_model": {"model": model},
        "describe_model": {"model": model},
        "load_platform": {"platform": "zybo"},
        "load_design": {"design": DESIGN},
        "simulate": target,
        "latency_grid": target | {"tn": [1, 2, 4]},
        "emit": target | {"out": "project"},
        "explore": {"model": "sobel", "platform": "zybo", "input_shape": "1x8x8"},
        "sweep": {"study": dse.Study(models="sobel", platforms="zybo", input_shape="1x8x8")},
        "pipeline": {"source": "k210-dma"},
        "pass_savings": {"result": result},
        "read_report": {"path": "none.rpt"},
        "calibrate": {"files": [], "platform": "zybo", "out": "fitted.toml"},
        "save": {"found": result, "folder": "saved"},
        "save_trace": {"result": result, "path": "trace.json"},
        "save_pipeline": {"loop": loop, "folder": "loop"},
        "save_validation": {"validation": None, "folder": "page"},
    }
    escaped = []
    for name, good in calls.items():
        function = getattr(dse, name)
        for key in {*inspect.signature(function).parameters, *good}:
            # Any text could be an address, and a test connects to none.
            for value in (v for v in WRONG if not (key == "scheduler" and isinstance(v, str))):
                try:
                    function(**good | {key: value})
                except dse.InputError:
                    pass
                except Exception as error:
                    escaped.append(f"{name}({key}={value!r:.20}): {error!r:.100}")
    assert not escaped, "\n".join(escaped)
