"""The emitted Winograd kernel: bit for bit a direct convolution, with the schedule's counts."""

import math

import pytest

import dse
from dse.backends.hls.vendor import vendor_headers
from dse.engines.winograd import WinogradDesign
from dse.graph import Op, Shape, Window
from dse.graph.builder import GraphBuilder

# Kernel, stride, channels in and out, groups. The maps' sides divide by no tile.
LAYERS = [
    ((3, 3), (1, 1), 13, 11, 1),
    ((3, 3), (2, 2), 5, 9, 1),
    ((5, 5), (1, 1), 6, 10, 2),
    ((5, 5), (2, 2), 7, 7, 7),
    ((2, 2), (1, 1), 9, 5, 1),
    ((1, 7), (1, 3), 4, 6, 1),
]


def convolutions():
    builder = GraphBuilder()
    for kernel, stride, inputs, outputs, groups in LAYERS:
        image = builder.add("input", Op.INPUT, [], Shape(inputs, 23, 45))
        source = builder.scale("signed", image, 4, -2)
        padding = tuple((side - 1) // 2 for side in kernel)
        axes = zip((23, 45), kernel, stride, padding, strict=True)
        shape = Shape(outputs, *((size + 2 * p - k) // s + 1 for size, k, s, p in axes))
        window = Window(kernel, stride, padding=padding)
        builder.convolve("conv", Op.CONV, source, shape, groups, window=window)
    return builder.finish("convolutions")


def emit(folder, graph=None, changes=None, **keys):
    defaults = {"tn": 4, "tm": 4, "port_bits": 32, "weight_depth": 512, "clock_mhz": 100}
    design = WinogradDesign(**defaults | keys)
    return dse.emit(graph or convolutions(), "zedboard", design, folder, changes=changes).result


def transformed(result):
    return sum(cost.mapping.endswith("Winograd") for cost in result.layers)


@pytest.mark.parametrize(
    ("tile", "kernel", "precision"),
    [
        *((tile, kernel, "int16") for tile in (2, 4, 6) for kernel in (2, 3, 5)),
        *((tile, 3, "int8") for tile in (2, 4, 6)),
    ],
)
def test_every_form_is_exact(tmp_path, make, tile, kernel, precision):
    result = emit(tmp_path, tile=tile, kernel=kernel, precision=precision)
    assert transformed(result) >= len(LAYERS) - 2
    made = make(tmp_path)
    assert made.passed, made.text
    if kernel < 5 and precision == "int16":
        assert made.worst_error < result.design.max_error


@pytest.mark.parametrize("seed", range(3))
def test_random_designs_run_random_networks(tmp_path, make, random_network, seed):
    network = random_network(seed)
    # A small array is bound by its multipliers, so that small layers gain from Winograd too.
    keys = {
        "precision": ("int16", "int8")[seed % 2],
        "tn": network.pick(2, 4, 10),
        "tm": network.pick(2, 4, 6),
        "ports": network.between(1, 3),
        "tile": network.pick(2, 4),
        "winograd_share": network.pick(0.6, 1),
        "ping_pong": network.pick("all", "inputs", "none"),
        "tiles": network.pick("best", "fixed"),
        "tc": network.pick(8, 32),
    }
    assert transformed(emit(tmp_path, network.graph(rounds=2), **keys))
    made = make(tmp_path)
    assert made.passed, made.text


def test_the_declared_widths_suffice(tmp_path, make, need):
    """The vendor's types hold only the bits that the resource model counts."""
    need("hls4ml")
    headers = vendor_headers()
    assert transformed(emit(tmp_path, tile=4, tm=8, ports=1, winograd_share=0.5))
    made = make(tmp_path, headers=headers, flags="-O1")
    assert made.passed, made.text


def test_multipliers_that_the_model_builds_from_luts_are_bound_to_them(tmp_path):
    needed = math.ceil(emit(tmp_path / "roomy").resources.dsp)
    assert emit(tmp_path / "tight", changes={"platform.chip.dsp": needed - 3}).fits
    for folder, count in (("roomy", 0), ("tight", 3)):
        assert f"SOFT_MULTIPLIERS = {count};" in (tmp_path / folder / "kernel/config.h").read_text()


def test_a_wrong_sign_in_a_transform_fails(tmp_path, make):
    emit(tmp_path)
    path = tmp_path / "kernel" / "transform.h"
    path.write_text(path.read_text().replace("{true, x[0]}", "{false, x[0]}"))
    made = make(tmp_path)
    assert made.status
    assert "FAIL" in made.text


def test_the_kernel_squashes_an_ssd_heads_scores(tmp_path, make):
    model = tmp_path / "head.net"
    model.write_text(
        "format 1\nimage = input(4, 9, 9)\nboxes = conv(8, 3)\nscores = image | conv(6, 3)\n"
        "decode = ssd(boxes, scores)\n"
    )
    assert emit(tmp_path / "hls", model).layers[-1].runs_on == "fabric"
    made = make(tmp_path / "hls")
    assert made.passed, made.text
    assert made.worst_error < 0.001
