"""Frames from arrays and pictures, with values worked out by hand."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dse
from dse.compiler import pictures, samples
from dse.compiler.preparation import Preparation
from dse.compiler.samples import frames_archive, read_frames

NHWC = """(float[N, 4, 4, 4] x) => (float[N, 4, 4, 4] y) {
    t = Transpose<perm = [0, 3, 1, 2]>(x)
    y = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(t) }"""
PAIR = "(float[1, 2] a, float[1, 2] b) => (float[1, 2] y) { y = Sub(a, b) }"
PIXELS = {"normalize": "pixels"}


@pytest.fixture
def model(tmp_path):
    def load(text):
        header = '<ir_version: 8, opset_import: ["": 13]> model '
        onnx.save(onnx.parser.parse_model(header + text), tmp_path / "model.onnx")
        return dse.load_model(tmp_path / "model.onnx")

    return load


def prepared(source, shape, **options):
    graph = dse.load_model("sobel", shape)
    return read_frames(source, graph, Preparation(**options))[0]["image"]


def test_arrays_are_in_the_files_order_and_survive_an_archive(model, tmp_path):
    graph, x = model(NHWC), np.arange(128).reshape(2, 4, 4, 4)
    frames = read_frames(x, graph)
    (tmp_path / "samples.npz").write_bytes(frames_archive(frames, graph))
    for each in (frames, read_frames(tmp_path / "samples.npz", graph)):
        np.testing.assert_array_equal([frame["x"] for frame in each], x.transpose(0, 3, 1, 2))


def test_a_channels_last_model_still_takes_channels_first_samples(model):
    graph = model(NHWC.replace("[N, 4, 4, 4] x", "[N, 4, 5, 3] x"))
    x = np.arange(120).reshape(2, 3, 4, 5)
    np.testing.assert_array_equal(read_frames(x, graph)[1]["x"], x[1])


@pytest.mark.parametrize("names", [("b", "a"), ("arr_1", "arr_0")])
def test_several_inputs_go_by_name_or_else_in_order(model, names):
    arrays = dict(zip(names, [np.zeros((3, 2)), np.ones((3, 2))], strict=True))
    frames = read_frames(arrays, model(PAIR))
    assert (len(frames), frames[2]["a"].max()) == (3, float(names[1] == "a"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a": np.ones((1, 2)), "c": np.ones((1, 2))}, "none for the input 'b'"),
        ({"a": np.ones((1, 2)), "b": np.ones((3, 2))}, "have 1 and 3 frames"),
        ({"a": np.ones((0, 2)), "b": np.ones((0, 2))}, "is 0x2, but the model reads Nx2"),
        ({"a": np.full((1, 2), 1e300), "b": np.ones((1, 2))}, "not finite"),
        (Image.new("L", (2, 2)), "not one picture"),
        ([], "no input"),
        (3, "cannot read frames from"),
    ],
)
def test_bad_frames_are_named(model, source, message):
    with pytest.raises(dse.InputError, match=message):
        read_frames(source, model(PAIR))


def test_limits(model, monkeypatch):
    monkeypatch.setattr(samples, "MAX_FRAMES", 2)
    monkeypatch.setattr(pictures, "MAX_PICTURE_PIXELS", 15)
    with pytest.raises(dse.InputError, match="3 frames, over the limit of 2"):
        read_frames(np.ones((3, 4, 4, 4)), model(NHWC))
    with pytest.raises(dse.InputError, match="over the limit of 15 pixels"):
        prepared(Image.new("L", (4, 4)), "1x2x2")


def test_a_folder_gives_its_pictures_in_order(tmp_path):
    for name, level in {"b.PNG": 2, "a.bmp": 1, ".hidden.png": 9}.items():
        Image.new("L", (3, 3), level).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("two pictures")
    frames = read_frames(tmp_path, dse.load_model("sobel", "1x3x3"))
    assert [frame["image"].max() for frame in frames] == [1, 2]


@pytest.mark.parametrize(("size", "message"), [(0, "not a picture"), (100, "damaged")])
def test_a_broken_picture_is_named(tmp_path, size, message):
    Image.radial_gradient("L").save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(dse.InputError, match=f"cut.png: {message}"):
        prepared(path, "1x2x2")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"normalize": "unit"}, [1, 0.2, 0]),
        ({"normalize": "signed", "colors": "bgr"}, [-1, -0.6, 1]),
        ({"normalize": "imagenet"}, [2.2489, -1.1429, -1.8044]),
        ({"normalize": "imagenet", "colors": "bgr"}, [-1.8044, -1.1429, 2.2489]),
        ({"scale": 1, "mean": [5, 1, 2], "std": [2]}, [125, 25, -1]),
        ({"colors": "grey", **PIXELS}, [106] * 3),
    ],
)
def test_values(options, expected):
    found = prepared(Image.new("RGB", (5, 3), (255, 51, 0)), "3x2x2", **options)
    assert found[:, 1, 1] == pytest.approx(expected, abs=1e-4)


def test_fitting():
    picture = Image.fromarray(np.uint8([[1, 2, 3, 4], [5, 6, 7, 8]]))
    assert prepared(picture, "1x2x2", resize="crop")[0].tolist() == [[2, 3], [6, 7]]
    assert prepared(picture, "1x4x4", resize="letterbox")[0, :, 0].tolist() == [114, 1, 5, 114]


def test_orientation_depth_and_transparency(tmp_path):
    (exif := Image.Exif())[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.uint8([[1, 2]])).save(tmp_path / "turned.png", exif=exif)
    assert prepared(tmp_path / "turned.png", "1x2x1").ravel().tolist() == [1, 2]
    Image.fromarray(np.uint16([[65535, 260]])).save(tmp_path / "deep.png")
    assert prepared(tmp_path / "deep.png", "3x1x2")[2].tolist() == [[255, 1]]
    assert prepared(tmp_path / "deep.png", "4x1x2")[3].tolist() == [[255, 255]]
    clear = Image.new("RGBA", (1, 1), (9, 9, 9, 0))
    assert prepared(clear, "3x1x2")[:, 0, 0].tolist() == [255] * 3
    assert prepared(clear, "4x1x2")[3, 0, 0] == 0


@given(st.sampled_from(["stretch", "letterbox", "crop"]), *[st.integers(40, 200)] * 2)
def test_a_box_maps_back_onto_what_it_was_around(resize, width, height):
    picture = Image.new("L", (width, height))
    patch = (width // 2 - 10, height // 2 - 15, width // 2 + 15, height // 2 + 5)
    picture.paste(255, patch)
    graph = dse.load_model("sobel", "1x300x400")
    frames = read_frames(picture, graph, Preparation(resize=resize))
    rows, columns = np.nonzero(frames[0]["image"][0] > 127)
    box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    assert frames.preparer.to_picture(box, picture.size) == pytest.approx(patch, abs=1)
