import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dse.files.errors import InputError
from dse.graph import Op
from dse.graph.executor.run import run_graph
from dse.importers import load_model
from dse.importers.darknet.keys import check_unread_keys
from dse.importers.darknet.layers import convert
from dse.importers.darknet.network import ACTIVATIONS, NORMALIZERS, Network
from dse.importers.darknet.sections import read_sections
from dse.importers.darknet.weights import WeightsFile

KNOWN = Path(__file__).with_name("darknet")

NET = "[net]\nwidth=12\nheight=8\nchannels=4\n"
CONV = "[convolutional]\nfilters=8\nsize=3\npad=1\nactivation=linear\n"


@pytest.fixture
def load(tmp_path):
    def load(body, header=NET, shape=None):
        path = tmp_path / "model.cfg"
        path.write_bytes((header + body).encode())
        return load_model(path, shape)

    return load


@pytest.mark.parametrize(
    ("body", "shape", "macs"),
    [
        (CONV + "stride_x=2", (8, 8, 6), 8 * 6 * 9 * 4 * 8),
        (CONV + "dilation=2\ngroups=2", (8, 8, 12), 96 * 9 * 2 * 8),
        (CONV + "stride=2\nantialiasing=1", (8, 4, 6), 96 * 9 * 4 * 8 + 24 * 9 * 8),
        ("[conv]\nfilters=2\nsize=5\npadding=1", (2, 6, 10), 60 * 25 * 4 * 2),
        ("[deconvolutional]\nfilters=2\nsize=4\nstride=2\npadding=1", (2, 16, 24), 96 * 16 * 8),
        ("[connected]\noutput=5\n[dropout]\n[softmax]\n[cost]", (5, 1, 1), 384 * 5),
        ("[maxpool]\nsize=2\nstride=1", (4, 8, 12), 0),
        ("[maxpool]\nsize=3\nstride=2\npadding=0", (4, 3, 5), 0),
        ("[maxpool]\nmaxpool_depth=1\nout_channels=2", (2, 8, 12), 0),
        ("[local_avgpool]\nsize=2\nstride=2", (4, 4, 6), 0),
        ("[batchnorm]\n[avgpool]\n[scale_channels]\nfrom=-2", (4, 8, 12), 0),
        ("[batchnorm]\n[logistic]\n[sam]\nfrom=0", (4, 8, 12), 0),
        ("[batchnorm]\n[maxpool]\nstride=2\n[shortcut]\nfrom=-2", (4, 4, 6), 0),
        ("[lrn]\n[l2norm]\n[route]\nlayers=0, -1\ngroups=4\ngroup_id=3", (2, 8, 12), 0),
        ("[reorg3d]\nstride=2", (16, 4, 6), 0),
        ("[reorg]\nstride=2\nreverse=1", (1, 16, 24), 0),
        ("[upsample]\nstride=3\nscale=.5", (4, 24, 36), 0),
        ("[crop]\ncrop_height=4\ncrop_width=6", (4, 4, 6), 0),
        ("[conv]\nfilters=20\n[Gaussian_yolo]\nmask=0,1\nclasses=1", (20, 8, 12), 96 * 80),
    ],
)
def test_section_sizes(load, body, shape, macs):
    graph = load(body)
    assert (graph.output_shapes, graph.macs) == ([shape], macs)


def test_a_section_becomes_layers_named_by_its_index(load):
    graph = load("[dropout]\n[conv]\nfilters=2\nbatch_normalize=1\nactivation=leaky")
    assert [layer.name for layer in graph.layers] == ["input", "conv_1", "bn_1", "leaky_1"]
    assert (graph["leaky_1"].function, graph["leaky_1"].coefficients) == ("leaky_relu", (0.1,))


def test_a_shortcut_of_three_weighted_terms_costs_every_step(load):
    graph = load(CONV * 3 + "[shortcut]\nfrom=-2,-3\nweights_type=per_channel")
    assert [layer.op for layer in graph.layers[4:]] == [Op.BATCH_NORM] * 3 + [Op.ADD] * 2


