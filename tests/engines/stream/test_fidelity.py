"""The stream engine is chosen, or accepted, only where it keeps the model's function."""

import numpy as np
import onnx
import onnxruntime
import pytest

import dse
from dse.engines.stream.engine import StreamDesign

DESIGN = StreamDesign(precision="int8", clock_mhz=100)
ONE, TWO = "y = Conv(t, w)", "a = Conv(t, w) b = Relu(a) y = Conv(b, w)"


@pytest.fixture
def filter_file(tmp_path):
    def write(kind, body, kernel="0.3, 0.5, 0.2"):
        text = f"""<ir_version: 8, opset_import: ["": 13]>
            net ({kind}[1, 1, 16, 16] x) => (float[1, 1, H, W] y)
            <float[1, 1, 1, 3] w = {{{kernel}}}> {{ t = Cast<to = 1>(x) {body} }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
        return tmp_path / "net.onnx"

    return write


@pytest.mark.parametrize(
    ("kind", "kernel", "is_tried"),
    [("float", "-1, 0, 1", False), ("int8", "-1, 0, 1", False), ("uint8", "0.3, 0.5, 0.2", True)],
)
def test_a_search_tries_it_only_on_pixels(filter_file, kind, kernel, is_tried):
    found = dse.explore(filter_file(kind, ONE, kernel), "zybo", changes={"precision": "int16"})
    assert ("stream" in found.outcomes) == is_tried


def test_it_may_be_asked_for_a_float_filter_but_not_a_float_network(filter_file):
    assert dse.explore(filter_file("float", ONE), "zybo", engine="stream").best.fits
    with pytest.raises(dse.InputError, match=r"layer 'y' .* a float network's fractions"):
        dse.simulate(filter_file("float", TWO), "zybo", DESIGN)


def test_a_filter_of_pixels_is_within_its_roundings_of_onnxruntime(filter_file):
    path, x = (
        filter_file("uint8", TWO),
        np.random.default_rng(0).integers(0, 256, (1, 1, 16, 16), "u1"),
    )
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    found = dse.run(path, x, platform="zybo", design=DESIGN).outputs["y"]
    assert 0 < np.abs(found - expected).max() <= 1


def test_wider_pixels_than_the_designs_are_refused(filter_file):
    with pytest.raises(dse.InputError, match="pixels of more than 8 bits"):
        dse.simulate(filter_file("uint16", ONE), "zybo", DESIGN)


@pytest.mark.parametrize(
    ("layers", "culprit"),
    [
        ("small = scale(1 / 24)\nscale(24)", "scale"),
        ("low = clip(0, 0.5)", "low"),
    ],
)
def test_a_loss_is_refused_where_it_arises(tmp_path, layers, culprit):
    (path := tmp_path / "f.net").write_text(f"precision int8\nimage = input(1, 99, 99)\n{layers}")
    with pytest.raises(dse.InputError, match=f"layer '{culprit}' .* loses the model's function"):
        dse.simulate(path, "zybo", DESIGN)
