"""A design that has lost the model's function fails, and says where."""

from dataclasses import replace

import numpy as np
import pytest

import dse
from dse.graph import Precision

SHAPE = (4, 8, 8)
SAMPLES = np.random.default_rng(1).normal(size=(6, *SHAPE)).astype("f4")
INT8 = {"tn": 4, "tm": 4, "clock_mhz": 100, "precision": "int8"}


@pytest.fixture
def fragile(tmp_path, build):
    """Large boxes, beside small scores that ride on an offset which a byte cannot resolve."""
    boxes = build.conv("x", 4, 4, gains=300)
    raised = build("Conv", "x", np.float32(np.eye(4)[..., None, None] / 100), np.full(4, 10, "f4"))
    scores = build("Conv", raised, np.float32(np.eye(4)[..., None, None]), np.full(4, -10, "f4"))
    return build.save(tmp_path / "m.onnx", SHAPE, build("Concat", boxes, scores, axis=1))


def test_a_lost_part_fails_though_the_whole_output_is_close(tmp_path, fragile):
    message = r"part 'Conv2', is \d+% off.*layer 'Conv2'.*--set precision=int16"
    with pytest.raises(dse.InfeasibleError, match=message):
        dse.emit(fragile, "zedboard", INT8, tmp_path / "hls", samples=SAMPLES)
    assert not (tmp_path / "hls").exists()


def test_make_fails_too_and_leaves_no_weights(tmp_path, fragile, csim):
    dse.emit(fragile, "zedboard", INT8, tmp_path / "hls")
    np.savez(tmp_path / "hls/samples.npz", SAMPLES)
    with pytest.raises(AssertionError, match="does not compute the model"):
        csim(tmp_path / "hls")
    assert not (tmp_path / "hls/build/weights.bin").exists()


def test_explore_widens_a_precision_that_loses_the_function(tmp_path, fragile):
    narrow = replace(dse.load_model(fragile), precision=Precision.INT8)
    found = dse.explore(narrow, "zybo", engine="tiled", samples=SAMPLES)
    assert found.best.design.precision == "int16"
    assert found.to_dict()["fidelity"]["keeps_function"]
    assert tmp_path / "best/hls/samples.npz" in dse.save(found, tmp_path / "best")
    with pytest.raises(dse.InfeasibleError, match="does not compute the model"):
        dse.explore(fragile, "zybo", engine="tiled", samples=SAMPLES, changes={"precision": "int8"})


def test_the_count_of_kept_classes_is_onnxruntimes(tmp_path, build, onnxruntime):
    weights = build.random.normal(0, 0.3, (10, np.prod(SHAPE))).astype("f4")
    model = build.save(
        tmp_path / "m.onnx", SHAPE, build("Gemm", build("Flatten", "x"), weights, transB=1)
    )
    found = dse.run(model, SAMPLES, precision="int16")
    best, second = np.sort(onnxruntime(model, SAMPLES)[0])[:, :-3:-1].T
    clear = sum(best - second >= np.log(1.5))
    assert found.fidelity.answers == ("clear top-1 classes", clear, clear)
    assert clear >= 3


def test_a_tiny_constant_channel_is_no_part_of_its_own(tmp_path, build, onnxruntime):
    live = np.float32([1, 1, 1, 0]).reshape(4, 1, 1)
    branches = build.conv("x", 4, 4, gains=live.ravel()), build("Mul", "x", live)
    total = build("Add", build("Add", branches[0], (1 - live) / 1000), branches[1])
    model = build.save(tmp_path / "m.onnx", SHAPE, total)
    found = dse.run(model, SAMPLES, precision="int8").outputs[total]
    np.testing.assert_allclose(found, *onnxruntime(model, SAMPLES), atol=0.1)


def test_samples_of_zeros_are_refused(tmp_path, fragile):
    with pytest.raises(dse.InputError, match="--samples: every value is zero"):
        dse.emit(fragile, "zedboard", INT8, tmp_path / "hls", samples=0 * SAMPLES)


@pytest.mark.parametrize("choice", ["ArgMax", "Greater"])
def test_a_model_that_ends_in_decisions_is_judged_by_them(tmp_path, build, onnxruntime, choice):
    eye = np.float32(np.eye(4)[..., None, None])
    raised = build("Conv", "x", eye / 1000, np.full(4, 10, "f4"))
    scores = build("Conv", raised, eye, np.full(4, -10, "f4"))
    chosen = (
        build(choice, scores, axis=1) if choice == "ArgMax" else build(choice, scores, 0 * eye[0])
    )
    model = build.save(tmp_path / "m.onnx", SHAPE, y := build("Cast", chosen, to=1))
    with pytest.raises(dse.InfeasibleError, match="does not compute the model"):
        dse.run(model, SAMPLES, precision="int8")
    found, (wanted,) = dse.run(model, 5 * SAMPLES), onnxruntime(model, 5 * SAMPLES)
    decisions = wanted.size if choice == "ArgMax" else np.maximum(wanted, found.outputs[y]).sum()
    share = np.sum(found.outputs[y] != wanted) / decisions
    assert found.fidelity.parts[0].relative_error == pytest.approx(share, abs=0.002)
    assert 0 < share < 0.1


def test_scores_that_stay_faint_are_not_called_right(tmp_path, build):
    faint = build("Sigmoid", build("Add", build.conv("x", 4, 4), np.float32(-20)))
    found = dse.run(build.save(tmp_path / "m.onnx", SHAPE, faint), SAMPLES)
    assert "not judged" in found.fidelity.lines()[-1]