def test_a_file_as_people_save_it_gives_the_clean_result(load):
    messy = (
        "\ufeffMy net\r\n\r\n [ NET ] \r\nWidth = 12 # px\r\n;note\r\nHEIGHT=8\r\nchannels=4\r\n"
    )
    assert load(CONV.upper().replace("\n", " \r\n"), messy) == load(CONV)


def test_input_shape_stands_in_for_the_net_sizes(load):
    assert load(CONV, "[net]\n", "2x5x7").macs == 35 * 9 * 2 * 8


def test_two_thousand_layers(load):
    assert load(CONV * 2000).weights == 9 * 4 * 8 + 1999 * 9 * 8 * 8


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "no layers"),
        (
            "[convolutionl]",
            r"line 5: \[convolutionl\]: unknown section. Did you mean 'convolutional'",
        ),
        ("[lstm]", "cannot cost recurrent layers"),
        ("[conv]\nfilter=3", "unknown key 'filter'. Did you mean 'filters'"),
        (CONV + "strid=2", "unknown key 'strid'. Did you mean 'stride'"),
        ("[conv]\nsize=3", "'filters' is missing"),
        ("[conv]\nfilters=-3", "'filters' cannot be '-3'"),
        (CONV + "stride=0", "'stride' cannot be '0'"),
        (CONV + "groups=3", "3 groups do not divide"),
        ("[conv]\nfilters=2\nsize=9", "would be 2x0x4"),
        ("[conv]\nfilters=999999999999", "over the limit"),
        ("[conv]\nfilters=2\nactivation=leeky", "Did you mean 'leaky'"),
        (CONV + "[route]\nlayers=1", "names layer 1, but this is layer 1"),
        (CONV + "[route]\nlayers=-2", "names layer -2"),
        (CONV + "[route]\nlayers=-1\ngroups=2\ngroup_id=2", "cannot take part 2 of 2"),
        (CONV + "[yolo]\nmask=0,1,2\nclasses=2", "need 21 channels"),
        (CONV + "[convolu", "line 10: '.convolu' is neither"),
        ("[reorg]\nstride=5", "stride 5 does not divide"),
    ],
)
def test_faults_are_named(load, body, message):
    with pytest.raises(InputError, match=f"model.cfg: .*{message}"):
        load(body)


def test_reorg_keeps_the_order_that_yolov2_was_trained_with(load):
    index = load("[reorg]\nstride=2", shape="4x2x2")["reorg_0"].parameters()["index"]
    assert index.tolist() == [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]


@pytest.mark.parametrize("name", [*ACTIVATIONS, *NORMALIZERS])
def test_every_activation_can_be_computed(load, name):
    graph = load(f"[activation]\nactivation={name}", shape="7x1x1")
    result = run_graph(graph, np.arange(-3.0, 4).reshape(7, 1, 1))[graph.outputs[0]].ravel()
    assert result[0] < result[-1]


def write_weights(tmp_path, values):
    header = struct.pack("<3iq", 0, 2, 5, 0)
    (tmp_path / "model.weights").write_bytes(header + np.array(values, "<f4").tobytes())


def test_weights_are_read_in_darknets_order(load, tmp_path):
    # Bias, gain, mean, variance, kernel; then the bias and kernel of the dense layer.
    write_weights(tmp_path, [1, 6, 2, 4, 10, 11, 7, 8])
    body = "[conv]\nfilters=1\nbatch_normalize=1\n[connected]\noutput=1"
    graph = load(body, shape="2x1x1")
    conv, norm, dense = (graph[name].parameters() for name in ("conv_0", "bn_0", "connected_1"))
    assert (conv["weights"].ravel().tolist(), conv["bias"].tolist()) == ([10, 11], [0])
    assert (norm["scale"][0], norm["bias"][0]) == pytest.approx((3, -5), rel=1e-4)
    assert (dense["weights"].tolist(), dense["bias"].tolist()) == ([[8]], [7])


def test_a_shared_kernel_is_stored_once(load, tmp_path):
    write_weights(tmp_path, [1, 2])
    graph = load("[conv]\nfilters=1\n[conv]\nfilters=1\nshare_index=-1", shape="1x2x2")
    assert graph["conv_1"].parameters()["weights"].item() == 2


