import numpy as np
import pytest

from dse.files.bundled import data_folder
from dse.graph import Op, Precision
from dse.importers import load_model

NETWORKS = sorted((data_folder("experiments") / "networks").glob("*.net"))
# The 16-32-64-256 U-Net, summed by hand: encoder, three decoder stages, the last 1x1.
UNET_MACS = (
    9 * (300**2 * 19 * 16 + 150**2 * 48 * 32 + 75**2 * 96 * 64 + 38**2 * 320 * 256)
    + 4 * (38**2 * 256 * 64 + 75**2 * 64 * 32 + 150**2 * 32 * 16)
    + 9 * 3 * (75**2 * 64**2 + 150**2 * 32**2 + 300**2 * 16**2)
    + 300**2 * 16 * 3
)


def structure(graph):
    """Everything but names, and the batch norms and activations that a cfg may leave out."""
    return [
        (layer.op, layer.input_shapes, layer.output_shape, layer.window, layer.groups)
        for layer in graph.layers
        if layer.op not in (Op.BATCH_NORM, Op.ACTIVATION)
    ]


@pytest.mark.parametrize(
    ("name", "macs", "weights"),
    [("yolov4-tiny", 3_453_938_176, 6_049_888), ("yolov4-tiny-coal", 3_393_195_520, 5_870_176)],
)
def test_yolo_counts(name, macs, weights):
    graph = load_model(name)
    assert (graph.macs, graph.weights) == (macs, weights)


def test_yolo_costs_what_the_original_cfg_costs(shared):
    original = load_model(shared / "corpus/darknet/yolov4-tiny.cfg")
    signatures = [layer.signature for layer in load_model("yolov4-tiny").layers]
    assert signatures == [layer.signature for layer in original.layers]


@pytest.mark.parametrize(
    ("size", "changes", "detector_macs"),
    [
        ("large", "", 463_172_592),
        ("small", "", 150_889_080),
        ("large", "with anchors=[6, 6, 6, 6, 6, 6]", 532_311_312),
        ("small", "with tail=1", 199_003_512),
    ],
)
def test_unet_detectors(tmp_path, size, changes, detector_macs):
    path = tmp_path / "mine.net"
    path.write_text(f"include unet-mobilenetv3-{size}-ssdlite {changes}")
    graph = load_model(path)
    assert graph.macs == UNET_MACS + detector_macs
    assert graph["bottom.conv2"].output_shape == (256, 38, 38)
    assert [shape.height for shape in graph.output_shapes] == [19, 10, 5, 3, 2, 1]


def test_sobel_has_integer_kernels_and_two_results():
    graph = load_model("sobel", "1x144x256")
    horizontal = graph["convx"].parameters()["weights"]
    assert horizontal.dtype.kind == "i"
    assert np.array_equal(horizontal[0, 0], np.outer([1, 2, 1], [-1, 0, 1]))
    assert np.array_equal(graph["convy"].parameters()["weights"][0, 0], horizontal[0, 0].T)
    assert graph.outputs == ("magnitude", "direction")
    assert graph.output_shapes == [(1, 144, 256)] * 2
    assert graph.precision is Precision.INT8


def test_published_networks_have_their_builds_structure(shared):
    originals = {cfg.stem: cfg for cfg in (shared / "published/networks").glob("*.cfg")}
    found = {path.stem: structure(load_model(path)) for path in NETWORKS if path.stem in originals}
    assert found
    assert found == {name: structure(load_model(originals[name])) for name in found}
