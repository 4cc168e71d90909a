"""`dse run`, against onnxruntime, SciPy and real photographs."""

import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from scipy import ndimage

import dse
from dse.compiler import golden
from dse.engines.stream.engine import StreamDesign

YOLO = Path(__file__).parents[1] / "importers/darknet/pj_region.cfg"
X = np.random.default_rng(0).normal(size=(3, 5, 6, 2)).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    text = """<ir_version: 8, opset_import: ["": 13]>
        net (float[N, 5, 6, 2] x) => (float[N, 5, 6, 2] file, float[N, 2, 5, 6] allow_pickle)
        <float[2, 2, 1, 1] w = {0.5, -1, 2, 0.25}> {
            t = Transpose<perm = [0, 3, 1, 2]>(x)
            allow_pickle = Conv(t, w)
            r = Relu(allow_pickle)
            file = Transpose<perm = [0, 2, 3, 1]>(r)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.mark.parametrize(
    ("options", "precision", "least", "most"),
    [
        (["--precision", "float"], "float", 0, 1e-6),
        ([], "int16", 1e-6, 2e-3),
        (["--precision", "int8"], "int8", 2e-3, 0.15),
    ],
)
def test_outputs_have_the_files_names_and_order(
    run_dse, tmp_path, model, options, precision, least, most
):
    np.save(tmp_path / "x.npy", X)
    done = run_dse("run", model, "--input", "x.npy", "--out", "y.npz", "--json", *options)
    assert json.loads(done.stdout)["precision"] == precision
    found, expected = (
        np.load(tmp_path / "y.npz"),
        onnxruntime.InferenceSession(model).run(None, {"x": X}),
    )
    assert list(found) == ["file", "allow_pickle"]
    for ours, theirs in zip(found.values(), expected, strict=True):
        assert ours.shape == theirs.shape
        assert least <= np.abs(ours - theirs).max() <= most


def test_frames_without_a_batch_axis_are_stacked_only_if_they_came_so():
    for frames in [(), (1,), (2,)]:
        found = dse.run(YOLO, np.zeros((*frames, 3, 8, 8)), precision="float").outputs
        assert found["region_1"].shape == (*frames, 14, 4, 4)


def test_a_users_file_is_kept(tmp_path, model):
    np.savez(path := tmp_path / "x.npz", x=X)
    (other := tmp_path / "mine.npz").write_text("mine")
    inference = dse.run(model, path, precision="float")
    with pytest.raises(dse.InputError, match="not written by dse"):
        inference.save(other)
    with pytest.raises(dse.InputError, match="this is an input"):
        inference.save(path, force=True)
    assert (other.read_text(), list(np.load(path))) == ("mine", ["x"])


def test_a_stream_design_gives_its_kernels_whole_numbers(tmp_path):
    (path := tmp_path / "blur.net").write_text("input(1, 9, 9)\nstencil([[1, 2, 1]]) | scale(0.25)")
    image = np.random.default_rng(0).integers(0, 256, (1, 9, 9))
    target = {"platform": "zedboard", "design": StreamDesign(precision="int8", clock_mhz=100)}
    (found,) = dse.run(path, image, **target).outputs.values()
    np.testing.assert_array_equal(
        found, (ndimage.correlate1d(image, [1, 2, 1], mode="constant") + 2) // 4
    )
    with pytest.raises(dse.InputError, match="whole pixels from 0 to 255"):
        dse.run(path, image / 255, **target)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precision": "int4"}, dse.InputError, "Use float, int16 or int8"),
        ({"platform": "kv260"}, dse.InputError, "both --platform and --design"),
        ({"changes": {"tn": 4}}, dse.InputError, "--set tn needs a design"),
        ({"platform": "zedboard", "design": "xu2022"}, dse.InfeasibleError, "not its arithmetic"),
    ],
)
def test_bad_requests_are_named(model, options, error, message):
    with pytest.raises(error, match=message):
        dse.run(model, X, **options)


def test_a_model_without_weights_cannot_be_run(small_model):
    with pytest.raises(dse.InputError, match="no trained weights for layer 'conv_0'"):
        dse.run(small_model, np.zeros((3, 32, 32)))


def test_a_cat_is_a_cat(shared):
    cat = Image.fromarray(pytest.importorskip("skimage.data").chelsea())
    found = dse.run(shared / "corpus/onnx/shufflenet_v2_qlinear.onnx", cat, precision="float")
    assert found.predictions[0][0].class_index in range(281, 286)


def test_a_face_is_found_and_drawn(shared, run_dse, tmp_path):
    photo = pytest.importorskip("skimage.data").astronaut()
    Image.fromarray(photo).save(tmp_path / "crew.png")
    (tmp_path / "names.txt").write_bytes("\ufeffnothing\r\n[red]face\x1b\r\n".encode())
    model = shared / "corpus/onnx/ultraface_rfb_320.onnx"
    options = "--precision float --labels names.txt --min-score 0.7 --resize letterbox --draw out"
    done = run_dse("run", model, "-i", "crew.png", *options.split())
    assert "--resize letterbox --colors rgb --scale 1/255 --mean 0.5" in done.stdout
    (row,) = (line for line in done.stdout.splitlines() if line.startswith(r"[red]face\x1b"))
    left, top, right, bottom = map(int, row.split()[2:])
    assert (left, top, right, bottom) == pytest.approx((180, 65, 268, 172), abs=12)  # by eye
    changed = (np.asarray(Image.open(tmp_path / "out/crew.png")) != photo).any(-1)
    assert changed[bottom - 1, left:right].all()
    assert not changed[bottom + 2 :].any()


def test_progress_covers_calibrating_running_and_judging(model):
    frames, fractions = np.concatenate([X, X])[:2], []
    dse.run(model, frames, samples=frames[:1], precision="int8", progress=fractions.append)
    assert fractions[:4] == [0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("layers", "options", "expected"),
    [
        ("scale(-1, 255)", {}, lambda x: 255 - x),
        ("threshold(100)", {}, lambda x: 255 * (x > 100)),
        ("scale(2)", {}, lambda x: np.minimum(2 * x, 255)),
        ("scale(-1)", {"normalize": "signed", "colors": "bgr"}, lambda x: 255 - x),
    ],
)
def test_a_filters_output_is_drawn(tmp_path, layers, options, expected):
    (model := tmp_path / "f.net").write_text(f"precision int8\ninput(3, 6, 8)\n{layers}")
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3))
    picture, preparation = Image.fromarray(pixels.astype(np.uint8)), dse.Preparation(**options)
    found = dse.run(model, picture, precision="float", preparation=preparation)
    np.testing.assert_array_equal(Image.open(*found.draw(tmp_path / "a.png")), expected(pixels))
    assert Image.open(*found.draw(tmp_path / "a.JPG")).format == "JPEG"


def test_too_few_labels_are_noted():
    picture = Image.radial_gradient("L")
    assert not dse.run(YOLO, picture, precision="float", labels=[*"abcdefghijklmnopqrst"]).notes
    assert "the labels name 1," in dse.run(YOLO, picture, precision="float", labels=["a"]).notes[0]


def test_a_designs_run_without_samples_says_that_it_is_not_the_projects(model):
    target = {"platform": "zybo", "design": {"tn": 2, "tm": 2, "clock_mhz": 100}}
    assert "ranges come from this input" in dse.run(model, X, **target).notes[0]
    assert not dse.run(model, X, samples=X, **target).notes


@pytest.mark.parametrize("command", ["emit", "explore"])
def test_an_rtl_project_is_calibrated_once(model, tmp_path, monkeypatch, command):
    spy = Mock(wraps=golden.run_floats)
    monkeypatch.setattr(golden, "run_floats", spy)
    keys = {"flow": "rtl", "tn": 2, "tm": 2, "clock_mhz": 100}
    if command == "emit":
        dse.emit(model, "zybo", keys, tmp_path / "out", samples=X)
    else:
        dse.save(dse.explore(model, "zybo", changes=keys, samples=X), tmp_path / "out")
    assert spy.call_count == 1