def test_weights_of_another_network_are_refused(load, tmp_path):
    write_weights(tmp_path, [1, 2, 3])
    with pytest.raises(InputError, match="32 bytes, but the cfg beside it needs 28"):
        load("[conv]\nfilters=1", shape="1x2x2")


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 4))
def test_default_maxpool_rounds_up(tmp_path_factory, extent, size, stride):
    path = tmp_path_factory.mktemp("pool") / "model.cfg"
    path.write_text(f"[net]\n[maxpool]\nsize={size}\nstride={stride}")
    windows = len(range(0, extent, stride))
    assert load_model(path, f"1x{extent}x{extent}").output_shapes == [(1, windows, windows)]


@pytest.mark.parametrize("path", sorted(KNOWN.glob("*.cfg")), ids=lambda path: path.stem)
def test_the_output_is_darknets(path):
    graph, known = load_model(path), np.load(path.with_suffix(".npz"))
    results = run_graph(graph, known["input"])
    last = "leaky_0" if path.stem == "pj_last_route" else graph.outputs[-1]
    assert last in graph.outputs
    np.testing.assert_allclose(results[last], known["output"], atol=2e-4, rtol=1e-4)


def compute(graph, x):
    return run_graph(graph, np.float32(x).reshape(graph.input_shape))[graph.outputs[0]].ravel()


LINEAR = "[activation]\nactivation=linear\n"


@pytest.mark.parametrize(
    ("keys", "factors", "expected"),
    [
        ("per_feature", [2, 3], [5, 10]),
        ("per_channel", [1, 2, 3, 4], [4, 12]),
        ("per_channel\nweights_normalization=relu", [1, -2, 3, 4], [1, 2]),
        ("per_layer\nweights_normalization=softmax", [0, 5], [1, 2]),
    ],
)
def test_a_shortcuts_trained_factors_are_applied(load, tmp_path, keys, factors, expected):
    write_weights(tmp_path, factors)
    graph = load(f"{LINEAR}[shortcut]\nfrom=0\nweights_type={keys}", shape="2x1x1")
    assert compute(graph, [1, 2]) == pytest.approx(expected, rel=1e-3)


def test_alexeyabs_shortcut_adds_maps_of_other_sizes_as_they_lie(load, tmp_path):
    write_weights(tmp_path, [])
    graph = load(f"{LINEAR}[maxpool]\nstride=2\n[shortcut]\nfrom=0", shape="1x2x4")
    assert compute(graph, range(8)).tolist() == [5 + 0, 7 + 1]


def test_cbn_has_statistics_and_bin_output_drops_the_activation(load, tmp_path):
    write_weights(tmp_path, [0, 2, 0, 1, -3])
    body = "[conv]\nfilters=1\ncbn=1\nxnor=1\nbin_output=1\nactivation=relu\n"
    assert compute(load(body, shape="1x1x2"), [5, -5]) == pytest.approx([-6, 6], rel=1e-4)
    graph = load(body + "[route]\nlayers=-1", shape="1x1x2")
    assert compute(graph, [5, -5]) == pytest.approx([0, 6], rel=1e-4)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[maxpool]\nmaxpool_zero_nonmax=1", "maxpool_zero_nonmax=1: Darknet gives it one meaning"),
        ("[softmax]\ntree=9k.tree", "tree=9k.tree"),
        ("[region]\nclasses=1", "no 'softmax'"),
        (f"{LINEAR}[shortcut]\nfrom=0\nalpha=.5", "alpha=.5"),
        ("[maxpool]\nquantized=1", "unknown key 'quantized'"),
    ],
)
def test_a_key_that_is_not_honoured_is_costed_but_refused_with_weights(
    load, tmp_path, body, message
):
    assert load(body, shape="6x2x2").output_shapes == [(6, 2, 2)]
    write_weights(tmp_path, [])
    with pytest.raises(InputError, match=message):
        load(body, shape="6x2x2")


def test_every_key_of_the_published_networks_is_known(shared):
    for path in (shared / "corpus/darknet").glob("*.cfg"):
        sections = read_sections(path)
        network = Network(sections, load_model(path).input_shape, WeightsFile(path.parent / "none"))
        for section in sections[1:]:
            network.results.append(convert(network, section))
            check_unread_keys(section, is_trained=True)
